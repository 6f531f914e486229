/* Under a launcher each rank has its own files and flags. A difference would hang or mislead. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "trainer/job.h"

static void add_samples(struct facts *facts, const char *name, const struct samples *samples)
{
    facts_add(facts, name, "%zu samples with checksum %08" PRIx32, samples->total,
              samples->checksum);
}

const char *graph_file(const char *graph)
{
    static const char *const kinds[] = {"file:", "directed:", "adjacency:"};
    for (size_t i = 0; graph && i < sizeof kinds / sizeof kinds[0]; i++)
        if (strncmp(graph, kinds[i], strlen(kinds[i])) == 0)
            return graph + strlen(kinds[i]);
    return NULL;
}

static void add_neighbours(struct facts *facts, const struct exchange *exchange)
{
    /* A graph's file may lie elsewhere on each host. The library compares what is in it. */
    facts_add(facts, "graph", "%s", graph_file(exchange->graph) ? "from a file" : exchange->graph);
    if (strcmp(exchange->method, "auto") != 0)
        facts_add(facts, "method", "%s", exchange->method);
    if (exchange->consensus_step > 0)
        facts_add_real(facts, "consensus step", exchange->consensus_step);
    if (exchange->push_sum)
        facts_add(facts, "push-sum", "on");
    if (exchange->overlap)
        facts_add(facts, "overlap", "%d", exchange->overlap);
}

static void add_codecs(struct facts *facts, const struct layers *layers)
{
    for (size_t i = 0; i < layers->count; i++) {
        char name[sizeof facts->items->name] = "codec";
        if (layers->count > 1)
            snprintf(name, sizeof name, "codec of %s", layers->items[i].name);
        facts_add(facts, name, "%s", layers->items[i].codec);
    }
}

/* Checkpoints hold these names and values, so they have to stay as they are. */
void job_gather_facts(struct job *job)
{
    const struct train_settings *settings = job->settings;
    struct facts *facts = &job->facts;
    facts_add(facts, "number of ranks", "%d", job->plan.ranks);
    if (settings->partition.kind != PARTITION_IID)
        facts_add(facts, "partition", "%s", partition_name(settings->partition).text);
    add_samples(facts, "training data", &job->data.training);
    add_samples(facts, "test data", &job->data.test);
    facts_add(facts, "model", "%s %s", settings->model->name, job->plan.layout);
    facts_add(facts, "batch size", "%zu", job->plan.batch);
    if (!settings->algorithm->serve)
        facts_add(facts, "number of steps", "%" PRIu64, job->plan.steps);
    facts_add(facts, "seed", "%" PRIu64, settings->seed);
    facts_add_real(facts, "learning rate", settings->learning_rate);
    facts_add_real(facts, "momentum", settings->momentum);
    facts_add_real(facts, "weight decay", settings->weight_decay);
    facts_add(facts, "algorithm", "%s", settings->algorithm->name);
    if (settings->algorithm->has_neighbours)
        add_neighbours(facts, &settings->exchange);
    add_codecs(facts, &job->learner.layers);
    if (settings->exchange.local_steps > 1)
        facts_add(facts, "number of local steps", "%" PRIu64, settings->exchange.local_steps);
}

int job_compare_with_first_rank(struct job *job)
{
    const struct train_settings *settings = job->settings;
    struct facts own = job->facts;
    facts_add(&own, "use of --checkpoint", "%s", settings->checkpoint ? "yes" : "no");
    facts_add(&own, "use of --resume", "%s", settings->resume ? "yes" : "no");
    if (settings->checkpoint_steps)
        facts_add(&own, "checkpoint interval", "%" PRIu64, settings->checkpoint_steps);

    _Alignas(int64_t) char text[FACTS_TEXT_MAX + sizeof(int64_t)] = "";
    facts_to_text(&own, text);
    int result = gw_broadcast(job->comm, text, sizeof text / sizeof(int64_t), GW_I64, 0);
    if (result < 0)
        return failure_from_library(job->failure, result);

    struct facts first;
    if (!facts_from_text(&first, text, strnlen(text, sizeof text)))
        return FAIL(job->failure, -EPROTO, "rank 0 runs another release of gradwire");
    struct difference found;
    if (facts_differ(&own, &first, &(size_t){0}, &found))
        return FAIL(job->failure, -EPROTO,
                    "not the same %s as on rank 0: %s here, %s there; give every rank the same "
                    "flags and files",
                    found.name, found.ours, found.theirs);
    return 0;
}
