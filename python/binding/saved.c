#include "python/binding/saved.h"

PyObject *save_state(const struct saver *saver, PyObject *arguments)
{
    struct handle *handle;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&handle)) ||
        !handle_is_usable(handle, saver->kind))
        return NULL;
    size_t bytes = saver->bytes(handle->pointer);
    PyObject *state = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes);
    if (state && CALL(handle, saver->kind,
                      saver->save(handle->pointer, PyBytes_AS_STRING(state), bytes)) < 0)
        Py_CLEAR(state);
    return state;
}

PyObject *restore_state(const struct saver *saver, PyObject *arguments)
{
    struct handle *handle;
    struct view state;
    if (!PyArg_ParseTuple(arguments, "O!O&", HANDLE(&handle), to_input, &state))
        return NULL;
    int result = CALL_AS(saver->restoring, handle, saver->kind,
                         saver->restore(handle->pointer, state.data, state.bytes));
    view_close(&state);
    return none_unless_failed(result);
}
