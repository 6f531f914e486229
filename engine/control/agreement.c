/*
 * The lowest live veteran polls every live rank, and decides when all have voted. If it dies, the
 * next does the same, and a rank that has a decision already answers with that.
 */
#include "engine/control/lineage.h"
#include "engine/core/progress.h"

/* ---- Who takes part ---- */

static bool is_veteran(const struct gw_control *control, const struct gw_lineage *lineage, int rank)
{
    return lineage->latest->lives[rank] == gw_life_of(control, rank);
}

/* Only the world's lineage takes in ranks that have rejoined. */
static bool is_candidate(const struct gw_control *control, const struct gw_lineage *lineage,
                         int rank)
{
    return control->members[rank].standing == GW_MEMBER_PRESENT &&
           (lineage->id == 0 || is_veteran(control, lineage, rank));
}

static int find_coordinator(const struct gw_control *control, const struct gw_lineage *lineage)
{
    int newcomer = -1;
    for (int rank = 0; rank < control->comm->size; rank++) {
        if (!is_candidate(control, lineage, rank))
            continue;
        if (is_veteran(control, lineage, rank))
            return rank;
        newcomer = newcomer < 0 ? rank : newcomer;
    }
    return newcomer;
}

/* A silent rank may be alive beyond a partition, and shrinking there. */
static int check_majority(const struct gw_control *control, const struct gw_lineage *lineage,
                          struct gw_reason *why)
{
    int alive = 0, silent = 0, example = -1;
    for (int rank = control->comm->size - 1; rank >= 0; rank--) {
        const struct gw_member *member = &control->members[rank];
        if (lineage->latest->lives[rank] == 0)
            continue;
        if (is_candidate(control, lineage, rank)) {
            alive++;
        } else if (member->standing == GW_MEMBER_DEAD && !member->exited) {
            silent++;
            example = rank;
        }
    }
    if (alive > silent || silent == 0)
        return 0;
    return gw_explain(why, -ENETUNREACH,
                      "the %d of %d members that are left are no majority: rank %d%s fell silent, "
                      "and may be going on beyond a partition; restart the job, or those ranks "
                      "with GW_REJOIN",
                      alive, alive + silent, example, silent > 1 ? " and others" : "");
}

static struct gw_ballot fill_ballot(const struct gw_control *control,
                                    const struct gw_lineage *lineage,
                                    const struct gw_shrinking *shrinking)
{
    struct gw_ballot ballot = {.completed = shrinking->completed,
                               .generation = shrinking->comm->generation};
    for (int rank = 0, listed = 0; rank < control->comm->size && listed < GW_BALLOT_LINKS_MAX;
         rank++)
        if (is_candidate(control, lineage, rank) &&
            gw_roll_life(control->comm, rank).state == GW_RANK_UNREACHABLE)
            ballot.unreachable[listed++] = gw_name_of(control, rank);
    return ballot;
}

/* ---- The coordinator ---- */

static int count_complaints(const struct gw_control *control, const struct gw_lineage *lineage,
                            int rank)
{
    int count = 0;
    for (size_t i = 0; i < GW_BALLOT_LINKS_MAX; i++)
        count += gw_is_alive(control, lineage->with[rank].ballot.unreachable[i]);
    return count;
}

/* Collectives need every link, so one end of each broken one must go. Returns whether one did. */
static bool evict_for_broken_links(struct gw_control *control, const struct gw_lineage *lineage)
{
    int worst = -1, most = 1;
    for (int rank = 0; rank < control->comm->size; rank++) {
        int count =
            is_candidate(control, lineage, rank) ? count_complaints(control, lineage, rank) : 0;
        if (count >= most) {
            worst = rank;
            most = count;
        }
    }
    if (worst >= 0)
        gw_member_accuse(control, worst, GW_FELL_SILENT,
                         "was left out by gw_shrink, because it has lost %d of its links; check "
                         "its network",
                         most);
    return worst >= 0;
}

/* A veteran that passed an older communicator has completed nothing on the others'. */
static uint64_t least_completed(const struct gw_control *control, const struct gw_lineage *lineage)
{
    const struct gw_ballot *first = NULL;
    uint64_t least = 0;
    for (int rank = 0; rank < control->comm->size; rank++) {
        const struct gw_ballot *ballot = &lineage->with[rank].ballot;
        if (!is_candidate(control, lineage, rank) || !is_veteran(control, lineage, rank))
            continue;
        if (first && ballot->generation != first->generation)
            return 0;
        least = first ? gw_min(least, ballot->completed) : ballot->completed;
        first = ballot;
    }
    return least;
}

static void decide(struct gw_control *control, struct gw_lineage *lineage,
                   struct gw_shrinking *shrinking)
{
    struct gw_decision *decision = gw_decision_make(control, lineage->latest->generation + 1);
    if (!decision) {
        gw_shrinking_conclude(shrinking, gw_explain(&shrinking->why, -ENOMEM, "out of memory"));
        return;
    }
    decision->author = gw_name_of(control, control->comm->rank);
    decision->completed = least_completed(control, lineage);
    for (int rank = 0; rank < control->comm->size; rank++)
        if (is_candidate(control, lineage, rank))
            decision->lives[rank] = gw_life_of(control, rank);
    gw_decision_adopt(control, lineage, decision);
}

static void poll_rank(struct gw_control *control, struct gw_lineage *lineage, int rank)
{
    struct gw_connection *connection = control->members[rank].connection;
    gw_dial_want(control, rank);
    if (!connection || lineage->with[rank].polled == gw_life_of(control, rank))
        return;
    lineage->with[rank].polled = gw_life_of(control, rank);
    gw_notices_send(control, rank, connection);
    gw_decision_send(control, lineage, rank);
    gw_connection_send(connection, gw_record_make(GW_RECORD_POLL, lineage->id,
                                                  lineage->latest->generation + 1, NULL, 0));
}

static void coordinate(struct gw_control *control, struct gw_lineage *lineage,
                       struct gw_shrinking *shrinking)
{
    int own = control->comm->rank;
    lineage->with[own].ballot = fill_ballot(control, lineage, shrinking);
    shrinking->waiting_for = -1;
    for (int rank = control->comm->size - 1; rank >= 0; rank--) {
        if (rank == own || !is_candidate(control, lineage, rank))
            continue;
        poll_rank(control, lineage, rank);
        const struct gw_exchange *with = &lineage->with[rank];
        /* One that has given up waiting is less to blame than one that never came. */
        if (with->voted != gw_life_of(control, rank) &&
            (shrinking->waiting_for < 0 || !with->has_called))
            shrinking->waiting_for = rank;
    }
    if (shrinking->waiting_for < 0 && !evict_for_broken_links(control, lineage))
        decide(control, lineage, shrinking);
}

/* ---- The others ---- */

static void send_vote(struct gw_control *control, struct gw_lineage *lineage,
                      const struct gw_ballot *ballot)
{
    struct gw_connection *connection = control->members[lineage->promised.rank].connection;
    lineage->vote_stands = ballot != NULL;
    if (!connection || !gw_is_alive(control, lineage->promised))
        return;
    gw_connection_send(connection,
                       gw_record_make(GW_RECORD_VOTE, lineage->id, lineage->latest->generation + 1,
                                      ballot, ballot ? sizeof *ballot : 0));
    /* It answers with a new poll, or with what it had decided before it heard of this. */
    if (!ballot)
        lineage->with[lineage->promised.rank].polls_for = 0;
}

static void vote(struct gw_control *control, struct gw_lineage *lineage,
                 struct gw_shrinking *shrinking)
{
    for (int rank = 0; rank < control->comm->size; rank++) {
        const struct gw_exchange *with = &lineage->with[rank];
        struct gw_name name = {(uint32_t)rank, with->polling_life};
        if (with->polls_for != shrinking->opened || !gw_is_alive(control, name))
            continue;
        shrinking->waiting_for = rank;
        if (lineage->vote_stands && memcmp(&lineage->promised, &name, sizeof name) == 0)
            return;
        struct gw_ballot ballot = fill_ballot(control, lineage, shrinking);
        lineage->promised = name;
        send_vote(control, lineage, &ballot);
        return;
    }
}

/* ---- The control thread ---- */

static void name_founders(struct gw_lineage *lineage, const gw_comm *comm)
{
    for (int member = 0; member < comm->size; member++) {
        int rank = gw_world_rank(comm, member);
        lineage->latest->lives[rank] = 1 + (comm->incarnations ? comm->incarnations[rank] : 0);
    }
}

static void advance(struct gw_control *control, struct gw_lineage *lineage,
                    struct gw_shrinking *shrinking)
{
    int own = control->comm->rank, error = 0;
    uint32_t next = lineage->latest->generation + 1;
    if (next == 1)
        name_founders(lineage, shrinking->comm);
    int coordinator = find_coordinator(control, lineage);
    if (control->evicted || coordinator < 0)
        error = gw_explain(&shrinking->why, -ECONNRESET, "the others have gone on without rank %d",
                           own);
    else if (coordinator == own || is_veteran(control, lineage, own))
        error = check_majority(control, lineage, &shrinking->why);
    if (error) {
        gw_shrinking_conclude(shrinking, error);
    } else if (shrinking->opened != next) {
        if (shrinking->wanted != next)
            gw_progress_complete(control->comm->lanes[0], &shrinking->news);
        shrinking->wanted = next;
    } else if (coordinator == own) {
        coordinate(control, lineage, shrinking);
    } else {
        /* It may have closed, which only those who try it find out. */
        gw_dial_want(control, coordinator);
        shrinking->waiting_for = coordinator;
        vote(control, lineage, shrinking);
    }
}

void gw_agreement_tend(struct gw_control *control)
{
    pthread_mutex_lock(&control->shrinking_lock);
    struct gw_shrinking *shrinking = control->shrinking;
    if (shrinking && !shrinking->over && !gw_lineage_of(control, shrinking->comm->lineage))
        gw_shrinking_conclude(shrinking, gw_explain(&shrinking->why, -ENOMEM, "out of memory"));
    GW_LIST_EACH (at, &control->lineages) {
        struct gw_lineage *lineage = GW_CONTAINER(at, struct gw_lineage, node);
        if (shrinking && gw_shrinking_of(control, lineage))
            advance(control, lineage, shrinking);
        /* A quick caller may have given up and come again since the last turn. */
        bool is_open = shrinking && gw_shrinking_of(control, lineage) &&
                       shrinking->opened == lineage->latest->generation + 1;
        if (lineage->vote_stands && !is_open)
            send_vote(control, lineage, NULL);
        gw_decision_tend(control, lineage);
    }
    pthread_mutex_unlock(&control->shrinking_lock);
}

static void take(struct gw_control *control, struct gw_lineage *lineage, int rank,
                 const struct gw_record *record)
{
    struct gw_exchange *with = &lineage->with[rank];
    uint32_t next = lineage->latest->generation + 1;
    if (record->kind == GW_RECORD_DECISION) {
        gw_decision_receive(control, lineage, rank, record);
    } else if (record->kind == GW_RECORD_POLL && record->value < next) {
        gw_decision_send(control, lineage, rank);
    } else if (record->kind == GW_RECORD_POLL) {
        with->polls_for = record->value;
        with->polling_life = gw_life_of(control, rank);
    } else if (record->value == next) {
        with->has_called = true;
        with->voted = record->bytes == sizeof with->ballot ? gw_life_of(control, rank) : 0;
        if (!with->voted)
            with->polled = 0;
        memcpy(&with->ballot, record->payload, gw_min(record->bytes, sizeof with->ballot));
    }
}

void gw_agreement_receive(struct gw_control *control, int rank, const struct gw_record *record)
{
    pthread_mutex_lock(&control->shrinking_lock);
    struct gw_lineage *lineage = gw_lineage_of(control, record->subject);
    if (lineage)
        take(control, lineage, rank, record);
    pthread_mutex_unlock(&control->shrinking_lock);
}

/* ---- The calling thread ---- */

static struct gw_control *lock(const struct gw_shrinking *shrinking)
{
    struct gw_control *control = shrinking->comm->world->control;
    pthread_mutex_lock(&control->shrinking_lock);
    return control;
}

static void unlock(struct gw_control *control)
{
    pthread_mutex_unlock(&control->shrinking_lock);
    gw_bell_ring(control->bell);
}

int gw_agreement_begin(struct gw_shrinking *shrinking)
{
    struct gw_control *control = lock(shrinking);
    bool busy = control->shrinking != NULL;
    if (!busy)
        control->shrinking = shrinking;
    unlock(control);
    return busy ? gw_fail(-EBUSY, "another thread is in gw_shrink; call it from one at a time") : 0;
}

uint32_t gw_agreement_step(struct gw_shrinking *shrinking, uint32_t opened)
{
    struct gw_control *control = lock(shrinking);
    atomic_store(&shrinking->news, false);
    shrinking->opened = opened;
    uint32_t wanted = shrinking->over ? 0 : shrinking->wanted;
    unlock(control);
    return wanted;
}

void gw_agreement_end(struct gw_shrinking *shrinking)
{
    struct gw_control *control = lock(shrinking);
    control->shrinking = NULL;
    unlock(control);
}
