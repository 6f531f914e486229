/*
 * A call into the library. It runs without the GIL, and ends early if a signal handler raises or
 * its handle is closed. Handlers run inside it, and may make calls of their own.
 */
#ifndef GW_PYTHON_CALL_H
#define GW_PYTHON_CALL_H

#include "python/binding/handle.h"

/*
 * The value of `expression`, or -1 and an exception if that is negative or the call was refused.
 * Only `expression` may use the handle's pointer: afterwards the handle may be closed.
 */
#define CALL_AS(manner, handle, kind, expression)                                                  \
    (call_begin(manner, handle, kind) ? call_end(expression) : -1)
#define CALL(...) CALL_AS(MANNER_PLAIN, __VA_ARGS__)
#define COLLECTIVE(...) CALL_AS(MANNER_COLLECTIVE, __VA_ARGS__)
#define CALL_WITHOUT_HANDLE(expression) CALL(NULL, NULL, expression)

enum manner {
    MANNER_PLAIN,
    MANNER_COLLECTIVE,
    MANNER_ALONE, /* no other call may be on the handle or its children */
    MANNER_CLOSING
};

bool call_begin(enum manner manner, struct handle *handle, const struct kind *kind);
bool call_begin_closing(struct handle *handle, bool hurries);
int call_end(int result);

/* Have the innermost call of this thread end with the exception that is being raised. */
void call_fail(void);

/* Interrupt the calls on a handle and its children, but no closing. False if there is none. */
bool interrupt_calls_within(const struct handle *handle);
/* Whether closing it would wait for this thread. */
bool this_thread_is_using(const struct handle *handle);

/* Around Python code that a lane's owner runs. They are called without the GIL, and take it. */
PyGILState_STATE callback_begin(void);
void callback_end(PyGILState_STATE state);
/* Report the exception of a callback. It may also be a Ctrl-C that was meant for the thread. */
void callback_failed(PyObject *callback);

/* How many forks lie between this process and the one that imported the module. */
extern unsigned fork_generation;
bool is_finalizing(void);
bool calls_prepare(void);

#endif
