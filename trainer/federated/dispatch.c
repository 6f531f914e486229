/* The server's one loop: it pushes tasks, and hears answers and who comes and goes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/clock.h"
#include "trainer/federated/server.h"

enum task_state {
    TASK_WAITING,
    TASK_OUT,
    TASK_ENDED,
};

struct dispatch {
    struct server *server;
    struct work *work; /* NULL while the server only waits for executors */
    uint8_t *states;
    size_t next; /* no earlier task is waiting */
    size_t ended;
    double due; /* INFINITY until the deadline runs */
    bool has_given;
};

int server_count(const struct server *server, enum executor_state state)
{
    int count = 0;
    for (int rank = 1; rank < server->ranks; rank++)
        count += server->executors[rank].state == state;
    return count;
}

static int count_absent(const struct server *server)
{
    return server_count(server, EXECUTOR_GONE) + server_count(server, EXECUTOR_LATE);
}

int server_send(const struct server *server, int rank, const struct event *event)
{
    return event_send(server->outbox, &rank, 1, event, server->job->failure);
}

/* ---- Giving out ---- */

static int send_model(struct server *server, const int *ranks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        server->executors[ranks[i]].model_version = server->model_version;
    struct event event = {.type = EVENT_UPDATE, .round = server->round};
    event_add_array(&event, "parameters", GW_F32, server->parameters, server->job->plan.parameters);
    return event_send(server->outbox, ranks, count, &event, server->job->failure);
}

static bool lacks_model(const struct server *server, int rank)
{
    return server->executors[rank].model_version != server->model_version;
}

static void start_deadline(struct dispatch *dispatch)
{
    if (dispatch->work->deadline > 0)
        dispatch->due = clock_seconds() + dispatch->work->deadline;
}

static int give(struct dispatch *dispatch, size_t index, int rank)
{
    struct server *server = dispatch->server;
    const struct work *work = dispatch->work;
    struct executor_record *executor = &server->executors[rank];
    executor->tasks[executor->task_count++] =
        (struct task_record){server->work, server->round, index, work->are_updates};
    dispatch->states[index] = TASK_OUT;
    server->turn = rank;
    if (!dispatch->has_given || isinf(dispatch->due))
        start_deadline(dispatch);
    dispatch->has_given = true;

    /* An executor gets the model only when it needs it, so none piles up for a slow one. */
    int result = lacks_model(server, rank) ? send_model(server, &rank, 1) : 0;
    struct event task = {.round = server->round};
    if (result == 0)
        result = work->describe(work->context, index, rank, &task);
    return result < 0 ? result : server_send(server, rank, &task);
}

static bool has_room(const struct executor_record *executor)
{
    return executor->state == EXECUTOR_READY && !executor->is_behind &&
           executor->task_count < TASKS_PER_EXECUTOR;
}

static int nth_in_turn(const struct server *server, int nth)
{
    return (server->turn + nth) % (server->ranks - 1) + 1;
}

/* Equals take turns. SERVER_RANK if none has room. */
static int least_busy(const struct server *server)
{
    const struct executor_record *executors = server->executors;
    int best = SERVER_RANK;
    for (int i = 0; i < server->ranks - 1; i++) {
        int rank = nth_in_turn(server, i);
        if (has_room(&executors[rank]) &&
            (best == SERVER_RANK || executors[rank].task_count < executors[best].task_count))
            best = rank;
    }
    return best;
}

/* Those that get the first tasks share one copy. */
static int send_model_ahead(struct server *server, size_t tasks)
{
    int *ranks = malloc((size_t)server->ranks * sizeof *ranks);
    if (!ranks)
        return FAIL_NO_MEMORY(server->job->failure, "a round's tasks");
    size_t count = 0;
    for (int i = 0; i < server->ranks - 1 && tasks > 0; i++) {
        int rank = nth_in_turn(server, i);
        if (!has_room(&server->executors[rank]))
            continue;
        tasks--;
        if (lacks_model(server, rank))
            ranks[count++] = rank;
    }
    int result = send_model(server, ranks, count);
    free(ranks);
    return result;
}

static void end_task(struct dispatch *dispatch, size_t index)
{
    dispatch->states[index] = TASK_ENDED;
    dispatch->ended++;
}

static int give_out(struct dispatch *dispatch)
{
    const struct server *server = dispatch->server;
    int result = 0;
    for (; result == 0 && dispatch->next < dispatch->work->count; dispatch->next++) {
        size_t index = dispatch->next;
        if (dispatch->states[index] != TASK_WAITING)
            continue;
        int rank = dispatch->work->pinned ? (int)index + 1 : least_busy(server);
        if (rank == SERVER_RANK)
            break;
        if (has_room(&server->executors[rank]))
            result = give(dispatch, index, rank);
        else
            end_task(dispatch, index);
    }
    return result;
}

static bool is_open(const struct dispatch *dispatch, const struct task_record *task)
{
    return dispatch->work && task->work == dispatch->server->work &&
           dispatch->states[task->index] != TASK_ENDED;
}

/* Returns how many wait again. */
static unsigned take_back(struct dispatch *dispatch, const struct executor_record *executor)
{
    unsigned count = 0;
    for (unsigned i = 0; i < executor->task_count; i++) {
        const struct task_record *task = &executor->tasks[i];
        if (!is_open(dispatch, task))
            continue;
        dispatch->states[task->index] = TASK_WAITING;
        dispatch->next = task->index < dispatch->next ? task->index : dispatch->next;
        count++;
    }
    return count;
}

static void mark_the_busy_as_behind(struct server *server)
{
    for (int rank = 1; rank < server->ranks; rank++)
        server->executors[rank].is_behind = server->executors[rank].task_count > 0;
}

/* ---- Hearing ---- */

static int hear_answer(struct dispatch *dispatch, gw_delivery *answer)
{
    struct server *server = dispatch->server;
    struct executor_record *executor = &server->executors[answer->sender];
    struct task_record task = executor->tasks[0];
    if (executor->task_count == 0 || answer->round != task.round)
        return event_refuse(answer, server->job->failure);
    memmove(executor->tasks, executor->tasks + 1, --executor->task_count * sizeof task);
    executor->is_behind &= executor->task_count > 0;
    if (!is_open(dispatch, &task)) {
        server->updates.late += task.is_update;
        return 0;
    }

    end_task(dispatch, task.index);
    int verdict = dispatch->work->take(dispatch->work->context, task.index, answer);
    dispatch->work->counted += verdict == ANSWER_COUNTS;
    server->updates.rejected += verdict == ANSWER_REJECTED;
    return verdict < 0 ? verdict : 0;
}

static int hear_parcel(struct dispatch *dispatch, gw_delivery *delivery)
{
    struct server *server = dispatch->server;
    struct executor_record *executor = &server->executors[delivery->sender];
    if (event_is(delivery, EVENT_ANSWER))
        return hear_answer(dispatch, delivery);
    if (event_is(delivery, EVENT_READY) && executor->state == EXECUTOR_LOADING) {
        executor->state = EXECUTOR_READY;
        if (delivery->incarnation > 0)
            job_note(server->job, "rank %d has %s, and is ready", delivery->sender,
                     delivery->sender >= server->first_late && delivery->incarnation == 1
                         ? "joined"
                         : "rejoined");
        return 0;
    }
    if (!event_is(delivery, EVENT_REGISTER) || executor->state != EXECUTOR_EXPECTED)
        return event_refuse(delivery, server->job->failure);
    struct reader reader = {.delivery = delivery};
    reader_count(&reader, "version", EVENT_VERSION, EVENT_VERSION);
    executor->state = EXECUTOR_LOADING;
    int result = reader_check(&reader, server->job->failure);
    return result < 0 ? result : server_send_setup(server, delivery->sender);
}

static void hear_departure(struct dispatch *dispatch, const gw_delivery *news)
{
    struct server *server = dispatch->server;
    struct executor_record *executor = &server->executors[news->sender];
    if (news->sender >= server->first_late && news->incarnation == 0) {
        executor->state = EXECUTOR_LATE;
        return;
    }
    unsigned tasks = take_back(dispatch, executor);
    if (tasks > 0 && dispatch->work->are_updates && !dispatch->work->pinned)
        server->updates.reassigned += tasks;
    *executor = (struct executor_record){.state = EXECUTOR_GONE};
    server->deserted_at = clock_seconds();
    int others = server->ranks - 1;
    job_note(server->job, "rank %d has %s; %d of the server's %d ranks are left", news->sender,
             news->event == GW_EVENT_DIED ? "died" : "left", others - count_absent(server), others);
}

static int fail_deserted(const struct server *server)
{
    double timeout = server->job->settings->server.rejoin_timeout;
    return FAIL(server->job->failure, -ECONNRESET,
                "every rank but the server has gone, and none has rejoined within %g s; look for "
                "the cause in their messages",
                timeout);
}

/* The inbox knows only that all are silent. */
static int fail_in_silence(const struct server *server, double seconds)
{
    static const char *const duties[] = {
        [EXECUTOR_EXPECTED] = "to register",
        [EXECUTOR_LATE] = "to join",
        [EXECUTOR_LOADING] = "to load its data",
        [EXECUTOR_READY] = "to answer a task",
    };
    int awaited = SERVER_RANK;
    for (int rank = server->ranks - 1; rank > SERVER_RANK; rank--) {
        const struct executor_record *executor = &server->executors[rank];
        bool is_coming = executor->state != EXECUTOR_READY && executor->state != EXECUTOR_GONE;
        if (executor->task_count > 0 || (is_coming && server->executors[awaited].task_count == 0))
            awaited = rank;
    }
    return FAIL(server->job->failure, -ETIMEDOUT,
                "the server has waited %.3g s for rank %d %s; check that rank, or raise "
                "GW_OP_TIMEOUT",
                seconds, awaited, duties[server->executors[awaited].state]);
}

/* One event, or none if the deadline comes first. */
static int hear(struct dispatch *dispatch)
{
    struct server *server = dispatch->server;
    bool deserted =
        server_count(server, EXECUTOR_GONE) > 0 && count_absent(server) == server->ranks - 1;
    double until = deserted ? server->deserted_at + server->job->settings->server.rejoin_timeout
                            : dispatch->due;
    double began = clock_seconds();
    gw_delivery delivery;
    int result =
        gw_inbox_next(server->inbox, GW_ANY_PEER,
                      isinf(until) ? GW_DEFAULT_TIMEOUT : fmax(0, until - began), &delivery);
    if (dispatch->work && dispatch->work->are_updates)
        server->waiting += clock_seconds() - began;
    if (result == -ETIMEDOUT && !isinf(until))
        return deserted ? fail_deserted(server) : 0;
    if (result == -ETIMEDOUT)
        return fail_in_silence(server, clock_seconds() - began);
    if (result < 0)
        return failure_from_library(server->job->failure, result);

    if (delivery.event == GW_EVENT_PARCEL)
        result = hear_parcel(dispatch, &delivery);
    else if (delivery.event == GW_EVENT_REJOINED)
        server->executors[delivery.sender].state = EXECUTOR_EXPECTED;
    else if (delivery.event != GW_EVENT_EPOCH_END)
        hear_departure(dispatch, &delivery);
    gw_delivery_release(&delivery);
    return result;
}

int server_await(struct server *server, uint64_t wanted)
{
    struct dispatch dispatch = {.server = server, .due = INFINITY};
    for (;;) {
        int ready = server_count(server, EXECUTOR_READY);
        int coming = server->ranks - 1 - ready -
                     (wanted ? server_count(server, EXECUTOR_GONE) : count_absent(server));
        if (ready > 0 && ((wanted && (uint64_t)ready >= wanted) || coming == 0))
            return 0;
        int result = hear(&dispatch);
        if (result < 0)
            return result;
    }
}

/* ---- Both ---- */

/* Whichever answer to a repeated task comes first counts. */
static void pass_deadline(struct dispatch *dispatch)
{
    struct server *server = dispatch->server;
    dispatch->due = INFINITY;
    dispatch->work->timed_out = dispatch->work->are_updates;
    mark_the_busy_as_behind(server);
    for (int rank = 1; rank < server->ranks; rank++)
        take_back(dispatch, &server->executors[rank]);
}

static bool is_over(const struct dispatch *dispatch)
{
    const struct work *work = dispatch->work;
    return work->timed_out || work->counted >= work->wanted || dispatch->ended == work->count;
}

int server_dispatch(struct server *server, struct work *work)
{
    struct dispatch dispatch = {server, work, calloc(work->count, 1), .due = INFINITY};
    if (!dispatch.states)
        return FAIL_NO_MEMORY(server->job->failure, "a round's tasks");
    work->counted = 0;
    work->timed_out = false;
    server->work++;
    mark_the_busy_as_behind(server);
    /* In case all are behind, and get no task. The first task starts it again. */
    if (work->are_updates && server_count(server, EXECUTOR_READY) > 0)
        start_deadline(&dispatch);

    int result = send_model_ahead(server, work->count);
    while (result == 0 && !is_over(&dispatch)) {
        result = give_out(&dispatch);
        if (result == 0 && !is_over(&dispatch))
            result = hear(&dispatch);
        if (!is_over(&dispatch) && clock_seconds() >= dispatch.due)
            pass_deadline(&dispatch);
    }
    free(dispatch.states);
    return result;
}
