/*
 * engine/core/progress.c, function by function. Two threads use a lane beside its own, which helps
 * or is dedicated. At most one owns the lane at a time, and with no timeout to save anybody, every
 * wait ends, every task runs and a frame that arrives is taken in.
 *
 * The ring of submissions is a flag for each thread, and the driver wakes without fail: the other
 * models check those.
 */
#define THREADS 3
#define LANES_THREAD 2

#define TAKEN 0
#define OWNER_ASLEEP 1
#define HELPER_ASLEEP 2
#define STOPPING 3
#define POSTED(thread) (4 + thread)
#define DONE(thread) (6 + thread)
#define PARKED(thread) (8 + thread) /* its part of the count */
#define ATOMICS 10
#include "buffers.pml"

/* engine/core/progress.c: atomic_exchange(&token->taken, true) */
#define TAKE order(1, SEQ_CST)
/* engine/core/progress.c: atomic_exchange(&lane->token.taken, false); */
#define LET_GO order(2, SEQ_CST)
/* engine/core/progress.c: atomic_fetch_add(&lane->token.parked, 0) > 0 */
#define ANNOUNCE order(3, SEQ_CST)
/* engine/core/progress.c: atomic_store(&token->owner_asleep, true); */
#define OWNER_DOZES order(4, SEQ_CST)
/* engine/core/progress.c: atomic_fetch_add(&token->parked, 1); */
#define PARK order(5, SEQ_CST)
/* engine/core/ring.h: atomic_store(&ring->pushed, pushed + 1); */
#define PUSH order(6, SEQ_CST)
/* engine/core/progress.c: atomic_store(done, true); */
#define COMPLETE order(7, SEQ_CST)
/* engine/core/progress.c: atomic_store(&token->helper_asleep, true); if (atomic_load(&token->taken)) */
#define HELPER_WAITS order(8, SEQ_CST)

/* What thread 1 does. Thread 0 submits a task and waits. */
mtype = {
    CALLS,     /* waits for a task of its own, and then completes thread 0's wait from outside */
    POSTS,     /* a task that completes thread 0's wait */
    COMPLETES, /* thread 0's wait, as the owner of another lane */
    IS_PEER    /* sends a frame, for which nobody waits */
};
mtype scene;
bit dedicated;

bit owner_bell, helper_bell, queue_bell;
bit ran[2], arrived, armed, completed;
bit wants_bell; /* the driver's side of `armed` */
bit turned;     /* lane->turns, against what the helper last saw */
bit no_news[2]; /* token->events is still what this follower read */
byte owners, finished;

#define ring_empty (load(POSTED(0)) <= ran[0] && load(POSTED(1)) <= ran[1])
#define parked (load(PARKED(0)) || load(PARKED(1)))

inline disarm()
{
    queue_bell = queue_bell && !armed;
    armed = false;
    wants_bell = false
}

inline try_take()
{
    if
    :: load(TAKEN)
    :: else ->
        d_step {
            drain(TAKE);
            took = !load(TAKEN);
            write(TAKEN, true, TAKE);
            owners = owners + took;
            assert(owners <= 1)
        }
    fi;
    if
    :: d_step { took -> disarm() }
    :: else
    fi
}

inline wake_followers()
{
    d_step { drain(SEQ_CST); no_news[0] = false; no_news[1] = false }
}

inline wake_if_parked()
{
    if
    :: parked -> wake_followers()
    :: else
    fi
}

inline announce_completions()
{
    if
    :: completed -> atomic { completed = false; fence(ANNOUNCE) }; wake_if_parked()
    :: else
    fi
}

inline let_go()
{
    d_step { completed = false; owners--; write(TAKEN, false, LET_GO) }
    wake_if_parked()
}

inline hand_to_helper()
{
    let_go();
    if
    :: load(HELPER_ASLEEP) -> exchange(HELPER_ASLEEP, false, was, SEQ_CST)
    :: else
    fi;
    if
    :: was || !ring_empty -> was = false; ring(helper_bell)
    :: else
    fi
}

/* Thread 0's task completes its wait only when nothing else is to. */
inline run_task(whose)
{
    d_step {
        assert(!ran[whose]);
        ran[whose] = true;
        if
        :: whose == 0 && scene != IS_PEER
        :: else ->
            completed = true;
            write(DONE((scene == CALLS -> 1 : 0)), true, RELEASE)
        fi
    }
}

inline run_tasks()
{
    do
    :: load(POSTED(0)) > ran[0] -> run_task(0); worked = true
    :: load(POSTED(1)) > ran[1] -> run_task(1); worked = true
    :: else -> break
    od
}

/* One step, since what comes in the middle of a turn might as well have come before or after. */
inline turn()
{
    atomic {
        turned = !dedicated;
        worked = arrived;
        arrived = false;
        run_tasks()
    }
}

/* Sets `worked` if there is work already. */
inline arm()
{
    d_step { armed = true; wants_bell = true; worked = arrived }
}

inline sleep_as_owner(done)
{
    store(OWNER_ASLEEP, true, OWNER_DOZES);
    if
    :: ring_empty ->
        if
        :: !load(done) ->
            arm();
            atomic { worked || owner_bell || queue_bell -> was = owner_bell; worked = false }
        :: else
        fi
    :: else
    fi;
    store(OWNER_ASLEEP, false, SEQ_CST);
    d_step { owner_bell = owner_bell && !was; was = false; disarm() }
}

/* With GW_SPIN=0; more turns before the sleep would change nothing. */
inline drive(done)
{
    do
    :: load(done) -> break
    :: else ->
        announce_completions();
        turn();
        if
        :: worked -> worked = false
        :: !worked && load(done)
        :: else -> announce_completions(); sleep_as_owner(done)
        fi
    od
}

inline follow(done)
{
    store(PARKED(me), true, PARK);
    no_news[me] = true;
    if
    :: load(TAKEN) ->
        if
        :: !load(done) -> !no_news[me]
        :: else
        fi
    :: else
    fi;
    d_step { no_news[me] = false; write(PARKED(me), false, SEQ_CST) }
}

inline post()
{
    store(POSTED(me), true, PUSH);
    if
    :: !load(TAKEN) -> ring(helper_bell)
    :: else ->
        if
        :: load(OWNER_ASLEEP) -> exchange(OWNER_ASLEEP, false, was, SEQ_CST)
        :: else
        fi;
        if
        :: was -> was = false; ring(owner_bell)
        :: else
        fi
    fi
}

inline complete(done)
{
    store(done, true, COMPLETE);
    if
    :: load(OWNER_ASLEEP) -> ring(owner_bell)
    :: else
    fi;
    wake_if_parked()
}

inline submit_and_wait()
{
    has_task = true;
    do
    :: !has_task && load(DONE(me)) -> break
    :: else ->
        try_take();
        if
        :: took ->
            took = false;
            if
            :: has_task -> atomic { run_tasks(); run_task(me); worked = false; has_task = false }
            :: else
            fi;
            drive(DONE(me));
            hand_to_helper();
            break
        :: else ->
            if
            :: has_task -> post(); has_task = false
            :: else
            fi;
            follow(DONE(me))
        fi
    od
}

proctype user(byte me)
{
    bit was, took, worked, has_task;
    if
    :: me == 0 || scene == CALLS -> submit_and_wait()
    :: else
    fi;
    if
    :: me == 1 && (scene == CALLS || scene == COMPLETES) -> complete(DONE(0))
    :: me == 1 && scene == POSTS -> post()
    :: me == 1 && scene == IS_PEER ->
        d_step { arrived = true; queue_bell = queue_bell || wants_bell; wants_bell = false }
    :: else
    fi;
    finished++
}

/* ---- The lane's own thread ---- */

inline rest(otherwise)
{
    atomic { helper_bell || otherwise -> was = helper_bell };
    d_step { helper_bell = helper_bell && !was; was = false }
}

inline stand_in()
{
    do
    :: true ->
        turn();
        if
        :: parked || load(STOPPING) -> let_go(); caller_near = true; break
        :: else
        fi;
        if
        :: !worked -> arm()
        :: else
        fi;
        if
        :: worked -> d_step { disarm(); worked = false }
        :: else ->
            turned = false;
            store(HELPER_ASLEEP, true, SEQ_CST);
            let_go();
            if
            :: ring_empty -> rest(queue_bell)
            :: else
            fi;
            exchange(HELPER_ASLEEP, false, was, SEQ_CST);
            d_step { caller_near = !was; was = false }
            break
        fi
    od
}

inline wait_for_token()
{
    store(HELPER_ASLEEP, true, HELPER_WAITS);
    if
    :: load(TAKEN) -> rest(false)
    :: else
    fi;
    store(HELPER_ASLEEP, false, SEQ_CST)
}

inline help()
{
    do
    :: load(STOPPING) -> break
    :: else ->
        if
        :: caller_near && ring_empty -> rest(true) /* a nap ends by itself */
        :: else
        fi;
        d_step { caller_near = turned; turned = false }
        if
        :: load(STOPPING) || (caller_near && ring_empty)
        :: else ->
            try_take();
            if
            :: took -> took = false; caller_near = false; stand_in()
            :: else -> wait_for_token(); caller_near = true
            fi
        fi
    od
}

proctype lanes_thread(byte me)
{
    bit was, took, worked, caller_near;
    if
    :: dedicated -> drive(STOPPING)
    :: else -> help()
    fi
}

init {
    byte me = 0;
    atomic {
        choose_weakness();
        if
        :: scene = IS_PEER
        :: scene = COMPLETES
        :: scene = POSTS
        :: scene = CALLS
        fi;
        if
        :: dedicated = true; memory[TAKEN] = true; owners = 1
        :: skip
        fi;
        run drainer(0); run drainer(1); run drainer(LANES_THREAD);
        run user(0); run user(1); run lanes_thread(LANES_THREAD)
    }
    /* gw_progress_stop: in one scene as soon as the users are done, else when all is at rest. */
    if
    :: scene == CALLS && finished == 2
    :: timeout -> assert(finished == 2 && ran[0] && !arrived)
    fi;
    store(STOPPING, true, SEQ_CST);
    ring(owner_bell);
    ring(helper_bell)
}
