/* The key-value store. */
#include "python/binding/call.h"

static int close_store(struct handle *store)
{
    return gw_store_close(store->pointer);
}

static int drop_request(struct handle *request)
{
    gw_store_cancel(PLACE(request));
    return 0;
}

static const struct kind store_kind = {.name = "store", .close = close_store};
static const struct kind request_kind = {
    .name = "request", .is_exclusive = true, .goes_with_parent = true, .close = drop_request};

/* A store's `kept` is a list of its tables' callbacks. */
FUNCTION(store_open)
{
    struct handle *comm, *store;
    unsigned roles;
    if (!PyArg_ParseTuple(arguments, "O!I", HANDLE(&comm), &roles) ||
        !(store = handle_new(&store_kind, NULL)))
        return NULL;
    if (!(store->kept = PyList_New(0)))
        return handle_unless_failed(store, -1);
    return handle_unless_failed(
        store, COLLECTIVE(comm, &comm_kind, gw_store_open(comm->pointer, roles, PLACE(store))));
}

/* ---- Tables ---- */

/* Python gets copies, which it may keep. The context is a function and the bytes of a row. */
static bool update(PyObject *context, int64_t id, void *row, const void *values, double rate)
{
    Py_ssize_t bytes = PyLong_AsSsize_t(PyTuple_GET_ITEM(context, 1));
    PyObject *updated = PyObject_CallFunction(PyTuple_GET_ITEM(context, 0), "Ly#y#d", (long long)id,
                                              row, bytes, values, bytes, rate);
    bool is_row = updated && PyBytes_Check(updated) && PyBytes_GET_SIZE(updated) == bytes;
    if (is_row)
        memcpy(row, PyBytes_AS_STRING(updated), (size_t)bytes);
    else if (updated)
        PyErr_SetString(PyExc_TypeError, "a table's callback must give a whole row");
    Py_XDECREF(updated);
    return is_row;
}

static int update_in_python(void *context, int64_t id, void *row, const void *values,
                            size_t Py_UNUSED(width), double rate)
{
    PyGILState_STATE state = callback_begin();
    bool updated = update(context, id, row, values, rate);
    if (!updated)
        callback_failed(PyTuple_GET_ITEM(context, 0));
    callback_end(state);
    return updated ? 0 : -EIO;
}

static bool keep_callback(struct handle *store, PyObject *callback, gw_table_options *options)
{
    if (callback == Py_None)
        return true;
    size_t row_bytes = options->width * gw_dtype_size(options->type);
    PyObject *context = Py_BuildValue("On", callback, (Py_ssize_t)row_bytes);
    bool kept =
        context && handle_is_usable(store, &store_kind) && PyList_Append(store->kept, context) == 0;
    Py_XDECREF(context);
    options->callback = update_in_python;
    options->context = context;
    return kept;
}

static bool take_book(struct view *view, PyObject *book, gw_table_options *options)
{
    if (book == Py_None)
        return true;
    if (!view_open(view, book, false) || !view_must_be(view, "the book", options->rows, GW_I64))
        return false;
    options->book = view->data;
    return true;
}

static bool take_values(struct view *view, PyObject *values, gw_table_options *options)
{
    if (values == Py_None)
        return true;
    if (!view_open(view, values, false) ||
        !view_must_be(view, "the array of values", view->count, (int)options->type))
        return false;
    options->values = view->count > 0 ? view->data : NULL;
    options->value_count = view->count;
    return true;
}

/* The other ranks wait in the call. This leaves the exception as it is. */
static void vote_against_table(struct handle *store)
{
    struct raised cause = {0};
    put_aside(&cause);
    if (COLLECTIVE(store, &store_kind, gw_store_create(store->pointer, NULL)) < 0)
        put_aside(&cause);
    raise_again(&cause);
}

FUNCTION(store_create)
{
    struct handle *store;
    PyObject *book, *values, *callback;
    gw_table_options options = GW_TABLE_OPTIONS;
    if (!PyArg_ParseTuple(arguments, "O!sO&O&iiOpiddO&OdO", HANDLE(&store), &options.name, to_u64,
                          &options.rows, to_u64, &options.width, &options.type, &options.sharding,
                          &book, &options.adagrad, &options.init, &options.low, &options.high,
                          to_u64, &options.seed, &values, &options.epsilon, &callback))
        return NULL;
    struct view book_view = {0}, values_view = {0};
    int result = -1;
    if (take_book(&book_view, book, &options) && take_values(&values_view, values, &options) &&
        keep_callback(store, callback, &options))
        result = COLLECTIVE(store, &store_kind, gw_store_create(store->pointer, &options));
    else
        vote_against_table(store);
    view_close(&book_view);
    view_close(&values_view);
    return none_unless_failed(result);
}

static PyObject *info_to_python(const gw_table_info *info)
{
    return Py_BuildValue("KKiNK", info->rows, (uint64_t)info->width, info->type,
                         PyBool_FromLong(info->adagrad), info->local_rows);
}

FUNCTION(store_describe)
{
    struct handle *store;
    const char *table;
    gw_table_info info = {0};
    if (!PyArg_ParseTuple(arguments, "O!s", HANDLE(&store), &table) ||
        CALL(store, &store_kind, gw_store_describe(store->pointer, table, &info)) < 0)
        return NULL;
    return info_to_python(&info);
}

FUNCTION(store_describe_file)
{
    const char *path;
    gw_table_info info = {0};
    if (!PyArg_ParseTuple(arguments, "y", &path) ||
        CALL_WITHOUT_HANDLE(gw_store_describe_file(path, &info)) < 0)
        return NULL;
    return info_to_python(&info);
}

FUNCTION(store_locate)
{
    struct handle *store;
    const char *table;
    long long id;
    int rank = 0;
    if (!PyArg_ParseTuple(arguments, "O!sL", HANDLE(&store), &table, &id) ||
        CALL(store, &store_kind, gw_store_locate(store->pointer, table, id, &rank)) < 0)
        return NULL;
    return PyLong_FromLong(rank);
}

FUNCTION(store_file)
{
    struct handle *store;
    const char *table, *path;
    int saves;
    if (!PyArg_ParseTuple(arguments, "O!psy", HANDLE(&store), &saves, &table, &path))
        return NULL;
    return none_unless_failed(CALL(
        store, &store_kind, (saves ? gw_store_save : gw_store_load)(store->pointer, table, path)));
}

FUNCTION(store_barrier)
{
    struct handle *store;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&store)))
        return NULL;
    return none_unless_failed(COLLECTIVE(store, &store_kind, gw_store_barrier(store->pointer)));
}

FUNCTION(store_finish)
{
    struct handle *store;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O!d", HANDLE(&store), &timeout))
        return NULL;
    return none_unless_failed(
        CALL_AS(MANNER_ALONE, store, &store_kind, gw_store_finish(store->pointer, timeout)));
}

/* ---- Requests ---- */

enum {
    PULL = -1 /* in place of a gw_update */
};

struct order {
    gw_rows rows;
    int update;
    double rate;
};

static int carry_out(gw_store *store, const struct order *order, void *data,
                     gw_store_request **request)
{
    const gw_rows *rows = &order->rows;
    gw_update update = (gw_update)order->update;
    if (order->update == PULL)
        return request ? gw_store_ipull(store, rows, data, request)
                       : gw_store_pull(store, rows, data);
    return request ? gw_store_ipush(store, rows, data, update, order->rate, request)
                   : gw_store_push(store, rows, data, update, order->rate);
}

static int request_rows(struct handle *store, struct order *order, const struct view *ids,
                        PyObject *array, struct handle *request, bool waits)
{
    struct view *buffer = &request->view;
    if (!view_must_be(ids, "the array of ids", ids->count, GW_I64) ||
        !view_open(buffer, array, order->update == PULL) ||
        !view_must_be(buffer, "the array of rows", ids->count * order->rows.width,
                      (int)order->rows.type))
        return -1;
    order->rows.ids = ids->data;
    order->rows.count = ids->count;
    return CALL(store, &store_kind,
                carry_out(store->pointer, order, buffer->data, waits ? NULL : PLACE(request)));
}

/* If it waits, the handle that it returns has no request. */
FUNCTION(store_request)
{
    struct handle *store;
    struct order order = {0};
    struct view ids;
    PyObject *array;
    int waits;
    if (!PyArg_ParseTuple(arguments, "O!(sO&i)O&Oidp", HANDLE(&store), &order.rows.table, to_u64,
                          &order.rows.width, &order.rows.type, to_input, &ids, &array,
                          &order.update, &order.rate, &waits))
        return NULL;
    struct handle *request = handle_new(&request_kind, waits ? NULL : store);
    int result = request ? request_rows(store, &order, &ids, array, request, waits) : -1;
    view_close(&ids);
    if (request && waits)
        handle_settle(request);
    return handle_unless_failed(request, result);
}

static int conclude(struct handle *request, const char *how, double timeout)
{
    int error = strcmp(how, "wait") == 0   ? gw_store_wait(PLACE(request), timeout)
                : strcmp(how, "test") == 0 ? gw_store_test(PLACE(request))
                                           : gw_store_cancel(PLACE(request));
    request->has_succeeded = error == 0;
    return error == -EINPROGRESS || error == -ECANCELED ? 0 : error;
}

/* False if it has not finished, or has been cancelled. */
FUNCTION(store_conclude)
{
    struct handle *request;
    const char *how;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O!sd", HANDLE(&request), &how, &timeout))
        return NULL;
    int result = 0;
    if (request->calls > 0 || !request->has_succeeded)
        result = CALL(request, &request_kind, conclude(request, how, timeout));
    if (request->calls == 0)
        handle_settle(request);
    return result < 0 ? NULL : PyBool_FromLong(request->has_succeeded);
}

PyMethodDef store_functions[] = {
    LISTED(store_open),
    LISTED(store_create),
    LISTED(store_describe),
    LISTED(store_locate),
    LISTED(store_describe_file),
    LISTED(store_file),
    LISTED(store_barrier),
    LISTED(store_finish),
    LISTED(store_request),
    LISTED(store_conclude),
    {0},
};
