/*
 * One of the library's objects. Python may close or drop it at any time and from any thread, so a
 * handle knows which calls are under way on it and which others depend on it.
 */
#ifndef GW_PYTHON_HANDLE_H
#define GW_PYTHON_HANDLE_H

#include "python/binding/view.h"

struct handle;

struct kind {
    const char *name;
    bool is_exclusive;                   /* to one call at a time */
    bool goes_with_parent;               /* whose closing frees it */
    int (*close)(struct handle *handle); /* runs without the GIL */
};

extern const struct kind comm_kind, coder_kind;

struct handle {
    PyObject ob_base;
    const struct kind *kind;
    void *pointer; /* NULL until it is open, and once it is closed */
    unsigned generation, calls;
    bool is_closing;
    struct handle *parent; /* owned. It closes its children before itself */
    struct handle *first_child, *next_sibling, **link;

    /* What the library's object needs for as long as it is open. */
    struct view view;
    PyObject *kept;
    void *extra;     /* from PyMem_Malloc, and freed only with the handle */
    double patience; /* seconds that closing may take */

    /* Of a request. A signal handler may raise before Python has stored its result. */
    bool has_succeeded;
    gw_status status;
};

extern PyTypeObject handle_type;

/* The call that opens it writes `pointer` itself, so that no exception can lose the object. */
struct handle *handle_new(const struct kind *kind, struct handle *parent);
/* The handle, or NULL and no more handle if the call that was to open it has failed. */
PyObject *handle_unless_failed(struct handle *handle, int result);
/* After a call in which the library may have freed the object. */
void handle_settle(struct handle *handle);

bool handle_is_within(const struct handle *handle, const struct handle *ancestor);
/* Whether calls may start on it. If not, it raises. */
bool handle_is_usable(const struct handle *handle, const struct kind *kind);
/* Close those that could not be closed inside a call or a callback. */
void close_postponed_handles(void);

/* For the library to write the object, or NULL, into. */
#define PLACE(handle) ((void *)&(handle)->pointer)
/* For PyArg_ParseTuple: "O!". */
#define HANDLE(address) &handle_type, (address)

#endif
