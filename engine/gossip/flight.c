/*
 * Rounds that overlap with the caller's work. A thread of the handle runs them in order, on copies.
 * A round that starts behind others first gets their changes added to its copy, so together they
 * compute what blocking rounds would. Mixing stale values instead can diverge.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/progress.h"
#include "engine/gossip/gossip.h"

/* A copy of all of the handle's tensors. */
struct copy {
    void *memory;
    void **tensors;
};

struct flight {
    uint64_t round;
    struct gw_plan plan;
    struct copy before, after;
    struct gw_outcome outcome;
    int error;
    char text[GW_ERROR_TEXT_MAX];
};

struct gw_flights {
    struct flight *ring;
    size_t length;

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t started, done;
    bool stopping;
};

static size_t bytes_of(const struct gw_layer *layer)
{
    return layer->count * gw_type_size(layer->type);
}

static size_t room_for(const struct gw_layer *layer)
{
    return (bytes_of(layer) + 63) & ~(size_t)63;
}

/* From the pool, so that a pair's round can lend it. */
static bool make_copy(const gw_gossip *gossip, struct copy *copy)
{
    size_t bytes = 1;
    for (size_t i = 0; i < gossip->layer_count; i++)
        bytes += room_for(&gossip->layers[i]);
    uint8_t *next = copy->memory = gw_alloc(gossip->comm, bytes);
    copy->tensors = calloc(gossip->layer_count + 1, sizeof *copy->tensors);
    for (size_t i = 0; next && copy->tensors && i < gossip->layer_count; i++) {
        copy->tensors[i] = next;
        next += room_for(&gossip->layers[i]);
    }
    return next && copy->tensors;
}

static void free_copy(struct copy *copy)
{
    gw_free(NULL, copy->memory);
    free((void *)copy->tensors);
}

static void copy_all(const gw_gossip *gossip, void *const *to, void *const *from)
{
    for (size_t i = 0; i < gossip->layer_count; i++)
        if (gossip->layers[i].count > 0)
            memcpy(to[i], from[i], bytes_of(&gossip->layers[i]));
}

static void rebase_all(const gw_gossip *gossip, void *const *tensors, const struct copy *before,
                       const struct copy *after)
{
    for (size_t i = 0; i < gossip->layer_count; i++)
        gw_state_rebase(gossip->layers[i].type, tensors[i], before->tensors[i], after->tensors[i],
                        gossip->layers[i].count);
}

static struct flight *flight_at(const struct gw_flights *flights, uint64_t number)
{
    return &flights->ring[number % flights->length];
}

static void fly(gw_gossip *gossip, uint64_t number)
{
    struct flight *flight = flight_at(gossip->flights, number);
    copy_all(gossip, flight->after.tensors, flight->before.tensors);
    flight->outcome.mass = gossip->mass;
    flight->outcome.lost_count = flight->outcome.late_count = 0;
    flight->error = gw_gossip_run(gossip, flight->round, &flight->plan, flight->after.tensors,
                                  &flight->outcome);
    if (flight->error)
        snprintf(flight->text, sizeof flight->text, "%s", gw_last_error());
}

/*
 * The thread does this for the rounds that have started before `earlier` is done, and the caller
 * for those that start after. Both come with the lock, which is dropped meanwhile.
 */
static void pass_on_change(const gw_gossip *gossip, uint64_t earlier, uint64_t later)
{
    struct gw_flights *flights = gossip->flights;
    const struct flight *from = flight_at(flights, earlier);
    pthread_mutex_unlock(&flights->lock);
    rebase_all(gossip, flight_at(flights, later)->before.tensors, &from->before, &from->after);
    pthread_mutex_lock(&flights->lock);
}

static void *serve(void *argument)
{
    gw_gossip *gossip = argument;
    struct gw_flights *flights = gossip->flights;
    pthread_mutex_lock(&flights->lock);
    while (!flights->stopping) {
        if (flights->done == flights->started) {
            pthread_cond_wait(&flights->changed, &flights->lock);
            continue;
        }
        pthread_mutex_unlock(&flights->lock);
        fly(gossip, flights->done);
        pthread_mutex_lock(&flights->lock);
        for (uint64_t later = flights->done + 1; later < flights->started; later++)
            pass_on_change(gossip, flights->done, later);
        flights->done++;
        pthread_cond_broadcast(&flights->changed);
    }
    pthread_mutex_unlock(&flights->lock);
    return NULL;
}

static bool make_ring(const gw_gossip *gossip, struct gw_flights *flights)
{
    size_t length = gossip->flight_limit;
    flights->ring = calloc(length, sizeof *flights->ring);
    bool made = flights->ring != NULL;
    while (made && flights->length < length) {
        struct flight *flight = &flights->ring[flights->length++];
        made = gw_round_reserve(&gossip->graph, &flight->plan, &flight->outcome) &&
               make_copy(gossip, &flight->before) && make_copy(gossip, &flight->after);
    }
    return made;
}

static int open_flights(gw_gossip *gossip)
{
    struct gw_flights *flights = gossip->flights = calloc(1, sizeof *flights);
    if (!flights)
        return gw_fail_system(ENOMEM, "start a round");
    pthread_mutex_init(&flights->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&flights->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    int error = make_ring(gossip, flights)
                    ? gw_thread_start(&flights->thread, "gw-rounds", serve, gossip)
                    : gw_fail_system(ENOMEM, "copy the tensors of a round");
    flights->has_thread = !error;
    if (error)
        gw_flights_close(gossip);
    return error;
}

static void give_up_on_lane(struct gw_lane *lane, void *argument)
{
    const gw_gossip *gossip = argument;
    const struct flight *oldest =
        flight_at(gossip->flights, gossip->flights->started - gossip->in_flight);
    gw_channel_fail(gossip->bundle.channels[lane->index], gw_sequence_of(gossip, oldest->round),
                    -ECANCELED, "the handle was closed");
}

static void stop_thread(gw_gossip *gossip)
{
    struct gw_flights *flights = gossip->flights;
    pthread_mutex_lock(&flights->lock);
    flights->stopping = true;
    pthread_cond_broadcast(&flights->changed);
    pthread_mutex_unlock(&flights->lock);
    pthread_mutex_lock(&gossip->bundle_lock);
    for (unsigned i = 0; gossip->in_flight > 0 && i < gossip->bundle.lanes; i++)
        gw_progress_call(gossip->comm->lanes[i], give_up_on_lane, gossip);
    pthread_mutex_unlock(&gossip->bundle_lock);
    pthread_join(flights->thread, NULL);
}

void gw_flights_close(gw_gossip *gossip)
{
    struct gw_flights *flights = gossip->flights;
    if (!flights)
        return;
    if (flights->has_thread)
        stop_thread(gossip);
    for (size_t i = 0; i < flights->length; i++) {
        gw_round_free(&flights->ring[i].plan, &flights->ring[i].outcome);
        free_copy(&flights->ring[i].before);
        free_copy(&flights->ring[i].after);
    }
    pthread_cond_destroy(&flights->changed);
    pthread_mutex_destroy(&flights->lock);
    free(flights->ring);
    free(flights);
    gossip->flights = NULL;
    gossip->in_flight = 0;
}

static int check_start(gw_gossip *gossip, void *const *tensors)
{
    int error = gw_gossip_check(gossip);
    if (!error && gossip->in_flight == gossip->flight_limit)
        return gw_fail(-EBUSY,
                       "this handle allows %u in flight; call gw_gossip_finish first, or open it "
                       "with more rounds",
                       gossip->flight_limit);
    if (!error && gossip->in_flight == 0)
        error = gw_gossip_check_idle(gossip, "gw_gossip_start");
    if (!error)
        error = gw_gossip_check_tensors(gossip, tensors);
    return error || gossip->flights ? error : open_flights(gossip);
}

static void copy_plan(struct gw_plan *to, const struct gw_plan *from)
{
    to->source_count = from->source_count;
    to->target_count = from->target_count;
    memcpy(to->sources, from->sources, from->source_count * sizeof *from->sources);
    memcpy(to->targets, from->targets, from->target_count * sizeof *from->targets);
}

int gw_gossip_start(gw_gossip *gossip, void *const *tensors)
{
    int error = check_start(gossip, tensors);
    if (error || (error = gw_gossip_approach_round(gossip, tensors)))
        return error;
    struct gw_flights *flights = gossip->flights;
    struct flight *flight = flight_at(flights, flights->started);
    flight->round = gossip->next_round;
    copy_plan(&flight->plan, &gossip->next_plan);
    gw_gossip_leave_round(gossip);
    copy_all(gossip, flight->before.tensors, tensors);

    pthread_mutex_lock(&flights->lock);
    for (uint64_t earlier = flights->started - gossip->in_flight; earlier < flights->done;
         earlier++)
        pass_on_change(gossip, earlier, flights->started);
    gossip->in_flight++;
    flights->started++;
    pthread_cond_broadcast(&flights->changed);
    pthread_mutex_unlock(&flights->lock);
    return 0;
}

static int check_in_flight(const gw_gossip *gossip)
{
    int error = gw_gossip_check(gossip);
    if (!error && gossip->in_flight == 0)
        return gw_fail(-ENOENT, "no round is in flight; call gw_gossip_start first");
    return error;
}

int gw_gossip_ready(gw_gossip *gossip)
{
    int error = check_in_flight(gossip);
    if (error)
        return error;
    struct gw_flights *flights = gossip->flights;
    pthread_mutex_lock(&flights->lock);
    bool ready = flights->done > flights->started - gossip->in_flight;
    pthread_mutex_unlock(&flights->lock);
    return ready;
}

/* The round itself ends within GW_OP_TIMEOUT. False if the thread was interrupted first. */
static bool await_flight(struct gw_flights *flights, uint64_t number)
{
    pthread_mutex_lock(&flights->lock);
    while (flights->done <= number && !gw_is_interrupted()) {
        uint64_t limit = gw_sleep_limit(GW_NEVER);
        struct timespec until = {(time_t)(limit / GW_SECOND), (long)(limit % GW_SECOND)};
        if (pthread_cond_timedwait(&flights->changed, &flights->lock, &until) == ETIMEDOUT) {
            pthread_mutex_unlock(&flights->lock);
            gw_consult_interrupt();
            pthread_mutex_lock(&flights->lock);
        }
    }
    bool done = flights->done > number;
    pthread_mutex_unlock(&flights->lock);
    return done;
}

int gw_gossip_finish(gw_gossip *gossip, void *const *tensors)
{
    int error = check_in_flight(gossip);
    if (error || (error = gw_gossip_check_tensors(gossip, tensors)))
        return error;
    struct gw_flights *flights = gossip->flights;
    uint64_t oldest = flights->started - gossip->in_flight;
    if (!await_flight(flights, oldest))
        return gw_fail(-EINTR, "gw_gossip_finish was interrupted; the round stays in flight");
    gossip->in_flight--;

    const struct flight *flight = flight_at(flights, oldest);
    gossip->last.mass = flight->outcome.mass;
    gossip->last.lost_count = flight->outcome.lost_count;
    memcpy(gossip->last.lost, flight->outcome.lost, flight->outcome.lost_count * sizeof(int));
    gossip->last.late_count = flight->outcome.late_count;
    memcpy(gossip->last.late, flight->outcome.late, flight->outcome.late_count * sizeof(int));
    if (!flight->error || flight->error == -EDOM)
        rebase_all(gossip, tensors, &flight->before, &flight->after);
    return flight->error ? gw_fail(flight->error, "%s", flight->text) : 0;
}
