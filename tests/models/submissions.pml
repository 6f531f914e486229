/* A lane's ring of submissions: each entry is read once, in order, and without a race. */
#define ENTRIES 2
#define TASKS 5

#define PUSHED 0
#define POPPED 1
#define ATOMICS 2
#define PLAINS ENTRIES
#define STORES TASKS
#include "clocks.pml"

/* engine/core/ring.h: pushed - atomic_load_explicit(&ring->popped, memory_order_acquire) == */
#define SEE_ROOM order(1, ACQUIRE)
/* engine/core/ring.h: atomic_store(&ring->pushed, pushed + 1); */
#define PUBLISH order(2, SEQ_CST)
/* engine/core/ring.h: popped == atomic_load_explicit(&ring->pushed, memory_order_acquire) */
#define SEE_ENTRY order(3, ACQUIRE)
/* engine/core/ring.h: atomic_store_explicit(&ring->popped, popped + 1, memory_order_release); */
#define GIVE_ROOM order(4, RELEASE)

proctype producer(byte me)
{
    byte pushed, popped;
    do
    :: pushed == TASKS -> break
    :: else ->
        load(POPPED, popped, SEE_ROOM);
        if
        :: pushed - popped == ENTRIES
        :: else ->
            put(pushed % ENTRIES, pushed + 1);
            pushed++;
            store(PUSHED, pushed, PUBLISH)
        fi
    od
}

proctype consumer(byte me)
{
    byte pushed, popped;
    do
    :: popped == TASKS -> break
    :: else ->
        load(PUSHED, pushed, SEE_ENTRY);
        if
        :: popped == pushed
        :: else ->
            expect(popped % ENTRIES, popped + 1);
            popped++;
            store(POPPED, popped, GIVE_ROOM)
        fi
    od
}

init {
    atomic { choose_weakness(); run producer(0); run consumer(1) }
}
