#include "python/binding/binding.h"

PyObject *raise_error(int error, const char *format, ...)
{
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);

    PyObject *errors = PyImport_ImportModule("gradwire.errors");
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "error_for", "iN", -error, text_of(text)) : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(errors);
    return NULL;
}

PyObject *raise_last_error(int error)
{
    return raise_error(error, "%s", gw_last_error());
}

void attach_to_error(const char *name, PyObject *value)
{
    struct raised raised = {0};
    put_aside(&raised);
    PyErr_NormalizeException(&raised.type, &raised.value, &raised.traceback);
    if (value && PyObject_SetAttrString(raised.value, name, value) < 0)
        PyErr_Clear();
    Py_XDECREF(value);
    raise_again(&raised);
}

void put_aside(struct raised *raised)
{
    if (raised->type)
        PyErr_Clear();
    else
        PyErr_Fetch(&raised->type, &raised->value, &raised->traceback);
}

bool raise_again(struct raised *raised)
{
    if (!raised->type)
        return false;
    PyErr_Restore(raised->type, raised->value, raised->traceback);
    *raised = (struct raised){0};
    return true;
}
