/* A Python array as the library wants it: dense, aligned and in row-major order. */
#ifndef GW_PYTHON_VIEW_H
#define GW_PYTHON_VIEW_H

#include "python/binding/binding.h"

/* Beside gw_dtype and GW_BYTES, which is uint8. */
#define OTHER_TYPE (-1)

/* All zero is a closed view. An open one must not be moved. */
struct view {
    void *data;
    size_t count, bytes;
    int type;

    /* As its owner has it. Without strides it is dense. */
    char *origin;
    size_t item_bytes;
    int dimensions;
    const Py_ssize_t *shape, *strides;
    Py_ssize_t stride_unit;

    bool writes;
    void *staging; /* a dense copy, if the array is not so itself */
    Py_buffer buffer;
    void *tensor;
    void (*release_tensor)(void *tensor);
    PyObject *storage;
};

/* On failure the view is closed. */
bool view_open(struct view *view, PyObject *array, bool writes);
/* Copy back what was staged, and let go of the array. */
void view_close(struct view *view);

/* Converters for "O&". Those for numbers refuse what has no gw_dtype. */
int to_input(PyObject *array, void *view);
int to_output(PyObject *array, void *view);
int to_input_numbers(PyObject *array, void *view);
int to_output_numbers(PyObject *array, void *view);

/* Raise unless the view has so many elements of that type. `what` names it in the error. */
bool view_must_be(const struct view *view, const char *what, size_t count, int type);
const char *type_name(int type);

/* For view_open: fill in the owner's layout through DLPack. */
bool view_of_tensor(struct view *view, PyObject *array);
bool refuse_read_only(void);
bool dlpack_prepare(void);

#endif
