#include "python/binding/handle.h"

#include "python/binding/call.h"

#define NAP_MICROSECONDS 500

static PyObject *postponed;

struct handle *handle_new(const struct kind *kind, struct handle *parent)
{
    struct handle *handle = (struct handle *)PyType_GenericAlloc(&handle_type, 0);
    if (!handle)
        return NULL;
    handle->kind = kind;
    handle->generation = fork_generation;
    if (parent) {
        handle->parent = (struct handle *)Py_NewRef((PyObject *)parent);
        handle->next_sibling = parent->first_child;
        if (handle->next_sibling)
            handle->next_sibling->link = &handle->next_sibling;
        handle->link = &parent->first_child;
        parent->first_child = handle;
    }
    return handle;
}

PyObject *handle_unless_failed(struct handle *handle, int result)
{
    if (result >= 0)
        return (PyObject *)handle;
    Py_XDECREF(handle);
    return NULL;
}

static void leave_parent(struct handle *handle)
{
    if (!handle->link)
        return;
    *handle->link = handle->next_sibling;
    if (handle->next_sibling)
        handle->next_sibling->link = handle->link;
    handle->link = NULL;
}

void handle_settle(struct handle *handle)
{
    if (handle->pointer)
        return;
    leave_parent(handle);
    view_close(&handle->view);
    Py_CLEAR(handle->kept);
}

bool handle_is_within(const struct handle *handle, const struct handle *ancestor)
{
    while (handle && handle != ancestor)
        handle = handle->parent;
    return handle != NULL;
}

bool handle_is_usable(const struct handle *handle, const struct kind *kind)
{
    if (handle->kind != kind) {
        PyErr_Format(PyExc_TypeError, "this is no %s, but a %s", kind->name, handle->kind->name);
        return false;
    }
    if (handle->generation != fork_generation)
        return raise_error(-EBADF, "the %s was inherited through fork(); use it in the parent only",
                           kind->name);
    const struct handle *closed = NULL;
    for (const struct handle *link = handle; link; link = link->parent)
        if (link->is_closing || !link->pointer)
            closed = link;
    if (closed)
        return raise_error(-EBADF, "the %s is closed", closed->kind->name);
    if (kind->is_exclusive && handle->calls > 0)
        return raise_error(-EBUSY, "the %s is in another call; use it from one thread at a time",
                           kind->name);
    return true;
}

/* ---- Closing ---- */

static struct handle *child_to_close(const struct handle *handle)
{
    struct handle *child = handle->first_child;
    while (child && (!child->pointer || child->kind->goes_with_parent))
        child = child->next_sibling;
    return child;
}

/* The library may use the buffers of requests until their parent is closed. */
static int close_with_requests(struct handle *handle, bool hurries)
{
    struct handle *requests = NULL;
    for (struct handle *child; (child = handle->first_child);) {
        leave_parent(child);
        child->pointer = NULL;
        child->calls++;
        child->next_sibling = requests;
        requests = (struct handle *)Py_NewRef((PyObject *)child);
    }
    int result = -1;
    if (call_begin_closing(handle, hurries)) {
        int error = handle->kind->close(handle);
        handle->pointer = NULL;
        result = call_end(error);
    }
    while (requests) {
        struct handle *request = requests;
        requests = request->next_sibling;
        request->calls--;
        handle_settle(request);
        Py_DECREF(request);
    }
    handle_settle(handle);
    return result;
}

static int postpone(struct handle *handle)
{
    if (!postponed && !(postponed = PyList_New(0)))
        return -1;
    return PyList_Append(postponed, (PyObject *)handle);
}

/* Whatever it returns, the handle is closed, or will be once this thread has left the library. */
static int close_handle(struct handle *handle, bool hurries)
{
    /* The library's threads and locks did not come along, or are about to go. */
    if (handle->generation != fork_generation || is_finalizing())
        return 0;
    handle->is_closing = true;
    if (handle->pointer && this_thread_is_using(handle)) {
        interrupt_calls_within(handle);
        return postpone(handle);
    }
    struct raised first = {0};
    while (handle->pointer) {
        struct handle *child;
        if (interrupt_calls_within(handle)) {
            PyThreadState *thread = PyEval_SaveThread();
            usleep(NAP_MICROSECONDS);
            PyEval_RestoreThread(thread);
        } else if ((child = child_to_close(handle))) {
            Py_INCREF(child);
            if (close_handle(child, hurries) < 0) {
                hurries |= !PyErr_ExceptionMatches(PyExc_Exception);
                put_aside(&first);
            }
            Py_DECREF(child);
        } else if (close_with_requests(handle, hurries) < 0) {
            put_aside(&first);
            break;
        }
    }
    return raise_again(&first) ? -1 : 0;
}

static void close_quietly(PyObject *handle)
{
    struct raised earlier = {0};
    put_aside(&earlier);
    if (close_handle((struct handle *)handle, false) < 0)
        PyErr_WriteUnraisable(NULL);
    raise_again(&earlier);
}

void close_postponed_handles(void)
{
    PyObject *handles = postponed;
    if (!handles)
        return;
    postponed = NULL;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(handles); i++)
        close_quietly(PyList_GET_ITEM(handles, i));
    Py_DECREF(handles);
}

static void deallocate(PyObject *object)
{
    struct handle *handle = (struct handle *)object;
    if (handle->pointer && PyObject_CallFinalizerFromDealloc(object) < 0)
        return;
    leave_parent(handle);
    /* If it could not be closed, the library may still use what it was given. */
    handle_settle(handle);
    Py_XDECREF(handle->parent);
    PyMem_Free(handle->extra);
    Py_TYPE(object)->tp_free(object);
}

PyTypeObject handle_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradwire._native.Handle",
    .tp_basicsize = sizeof(struct handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate,
    .tp_finalize = close_quietly,
};

FUNCTION(close)
{
    struct handle *handle;
    int hurries;
    if (!PyArg_ParseTuple(arguments, "O!p", HANDLE(&handle), &hurries))
        return NULL;
    return none_unless_failed(close_handle(handle, hurries));
}

FUNCTION(is_open)
{
    struct handle *handle;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&handle)))
        return NULL;
    return PyBool_FromLong(handle->pointer && !handle->is_closing &&
                           handle->generation == fork_generation);
}

PyMethodDef handle_functions[] = {LISTED(close), LISTED(is_open), {0}};
