#include "python/binding/view.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "DLPack's shapes are read as Python's");

const char *type_name(int type)
{
    static const char *const names[] = {"float32", "float64", "bfloat16",
                                        "float16", "int32",   "int64"};
    if (type == GW_BYTES)
        return "uint8";
    return type >= 0 && type <= GW_I64 ? names[type] : "another type";
}

bool refuse_read_only(void)
{
    raise_error(-EINVAL, "the array is read-only, and this call writes it; pass a copy");
    return false;
}

/* ---- The buffer protocol ---- */

static int type_of_format(const char *format, size_t item_bytes)
{
    if (!format)
        return GW_BYTES;
    format += strspn(format, PY_LITTLE_ENDIAN ? "@=<" : "@=>!");
    if (strlen(format) != 1)
        return OTHER_TYPE;
    if (strchr("ilqn", *format))
        return item_bytes == 4 ? GW_I32 : item_bytes == 8 ? GW_I64 : OTHER_TYPE;
    static const char letters[] = "fdeB";
    static const int types[] = {GW_F32, GW_F64, GW_F16, GW_BYTES};
    const char *letter = strchr(letters, *format);
    return letter ? types[letter - letters] : OTHER_TYPE;
}

/* The names of a record's fields stand between colons. */
static bool holds_objects(const char *format)
{
    for (bool in_name = false; format && *format; format++) {
        in_name ^= *format == ':';
        if (!in_name && *format == 'O')
            return true;
    }
    return false;
}

/* NumPy gives no format for types that the protocol has no letter for, such as ml_dtypes'. */
static bool get_without_format(struct view *view, PyObject *array)
{
    struct raised refusal = {0};
    put_aside(&refusal);
    PyObject *dtype = PyObject_GetAttrString(array, "dtype");
    PyObject *has_objects = dtype ? PyObject_GetAttrString(dtype, "hasobject") : NULL;
    PyObject *name = has_objects == Py_False ? PyObject_Str(dtype) : NULL;
    bool got = name && PyObject_GetBuffer(array, &view->buffer, PyBUF_STRIDES) == 0;
    bool is_bfloat16 = got && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
    view->type = is_bfloat16 ? GW_BF16 : OTHER_TYPE;
    Py_XDECREF(name);
    Py_XDECREF(has_objects);
    Py_XDECREF(dtype);
    raise_again(&refusal);
    if (got)
        PyErr_Clear();
    return got;
}

static bool view_of_buffer(struct view *view, PyObject *array)
{
    Py_buffer *buffer = &view->buffer;
    if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO) == 0)
        view->type = type_of_format(buffer->format, (size_t)buffer->itemsize);
    else if (!get_without_format(view, array))
        return false;
    if (view->type == OTHER_TYPE && holds_objects(buffer->format)) {
        PyErr_SetString(PyExc_TypeError, "the array holds Python objects, whose addresses mean "
                                         "nothing to another rank; pass numbers or bytes");
        return false;
    }
    view->origin = buffer->buf;
    view->item_bytes = (size_t)buffer->itemsize;
    view->dimensions = buffer->ndim;
    view->shape = buffer->shape;
    view->strides = buffer->strides;
    view->stride_unit = 1;
    return !view->writes || !buffer->readonly || refuse_read_only();
}

/* ---- Layout ---- */

static Py_ssize_t stride_of(const struct view *view, int axis)
{
    return view->strides[axis] * view->stride_unit;
}

static bool is_dense(const struct view *view)
{
    Py_ssize_t expected = (Py_ssize_t)view->item_bytes;
    for (int axis = view->dimensions - 1; view->strides && axis >= 0; axis--) {
        if (view->shape[axis] > 1 && stride_of(view, axis) != expected)
            return false;
        expected *= view->shape[axis];
    }
    return true;
}

/* Unless each axis steps over all that the finer ones span. */
static bool may_overlap_itself(const struct view *view)
{
    for (int axis = 0; axis < view->dimensions; axis++) {
        Py_ssize_t step = labs(stride_of(view, axis)), span = (Py_ssize_t)view->item_bytes;
        for (int other = 0; other < view->dimensions; other++)
            if (other != axis && labs(stride_of(view, other)) <= step)
                span += labs(stride_of(view, other)) * (view->shape[other] - 1);
        if (view->shape[axis] > 1 && step < span)
            return true;
    }
    return false;
}

static inline void copy_items(char *to, Py_ssize_t to_step, const char *from, Py_ssize_t from_step,
                              Py_ssize_t count, size_t item_bytes)
{
    for (Py_ssize_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, item_bytes);
}

static void copy_row(char *to, Py_ssize_t to_step, const char *from, Py_ssize_t from_step,
                     Py_ssize_t count, size_t item_bytes)
{
    if (to_step == from_step)
        memcpy(to, from, (size_t)count * item_bytes);
    else if (item_bytes == sizeof(float))
        copy_items(to, to_step, from, from_step, count, sizeof(float));
    else
        copy_items(to, to_step, from, from_step, count, item_bytes);
}

/* Returns where the next element lies in the dense copy. */
static char *copy_axis(const struct view *view, int axis, char *strided, char *dense, bool back)
{
    Py_ssize_t step = stride_of(view, axis), extent = view->shape[axis];
    Py_ssize_t item = (Py_ssize_t)view->item_bytes;
    if (axis < view->dimensions - 1) {
        for (Py_ssize_t i = 0; i < extent; i++)
            dense = copy_axis(view, axis + 1, strided + i * step, dense, back);
        return dense;
    }
    if (back)
        copy_row(strided, step, dense, item, extent, view->item_bytes);
    else
        copy_row(dense, item, strided, step, extent, view->item_bytes);
    return dense + extent * item;
}

static void copy_staged(const struct view *view, bool back)
{
    if (!is_dense(view))
        copy_axis(view, 0, view->origin, view->staging, back);
    else if (back)
        memcpy(view->origin, view->staging, view->bytes);
    else
        memcpy(view->staging, view->origin, view->bytes);
}

/* The layout is copied too: a tensor may get another before the copy back. */
static bool stage(struct view *view)
{
    size_t axes = (size_t)view->dimensions, room = (view->bytes / sizeof(Py_ssize_t)) + 1;
    Py_ssize_t *staging = PyMem_RawMalloc((room + 2 * axes) * sizeof *staging);
    if (!staging)
        return PyErr_NoMemory();
    view->data = view->staging = staging;
    if (axes > 0)
        view->shape = memcpy(staging + room, view->shape, axes * sizeof *staging);
    if (axes > 0 && view->strides)
        view->strides = memcpy(staging + room + axes, view->strides, axes * sizeof *staging);
    /* Outputs too, since a call may write only a part. */
    copy_staged(view, false);
    return true;
}

static bool lay_out(struct view *view)
{
    view->count = 1;
    for (int axis = 0; axis < view->dimensions; axis++)
        view->count *= (size_t)view->shape[axis];
    if (__builtin_mul_overflow(view->count, view->item_bytes, &view->bytes) ||
        view->bytes > PTRDIFF_MAX)
        return PyErr_NoMemory();
    view->data = view->origin;
    if (view->bytes == 0)
        return true;
    bool is_aligned = view->type == OTHER_TYPE || (uintptr_t)view->origin % view->item_bytes == 0;
    if (is_dense(view) && is_aligned)
        return true;
    if (view->writes && !is_dense(view) && may_overlap_itself(view))
        return raise_error(-EINVAL, "elements of the array share memory, as those of a broadcast "
                                    "one do, and this call writes it; pass a copy");
    return stage(view);
}

bool view_open(struct view *view, PyObject *array, bool writes)
{
    *view = (struct view){.writes = writes};
    bool opened =
        PyObject_CheckBuffer(array) ? view_of_buffer(view, array) : view_of_tensor(view, array);
    if (opened && lay_out(view))
        return true;
    view_close(view);
    return false;
}

void view_close(struct view *view)
{
    if (view->staging && view->writes)
        copy_staged(view, true);
    PyMem_RawFree(view->staging);
    view->staging = NULL;
    void *tensor = view->tensor;
    view->tensor = NULL;
    if (tensor)
        view->release_tensor(tensor);
    Py_CLEAR(view->storage);
    if (view->buffer.obj)
        PyBuffer_Release(&view->buffer);
}

/* ---- Arguments ---- */

/* A converter is called again without an object if a later argument is refused. */
static int convert(PyObject *array, struct view *view, bool writes, bool needs_numbers)
{
    if (array && !view_open(view, array, writes))
        return 0;
    if (array && !(needs_numbers && gw_dtype_size((gw_dtype)view->type) == 0))
        return Py_CLEANUP_SUPPORTED;
    view_close(view);
    if (array)
        PyErr_SetString(PyExc_TypeError,
                        "this call takes float32, float64, bfloat16, float16, int32 or int64 in "
                        "the machine's byte order; convert the array");
    return 0;
}

int to_input(PyObject *array, void *view)
{
    return convert(array, view, false, false);
}

int to_output(PyObject *array, void *view)
{
    return convert(array, view, true, false);
}

int to_input_numbers(PyObject *array, void *view)
{
    return convert(array, view, false, true);
}

int to_output_numbers(PyObject *array, void *view)
{
    return convert(array, view, true, true);
}

bool view_must_be(const struct view *view, const char *what, size_t count, int type)
{
    if (view->count == count && view->type == type)
        return true;
    return raise_error(-EINVAL, "%s has %zu elements of %s; pass %zu of %s", what, view->count,
                       type_name(view->type), count, type_name(type));
}
