/* Tensors that come by DLPack. The layouts are those of its version 1. */
#include "python/binding/view.h"

enum {
    DEVICE_CPU = 1,
    DEVICE_CUDA_PINNED = 3,
    DEVICE_ROCM_PINNED = 11,
};

enum {
    CODE_INT = 0,
    CODE_UINT = 1,
    CODE_FLOAT = 2,
    CODE_OPAQUE = 3,
    CODE_BFLOAT = 4,
    CODE_COMPLEX = 5,
};

enum {
    FLAG_READ_ONLY = 1,
    FLAG_COPIED = 2,
};

struct tensor {
    void *data;
    int32_t device, device_index;
    int32_t dimensions;
    uint8_t code, bits;
    uint16_t lanes;
    Py_ssize_t *shape, *strides;
    uint64_t offset;
};

struct versioned {
    uint32_t major, minor;
    void *context;
    void (*release)(struct versioned *);
    uint64_t flags;
    struct tensor tensor;
};

struct unversioned {
    struct tensor tensor;
    void *context;
    void (*release)(struct unversioned *);
};

/* What a tensor's class may offer, so that no Python code need run. */
struct exchange {
    uint32_t major, minor;
    const struct exchange *older;
    void *allocate;
    int (*from_object)(void *object, struct versioned **tensor);
};

static PyObject *exchange_name, *is_negated_name, *is_conjugated_name, *storage_name, *bytes_name;

bool dlpack_prepare(void)
{
    exchange_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    is_negated_name = PyUnicode_InternFromString("is_neg");
    is_conjugated_name = PyUnicode_InternFromString("is_conj");
    storage_name = PyUnicode_InternFromString("untyped_storage");
    bytes_name = PyUnicode_InternFromString("nbytes");
    return exchange_name && is_negated_name && is_conjugated_name && storage_name && bytes_name;
}

static int type_of(const struct tensor *tensor)
{
    static const struct {
        uint8_t code, bits;
        int type;
    } types[] = {
        {CODE_FLOAT, 32, GW_F32}, {CODE_FLOAT, 64, GW_F64}, {CODE_BFLOAT, 16, GW_BF16},
        {CODE_FLOAT, 16, GW_F16}, {CODE_INT, 32, GW_I32},   {CODE_INT, 64, GW_I64},
        {CODE_UINT, 8, GW_BYTES},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (tensor->code == types[i].code && tensor->bits == types[i].bits && tensor->lanes == 1)
            return types[i].type;
    return OTHER_TYPE;
}

static bool refuse(const char *why)
{
    PyErr_SetString(PyExc_TypeError, why);
    return false;
}

#define NO_MEMORY "the tensor has no memory of its own; pass an ordinary dense one"

static bool is_empty(const struct view *view)
{
    for (int axis = 0; axis < view->dimensions; axis++)
        if (view->shape[axis] == 0)
            return true;
    return false;
}

static bool describe(struct view *view, const struct tensor *tensor)
{
    if (tensor->device != DEVICE_CPU && tensor->device != DEVICE_CUDA_PINNED &&
        tensor->device != DEVICE_ROCM_PINNED)
        return refuse("the tensor is not in the host's memory; copy it there, or use "
                      "gradwire.torch, which does");
    if (tensor->code == CODE_OPAQUE || tensor->bits * tensor->lanes % 8 != 0)
        return refuse("the tensor's elements are not whole bytes of data; convert it");
    view->origin = tensor->data ? (char *)tensor->data + tensor->offset : NULL;
    view->type = type_of(tensor);
    view->item_bytes = (size_t)tensor->bits * tensor->lanes / 8;
    view->dimensions = tensor->dimensions;
    view->shape = tensor->shape;
    view->strides = tensor->strides;
    view->stride_unit = (Py_ssize_t)view->item_bytes;
    return tensor->data || is_empty(view) || refuse(NO_MEMORY);
}

static void release_versioned(void *tensor)
{
    struct versioned *versioned = tensor;
    if (versioned->release)
        versioned->release(versioned);
}

static void release_unversioned(void *tensor)
{
    struct unversioned *unversioned = tensor;
    if (unversioned->release)
        unversioned->release(unversioned);
}

/* PyTorch negates and conjugates lazily, and DLPack hands over the memory as it is. */
static bool is_resolved(PyObject *array, PyObject *question)
{
    PyObject *answer = PyObject_CallMethodNoArgs(array, question);
    bool is_pending = answer == Py_True;
    Py_XDECREF(answer);
    if (!answer && !PyErr_ExceptionMatches(PyExc_AttributeError))
        return false;
    PyErr_Clear();
    return !is_pending || refuse("the tensor's memory does not hold its values; call "
                                 "resolve_neg() and resolve_conj() on it");
}

static bool adopt_versioned(struct view *view, PyObject *array, struct versioned *versioned)
{
    view->tensor = versioned;
    view->release_tensor = release_versioned;
    if (versioned->major != 1)
        return refuse("the tensor comes in a later version of DLPack; pass a NumPy view of it");
    if (view->writes && versioned->flags & (FLAG_READ_ONLY | FLAG_COPIED))
        return refuse_read_only();
    return describe(view, &versioned->tensor) &&
           (versioned->tensor.code != CODE_COMPLEX || is_resolved(array, is_conjugated_name));
}

static const struct exchange *exchange_of(PyObject *array)
{
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(array), exchange_name);
    const struct exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    PyErr_Clear();
    Py_XDECREF(capsule);
    while (exchange && exchange->major != 1)
        exchange = exchange->older;
    return exchange;
}

/* A tensor that needs gradients refuses to be exported, unlike its detached twin. */
static PyObject *capsule_of(PyObject *array)
{
    if (!PyObject_HasAttrString(array, "__dlpack__"))
        return PyErr_Format(PyExc_TypeError, "pass an array, a tensor or bytes, not %.100s",
                            Py_TYPE(array)->tp_name);
    PyObject *plain = PyObject_HasAttrString(array, "requires_grad")
                          ? PyObject_CallMethod(array, "detach", NULL)
                          : Py_NewRef(array);
    PyObject *method = plain ? PyObject_GetAttrString(plain, "__dlpack__") : NULL;
    PyObject *options = method ? Py_BuildValue("{s(ii)}", "max_version", 1, 0) : NULL;
    PyObject *capsule = options ? PyObject_VectorcallDict(method, NULL, 0, options) : NULL;
    if (options && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(options);
    Py_XDECREF(method);
    Py_XDECREF(plain);
    return capsule;
}

/* Renaming a capsule takes over its tensor. */
static bool adopt_capsule(struct view *view, PyObject *array, PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        struct versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        PyCapsule_SetName(capsule, "used_dltensor_versioned");
        return adopt_versioned(view, array, versioned);
    }
    struct unversioned *unversioned = PyCapsule_GetPointer(capsule, "dltensor");
    if (!unversioned)
        return false;
    PyCapsule_SetName(capsule, "used_dltensor");
    view->tensor = unversioned;
    view->release_tensor = release_unversioned;
    return describe(view, &unversioned->tensor);
}

/* PyTorch's export holds the tensor, which may get other memory, or have its own freed. */
static bool hold_storage(struct view *view, PyObject *array)
{
    view->storage = PyObject_CallMethodNoArgs(array, storage_name);
    if (!view->storage) {
        bool has_none = PyErr_ExceptionMatches(PyExc_AttributeError);
        if (has_none)
            PyErr_Clear();
        return has_none;
    }
    PyObject *bytes = PyObject_CallMethodNoArgs(view->storage, bytes_name);
    bool is_held = bytes && (PyObject_IsTrue(bytes) || is_empty(view) || refuse(NO_MEMORY));
    Py_XDECREF(bytes);
    return is_held;
}

static bool adopt(struct view *view, PyObject *array)
{
    const struct exchange *exchange = exchange_of(array);
    if (exchange) {
        struct versioned *versioned;
        return exchange->from_object(array, &versioned) == 0 &&
               adopt_versioned(view, array, versioned);
    }
    PyObject *capsule = capsule_of(array);
    bool adopted = capsule && adopt_capsule(view, array, capsule);
    Py_XDECREF(capsule);
    return adopted;
}

bool view_of_tensor(struct view *view, PyObject *array)
{
    return is_resolved(array, is_negated_name) && adopt(view, array) && hold_storage(view, array);
}
