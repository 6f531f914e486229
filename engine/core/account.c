#include "engine/core/account.h"

#include <string.h>
#include <unistd.h>

#include "engine/core/lane.h"
#include "engine/core/roll.h"

/* The coarse clock lags, and a timeline may have changed the clock since. */
static uint64_t since(uint64_t then, uint64_t now)
{
    return now > then ? now - then : 0;
}

static struct gw_line line_for(const struct gw_deed *deed, uint64_t now)
{
    struct gw_line line = {.since_start = since(deed->began, now), .peer = GW_NOBODY};
    gw_deed_describe(deed, line.what);
    if (deed->name) {
        line.channel = deed->channel;
        line.peer = deed->peer;
        line.error = deed->error;
        line.is_call = deed->kind != GW_DEED_EVENT;
    }
    return line;
}

void gw_account_add(struct gw_account *account, const struct gw_deed *deed,
                    enum gw_deed_state state, uint64_t now)
{
    struct gw_line *lines = account->lines[state];
    size_t place = account->counts[state];
    account->totals[state]++;
    while (place > 0 && lines[place - 1].since_start < since(deed->began, now))
        place--;
    if (place == GW_LINES_PER_STATE)
        return;
    account->counts[state] += account->counts[state] < GW_LINES_PER_STATE;
    memmove(lines + place + 1, lines + place, (account->counts[state] - place - 1) * sizeof *lines);
    lines[place] = line_for(deed, now);
}

struct taking {
    struct gw_witness witness;
    struct gw_account *account;
    uint64_t now;
};

static void see(struct gw_witness *witness, const struct gw_deed *deed, enum gw_deed_state state)
{
    const struct taking *taking = GW_CONTAINER(witness, struct taking, witness);
    gw_account_add(taking->account, deed, state, taking->now);
}

void gw_account_take(struct gw_lane *lane, struct gw_account *account)
{
    const struct gw_journal *journal = &lane->journal;
    const gw_comm *world = lane->comm;
    uint64_t now = gw_journal_now(journal);
    *account = (struct gw_account){.rank = (uint32_t)world->rank,
                                   .pid = (uint32_t)getpid(),
                                   .incarnation = gw_roll_life(world, world->rank).incarnation};
    gethostname(account->host, sizeof account->host - 1);
    gw_make_printable(account->host);
    gw_lane_testify(lane, &(struct taking){{see}, account, now}.witness);

    account->totals[GW_DEED_OVER] = journal->written;
    account->counts[GW_DEED_OVER] = (uint32_t)gw_min(gw_journal_kept(journal), GW_LINES_PER_STATE);
    for (size_t age = 0; age < account->counts[GW_DEED_OVER]; age++) {
        struct gw_line *line = &account->lines[GW_DEED_OVER][age];
        *line = line_for(gw_journal_at(journal, age), now);
        line->since_end = since(gw_journal_at(journal, age)->ended, now);
    }
}

static void make_safe(char *text, size_t capacity)
{
    text[capacity - 1] = '\0';
    gw_make_printable(text);
}

bool gw_account_vet(struct gw_account *account, int rank, int size)
{
    make_safe(account->host, sizeof account->host);
    for (size_t state = 0; state < GW_DEED_STATES; state++) {
        if (account->counts[state] > gw_min(account->totals[state], GW_LINES_PER_STATE))
            return false;
        for (size_t i = 0; i < account->counts[state]; i++) {
            struct gw_line *line = &account->lines[state][i];
            make_safe(line->what, sizeof line->what);
            if (line->peer < GW_NOBODY || line->peer >= size || line->error > 0 ||
                line->error < -4095)
                return false;
        }
    }
    return account->rank == (uint32_t)rank;
}
