/* What the files of gradwire._native share. Unless a function says otherwise, it needs the GIL. */
#ifndef GW_PYTHON_BINDING_H
#define GW_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <gradwire/gradwire.h>
#include <stdbool.h>

/* A function of the module. _native.pyi has its arguments. */
#define FUNCTION(name) static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *arguments)
#define LISTED(name)                                                                               \
    {                                                                                              \
#name, py_##name, METH_VARARGS, NULL                                                       \
    }

extern PyMethodDef coded_functions[], collective_functions[], comm_functions[], gossip_functions[],
    graph_functions[], handle_functions[], library_functions[], memory_functions[],
    message_functions[], observing_functions[], parcel_functions[], store_functions[];

/* Raise the exception that goes with a negative errno, and return NULL. */
PyObject *raise_error(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));
PyObject *raise_last_error(int error);
/* Give the exception that is being raised an attribute. It takes over `value`. */
void attach_to_error(const char *name, PyObject *value);

/* An exception that has been put aside. */
struct raised {
    PyObject *type, *value, *traceback;
};

/* Put aside the exception that is being raised, or drop it if `raised` has one already. */
void put_aside(struct raised *raised);
/* Raise it again. False if there is none. */
bool raise_again(struct raised *raised);

/* Text from a peer or a file need not be UTF-8. NULL gives None. */
PyObject *text_of(const char *text);
PyObject *none_unless_failed(int result);
PyObject *number_unless_failed(int result);

/* Converters for "O&". Python's own "I" and "K" would let a number wrap. */
int to_u32(PyObject *object, void *address);
int to_u64(PyObject *object, void *address);

/* The numbers of a sequence, which the caller frees with PyMem_Free. */
int *ranks_from(PyObject *sequence, size_t *count);
/* A list of the ranks, or with `weights` a dict from each to its weight. */
PyObject *ranks_to_python(const int *ranks, const double *weights, size_t count);

#endif
