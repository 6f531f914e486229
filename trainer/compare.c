/* Under a launcher each rank has its own files and flags. A difference would hang or mislead. */
#include <inttypes.h>
#include <string.h>

#include "trainer/job.h"

static void add_samples(struct facts *facts, const char *name, const struct samples *samples)
{
    facts_add(facts, name, "%zu samples with checksum %08" PRIx32, samples->total,
              samples->checksum);
}

/* A graph's file may lie elsewhere on each host. The library compares what is in it. */
static void add_graph(struct facts *facts, const char *graph)
{
    if (graph)
        facts_add(facts, "graph", "%s", strncmp(graph, "file:", 5) == 0 ? "from a file" : graph);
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
    facts_add(facts, "number of steps", "%" PRIu64, job->plan.steps);
    facts_add(facts, "seed", "%" PRIu64, settings->seed);
    facts_add_real(facts, "learning rate", settings->learning_rate);
    facts_add_real(facts, "momentum", settings->momentum);
    facts_add_real(facts, "weight decay", settings->weight_decay);
    facts_add(facts, "algorithm", "%s", settings->algorithm->name);
    add_graph(facts, settings->graph);
    if (settings->codec)
        facts_add(facts, "codec", "%s", settings->codec);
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
