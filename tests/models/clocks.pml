/*
 * C11's acquire and release between threads 0 and 1, where each atomic has one writer. A load may
 * return any store that coherence and happens-before allow, however old. Plain memory is checked
 * for races. So this covers what a compiler or an ARM CPU may reorder, loads with stores included.
 *
 * The includer defines ATOMICS, PLAINS and STORES, which is the most that one atomic gets. Each
 * process has `me`.
 */
#include "orders.pml"

typedef Store {
    byte value;
    byte time;     /* on the writer's clock */
    byte released; /* how much of the writer's past comes with it */
}
typedef Atomic {
    Store stores[STORES + 1]; /* after the initial zero */
    byte latest;
    byte seen; /* by the reader */
}
typedef Plain {
    byte value;
    byte thread, time; /* of the last access */
}

Atomic atomics[ATOMICS];
Plain plains[PLAINS];
byte clock[2];
byte knows[2];      /* the other's time, up to which all has happened before */
byte could_know[2]; /* the same, after an acquire fence */
byte fenced[2];     /* the own time at the last release fence */

#define max(a, b) (a > b -> a : b)
#define newest(at) atomics[at].stores[atomics[at].latest]
#define visible(at) atomics[at].stores[atomics[at].seen]

inline store(at, number, strength)
{
    d_step {
        clock[me]++;
        atomics[at].latest++;
        newest(at).value = number;
        newest(at).time = clock[me];
        newest(at).released = (strength & RELEASE -> clock[me] : fenced[me])
    }
}

#define has_newer(at) (atomics[at].seen < atomics[at].latest)
#define must_be_newer(at) \
    (has_newer(at) && atomics[at].stores[atomics[at].seen + 1].time <= knows[me])

inline load(at, into, strength)
{
    atomic {
        do
        :: has_newer(at) -> atomics[at].seen++
        :: !must_be_newer(at) -> break
        od;
        into = visible(at).value;
        could_know[me] = max(could_know[me], visible(at).released);
        knows[me] = (strength & ACQUIRE -> max(knows[me], visible(at).released) : knows[me])
    }
}

inline fence(strength)
{
    d_step {
        knows[me] = (strength & ACQUIRE -> could_know[me] : knows[me]);
        fenced[me] = (strength & RELEASE -> clock[me] : fenced[me])
    }
}

inline touch(at)
{
    assert(plains[at].thread == me || plains[at].time <= knows[me]);
    clock[me]++;
    plains[at].thread = me;
    plains[at].time = clock[me]
}

inline put(at, number)
{
    d_step { touch(at); plains[at].value = number }
}

inline expect(at, number)
{
    d_step { touch(at); assert(plains[at].value == number) }
}
