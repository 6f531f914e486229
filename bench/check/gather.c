/* Brings the reports to the lowest rank, around any link that is broken. */
#include <stdlib.h>
#include <string.h>

#include "bench/check/state.h"

enum {
    HOPS_MAX = 4
};

struct ballot {
    int root, hops, parent;
};

/* A parent's ballot is always lower than its child's, so lost links cannot make a cycle. */
static void take_ballots(const struct check *check, const struct ballot *all, struct ballot *mine)
{
    for (int peer = 0; peer < check->size; peer++) {
        const struct ballot *theirs = &all[peer];
        if (check_reaches(check, peer) && theirs->hops >= 0 && theirs->hops < HOPS_MAX &&
            (theirs->root < mine->root ||
             (theirs->root == mine->root && theirs->hops + 1 < mine->hops)))
            *mine = (struct ballot){theirs->root, theirs->hops + 1, peer};
    }
}

bool check_tree_grow(struct check *check, struct check_tree *tree)
{
    struct ballot mine = {.root = check->rank, .parent = -1};
    struct ballot *all = calloc((size_t)check->size, sizeof *all);
    tree->is_child = all ? calloc((size_t)check->size, sizeof *tree->is_child) : NULL;
    if (!tree->is_child) {
        free(all);
        return false;
    }
    for (int hops = 0; hops <= HOPS_MAX; hops++) {
        check_tell_all(check, CHECK_ELECTION, &mine, sizeof mine, all, sizeof *all);
        if (hops < HOPS_MAX)
            take_ballots(check, all, &mine);
    }
    tree->parent = mine.parent;
    for (int peer = 0; peer < check->size; peer++)
        tree->is_child[peer] = check_reaches(check, peer) && all[peer].parent == check->rank;
    free(all);
    return true;
}

static void receive_reports(struct check *check, int child, json_t *reports)
{
    const void *text;
    gw_status status;
    if (!check_succeeded(check, child,
                         gw_recv_borrow(check->comm, child, CHECK_REPORT, &text, &status)))
        return;
    json_t *theirs = json_loadb(text, status.bytes, 0, NULL);
    json_array_extend(reports, theirs);
    json_decref(theirs);
    gw_release(check->comm, text);
}

void check_tree_gather(struct check *check, const struct check_tree *tree, json_t *reports)
{
    for (int peer = 0; peer < check->size; peer++)
        if (tree->is_child[peer])
            receive_reports(check, peer, reports);
    if (tree->parent < 0)
        return;
    char *text = json_dumps(reports, JSON_COMPACT);
    check_start_send(check, tree->parent, CHECK_REPORT, text, text ? strlen(text) : 0);
    check_finish_sends(check);
    free(text);
}

bool check_tree_spread(struct check *check, const struct check_tree *tree, bool passed)
{
    unsigned char verdict = tree->parent < 0 && passed;
    if (tree->parent >= 0)
        check_start_receive(check, tree->parent, CHECK_VERDICT, &verdict, sizeof verdict);
    check_finish_receives(check);
    for (int peer = 0; peer < check->size; peer++)
        if (tree->is_child[peer])
            check_start_send(check, peer, CHECK_VERDICT, &verdict, sizeof verdict);
    check_finish_sends(check);
    return verdict == 1;
}
