/* Counters, reports and timelines. */
#include "python/binding/call.h"

#define METRICS_FIRST_GUESS 16384

FUNCTION(counter)
{
    struct handle *comm;
    const char *name;
    int peer, lane;
    uint64_t value = 0;
    if (!PyArg_ParseTuple(arguments, "O!sii", HANDLE(&comm), &name, &peer, &lane) ||
        CALL(comm, &comm_kind,
             peer == GW_ANY_PEER && lane == GW_ANY_LANE
                 ? gw_counter(comm->pointer, name, &value)
                 : gw_peer_counter(comm->pointer, peer, lane, name, &value)) < 0)
        return NULL;
    return PyLong_FromUnsignedLongLong(value);
}

struct route {
    const char *driver;
    char device[128];
};

static int read_route(const gw_comm *comm, int peer, int lane, struct route *route)
{
    const char *device = gw_peer_device(comm, peer, lane);
    route->driver = device ? gw_peer_driver(comm, peer) : NULL;
    snprintf(route->device, sizeof route->device, "%s", device ? device : "");
    return 0;
}

FUNCTION(route)
{
    struct handle *comm;
    int peer, lane;
    struct route route = {0};
    if (!PyArg_ParseTuple(arguments, "O!ii", HANDLE(&comm), &peer, &lane) ||
        CALL(comm, &comm_kind, read_route(comm->pointer, peer, lane, &route)) < 0)
        return NULL;
    if (!route.driver)
        Py_RETURN_NONE;
    return Py_BuildValue("NN", text_of(route.driver), text_of(route.device));
}

/* It takes over `text`. */
static PyObject *text_unless_failed(char *text, int result)
{
    PyObject *object = result < 0 ? NULL : text ? text_of(text) : PyErr_NoMemory();
    free(text);
    return object;
}

static int write_metrics(const gw_comm *comm, char **text)
{
    int error = -EMSGSIZE;
    for (size_t bytes = METRICS_FIRST_GUESS; error == -EMSGSIZE; bytes *= 2) {
        free(*text);
        *text = malloc(bytes);
        error = *text ? gw_metrics_text(comm, *text, bytes, &bytes) : 0;
    }
    return error;
}

FUNCTION(metrics_text)
{
    struct handle *comm;
    char *text = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&comm)))
        return NULL;
    int result = CALL(comm, &comm_kind, write_metrics(comm->pointer, &text));
    return text_unless_failed(text, result);
}

FUNCTION(report)
{
    struct handle *comm;
    int as_json;
    double timeout;
    char *text = NULL;
    if (!PyArg_ParseTuple(arguments, "O!pd", HANDLE(&comm), &as_json, &timeout))
        return NULL;
    gw_report_format format = as_json ? GW_REPORT_JSON : GW_REPORT_TEXT;
    int result = CALL(comm, &comm_kind, gw_report(comm->pointer, format, timeout, &text));
    return text_unless_failed(text, result);
}

FUNCTION(mark)
{
    struct handle *comm;
    const char *text;
    if (!PyArg_ParseTuple(arguments, "O!s", HANDLE(&comm), &text))
        return NULL;
    return none_unless_failed(CALL(comm, &comm_kind, gw_mark(comm->pointer, text)));
}

FUNCTION(timeline_start)
{
    struct handle *comm;
    uint64_t events;
    if (!PyArg_ParseTuple(arguments, "O!O&", HANDLE(&comm), to_u64, &events))
        return NULL;
    return none_unless_failed(CALL(comm, &comm_kind, gw_timeline_start(comm->pointer, events)));
}

FUNCTION(timeline_write)
{
    struct handle *comm;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O!y", HANDLE(&comm), &path))
        return NULL;
    return none_unless_failed(CALL(comm, &comm_kind, gw_timeline_write(comm->pointer, path)));
}

PyMethodDef observing_functions[] = {
    LISTED(counter), LISTED(route),          LISTED(metrics_text),   LISTED(report),
    LISTED(mark),    LISTED(timeline_start), LISTED(timeline_write), {0},
};
