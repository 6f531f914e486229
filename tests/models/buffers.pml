/*
 * Store buffers: a thread's stores reach memory later, in order, and its loads overtake them. That
 * is the reordering that loses a wake-up. A sequentially consistent store, a fence, an exchange and
 * a system call that wakes somebody each empty the buffer.
 *
 * The includer defines THREADS and ATOMICS, and runs a `drainer` for each. Each process has `me`.
 */
#include "orders.pml"

#define DEPTH 3

byte memory[ATOMICS];
chan buffer[THREADS] = [DEPTH] of { byte, byte };
byte own[THREADS * ATOMICS]; /* the newest buffered value plus 1, or 0 */
hidden byte oldest_at, oldest_value;

#define load(at) (own[me * ATOMICS + at] -> own[me * ATOMICS + at] - 1 : memory[at])

inline drain_one(thread)
{
    buffer[thread]?oldest_at, oldest_value;
    memory[oldest_at] = oldest_value;
    if
    :: buffer[thread]??[eval(oldest_at), _]
    :: else -> own[thread * ATOMICS + oldest_at] = 0
    fi
}

inline drain(strength)
{
    do
    :: strength == SEQ_CST && len(buffer[me]) > 0 -> drain_one(me)
    :: else -> break
    od;
    skip
}

inline fence(strength)
{
    d_step { drain(strength) }
}

inline write(at, number, strength)
{
    if
    :: len(buffer[me]) == DEPTH -> drain_one(me)
    :: else
    fi;
    buffer[me]!at, number;
    own[me * ATOMICS + at] = number + 1;
    drain(strength)
}

inline store(at, number, strength)
{
    d_step { write(at, number, strength) }
}

/* Weakened, it is a load and a buffered store. */
inline exchange(at, number, before, strength)
{
    d_step { drain(strength); before = load(at); write(at, number, strength) }
}

/* A bell is an eventfd. */
inline ring(bell)
{
    d_step { drain(SEQ_CST); bell = true }
}

proctype drainer(byte thread)
{
end:
    do
    :: d_step { len(buffer[thread]) > 0 -> drain_one(thread) }
    od
}
