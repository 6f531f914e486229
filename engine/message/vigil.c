#include "engine/message/vigil.h"

#include "engine/message/mailbox.h"

static void begin_on_lane(struct gw_lane *lane, void *argument)
{
    struct gw_vigil *vigil = argument;
    vigil->deed.began = gw_journal_now(&lane->journal);
    vigil->deed.context = vigil->deed.channel = vigil->comm->context;
    gw_list_append(&gw_mailbox_of(lane)->vigils, &vigil->in_mailbox);
}

void gw_vigil_begin(struct gw_vigil *vigil)
{
    gw_progress_call(vigil->comm->lanes[0], begin_on_lane, vigil);
}

struct ending {
    struct gw_vigil *vigil;
    int error; /* to be recorded, or 0 */
};

static void end_on_lane(struct gw_lane *lane, void *argument)
{
    const struct ending *ending = argument;
    gw_list_remove(&ending->vigil->in_mailbox);
    if (!ending->error)
        return;
    struct gw_deed *place = gw_journal_add(&lane->journal);
    uint64_t ended = place->ended;
    *place = ending->vigil->deed;
    place->ended = ended;
    place->error = (int16_t)ending->error;
}

int gw_vigil_end(struct gw_vigil *vigil, const struct gw_timeout *limit, bool succeeded)
{
    int error = succeeded ? 0 : limit->interrupted ? -EINTR : -ETIMEDOUT;
    uint64_t span = vigil->never_polls ? vigil->comm->op_timeout : limit->span;
    bool overdue = error == -ETIMEDOUT &&
                   gw_stuck_trace_after(vigil->comm, vigil->deed.peer, span, &vigil->chain);
    /* A program may poll a million times. */
    struct ending ending = {vigil, overdue || error == -EINTR ? error : 0};
    gw_progress_call(vigil->comm->lanes[0], end_on_lane, &ending);
    return error;
}

int gw_vigil_keep(struct gw_vigil *vigil, atomic_bool *done, struct gw_timeout *limit)
{
    gw_vigil_begin(vigil);
    return gw_vigil_end(vigil, limit, gw_progress_wait(vigil->comm->lanes[0], NULL, done, limit));
}
