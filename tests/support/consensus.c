#include "tests/support/consensus.h"

#include <math.h>
#include <stdlib.h>

#include "tests/support/numbers.h"

struct consensus consensus_reopen(struct rank *r, const gw_gossip_options *options, gw_dtype type,
                                  size_t count)
{
    check_context("%s, codec %s, method %s, %zu x %s", options->graph ? options->graph : "ring",
                  options->codec ? options->codec : "none",
                  options->method ? options->method : "auto", count, type_name(type));
    struct consensus c = {.rank = r, .type = type, .count = count};
    OK(gw_gossip_open_list(r->comm, options, &(gw_tensor){count, type, NULL}, 1, &c.gossip));
    size_t element = gw_dtype_size(type);
    c.buffer = buffer_new(r, r->id % 2 ? POOL : HEAP, count * element, count % 4 * element);
    c.x = c.buffer.data;
    c.target = calloc(count + 1, sizeof *c.target);
    CHECK(c.target);
    return c;
}

struct consensus consensus_open(struct rank *r, const gw_gossip_options *options, gw_dtype type,
                                size_t count)
{
    struct consensus c = consensus_reopen(r, options, type, count);
    consensus_fill(&c, 1);
    return c;
}

void consensus_close(struct consensus *c)
{
    STEP(gw_gossip_close(c->gossip));
    buffer_free(&c->buffer);
    free(c->target);
}

double consensus_get(const struct consensus *c, size_t index)
{
    return load_float(c->type, c->x, index);
}

void consensus_set(struct consensus *c, size_t index, double value)
{
    store_float(c->type, c->x, index, round_to(c->type, value));
}

uint64_t consensus_digest(const struct consensus *c)
{
    return digest(0, c->x, c->buffer.bytes);
}

static double *new_mean(const struct consensus *c)
{
    double *mean = calloc(c->count + 1, sizeof *mean);
    CHECK(mean);
    for (size_t i = 0; i < c->count; i++)
        mean[i] = consensus_get(c, i);
    OK(gw_allreduce(c->rank->comm, mean, mean, c->count, GW_F64, GW_MEAN));
    return mean;
}

void consensus_note_target(struct consensus *c)
{
    free(c->target);
    c->target = new_mean(c);
}

void consensus_fill(struct consensus *c, uint64_t seed)
{
    for (size_t i = 0; i < c->count; i++)
        consensus_set(c, i, noise(seed, c->rank->id, i));
    consensus_note_target(c);
}

void consensus_run(struct consensus *c, int rounds)
{
    for (int round = 0; round < rounds; round++)
        OK(gw_gossip_average(c->gossip, c->x));
}

static double farthest(const struct consensus *c, gw_dtype type, const void *values,
                       const double *from)
{
    double most = 0;
    for (size_t i = 0; i < c->count; i++) {
        double distance = fabs(load_float(type, values, i) - from[i]);
        most = isnan(distance) ? INFINITY : fmax(most, distance);
    }
    OK(gw_allreduce(c->rank->comm, &most, &most, 1, GW_F64, GW_MAX));
    return most;
}

double consensus_error(const struct consensus *c)
{
    return farthest(c, c->type, c->x, c->target);
}

double consensus_spread(const struct consensus *c)
{
    double *mean = new_mean(c);
    double spread = farthest(c, c->type, c->x, mean);
    free(mean);
    return spread;
}

double consensus_drift(const struct consensus *c)
{
    double *mean = new_mean(c);
    double drift = farthest(c, GW_F64, mean, c->target);
    free(mean);
    return drift;
}

double consensus_norm(const struct consensus *c)
{
    double sum = 0;
    for (size_t i = 0; i < c->count; i++)
        sum += pow(consensus_get(c, i) - c->target[i], 2);
    OK(gw_allreduce(c->rank->comm, &sum, &sum, 1, GW_F64, GW_SUM));
    return sqrt(sum);
}
