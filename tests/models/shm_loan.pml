/*
 * A sender closes a shm link and overwrites what it had lent, while the peer is reading that. The
 * reader may see anything, but gw_shm_release must then tell it not to trust what it saw.
 */
#define CLOSED 0
#define PAYLOAD 1 /* raced for on purpose, so it is a relaxed atomic here */
#define ATOMICS 2
#define PLAINS 1
#define STORES 1
#include "clocks.pml"

/* drivers/shm/shm.c: atomic_store(&link->ours->closed, 1); atomic_thread_fence(memory_order_seq_cst); */
#define CLOSE_FIRST order(1, SEQ_CST)
/* drivers/shm/traffic.c: atomic_thread_fence(memory_order_acquire); return atomic_load_explicit(&link->theirs->closed, */
#define READ_FIRST order(2, ACQUIRE)

proctype lender(byte me)
{
    store(CLOSED, true, SEQ_CST);
    fence(CLOSE_FIRST);
    store(PAYLOAD, true, RELAXED)
}

proctype reader(byte me)
{
    bit overwritten, closed;
    load(PAYLOAD, overwritten, RELAXED);
    fence(READ_FIRST);
    load(CLOSED, closed, RELAXED);
    assert(closed || !overwritten)
}

init {
    atomic { choose_weakness(); run lender(0); run reader(1) }
}
