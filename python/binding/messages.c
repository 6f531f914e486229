/* Sending and receiving. */
#include "python/binding/messages.h"

#include "python/binding/call.h"

static PyTypeObject *status_type;

bool add_status_type(PyObject *module)
{
    static PyStructSequence_Field fields[] = {
        {"peer", "the other rank"},
        {"tag", "the message's tag"},
        {"nbytes", "its length"},
        {0},
    };
    static PyStructSequence_Desc description = {"gradwire.Status", "Describes one message.", fields,
                                                3};
    status_type = PyStructSequence_NewType(&description);
    return status_type && PyModule_AddType(module, status_type) == 0;
}

static PyObject *status_to_python(const gw_status *status)
{
    PyObject *object = PyStructSequence_New(status_type);
    const long long fields[] = {status->peer, status->tag, (long long)status->bytes};
    for (int i = 0; object && i < 3; i++) {
        PyObject *field = PyLong_FromLongLong(fields[i]);
        PyStructSequence_SET_ITEM(object, i, field);
        if (!field)
            Py_CLEAR(object);
    }
    return object;
}

PyObject *status_unless_failed(const gw_status *status, int result)
{
    if (result >= 0)
        return status_to_python(status);
    if (status->peer != GW_ANY_PEER && PyErr_ExceptionMatches(PyExc_RuntimeError))
        attach_to_error("status", status_to_python(status));
    return NULL;
}

FUNCTION(send)
{
    struct handle *comm;
    struct view data;
    int peer;
    uint32_t tag;
    if (!PyArg_ParseTuple(arguments, "O!O&iO&", HANDLE(&comm), to_input, &data, &peer, to_u32,
                          &tag))
        return NULL;
    int result = CALL(comm, &comm_kind, gw_send(comm->pointer, peer, tag, data.data, data.bytes));
    view_close(&data);
    return none_unless_failed(result);
}

FUNCTION(recv)
{
    struct handle *comm;
    struct view room;
    int peer;
    uint32_t tag;
    gw_status status = NO_STATUS;
    if (!PyArg_ParseTuple(arguments, "O!O&iO&", HANDLE(&comm), to_output, &room, &peer, to_u32,
                          &tag))
        return NULL;
    int result =
        CALL(comm, &comm_kind, gw_recv(comm->pointer, peer, tag, room.data, room.bytes, &status));
    view_close(&room);
    return status_unless_failed(&status, result);
}

FUNCTION(probe)
{
    struct handle *comm;
    int peer;
    uint32_t tag;
    double timeout;
    gw_status status = NO_STATUS;
    if (!PyArg_ParseTuple(arguments, "O!iO&d", HANDLE(&comm), &peer, to_u32, &tag, &timeout))
        return NULL;
    return status_unless_failed(
        &status, CALL(comm, &comm_kind, gw_probe(comm->pointer, peer, tag, timeout, &status)));
}

/* ---- Requests ---- */

static int drop_request(struct handle *request)
{
    gw_cancel(PLACE(request), NULL);
    return 0;
}

static const struct kind request_kind = {
    .name = "request", .is_exclusive = true, .goes_with_parent = true, .close = drop_request};

FUNCTION(start_message)
{
    struct handle *comm, *request;
    PyObject *array;
    int receives, peer;
    uint32_t tag;
    if (!PyArg_ParseTuple(arguments, "O!pOiO&", HANDLE(&comm), &receives, &array, &peer, to_u32,
                          &tag) ||
        !(request = handle_new(&request_kind, comm)))
        return NULL;
    struct view *view = &request->view;
    if (!view_open(view, array, receives))
        return handle_unless_failed(request, -1);
    int result = CALL(
        comm, &comm_kind,
        receives ? gw_irecv(comm->pointer, peer, tag, view->data, view->bytes, PLACE(request))
                 : gw_isend(comm->pointer, peer, tag, view->data, view->bytes, PLACE(request)));
    return handle_unless_failed(request, result);
}

static int conclude(struct handle *request, const char *how, double timeout, gw_status *status)
{
    int error = strcmp(how, "wait") == 0   ? gw_wait(PLACE(request), timeout, status)
                : strcmp(how, "test") == 0 ? gw_test(PLACE(request), status)
                                           : gw_cancel(PLACE(request), status);
    request->status = *status;
    request->has_succeeded = error == 0;
    return error == -EINPROGRESS || error == -ECANCELED ? 0 : error;
}

/* None if it has not finished, or has been cancelled. */
FUNCTION(conclude_message)
{
    struct handle *request;
    const char *how;
    double timeout;
    gw_status status = NO_STATUS;
    if (!PyArg_ParseTuple(arguments, "O!sd", HANDLE(&request), &how, &timeout))
        return NULL;
    int result = 0;
    if (request->calls > 0 || !request->has_succeeded)
        result = CALL(request, &request_kind, conclude(request, how, timeout, &status));
    if (request->calls == 0)
        handle_settle(request);
    if (result < 0)
        return status_unless_failed(&status, result);
    return request->has_succeeded ? status_to_python(&request->status) : Py_NewRef(Py_None);
}

PyMethodDef message_functions[] = {
    LISTED(send), LISTED(recv), LISTED(probe), LISTED(start_message), LISTED(conclude_message), {0},
};
