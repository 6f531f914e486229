/* Graphs, apart from any job. */
#include "python/binding/call.h"

static int close_topology(struct handle *topology)
{
    gw_topology_close(topology->pointer);
    return 0;
}

static const struct kind topology_kind = {
    .name = "graph", .is_exclusive = true, .close = close_topology};

FUNCTION(topology_open)
{
    struct handle *topology;
    const char *graph;
    int size;
    uint64_t seed;
    if (!PyArg_ParseTuple(arguments, "siO&", &graph, &size, to_u64, &seed) ||
        !(topology = handle_new(&topology_kind, NULL)))
        return NULL;
    return handle_unless_failed(
        topology, CALL_WITHOUT_HANDLE(gw_topology_open(graph, size, seed, PLACE(topology))));
}

FUNCTION(topology_describe)
{
    struct handle *topology;
    gw_topology_facts facts = {0};
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&topology)) ||
        CALL(topology, &topology_kind, gw_topology_describe(topology->pointer, &facts)) < 0)
        return NULL;
    return Py_BuildValue("iidKNNiNNdN", facts.least_degree, facts.greatest_degree,
                         facts.mean_degree, facts.edges, PyBool_FromLong(facts.directed),
                         PyBool_FromLong(facts.changing), facts.period,
                         PyBool_FromLong(facts.connected), PyBool_FromLong(facts.keeps_mean),
                         facts.spectral_gap, PyBool_FromLong(facts.gap_is_estimate));
}

static PyObject *edges_to_python(const gw_neighbour *edges, int count)
{
    PyObject *list = count < 0 ? NULL : PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *pair = Py_BuildValue("id", edges[i].rank, edges[i].weight);
        PyList_SET_ITEM(list, i, pair);
        if (!pair)
            Py_CLEAR(list);
    }
    return list;
}

FUNCTION(topology_edges)
{
    struct handle *topology;
    int outgoing, rank;
    uint64_t round;
    if (!PyArg_ParseTuple(arguments, "O!piO&", HANDLE(&topology), &outgoing, &rank, to_u64, &round))
        return NULL;
    int (*list)(gw_topology *, uint64_t, int, gw_neighbour *, size_t) =
        outgoing ? gw_topology_targets : gw_topology_sources;
    int count = CALL(topology, &topology_kind, list(topology->pointer, round, rank, NULL, 0));
    if (count < 0)
        return NULL;
    gw_neighbour *edges = PyMem_Calloc((size_t)count, sizeof *edges);
    if (!edges)
        return PyErr_NoMemory();
    PyObject *pairs =
        edges_to_python(edges, CALL(topology, &topology_kind,
                                    list(topology->pointer, round, rank, edges, (size_t)count)));
    PyMem_Free(edges);
    return pairs;
}

PyMethodDef graph_functions[] = {
    LISTED(topology_open),
    LISTED(topology_describe),
    LISTED(topology_edges),
    {0},
};
