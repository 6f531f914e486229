#include "python/binding/call.h"

#include <pthread.h>

/* Calls within signal handlers within calls. Closing may always go one deeper. */
#define DEPTH_MAX 6

struct call {
    struct call *next;
    struct handle *handle;
    enum manner manner;
    bool is_interrupted;
    gw_interrupt *interrupt, *watched_before;
    PyThreadState *thread;
    struct raised raised;
};

static _Thread_local struct thread {
    gw_interrupt *interrupts[DEPTH_MAX + 1]; /* one for each depth, made when it is reached */
    bool in_callback;
    unsigned depth;
    struct call calls[DEPTH_MAX + 1];
} own;

static struct call *all_calls; /* of every thread, under the GIL */
static pthread_key_t interrupt_key;
unsigned fork_generation;

bool is_finalizing(void)
{
#if PY_VERSION_HEX >= 0x030d0000
    return Py_IsFinalizing();
#else
    return _Py_IsFinalizing();
#endif
}

static void interrupt_call(struct call *call)
{
    call->is_interrupted = true;
    gw_interrupt_raise(call->interrupt);
}

void call_fail(void)
{
    struct call *call = &own.calls[own.depth - 1];
    put_aside(&call->raised);
    interrupt_call(call);
}

static int run_signal_handlers(void *Py_UNUSED(context))
{
    PyEval_RestoreThread(own.calls[own.depth - 1].thread);
    if (PyErr_CheckSignals() < 0)
        call_fail();
    PyEval_SaveThread();
    return 0;
}

static void free_interrupts(void *thread)
{
    for (unsigned depth = 0; depth <= DEPTH_MAX; depth++)
        gw_interrupt_free(((struct thread *)thread)->interrupts[depth]);
}

static bool make_interrupt(gw_interrupt **interrupt)
{
    int error = gw_interrupt_new(interrupt);
    if (error)
        return raise_last_error(error);
    pthread_setspecific(interrupt_key, &own);
    /* Python runs signal handlers on the main thread only. */
    if (gettid() == getpid())
        gw_interrupt_set_check(*interrupt, run_signal_handlers, NULL);
    return true;
}

static void in_forked_child(void)
{
    fork_generation++;
    all_calls = NULL;
    for (unsigned depth = 0; depth <= DEPTH_MAX && own.interrupts[depth]; depth++)
        gw_interrupt_set_check(own.interrupts[depth], run_signal_handlers, NULL);
}

bool calls_prepare(void)
{
    int error = pthread_key_create(&interrupt_key, free_interrupts);
    if (error || (error = pthread_atfork(NULL, NULL, in_forked_child)))
        return raise_error(-error, "cannot set up gradwire: %s", strerror(error));
    return true;
}

static struct call *push(struct thread *thread, enum manner manner, struct handle *handle)
{
    gw_interrupt **interrupt = &thread->interrupts[thread->depth];
    if (!*interrupt && !make_interrupt(interrupt))
        return NULL;
    struct call *call = &thread->calls[thread->depth++];
    *call = (struct call){
        .next = all_calls, .handle = handle, .manner = manner, .interrupt = *interrupt};
    all_calls = call;
    if (handle)
        handle->calls++;
    call->watched_before = gw_interrupt_watch(call->interrupt);
    return call;
}

static bool may_begin(const struct thread *thread, enum manner manner)
{
    if (thread->in_callback)
        return raise_error(-EDEADLK, "a table's callback cannot call gradwire");
    if (thread->depth >= DEPTH_MAX)
        return raise_error(-EDEADLK, "signal handlers keep calling gradwire within each other");
    for (unsigned i = 0; i < thread->depth; i++)
        if (manner == MANNER_COLLECTIVE && thread->calls[i].manner == manner)
            return raise_error(-EDEADLK, "a signal handler cannot start a collective while its "
                                         "thread waits in one; raise an exception instead");
    if (is_finalizing()) {
        PyErr_SetString(PyExc_RuntimeError, "gradwire cannot be called while Python shuts down");
        return false;
    }
    return true;
}

static bool has_room(enum manner manner, const struct handle *handle)
{
    for (const struct call *call = all_calls; call; call = call->next)
        if ((manner == MANNER_ALONE && handle_is_within(call->handle, handle)) ||
            (call->manner == MANNER_ALONE && handle_is_within(handle, call->handle)))
            return raise_error(-EBUSY, "another thread is using the %s; let its call return first",
                               handle->kind->name);
    return true;
}

bool call_begin(enum manner manner, struct handle *handle, const struct kind *kind)
{
    struct thread *thread = &own;
    if (!may_begin(thread, manner) ||
        (handle && !(handle_is_usable(handle, kind) && has_room(manner, handle))))
        return false;
    struct call *call = push(thread, manner, handle);
    if (call)
        call->thread = PyEval_SaveThread();
    return call != NULL;
}

bool call_begin_closing(struct handle *handle, bool hurries)
{
    struct call *call = push(&own, MANNER_CLOSING, handle);
    if (!call)
        return false;
    if (hurries)
        interrupt_call(call);
    call->thread = PyEval_SaveThread();
    return true;
}

static void pop(struct thread *thread, struct call *call)
{
    struct call **link = &all_calls;
    while (*link && *link != call)
        link = &(*link)->next;
    if (*link)
        *link = call->next;
    if (call->handle)
        call->handle->calls--;
    thread->depth--;
    gw_interrupt_watch(call->watched_before);
    if (call->is_interrupted)
        gw_interrupt_clear(call->interrupt);
}

int call_end(int result)
{
    struct thread *thread = &own;
    struct call *under_way = &thread->calls[thread->depth - 1];
    PyEval_RestoreThread(under_way->thread);
    pop(thread, under_way);

    /* Python code may run from here on, and use the slot. */
    struct call call = *under_way;
    if (call.manner == MANNER_CLOSING && result == -EINTR)
        result = 0;
    if (raise_again(&call.raised))
        result = -1;
    else if (result == -EINTR && call.is_interrupted)
        raise_error(-EBADF, "%s, because its handle was closed", gw_last_error());
    else if (result < 0)
        raise_last_error(result);
    if (thread->depth == 0 && call.manner != MANNER_CLOSING)
        close_postponed_handles();
    return result < 0 ? -1 : result;
}

bool interrupt_calls_within(const struct handle *handle)
{
    bool found = false;
    for (struct call *call = all_calls; call; call = call->next) {
        if (!handle_is_within(call->handle, handle))
            continue;
        found = true;
        if (call->manner != MANNER_CLOSING)
            interrupt_call(call);
    }
    return found;
}

bool this_thread_is_using(const struct handle *handle)
{
    for (unsigned i = 0; i < own.depth; i++)
        if (handle_is_within(own.calls[i].handle, handle))
            return true;
    return own.in_callback || own.depth > DEPTH_MAX;
}

PyGILState_STATE callback_begin(void)
{
    own.in_callback = true;
    return PyGILState_Ensure();
}

void callback_end(PyGILState_STATE state)
{
    PyGILState_Release(state);
    own.in_callback = false;
}

void callback_failed(PyObject *callback)
{
    if (own.depth > 0 && !PyErr_ExceptionMatches(PyExc_Exception))
        call_fail();
    else
        PyErr_WriteUnraisable(callback);
}
