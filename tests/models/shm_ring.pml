/*
 * One direction of a shm link. A frame is in its cell, or has a payload in the ring of copies.
 * Each is read once, in order, and without a race. Releases of loans are frames of the first kind.
 */
#define CELLS 2
#define COPIES 1
#define FRAMES 4

#define CELLS_READ 0
#define COPIES_READ 1
#define STAMP(position) (2 + position % CELLS)
#define ATOMICS (2 + CELLS)
#define CELL(position) (position % CELLS)
#define COPY(position) (CELLS + position % COPIES)
#define PLAINS (CELLS + COPIES)
#define STORES FRAMES
#include "clocks.pml"

/* drivers/shm/traffic.c: atomic_load_explicit(&link->theirs->cells_read, memory_order_acquire); */
#define SEE_FREE_CELLS order(1, ACQUIRE)
/* drivers/shm/traffic.c: atomic_load_explicit(&link->theirs->copies_read, memory_order_acquire); */
#define SEE_FREE_COPIES order(2, ACQUIRE)
/* drivers/shm/traffic.c: (&cell->stamp, ++link->cells_written, memory_order_release); */
#define PUBLISH order(3, RELEASE)
/* drivers/shm/traffic.c: atomic_load_explicit(&cell->stamp, memory_order_acquire); */
#define SEE_CELL order(4, ACQUIRE)
/* drivers/shm/traffic.c: (&link->ours->copies_read, link->copies_read, memory_order_release); */
#define FREE_COPY order(5, RELEASE)
/* drivers/shm/traffic.c: (&link->ours->cells_read, link->cells_read, memory_order_release); */
#define FREE_CELLS order(6, RELEASE)

/* What the sender chose, so that the receiver knows what to expect. */
bit is_copied[FRAMES];

#define fits \
    (cells_written - cells_freed < CELLS && \
     copies_written + is_copied[cells_written] - copies_freed <= COPIES)

proctype sender(byte me)
{
    byte cells_written, copies_written, cells_freed, copies_freed;
    do
    :: cells_written == FRAMES -> break
    :: else ->
        if
        :: is_copied[cells_written] = true
        :: skip
        fi;
        /* next_cell, until it gives one */
        do
        :: fits -> break
        :: else ->
            load(CELLS_READ, cells_freed, SEE_FREE_CELLS);
            load(COPIES_READ, copies_freed, SEE_FREE_COPIES)
        od;
        if
        :: is_copied[cells_written] ->
            put(COPY(copies_written), cells_written + 1);
            copies_written++
        :: else
        fi;
        put(CELL(cells_written), cells_written + 1);
        store(STAMP(cells_written), cells_written + 1, PUBLISH);
        cells_written++
    od
}

/* read_cells, in bursts of any length. */
proctype receiver(byte me)
{
    byte cells_read, copies_read, told, stamp;
    do
    :: told == FRAMES -> break
    :: told < cells_read ->
        told = cells_read;
        store(CELLS_READ, cells_read, FREE_CELLS)
    :: cells_read < FRAMES ->
        load(STAMP(cells_read), stamp, SEE_CELL);
        if
        :: stamp == cells_read + 1 ->
            expect(CELL(cells_read), stamp);
            if
            :: is_copied[cells_read] ->
                expect(COPY(copies_read), stamp);
                copies_read++;
                store(COPIES_READ, copies_read, FREE_COPY)
            :: else
            fi;
            cells_read++
        :: else
        fi
    od
}

init {
    atomic { choose_weakness(); run sender(0); run receiver(1) }
}
