/* Communicators and their members. */
#include "python/binding/call.h"
#include "python/binding/config.h"

static int close_comm(struct handle *comm)
{
    return gw_close(comm->pointer);
}

const struct kind comm_kind = {.name = "communicator", .close = close_comm};

struct meeting {
    PyObject *allgather;
    Py_ssize_t size;
};

static bool gather(const struct meeting *meeting, const void *mine, void *all, Py_ssize_t bytes)
{
    PyObject *joined = PyObject_CallFunction(meeting->allgather, "y#", mine, bytes);
    bool is_whole =
        joined && PyBytes_Check(joined) && PyBytes_GET_SIZE(joined) == meeting->size * bytes;
    if (is_whole)
        memcpy(all, PyBytes_AS_STRING(joined), (size_t)(meeting->size * bytes));
    else if (joined)
        raise_error(-EINVAL, "allgather must return what each of the %zd ranks gave it, in order",
                    meeting->size);
    Py_XDECREF(joined);
    return is_whole;
}

static int gather_in_python(void *context, const void *mine, void *all, size_t bytes)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool gathered = gather(context, mine, all, (Py_ssize_t)bytes);
    if (!gathered)
        call_fail();
    PyGILState_Release(state);
    return gathered ? 0 : -ECANCELED;
}

static int join(gw_config *config, struct meeting *meeting, struct handle *comm)
{
    if (meeting->allgather != Py_None) {
        meeting->size = Py_MAX(strtol(gw_setting_value(config, "GW_SIZE", NULL), NULL, 10), 1);
        gw_config_set_allgather(config, gather_in_python, meeting);
    }
    return gw_open(config, PLACE(comm));
}

FUNCTION(open)
{
    PyObject *settings;
    struct meeting meeting;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &settings, &meeting.allgather))
        return NULL;
    gw_config *config = config_from(settings);
    struct handle *comm = config ? handle_new(&comm_kind, NULL) : NULL;
    int result = comm ? CALL_WITHOUT_HANDLE(join(config, &meeting, comm)) : -1;
    gw_config_free(config);
    return handle_unless_failed(comm, result);
}

FUNCTION(split)
{
    struct handle *comm, *group;
    int colour, key;
    if (!PyArg_ParseTuple(arguments, "O!ii", HANDLE(&comm), &colour, &key) ||
        !(group = handle_new(&comm_kind, NULL)))
        return NULL;
    return handle_unless_failed(
        group, COLLECTIVE(comm, &comm_kind, gw_split(comm->pointer, colour, key, PLACE(group))));
}

FUNCTION(create_group)
{
    struct handle *comm;
    PyObject *members;
    const char *name;
    double timeout;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "O!Osd", HANDLE(&comm), &members, &name, &timeout))
        return NULL;
    int *ranks = ranks_from(members, &count);
    struct handle *group = ranks ? handle_new(&comm_kind, NULL) : NULL;
    int result = -1;
    if (group)
        result = CALL(comm, &comm_kind,
                      gw_create_group(comm->pointer, ranks, count, name, timeout, PLACE(group)));
    PyMem_Free(ranks);
    return handle_unless_failed(group, result);
}

FUNCTION(shrink)
{
    struct handle *comm, *survivors;
    uint64_t completed = 0;
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&comm)) ||
        !(survivors = handle_new(&comm_kind, NULL)))
        return NULL;
    int result =
        COLLECTIVE(comm, &comm_kind, gw_shrink(comm->pointer, PLACE(survivors), &completed));
    return Py_BuildValue("NK", handle_unless_failed(survivors, result), completed);
}

struct standing {
    int rank, size;
    uint64_t epoch, completed;
};

static int read_standing(const gw_comm *comm, struct standing *standing)
{
    *standing = (struct standing){gw_rank(comm), gw_size(comm), gw_members_epoch(comm),
                                  gw_collectives_completed(comm)};
    return 0;
}

FUNCTION(standing)
{
    struct handle *comm;
    struct standing now = {0};
    if (!PyArg_ParseTuple(arguments, "O!", HANDLE(&comm)) ||
        CALL(comm, &comm_kind, read_standing(comm->pointer, &now)) < 0)
        return NULL;
    return Py_BuildValue("iiKK", now.rank, now.size, now.epoch, now.completed);
}

FUNCTION(job_rank)
{
    struct handle *comm;
    int rank;
    if (!PyArg_ParseTuple(arguments, "O!i", HANDLE(&comm), &rank))
        return NULL;
    return number_unless_failed(CALL(comm, &comm_kind, gw_job_rank(comm->pointer, rank)));
}

static PyObject *member_to_python(const gw_member_status *status)
{
    return Py_BuildValue("iiIKN", status->rank, status->state, status->incarnation, status->epoch,
                         text_of(status->reason));
}

FUNCTION(member)
{
    struct handle *comm;
    int rank;
    gw_member_status status = {0};
    if (!PyArg_ParseTuple(arguments, "O!i", HANDLE(&comm), &rank) ||
        CALL(comm, &comm_kind, gw_member(comm->pointer, rank, &status)) < 0)
        return NULL;
    return member_to_python(&status);
}

FUNCTION(members_next)
{
    struct handle *comm;
    uint64_t epoch;
    double timeout;
    gw_member_status status = {0};
    if (!PyArg_ParseTuple(arguments, "O!O&d", HANDLE(&comm), to_u64, &epoch, &timeout) ||
        CALL(comm, &comm_kind, gw_members_next(comm->pointer, &epoch, timeout, &status)) < 0)
        return NULL;
    return member_to_python(&status);
}

PyMethodDef comm_functions[] = {
    LISTED(open),   LISTED(split),        LISTED(create_group),
    LISTED(shrink), LISTED(standing),     LISTED(job_rank),
    LISTED(member), LISTED(members_next), {0},
};
