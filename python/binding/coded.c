/* Coders and their messages. collectives.c has their collectives. */
#include "python/binding/call.h"
#include "python/binding/messages.h"
#include "python/binding/saved.h"

static int close_coder(struct handle *coder)
{
    gw_coder_close(coder->pointer);
    return 0;
}

const struct kind coder_kind = {.name = "coder", .is_exclusive = true, .close = close_coder};

FUNCTION(coder_open)
{
    struct handle *comm, *coder;
    const char *codec;
    gw_coder_options options = GW_CODER_OPTIONS;
    if (!PyArg_ParseTuple(arguments, "O!sO&O&i", HANDLE(&comm), &codec, to_u64, &options.seed,
                          to_u64, &options.feedback_count, &options.feedback_type) ||
        !(coder = handle_new(&coder_kind, comm)))
        return NULL;
    return handle_unless_failed(
        coder, CALL(comm, &comm_kind, gw_coder_open(comm->pointer, codec, &options, PLACE(coder))));
}

FUNCTION(coded_send)
{
    struct handle *coder;
    struct view data;
    int peer;
    uint32_t tag;
    if (!PyArg_ParseTuple(arguments, "O!O&iO&", HANDLE(&coder), to_input_numbers, &data, &peer,
                          to_u32, &tag))
        return NULL;
    int result =
        CALL(coder, &coder_kind,
             gw_coded_send(coder->pointer, peer, tag, data.data, data.count, (gw_dtype)data.type));
    view_close(&data);
    return none_unless_failed(result);
}

FUNCTION(coded_recv)
{
    struct handle *coder;
    struct view room;
    int peer;
    uint32_t tag;
    gw_coded_status status = {.message = NO_STATUS};
    if (!PyArg_ParseTuple(arguments, "O!O&iO&", HANDLE(&coder), to_output_numbers, &room, &peer,
                          to_u32, &tag))
        return NULL;
    int result = CALL(coder, &coder_kind,
                      gw_coded_recv(coder->pointer, peer, tag, room.data, room.count,
                                    (gw_dtype)room.type, &status));
    status.message.bytes = status.count * room.item_bytes;
    view_close(&room);
    return status_unless_failed(&status.message, result);
}

static PyObject *encode(struct handle *coder, const struct view *data)
{
    if (!handle_is_usable(coder, &coder_kind))
        return NULL;
    gw_dtype type = (gw_dtype)data->type;
    size_t bytes = gw_coded_bound(coder->pointer, data->count, type);
    PyObject *message = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)Py_MAX(bytes, 2));
    if (message && CALL(coder, &coder_kind,
                        gw_coded_encode(coder->pointer, data->data, data->count, type,
                                        PyBytes_AS_STRING(message), bytes, &bytes)) < 0)
        Py_CLEAR(message);
    if (message)
        _PyBytes_Resize(&message, (Py_ssize_t)bytes);
    return message;
}

FUNCTION(encode)
{
    struct handle *coder;
    struct view data;
    if (!PyArg_ParseTuple(arguments, "O!O&", HANDLE(&coder), to_input_numbers, &data))
        return NULL;
    PyObject *message = encode(coder, &data);
    view_close(&data);
    return message;
}

FUNCTION(decode)
{
    struct handle *coder;
    struct view message, room;
    gw_coded_status status = {0};
    if (!PyArg_ParseTuple(arguments, "O!O&O&", HANDLE(&coder), to_input, &message,
                          to_output_numbers, &room))
        return NULL;
    int result = CALL(coder, &coder_kind,
                      gw_coded_decode(coder->pointer, message.data, message.bytes, room.data,
                                      room.count, (gw_dtype)room.type, &status));
    view_close(&message);
    view_close(&room);
    return result < 0 ? NULL : PyLong_FromSize_t(status.count);
}

FUNCTION(coder_reset)
{
    struct handle *coder;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&coder)))
        return NULL;
    return none_unless_failed(CALL(coder, &coder_kind, gw_coder_reset(coder->pointer)));
}

FUNCTION(coder_kept)
{
    struct handle *coder;
    size_t bytes = 0;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&coder)) ||
        CALL(coder, &coder_kind, gw_coder_kept(coder->pointer, NULL, 0, &bytes)) < 0)
        return NULL;
    PyObject *kept = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)bytes);
    if (kept && CALL(coder, &coder_kind,
                     gw_coder_kept(coder->pointer, PyByteArray_AS_STRING(kept), bytes, &bytes)) < 0)
        Py_CLEAR(kept);
    return kept;
}

static size_t state_bytes(void *coder)
{
    return gw_coder_state_bytes(coder);
}

static int save(void *coder, void *state, size_t capacity)
{
    return gw_coder_save(coder, state, capacity);
}

static int restore(void *coder, const void *state, size_t bytes)
{
    return gw_coder_restore(coder, state, bytes);
}

static const struct saver saver = {&coder_kind, state_bytes, save, restore, MANNER_PLAIN};

FUNCTION(coder_save)
{
    return save_state(&saver, arguments);
}

FUNCTION(coder_restore)
{
    return restore_state(&saver, arguments);
}

PyMethodDef coded_functions[] = {
    LISTED(coder_open),    LISTED(coded_send),
    LISTED(coded_recv),    LISTED(encode),
    LISTED(decode),        LISTED(coder_reset),
    LISTED(coder_kept),    LISTED(coder_save),
    LISTED(coder_restore), {0},
};
