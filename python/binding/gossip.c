/* Neighbour averaging. */
#include "python/binding/call.h"
#include "python/binding/saved.h"

/* A gossip handle's `extra`: the library trusts the tensors of a round to be as they were opened.
 */
struct layout {
    size_t count;
    int ranks;
    gw_tensor tensors[];
};

static int close_gossip(struct handle *gossip)
{
    gw_gossip_close(gossip->pointer);
    return 0;
}

static const struct kind gossip_kind = {
    .name = "gossip handle", .is_exclusive = true, .close = close_gossip};

static struct layout *layout_from(PyObject *tensors)
{
    size_t count = (size_t)PyTuple_GET_SIZE(tensors);
    struct layout *layout = PyMem_Calloc(1, sizeof *layout + count * sizeof *layout->tensors);
    if (!layout)
        return (void *)PyErr_NoMemory();
    layout->count = count;
    for (size_t i = 0; i < count; i++) {
        gw_tensor *tensor = &layout->tensors[i];
        if (!PyArg_Parse(PyTuple_GET_ITEM(tensors, i), "(O&iz)", to_u64, &tensor->count,
                         &tensor->type, &tensor->codec)) {
            PyMem_Free(layout);
            return NULL;
        }
    }
    return layout;
}

static int open_gossip(gw_comm *comm, const gw_gossip_options *options, struct handle *gossip)
{
    struct layout *layout = gossip->extra;
    layout->ranks = gw_size(comm);
    return gw_gossip_open_list(comm, options, layout->tensors, layout->count, PLACE(gossip));
}

FUNCTION(gossip_open)
{
    struct handle *comm, *gossip;
    PyObject *tensors;
    gw_gossip_options options = GW_GOSSIP_OPTIONS;
    if (!PyArg_ParseTuple(arguments, "O!O!zszzdO&pid", HANDLE(&comm), &PyTuple_Type, &tensors,
                          &options.name, &options.graph, &options.codec, &options.method,
                          &options.step, to_u64, &options.seed, &options.push_sum, &options.rounds,
                          &options.deadline) ||
        !(gossip = handle_new(&gossip_kind, comm)))
        return NULL;
    if (!(gossip->extra = layout_from(tensors)))
        return handle_unless_failed(gossip, -1);
    return handle_unless_failed(
        gossip, COLLECTIVE(comm, &comm_kind, open_gossip(comm->pointer, &options, gossip)));
}

/* ---- Rounds ---- */

typedef int round_fn(gw_gossip *gossip, void *const *tensors);

static bool open_tensor(struct view *view, PyObject *array, const struct layout *layout, size_t at,
                        bool writes)
{
    const gw_tensor *tensor = &layout->tensors[at];
    if (!view_open(view, array, writes))
        return false;
    if (view->count == tensor->count && view->type == (int)tensor->type)
        return true;
    char name[32];
    snprintf(name, sizeof name, "tensor %zu", at);
    view_must_be(view, name, tensor->count, (int)tensor->type);
    view_close(view);
    return false;
}

static int by_address(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)(*(struct view *const *)a)->origin;
    uintptr_t second = (uintptr_t)(*(struct view *const *)b)->origin;
    return (first > second) - (first < second);
}

/* Tied weights would be mixed twice. Of a strided tensor only the first element is looked at. */
static bool are_apart(struct view *views, size_t count, void **order)
{
    for (size_t i = 0; i < count; i++)
        order[i] = &views[i];
    qsort(order, count, sizeof *order, by_address);
    const struct view *before = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct view *view = order[i];
        if (view->bytes == 0)
            continue;
        if (before && (uintptr_t)view->origin - (uintptr_t)before->origin <
                          (before->staging ? before->item_bytes : before->bytes))
            return raise_error(-EINVAL, "tensors %td and %td share memory; pass each only once",
                               before - views, view - views);
        before = view;
    }
    return true;
}

static int run_round(struct handle *gossip, PyObject *const *arrays, round_fn *run,
                     struct view *views, void **data)
{
    const struct layout *layout = gossip->extra;
    size_t opened = 0;
    while (opened < layout->count &&
           open_tensor(&views[opened], arrays[opened], layout, opened, run != gw_gossip_start))
        opened++;
    bool is_ready = opened == layout->count && (opened == 1 || are_apart(views, opened, data));
    for (size_t i = 0; i < opened; i++)
        data[i] = views[i].data;
    int result = is_ready ? CALL(gossip, &gossip_kind, run(gossip->pointer, data)) : -1;
    while (opened > 0)
        view_close(&views[--opened]);
    return result;
}

static int run_round_on_list(struct handle *gossip, PyObject *tuple, round_fn *run)
{
    size_t count = (size_t)PyTuple_GET_SIZE(tuple);
    struct view *views = PyMem_Malloc(count * sizeof *views);
    void **data = PyMem_Malloc(count * sizeof *data);
    int result = -1;
    if (views && data)
        result = run_round(gossip, &PyTuple_GET_ITEM(tuple, 0), run, views, data);
    else
        PyErr_NoMemory();
    PyMem_Free(views);
    PyMem_Free(data);
    return result;
}

static PyObject *round_with(round_fn *run, PyObject *arguments)
{
    struct handle *gossip;
    PyObject *tensors;
    if (!PyArg_ParseTuple(arguments, "O!O", HANDLE(&gossip), &tensors) ||
        !handle_is_usable(gossip, &gossip_kind))
        return NULL;
    size_t expected = ((const struct layout *)gossip->extra)->count;
    bool is_list = PyList_Check(tensors) || PyTuple_Check(tensors);
    if (!is_list && expected == 1) {
        struct view view;
        void *data;
        return none_unless_failed(run_round(gossip, &tensors, run, &view, &data));
    }
    PyObject *tuple = is_list ? PySequence_Tuple(tensors) : PyTuple_Pack(1, tensors);
    int result = -1;
    if (tuple && (size_t)PyTuple_GET_SIZE(tuple) == expected)
        result = run_round_on_list(gossip, tuple, run);
    else if (tuple)
        raise_error(-EINVAL, "the handle was opened for %zu tensors; pass as many, not %zd",
                    expected, PyTuple_GET_SIZE(tuple));
    Py_XDECREF(tuple);
    return none_unless_failed(result);
}

FUNCTION(gossip_average)
{
    return round_with(gw_gossip_average_list, arguments);
}

FUNCTION(gossip_start)
{
    return round_with(gw_gossip_start, arguments);
}

FUNCTION(gossip_finish)
{
    return round_with(gw_gossip_finish, arguments);
}

FUNCTION(gossip_fetch)
{
    return round_with(gw_gossip_fetch, arguments);
}

FUNCTION(gossip_ready)
{
    struct handle *gossip;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&gossip)))
        return NULL;
    return number_unless_failed(CALL(gossip, &gossip_kind, gw_gossip_ready(gossip->pointer)));
}

FUNCTION(gossip_skip_to)
{
    struct handle *gossip;
    uint64_t round;
    if (!PyArg_ParseTuple(arguments, "O!O&", HANDLE(&gossip), to_u64, &round))
        return NULL;
    return none_unless_failed(
        CALL(gossip, &gossip_kind, gw_gossip_skip_to(gossip->pointer, round)));
}

static int read_progress(const gw_gossip *gossip, uint64_t *round, double *mass)
{
    *round = gw_gossip_round(gossip);
    *mass = gw_gossip_mass(gossip);
    return 0;
}

FUNCTION(gossip_progress)
{
    struct handle *gossip;
    uint64_t round = 0;
    double mass = 0;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&gossip)) ||
        CALL(gossip, &gossip_kind, read_progress(gossip->pointer, &round, &mass)) < 0)
        return NULL;
    return Py_BuildValue("Kd", round, mass);
}

/* ---- Neighbours ---- */

static int list_ranks(const gw_gossip *gossip, const char *which, int *ranks, double *weights,
                      size_t capacity)
{
    if (weights)
        return gw_gossip_neighbours(gossip, ranks, weights, capacity);
    return (strcmp(which, "lost") == 0 ? gw_gossip_lost : gw_gossip_late)(gossip, ranks, capacity);
}

FUNCTION(gossip_ranks)
{
    struct handle *gossip;
    const char *which;
    if (!PyArg_ParseTuple(arguments, "O!s", HANDLE(&gossip), &which) ||
        !handle_is_usable(gossip, &gossip_kind))
        return NULL;
    size_t capacity = (size_t)((const struct layout *)gossip->extra)->ranks;
    double *room = PyMem_Malloc(capacity * (sizeof(double) + sizeof(int)));
    if (!room)
        return PyErr_NoMemory();
    int *ranks = (int *)(room + capacity);
    double *weights = strcmp(which, "neighbours") == 0 ? room : NULL;
    int count =
        CALL(gossip, &gossip_kind, list_ranks(gossip->pointer, which, ranks, weights, capacity));
    PyObject *list = count < 0 ? NULL : ranks_to_python(ranks, weights, (size_t)count);
    PyMem_Free(room);
    return list;
}

static gw_neighbour *neighbours_from(PyObject *pairs)
{
    gw_neighbour *neighbours = PyMem_Calloc((size_t)PyTuple_GET_SIZE(pairs), sizeof *neighbours);
    if (!neighbours)
        return (void *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pairs); i++) {
        if (!PyArg_Parse(PyTuple_GET_ITEM(pairs, i), "(id)", &neighbours[i].rank,
                         &neighbours[i].weight)) {
            PyMem_Free(neighbours);
            return NULL;
        }
    }
    return neighbours;
}

FUNCTION(gossip_set_neighbours)
{
    struct handle *gossip;
    PyObject *heard, *told;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", HANDLE(&gossip), &PyTuple_Type, &heard,
                          &PyTuple_Type, &told))
        return NULL;
    size_t source_count = (size_t)PyTuple_GET_SIZE(heard);
    size_t target_count = (size_t)PyTuple_GET_SIZE(told);
    gw_neighbour *sources = neighbours_from(heard);
    gw_neighbour *targets = sources ? neighbours_from(told) : NULL;
    int result = targets ? CALL(gossip, &gossip_kind,
                                gw_gossip_set_neighbours(gossip->pointer, sources, source_count,
                                                         targets, target_count))
                         : -1;
    PyMem_Free(sources);
    PyMem_Free(targets);
    return none_unless_failed(result);
}

/* ---- State ---- */

static size_t state_bytes(void *gossip)
{
    return gw_gossip_state_bytes(gossip);
}

static int save(void *gossip, void *state, size_t capacity)
{
    return gw_gossip_save(gossip, state, capacity);
}

static int restore(void *gossip, const void *state, size_t bytes)
{
    return gw_gossip_restore(gossip, state, bytes);
}

static const struct saver saver = {&gossip_kind, state_bytes, save, restore, MANNER_COLLECTIVE};

FUNCTION(gossip_save)
{
    return save_state(&saver, arguments);
}

FUNCTION(gossip_restore)
{
    return restore_state(&saver, arguments);
}

PyMethodDef gossip_functions[] = {
    LISTED(gossip_open),
    LISTED(gossip_average),
    LISTED(gossip_start),
    LISTED(gossip_finish),
    LISTED(gossip_fetch),
    LISTED(gossip_ready),
    LISTED(gossip_skip_to),
    LISTED(gossip_progress),
    LISTED(gossip_ranks),
    LISTED(gossip_save),
    LISTED(gossip_set_neighbours),
    LISTED(gossip_restore),
    {0},
};
