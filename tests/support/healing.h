/* Rounds among ranks that come and go. */
#ifndef GW_TESTS_SUPPORT_HEALING_H
#define GW_TESTS_SUPPORT_HEALING_H

#include "tests/support/consensus.h"

enum {
    /* News, offers and offers made again all take some. */
    REPAIR_ROUNDS = 30,
};

struct setting {
    const char *graph, *codec, *method;
    double agreement; /* to which the survivors must come; 1e-4 by default */
    size_t count;     /* 64 by default */
    double deadline;
    bool push_sum, moves_mean, overlaps;
};

/* Collective, unless this rank has rejoined. It then fetches the model, and checks it. */
struct consensus open_with(struct rank *r, const struct setting *setting);

/*
 * With a lossless codec each round starts from new inputs, and must end inside their convex hull.
 * A rank's input is one higher than the others' in elements of its own, so a result shows every
 * weight. It is higher by two in the next round, so nothing of another round can pass.
 */
int try_round(struct consensus *c, const struct setting *setting);
void run_rounds(struct consensus *c, const struct setting *setting, int rounds);

/* Collective on `survivors`: from new values they come to agree, and keep their mean. */
void check_repair(struct consensus *c, const struct setting *setting, gw_comm *survivors);

#endif
