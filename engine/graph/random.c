/*
 * The graphs that are drawn from a seed. Each must stay the same in every release, so the order in
 * which the dice are thrown is fixed, and no floating point is used.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/launcher.h"
#include "engine/core/system.h"
#include "engine/graph/dice.h"
#include "engine/graph/topology.h"

enum {
    DEGREE_MAX = 256,
    /* The worst case is a degree of 2, which gives a connected graph once in about sqrt(ranks). */
    ATTEMPTS = 20000,
    REWIRING_TRIES = 64,
    CERTAIN = 1000000, /* chances are in millionths */
};

/* A degree that the job is too small for means all other ranks. */
static int take_degree(gw_topology *topology, const char *text)
{
    uint32_t degree;
    if (!gw_whole_number(text, DEGREE_MAX, &degree) || degree == 0)
        return gw_fail(-EINVAL, "the graph %s takes a degree from 1 to %d, not \"%.40s\"",
                       topology->kind, DEGREE_MAX, text);
    topology->degree = gw_min(degree, (size_t)topology->size - 1);
    return 0;
}

static int reserve(gw_topology *topology, size_t arcs, size_t scratch)
{
    topology->scratch = calloc(scratch + 1, sizeof *topology->scratch);
    if (!topology->scratch)
        return gw_fail_system(ENOMEM, "make the graph");
    return gw_tables_reserve(topology->tables, topology->size, arcs);
}

/* For rows of targets that were written `degree` apart. */
static void settle_even_rows(gw_topology *topology)
{
    for (int rank = 0; rank <= topology->size; rank++)
        topology->tables[GW_TARGETS].starts[rank] = (uint32_t)((size_t)rank * topology->degree);
    gw_tables_settle(topology->tables, topology->size);
}

static int never_connected(const gw_topology *topology)
{
    return gw_fail(-EINVAL, "no connected graph %s came of this seed; raise the degree",
                   topology->kind);
}

/* ---- Regular ---- */

/* Each rank has `degree` ends, and these are paired at random. */
struct pairing {
    struct gw_dice dice;
    size_t size, degree;
    int *rows;
    int *lengths;
    int *ends; /* the ranks of those that are still loose */
    size_t loose;
};

static int *row_of(const struct pairing *pairing, int rank)
{
    return pairing->rows + (size_t)rank * pairing->degree;
}

static int *find(const struct pairing *pairing, int rank, int other)
{
    int *row = row_of(pairing, rank);
    for (int i = 0; i < pairing->lengths[rank]; i++)
        if (row[i] == other)
            return &row[i];
    return NULL;
}

static bool may_join(const struct pairing *pairing, int a, int b)
{
    return a != b && !find(pairing, a, b);
}

static void append(struct pairing *pairing, int rank, int other)
{
    row_of(pairing, rank)[pairing->lengths[rank]++] = other;
}

static int take_end(struct pairing *pairing, size_t index)
{
    int rank = pairing->ends[index];
    pairing->ends[index] = pairing->ends[--pairing->loose];
    return rank;
}

/*
 * No loose end suits a, so an edge c-d gives way to a-c and b-d. There always is one: a rank c that
 * a could join has no loose end, so it has more neighbours than b, and a is not among them.
 */
static void splice(struct pairing *pairing, int a, int b)
{
    int c = (int)gw_dice_below(&pairing->dice, pairing->size);
    while (!may_join(pairing, a, c))
        c = (c + 1) % (int)pairing->size;
    size_t slot = gw_dice_below(&pairing->dice, pairing->degree);
    while (!may_join(pairing, b, row_of(pairing, c)[slot]))
        slot = (slot + 1) % pairing->degree;
    int d = row_of(pairing, c)[slot];
    row_of(pairing, c)[slot] = a;
    *find(pairing, d, c) = b;
    append(pairing, a, c);
    append(pairing, b, d);
}

static void pair_one_end(struct pairing *pairing)
{
    int a = take_end(pairing, gw_dice_below(&pairing->dice, pairing->loose));
    size_t index = gw_dice_below(&pairing->dice, pairing->loose);
    for (size_t tried = 0; !may_join(pairing, a, pairing->ends[index]); tried++) {
        if (tried == pairing->loose) {
            splice(pairing, a, take_end(pairing, index));
            return;
        }
        /* Neighbouring ends tend to be one rank's, so a plain scan would favour the next rank. */
        size_t swapped = tried + gw_dice_below(&pairing->dice, pairing->loose - tried);
        int rank = pairing->ends[swapped];
        pairing->ends[swapped] = pairing->ends[tried];
        pairing->ends[index = tried] = rank;
    }
    int b = take_end(pairing, index);
    append(pairing, a, b);
    append(pairing, b, a);
}

static void draw_regular(gw_topology *topology, uint64_t round)
{
    size_t size = (size_t)topology->size;
    struct pairing pairing = {.dice = gw_dice_for(topology->seed, round),
                              .size = size,
                              .degree = topology->degree,
                              .rows = topology->tables[GW_TARGETS].ranks,
                              .lengths = topology->scratch,
                              .ends = topology->scratch + size};
    for (int rank = 0; rank < topology->size; rank++) {
        pairing.lengths[rank] = 0;
        for (size_t i = 0; i < pairing.degree; i++)
            pairing.ends[pairing.loose++] = rank;
    }
    while (pairing.loose >= 2)
        pair_one_end(&pairing);
    settle_even_rows(topology);
}

static int prepare_regular(gw_topology *topology, const char *argument)
{
    int error = take_degree(topology, argument);
    if (error)
        return error;
    size_t size = (size_t)topology->size, degree = topology->degree;
    if (size * degree % 2)
        return gw_fail(-EINVAL,
                       "%zu ranks cannot all have a degree of %zu, as both numbers are odd; use "
                       "%s:%zu",
                       size, degree, topology->kind, degree + 1);
    return reserve(topology, size * degree, size + size * degree);
}

int gw_make_regular(gw_topology *topology, const char *argument)
{
    int error = prepare_regular(topology, argument);
    if (!error && topology->degree == 1 && topology->size > 2)
        return gw_fail(-EINVAL, "regular:1 would leave the ranks in pairs for ever; raise the "
                                "degree, or use dynamic:1 for new pairs in each round");
    for (unsigned attempt = 0; !error && attempt < ATTEMPTS; attempt++) {
        draw_regular(topology, attempt);
        error = gw_topology_study_tables(topology);
        if (!error && topology->parts.count == 1)
            return 0;
    }
    return error ? error : never_connected(topology);
}

int gw_make_dynamic(gw_topology *topology, const char *argument)
{
    topology->draw = draw_regular;
    topology->period = 0;
    topology->changes = true;
    return prepare_regular(topology, argument);
}

/* ---- Epidemic ---- */

/* Floyd's sampling, among the ranks other than the one that picks. */
static void draw_epidemic(gw_topology *topology, uint64_t round)
{
    struct gw_dice dice = gw_dice_for(topology->seed, round);
    size_t others = (size_t)topology->size - 1;
    int *last_picked_by = topology->scratch, *target = topology->tables[GW_TARGETS].ranks;
    memset(last_picked_by, 0xff, others * sizeof *last_picked_by);
    for (int rank = 0; rank < topology->size; rank++)
        for (size_t top = others - topology->degree; top < others; top++) {
            int pick = (int)gw_dice_below(&dice, top + 1);
            if (last_picked_by[pick] == rank)
                pick = (int)top;
            last_picked_by[pick] = rank;
            *target++ = pick + (pick >= rank);
        }
    settle_even_rows(topology);
}

int gw_make_epidemic(gw_topology *topology, const char *argument)
{
    int error = take_degree(topology, argument);
    if (error)
        return error;
    size_t size = (size_t)topology->size;
    topology->draw = draw_epidemic;
    topology->period = 0;
    topology->changes = topology->directed = true;
    topology->moves_mean = topology->degree < size - 1;
    return reserve(topology, size * topology->degree, size);
}

/* ---- Small world ---- */

/* Watts and Strogatz: each rank owns its edges to the next few on a ring, and may move them. */
struct lattice {
    int size;
    size_t reach;
    uint32_t chance;
    struct gw_arc *arcs; /* `reach` for each rank */
};

static bool owns_edge(const struct lattice *lattice, int rank, int other)
{
    for (size_t i = 0; i < lattice->reach; i++)
        if (lattice->arcs[(size_t)rank * lattice->reach + i].to == other)
            return true;
    return false;
}

static void rewire(const struct lattice *lattice, struct gw_arc *arc, struct gw_dice *dice)
{
    for (int tries = 0; tries < REWIRING_TRIES; tries++) {
        int other = (int)gw_dice_below(dice, (size_t)lattice->size);
        if (other != arc->from && !owns_edge(lattice, arc->from, other) &&
            !owns_edge(lattice, other, arc->from)) {
            arc->to = other;
            return;
        }
    }
}

static void draw_small_world(gw_topology *topology, const struct lattice *lattice, unsigned attempt)
{
    size_t count = 0;
    for (int rank = 0; rank < lattice->size; rank++)
        for (int distance = 1; distance <= (int)lattice->reach; distance++)
            lattice->arcs[count++] = (struct gw_arc){rank, (rank + distance) % lattice->size};
    struct gw_dice dice = gw_dice_for(topology->seed, attempt);
    for (size_t i = 0; i < count; i++)
        if (gw_dice_below(&dice, CERTAIN) < lattice->chance)
            rewire(lattice, &lattice->arcs[i], &dice);
    gw_tables_fill(topology->tables, lattice->size, lattice->arcs, count, true);
}

/* Not strtod, which follows the program's locale. */
static bool parse_chance(const char *text, uint32_t *chance)
{
    if (!text || !strpbrk(text, "0123456789"))
        return false;
    *chance = *text == '1' ? CERTAIN : 0;
    text += *text == '0' || *text == '1';
    if (*text == '.')
        text++;
    else if (*text)
        return false;
    for (uint32_t unit = CERTAIN / 10; unit && *text >= '0' && *text <= '9'; unit /= 10)
        *chance += unit * (uint32_t)(*text++ - '0');
    return !*text && *chance <= CERTAIN;
}

static int parse_lattice(const char *argument, struct lattice *lattice)
{
    char copy[32], *rest = copy;
    uint32_t degree;
    if ((size_t)snprintf(copy, sizeof copy, "%s", argument) >= sizeof copy ||
        !gw_whole_number(strsep(&rest, ":"), DEGREE_MAX, &degree) || degree == 0 || degree % 2 ||
        !parse_chance(rest, &lattice->chance))
        return gw_fail(-EINVAL,
                       "there is no graph \"small-world:%.40s\"; give an even degree from 2 to %d, "
                       "and a chance from 0 to 1 with up to six decimals, as in small-world:4:0.2",
                       argument, DEGREE_MAX);
    lattice->reach = gw_min(degree, (size_t)lattice->size) / 2;
    return 0;
}

int gw_make_small_world(gw_topology *topology, const char *argument)
{
    struct lattice lattice = {.size = topology->size};
    int error = parse_lattice(argument ? argument : "4:0.2", &lattice);
    if (error)
        return error;
    size_t count = (size_t)lattice.size * lattice.reach;
    if (!(lattice.arcs = calloc(count + 1, sizeof *lattice.arcs)))
        return gw_fail_system(ENOMEM, "make the graph");
    error = gw_tables_reserve(topology->tables, lattice.size, 2 * count);
    for (unsigned attempt = 0; !error && (attempt == 0 || topology->parts.count > 1); attempt++) {
        draw_small_world(topology, &lattice, attempt);
        error = attempt < ATTEMPTS ? gw_topology_study_tables(topology) : never_connected(topology);
    }
    free(lattice.arcs);
    return error;
}
