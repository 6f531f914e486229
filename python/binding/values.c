/* Numbers, text and lists of ranks, between Python and C. */
#include "python/binding/binding.h"

PyObject *text_of(const char *text)
{
    if (!text)
        Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *none_unless_failed(int result)
{
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *number_unless_failed(int result)
{
    return result < 0 ? NULL : PyLong_FromLong(result);
}

static bool number_up_to(PyObject *object, uint64_t most, uint64_t *value)
{
    PyObject *number = PyNumber_Index(object);
    if (!number)
        return false;
    *value = PyLong_AsUnsignedLongLong(number);
    bool fits = !PyErr_Occurred() && *value <= most;
    if (!fits) {
        PyErr_Clear();
        PyErr_Format(PyExc_OverflowError, "%R is out of range; pass a number from 0 to %llu",
                     number, (unsigned long long)most);
    }
    Py_DECREF(number);
    return fits;
}

int to_u32(PyObject *object, void *address)
{
    uint64_t value = 0;
    bool fits = number_up_to(object, UINT32_MAX, &value);
    *(uint32_t *)address = (uint32_t)value;
    return fits;
}

int to_u64(PyObject *object, void *address)
{
    return number_up_to(object, UINT64_MAX, address);
}

int *ranks_from(PyObject *sequence, size_t *count)
{
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple)
        return NULL;
    *count = (size_t)PyTuple_GET_SIZE(tuple);
    int *ranks = PyMem_Calloc(*count + 1, sizeof *ranks);
    if (!ranks)
        PyErr_NoMemory();
    for (size_t i = 0; ranks && i < *count; i++) {
        if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "i", &ranks[i])) {
            PyMem_Free(ranks);
            ranks = NULL;
        }
    }
    Py_DECREF(tuple);
    return ranks;
}

PyObject *ranks_to_python(const int *ranks, const double *weights, size_t count)
{
    PyObject *all = weights ? PyDict_New() : PyList_New(0);
    for (size_t i = 0; all && i < count; i++) {
        PyObject *rank = PyLong_FromLong(ranks[i]);
        PyObject *weight = PyFloat_FromDouble(weights ? weights[i] : 0);
        if (!rank || !weight ||
            (weights ? PyDict_SetItem(all, rank, weight) : PyList_Append(all, rank)) < 0)
            Py_CLEAR(all);
        Py_XDECREF(rank);
        Py_XDECREF(weight);
    }
    return all;
}
