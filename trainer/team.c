/*
 * Training on when ranks die or come back. Rounds heal by themselves; what needs every rank happens
 * at the end of an epoch. A collective can fail on some ranks and succeed on others, so only the
 * gw_shrink() that follows shows whether all must do it again.
 */
#include <string.h>

#include "trainer/job.h"

enum {
    /* Of failures that leave the same ranks. */
    RETRIES_MAX = 3
};

bool job_is_speaker(const struct job *job)
{
    return gw_rank(job->comm) == 0;
}

/* 0 for all ranks in their first lives. */
static uint64_t roster_of(const struct job *job)
{
    uint64_t roster = (uint64_t)job->plan.ranks - (uint64_t)gw_size(job->comm);
    for (int rank = 0; rank < gw_size(job->comm); rank++) {
        gw_member_status member = {0};
        gw_member(job->comm, rank, &member);
        uint64_t skipped = (uint64_t)gw_job_rank(job->comm, rank) - (uint64_t)rank;
        roster = roster * 1000003 + (skipped << 32 | member.incarnation);
    }
    return roster;
}

/* `*agreed` says whether the ranks are the same, and all had as many collectives succeed. */
static int regroup(struct job *job, bool *agreed)
{
    gw_comm *team;
    uint64_t completed, own = gw_collectives_completed(job->comm), before = job->team.roster;
    int result = gw_shrink(job->comm, &team, &completed);
    if (result < 0) {
        job->outcome->failed_together = false;
        return failure_from_library(job->failure, result);
    }
    if (job->comm != job->learner.comm)
        gw_close(job->comm);
    job->outcome->comm = job->comm = team;
    job->team.roster = roster_of(job);
    job->team.has_changed |= job->team.roster != before;
    *agreed = job->team.roster == before && completed == own;
    return 0;
}

/* Newcomers start from the mean of the others' models. */
static int share_model(struct job *job)
{
    const struct sgd *sgd = &job->learner.sgd;
    int32_t veterans = !job->team.is_newcomer;
    if (job->team.is_newcomer)
        memset(sgd->parameters, 0, sgd->count * sizeof(float));
    int result = gw_allreduce(job->comm, &veterans, &veterans, 1, GW_I32, GW_SUM);
    if (result == 0 && veterans < gw_size(job->comm))
        result =
            gw_allreduce(job->comm, sgd->parameters, sgd->gradient, sgd->count, GW_F32, GW_SUM);
    for (size_t i = 0; result == 0 && job->team.is_newcomer && i < sgd->count; i++)
        sgd->parameters[i] = sgd->gradient[i] / (float)veterans;
    return result;
}

static int welcome(struct job *job)
{
    int32_t none = gw_size(job->comm), teller = job->team.is_newcomer ? none : gw_rank(job->comm);
    int result = gw_allreduce(job->comm, &teller, &teller, 1, GW_I32, GW_MIN);
    if (result == 0 && teller == none) {
        job->outcome->failed_together = true;
        return FAIL(job->failure, -ESRCH,
                    "all ranks that had the model have died; start the job again");
    }
    uint64_t progress[] = {job->steps, job->epochs, gw_gossip_round(job->learner.gossip)};
    if (result == 0)
        result = gw_broadcast(job->comm, progress, 3, GW_I64, teller);
    if (result == 0 && (progress[0] > job->plan.steps || progress[1] > job->plan.epochs))
        return FAIL(job->failure, -EPROTO,
                    "the job is past this rank's last step; restart it with the same flags");
    if (result == 0)
        result = gw_broadcast(job->comm, job->history,
                              progress[1] * sizeof *job->history / sizeof(int64_t), GW_I64, teller);
    if (result == 0) {
        job->steps = progress[0];
        job->epochs = progress[1];
        job->team.round = progress[2];
        result = share_model(job);
    }
    return failure_from_library(job->failure, result);
}

static int settle_in(struct job *job)
{
    struct team *team = &job->team;
    if (team->has_changed && job_is_speaker(job))
        job_note(job, "training goes on with %d of %d ranks", gw_size(job->comm), job->plan.ranks);
    if (team->has_changed)
        checkpoints_stop(job);
    int result = team->is_newcomer ? gw_gossip_skip_to(job->learner.gossip, team->round) : 0;
    team->has_changed = team->is_newcomer = false;
    return failure_from_library(job->failure, result);
}

int job_meet(struct job *job, int (*work)(struct job *job))
{
    if (!job->team.survives)
        return work(job);
    bool agreed = false;
    int result = job->team.is_newcomer ? regroup(job, &agreed) : 0;
    if (result < 0)
        return result;
    for (int retries = 0; retries < RETRIES_MAX;) {
        job->outcome->failed_together = false;
        result = job->team.has_changed ? welcome(job) : 0;
        if (result == 0)
            result = work(job);
        if (result < 0 && result != -ECONNRESET && !job->outcome->failed_together)
            return result;
        uint64_t roster = job->team.roster;
        int regrouped = regroup(job, &agreed);
        if (regrouped < 0)
            return regrouped;
        if (agreed && result != -ECONNRESET)
            return result < 0 ? result : settle_in(job);
        retries += roster == job->team.roster;
    }
    return result < 0 ? result
                      : FAIL(job->failure, -ECONNRESET,
                             "collectives keep failing on another rank; see its messages");
}
