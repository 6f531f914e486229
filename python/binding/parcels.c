/* Outboxes, inboxes and what these deliver. */
#include "python/binding/call.h"

static int close_outbox(struct handle *outbox)
{
    int error = gw_outbox_close(outbox->pointer, outbox->patience);
    /* As in gw_close, what a rank that has gone did not get is no failure of this one. */
    return error == -ECONNRESET ? 0 : error;
}

static int close_inbox(struct handle *inbox)
{
    gw_inbox_close(inbox->pointer);
    return 0;
}

static int release_delivery(struct handle *delivery)
{
    gw_delivery_release(delivery->pointer);
    return 0;
}

static const struct kind outbox_kind = {
    .name = "outbox", .is_exclusive = true, .close = close_outbox};
static const struct kind inbox_kind = {.name = "inbox", .is_exclusive = true, .close = close_inbox};
static const struct kind delivery_kind = {.name = "delivery", .close = release_delivery};

FUNCTION(box_open)
{
    struct handle *comm, *box;
    PyObject *peers;
    int receives, *ranks = NULL;
    uint32_t tag;
    double patience;
    gw_box_options options = GW_BOX_OPTIONS;
    if (!PyArg_ParseTuple(arguments, "O!pO&OzO&O&pd", HANDLE(&comm), &receives, to_u32, &tag,
                          &peers, &options.graph, to_u64, &options.seed, to_u32, &options.window,
                          &options.awaits_rejoin, &patience) ||
        !(box = handle_new(receives ? &inbox_kind : &outbox_kind, comm)))
        return NULL;
    box->patience = patience;
    if (peers != Py_None && !(options.peers = ranks = ranks_from(peers, &options.peer_count)))
        return handle_unless_failed(box, -1);
    int result = CALL(comm, &comm_kind,
                      receives ? gw_inbox_open(comm->pointer, tag, &options, PLACE(box))
                               : gw_outbox_open(comm->pointer, tag, &options, PLACE(box)));
    PyMem_Free(ranks);
    return handle_unless_failed(box, result);
}

/* ---- Sending ---- */

struct packing {
    gw_parcel parcel;
    gw_array *arrays;
    struct view *views;
    size_t opened;
};

static bool describe_array(gw_array *array, const struct view *view)
{
    if (view->type == OTHER_TYPE) {
        PyErr_Format(PyExc_TypeError,
                     "the array \"%s\" has a type that parcels lack; convert it to float32, "
                     "float64, bfloat16, float16, int32 or int64, or view it as uint8",
                     array->name);
        return false;
    }
    if (view->dimensions > GW_DIMENSIONS_MAX)
        return raise_error(-EINVAL, "the array \"%s\" has %d dimensions; reshape it to at most %d",
                           array->name, view->dimensions, GW_DIMENSIONS_MAX);
    array->type = view->type;
    array->dimensions = (unsigned)view->dimensions;
    for (int axis = 0; axis < view->dimensions; axis++)
        array->shape[axis] = (size_t)view->shape[axis];
    array->data = view->data;
    return true;
}

/* Each item is a name and an array. */
static bool pack(struct packing *packing, PyObject *items)
{
    size_t count = (size_t)PyTuple_GET_SIZE(items);
    packing->parcel.arrays = packing->arrays = PyMem_Calloc(count, sizeof *packing->arrays);
    packing->parcel.array_count = count;
    packing->views = PyMem_Calloc(count, sizeof *packing->views);
    if (!packing->arrays || !packing->views)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        if (!PyArg_Parse(PyTuple_GET_ITEM(items, i), "(sO&)", &packing->arrays[i].name, to_input,
                         &packing->views[i]))
            return false;
        packing->opened++;
        if (!describe_array(&packing->arrays[i], &packing->views[i]))
            return false;
    }
    return true;
}

static void unpack(struct packing *packing)
{
    for (size_t i = 0; i < packing->opened; i++)
        view_close(&packing->views[i]);
    PyMem_Free(packing->views);
    PyMem_Free(packing->arrays);
}

/* Only their communicator closes the coder, so a call on the outbox keeps it open. */
static int send_packed(gw_outbox *outbox, const struct handle *coder, const int *peers,
                       size_t peer_count, struct packing *packing, double timeout)
{
    for (size_t i = 0; i < packing->opened; i++)
        if (packing->arrays[i].type <= GW_F16)
            packing->arrays[i].coder = coder->pointer;
    return peers ? gw_outbox_send_list(outbox, peers, peer_count, &packing->parcel, timeout)
                 : gw_outbox_send(outbox, GW_ALL_NEIGHBOURS, &packing->parcel, timeout);
}

FUNCTION(outbox_send)
{
    struct handle *outbox, *coder;
    PyObject *items, *peers;
    struct packing packing = {0};
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O!sO&O!OdO!", HANDLE(&outbox), &packing.parcel.type, to_u64,
                          &packing.parcel.round, &PyTuple_Type, &items, &peers, &timeout,
                          HANDLE(&coder)))
        return NULL;
    size_t count = 0;
    int *ranks = NULL, result = -1;
    if ((peers == Py_None || (ranks = ranks_from(peers, &count))) && pack(&packing, items) &&
        handle_is_usable(coder, &coder_kind))
        result = CALL(outbox, &outbox_kind,
                      send_packed(outbox->pointer, coder, ranks, count, &packing, timeout));
    unpack(&packing);
    PyMem_Free(ranks);
    return none_unless_failed(result);
}

FUNCTION(outbox_end_epoch)
{
    struct handle *outbox;
    uint64_t epoch;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O!O&d", HANDLE(&outbox), to_u64, &epoch, &timeout))
        return NULL;
    return none_unless_failed(
        CALL(outbox, &outbox_kind, gw_outbox_end_epoch(outbox->pointer, epoch, timeout)));
}

FUNCTION(outbox_flush)
{
    struct handle *outbox;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O!d", HANDLE(&outbox), &timeout))
        return NULL;
    return none_unless_failed(
        CALL(outbox, &outbox_kind, gw_outbox_flush(outbox->pointer, timeout)));
}

/* ---- Receiving ---- */

static int take_next(gw_inbox *inbox, int peer, double timeout, struct handle *delivery)
{
    int error = gw_inbox_next(inbox, peer, timeout, delivery->extra);
    delivery->pointer = error ? NULL : delivery->extra;
    return error;
}

/* It puts the delivery into a list, where a signal handler's exception cannot lose it. */
FUNCTION(inbox_take)
{
    struct handle *inbox, *delivery;
    PyObject *taken;
    int peer;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O!idO!", HANDLE(&inbox), &peer, &timeout, &PyList_Type,
                          &taken) ||
        !(delivery = handle_new(&delivery_kind, inbox->parent)))
        return NULL;
    int result = -1;
    if (!(delivery->extra = PyMem_Calloc(1, sizeof(gw_delivery))))
        PyErr_NoMemory();
    else
        result = CALL(inbox, &inbox_kind, take_next(inbox->pointer, peer, timeout, delivery));
    if ((result == 0 || delivery->pointer) && PyList_Append(taken, (PyObject *)delivery) < 0)
        result = -1;
    Py_DECREF(delivery);
    return none_unless_failed(result);
}

/* This and delivery_array keep the GIL, and copy the text before anything can close the handle. */
FUNCTION(delivery_heading)
{
    struct handle *handle;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&handle)) ||
        !handle_is_usable(handle, &delivery_kind))
        return NULL;
    const gw_delivery *delivery = handle->pointer;
    return Py_BuildValue("iiINKn", delivery->event, delivery->sender, delivery->incarnation,
                         text_of(delivery->type), delivery->round,
                         (Py_ssize_t)delivery->array_count);
}

static PyObject *shape_of(const size_t *extents, unsigned dimensions)
{
    PyObject *shape = PyTuple_New(dimensions);
    for (unsigned axis = 0; shape && axis < dimensions; axis++) {
        PyObject *extent = PyLong_FromSize_t(extents[axis]);
        PyTuple_SET_ITEM(shape, axis, extent);
        if (!extent)
            Py_CLEAR(shape);
    }
    return shape;
}

FUNCTION(delivery_array)
{
    struct handle *delivery;
    uint64_t index;
    gw_array array;
    if (!PyArg_ParseTuple(arguments, "O!O&", HANDLE(&delivery), to_u64, &index) ||
        !handle_is_usable(delivery, &delivery_kind))
        return NULL;
    int error = gw_delivery_array(delivery->pointer, index, &array);
    if (error)
        return raise_last_error(error);
    PyObject *name = text_of(array.name);
    return name ? Py_BuildValue("NiN", name, array.type, shape_of(array.shape, array.dimensions))
                : NULL;
}

static int read_array(const gw_delivery *delivery, size_t index, gw_coder *coder,
                      const struct view *room)
{
    gw_array array;
    int error = gw_delivery_array(delivery, index, &array);
    size_t item_bytes = error || array.type == GW_BYTES ? 1 : gw_dtype_size((gw_dtype)array.type);
    return error ? error : gw_array_read(coder, &array, room->data, room->bytes / item_bytes);
}

/* The package shows the delivery to nobody, so a call on the coder stands for it. */
FUNCTION(delivery_read)
{
    struct handle *delivery, *coder;
    uint64_t index;
    struct view room;
    if (!PyArg_ParseTuple(arguments, "O!O&O!O&", HANDLE(&delivery), to_u64, &index, HANDLE(&coder),
                          to_output, &room))
        return NULL;
    int result = -1;
    if (handle_is_usable(delivery, &delivery_kind))
        result =
            CALL(coder, &coder_kind, read_array(delivery->pointer, index, coder->pointer, &room));
    view_close(&room);
    return none_unless_failed(result);
}

PyMethodDef parcel_functions[] = {
    LISTED(box_open),       LISTED(outbox_send),   LISTED(outbox_end_epoch),
    LISTED(outbox_flush),   LISTED(inbox_take),    LISTED(delivery_heading),
    LISTED(delivery_array), LISTED(delivery_read), {0},
};
