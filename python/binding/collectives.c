/* Collectives, on a communicator or through a coder. */
#include "python/binding/call.h"

static bool is_coder(const struct handle *handle)
{
    return handle->kind == &coder_kind;
}

static const struct kind *comm_or_coder(const struct handle *handle)
{
    return is_coder(handle) ? &coder_kind : &comm_kind;
}

static bool is_numbers(const struct view *view)
{
    return gw_dtype_size((gw_dtype)view->type) > 0;
}

/* The number of ranks, or 0 and an exception. */
static size_t size_of(const struct handle *comm)
{
    return handle_is_usable(comm, &comm_kind) ? (size_t)gw_size(comm->pointer) : 0;
}

FUNCTION(barrier)
{
    struct handle *comm;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&comm)))
        return NULL;
    return none_unless_failed(COLLECTIVE(comm, &comm_kind, gw_barrier(comm->pointer)));
}

static int allreduce(struct handle *handle, const struct view *in, struct view *out, int op)
{
    gw_dtype type = (gw_dtype)out->type;
    return COLLECTIVE(
        handle, comm_or_coder(handle),
        is_coder(handle)
            ? gw_coded_allreduce(handle->pointer, in->data, out->data, out->count, type, (gw_op)op)
            : gw_allreduce(handle->pointer, in->data, out->data, out->count, type, (gw_op)op));
}

FUNCTION(allreduce)
{
    struct handle *handle;
    struct view in, out;
    int op;
    if (!PyArg_ParseTuple(arguments, "O!iO&|O&", HANDLE(&handle), &op, to_output_numbers, &out,
                          to_input_numbers, &in))
        return NULL;
    int result = -1;
    if (PyTuple_GET_SIZE(arguments) == 3) {
        result = allreduce(handle, &out, &out, op);
    } else {
        if (view_must_be(&out, "the output", in.count, in.type))
            result = allreduce(handle, &in, &out, op);
        view_close(&in);
    }
    view_close(&out);
    return none_unless_failed(result);
}

static int broadcast(const struct handle *handle, const struct view *view, int root)
{
    gw_dtype type = (gw_dtype)view->type;
    if (is_coder(handle))
        return gw_coded_broadcast(handle->pointer, view->data, view->count, type, root);
    return is_numbers(view) ? gw_broadcast(handle->pointer, view->data, view->count, type, root)
                            : gw_broadcast_bytes(handle->pointer, view->data, view->bytes, root);
}

FUNCTION(broadcast)
{
    struct handle *handle;
    PyObject *array;
    struct view view;
    int root;
    if (!PyArg_ParseTuple(arguments, "O!Oi", HANDLE(&handle), &array, &root) ||
        !handle_is_usable(handle, comm_or_coder(handle)))
        return NULL;
    /* A plain broadcast only reads on its root. */
    if (!(is_coder(handle) ? to_output_numbers(array, &view)
                           : view_open(&view, array, root != gw_rank(handle->pointer))))
        return NULL;
    int result = COLLECTIVE(handle, comm_or_coder(handle), broadcast(handle, &view, root));
    view_close(&view);
    return none_unless_failed(result);
}

static int allgather(gw_comm *comm, const struct view *in, struct view *out)
{
    return is_numbers(in) ? gw_allgather(comm, in->data, out->data, in->count, (gw_dtype)in->type)
                          : gw_allgather_bytes(comm, in->data, out->data, in->bytes);
}

static bool has_items_like(const struct view *out, const struct view *in)
{
    return out->item_bytes == in->item_bytes ||
           raise_error(-EINVAL, "the output has another type than the input; make them the same");
}

FUNCTION(allgather)
{
    struct handle *comm;
    struct view in, out;
    if (!PyArg_ParseTuple(arguments, "O!O&O&", HANDLE(&comm), to_input, &in, to_output, &out))
        return NULL;
    size_t size = size_of(comm);
    int result = -1;
    if (size && view_must_be(&out, "the output", in.count * size, in.type) &&
        has_items_like(&out, &in))
        result = COLLECTIVE(comm, &comm_kind, allgather(comm->pointer, &in, &out));
    view_close(&in);
    view_close(&out);
    return none_unless_failed(result);
}

FUNCTION(reduce_scatter)
{
    struct handle *comm;
    struct view in, out;
    int op;
    if (!PyArg_ParseTuple(arguments, "O!O&O&i", HANDLE(&comm), to_input_numbers, &in,
                          to_output_numbers, &out, &op))
        return NULL;
    size_t size = size_of(comm);
    int result = -1;
    if (size && view_must_be(&in, "the input", out.count * size, out.type))
        result = COLLECTIVE(comm, &comm_kind,
                            gw_reduce_scatter(comm->pointer, in.data, out.data, out.count,
                                              (gw_dtype)out.type, (gw_op)op));
    view_close(&in);
    view_close(&out);
    return none_unless_failed(result);
}

PyMethodDef collective_functions[] = {
    LISTED(barrier),   LISTED(allreduce),      LISTED(broadcast),
    LISTED(allgather), LISTED(reduce_scatter), {0},
};
