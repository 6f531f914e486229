#include "engine/core/journal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/progress.h"
#include "proto/codec/codec.h"

void gw_journal_reset(struct gw_journal *journal, struct gw_deed *ring, size_t length)
{
    if (journal->ring != journal->short_ring)
        free(journal->ring);
    journal->ring = ring ? ring : journal->short_ring;
    journal->length = ring ? length : GW_JOURNAL_SHORT;
    journal->clock = ring ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE;
    journal->next = journal->written = 0;
}

void gw_journal_note(struct gw_journal *journal, const char *event, int peer)
{
    struct gw_deed *deed = gw_journal_add(journal);
    uint64_t now = deed->ended;
    *deed = (struct gw_deed){
        .name = event, .began = now, .ended = now, .peer = peer, .kind = GW_DEED_EVENT};
}

void gw_lane_testify(struct gw_lane *lane, struct gw_witness *witness)
{
    for (unsigned i = 0; i < GW_SERVICES; i++)
        if (lane->services[i]->testify)
            lane->services[i]->testify(lane, witness);
}

void gw_deed_describe(const struct gw_deed *deed, char text[GW_DEED_TEXT_MAX])
{
    if (!deed->name) {
        snprintf(text, GW_DEED_TEXT_MAX, "the mark \"%s\"", deed->mark);
        return;
    }
    if (deed->kind == GW_DEED_EVENT || (deed->kind == GW_DEED_ROWS && deed->amount == 0)) {
        snprintf(text, GW_DEED_TEXT_MAX, "%s", deed->name);
        return;
    }
    static const char *const counted[] = {"tag", "call", "round", "table"};
    char number[32] = "any tag", amount[40] = "", group[24] = "";
    if (deed->kind != GW_DEED_MESSAGE || deed->number != GW_ANY_TAG)
        snprintf(number, sizeof number, "%s %" PRIu64, counted[deed->kind], deed->number);
    if (deed->kind == GW_DEED_ROWS)
        snprintf(amount, sizeof amount, ", %" PRIu64 " rows", deed->amount);
    else if (deed->amount > 0)
        snprintf(amount, sizeof amount, ", %" PRIu64 " %s%s", deed->amount,
                 deed->kind == GW_DEED_MESSAGE ? "bytes" : "x ",
                 deed->kind == GW_DEED_MESSAGE ? "" : gw_type_name(deed->type));
    if (deed->context)
        snprintf(group, sizeof group, ", group %08x", deed->context);
    if (snprintf(text, GW_DEED_TEXT_MAX, "%s (%s%s%s)", deed->name, number, amount, group) >=
        GW_DEED_TEXT_MAX)
        text[GW_DEED_TEXT_MAX - 2] = ')';
}

static void add_on_lane(struct gw_lane *lane, void *argument)
{
    struct gw_deed *deed = argument, *place = gw_journal_add(&lane->journal);
    deed->ended = place->ended;
    deed->began = gw_min(deed->began, deed->ended);
    *place = *deed;
}

void gw_journal_post(gw_comm *comm, struct gw_deed deed)
{
    gw_progress_call(comm->lanes[0], add_on_lane, &deed);
}

int gw_mark(gw_comm *comm, const char *text)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!text)
        return gw_fail(-EINVAL, "gw_mark needs a text, not NULL");
    struct gw_deed deed = {.began = GW_NEVER, .mark = ""};
    memcpy(deed.mark, text, strnlen(text, sizeof deed.mark - 1));
    gw_make_printable(deed.mark);
    gw_journal_post(comm, deed);
    return 0;
}
