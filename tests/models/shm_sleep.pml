/*
 * The two ends of a shm link send each other more frames than a ring holds, and sleep whenever a
 * turn finds no work. Nobody may sleep through a frame, or through room that it is waiting for.
 */
#define AWAKE 0
#define WAKE_FOR_FRAMES 1
#define WAKE_FOR_ROOM_TOO 2

#define THREADS 2
#define SLEEP(end) (end)
#define STAMP(end) (2 + end) /* of its newest cell */
#define CELLS_READ(end) (4 + end)
#define ATOMICS 6
#include "buffers.pml"

/* drivers/shm/traffic.c: send_releases(link); atomic_thread_fence(memory_order_seq_cst); */
#define FLUSH order(1, SEQ_CST)
/* drivers/shm/traffic.c: memory_order_relaxed); } atomic_thread_fence(memory_order_seq_cst); */
#define ARM order(2, SEQ_CST)
/* Not an ordering: weakened, a reader never wakes a sender that waits for room. */
/* drivers/shm/traffic.c: link->wrote ? sleep != SHM_AWAKE : link->read && sleep == SHM_WAKE_FOR_ROOM_TOO; */
#define WAKES_FOR_ROOM order(3, SEQ_CST)

#define peer (1 - me)

byte cells; /* in a ring */
bit bell[2];
byte frames[2]; /* that each end is to send */

inline shm_poll()
{
    do
    :: atomic { load(STAMP(peer)) > cells_read -> cells_read++; read = true }
    :: else -> break
    od;
    if
    :: read -> store(CELLS_READ(me), cells_read, RELEASE); worked = true
    :: else
    fi;
    atomic {
        if
        :: wants_room && load(CELLS_READ(peer)) != cells_freed ->
            cells_freed = load(CELLS_READ(peer));
            wants_room = false;
            worked = true
        :: else
        fi
    }
}

/* What the engine has queued is tried again in each turn, and that alone is no work. */
inline shm_send()
{
    do
    :: cells_written < frames[me] ->
        atomic {
            if
            :: cells_written - cells_freed == cells -> cells_freed = load(CELLS_READ(peer))
            :: else
            fi
        }
        if
        :: cells_written - cells_freed == cells -> wants_room = true; break
        :: else ->
            atomic { cells_written++; wrote = true; store(STAMP(me), cells_written, RELEASE) }
        fi
    :: else -> break
    od
}

inline shm_flush()
{
    if
    :: wrote || read ->
        fence(FLUSH);
        sleep = load(SLEEP(peer));
        if
        :: (wrote -> sleep != AWAKE : sleep == WAKE_FOR_ROOM_TOO && WAKES_FOR_ROOM) ->
            exchange(SLEEP(peer), AWAKE, sleep, SEQ_CST);
            if
            :: sleep != AWAKE -> ring(bell[peer])
            :: else
            fi
        :: else
        fi;
        atomic { wrote = false; read = false; sleep = AWAKE }
    :: else
    fi
}

proctype side(byte me)
{
    byte cells_written, cells_freed, cells_read, sleep;
    bit wants_room, wrote, read, worked;
    do
    :: cells_written == frames[me] && cells_read == frames[peer] -> break
    :: else ->
        shm_poll();
        shm_send();
        shm_flush();
        if
        :: worked || (cells_written == frames[me] && cells_read == frames[peer]) -> worked = false
        :: else ->
            /* gw_shm_arm, poll() and gw_shm_disarm. A timer may end any sleep, but none has to. */
            store(SLEEP(me), (wants_room -> WAKE_FOR_ROOM_TOO : WAKE_FOR_FRAMES), RELAXED);
            fence(ARM);
            if
            :: load(STAMP(peer)) > cells_read
            :: else ->
                if
                :: wants_room && load(CELLS_READ(peer)) != cells_freed
                :: else ->
                    if
                    :: true -> bell[me]
                    :: true
                    fi
                fi
            fi;
            store(SLEEP(me), AWAKE, RELAXED);
            bell[me] = false
        fi
    od
}

init {
    atomic {
        choose_weakness();
        if
        :: cells = 2; frames[0] = 4
        :: cells = 1; frames[0] = 2; frames[1] = 2
        fi;
        run side(0); run drainer(0);
        run side(1); run drainer(1)
    }
}
