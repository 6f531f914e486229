#include "python/binding/memory.h"

#include "python/binding/call.h"

struct memory {
    PyObject ob_base;
    void *data;
    Py_ssize_t bytes;
    unsigned generation;
};

static int export(PyObject *object, Py_buffer *buffer, int flags)
{
    struct memory *memory = (struct memory *)object;
    return PyBuffer_FillInfo(buffer, object, memory->data, memory->bytes, 0, flags);
}

static void deallocate(PyObject *object)
{
    struct memory *memory = (struct memory *)object;
    /* A forked child shares the memory with its parent, whose it stays. */
    if (memory->generation == fork_generation)
        gw_free(NULL, memory->data);
    Py_TYPE(object)->tp_free(object);
}

PyTypeObject memory_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradwire._native.Memory",
    .tp_basicsize = sizeof(struct memory),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = export},
};

static int allocate(gw_comm *comm, struct memory *memory)
{
    memory->data = gw_alloc(comm, memory->bytes > 0 ? (size_t)memory->bytes : 1);
    return memory->data ? 0 : -ENOMEM;
}

FUNCTION(alloc)
{
    struct handle *comm;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(arguments, "O!n", HANDLE(&comm), &bytes))
        return NULL;
    if (bytes < 0)
        return raise_error(-EINVAL, "cannot allocate %zd bytes; pass 0 or more", bytes);
    struct memory *memory = (struct memory *)PyType_GenericAlloc(&memory_type, 0);
    if (!memory)
        return NULL;
    memory->bytes = bytes;
    memory->generation = fork_generation;
    if (CALL(comm, &comm_kind, allocate(comm->pointer, memory)) < 0)
        Py_CLEAR(memory);
    return (PyObject *)memory;
}

PyMethodDef memory_functions[] = {LISTED(alloc), {0}};
