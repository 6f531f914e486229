#include "engine/graph/listing.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/launcher.h"
#include "engine/core/system.h"

#define DIGITS "0123456789"

enum {
    FILE_MEBIBYTES_MAX = 64,
    NUMBER_MAX = 999999999,
};

int gw_listing_open(struct gw_listing *listing, gw_topology *topology, const char *path)
{
    *listing =
        (struct gw_listing){.topology = topology, .path = path, .lowest = INT_MAX, .highest = -1};
    return gw_text_open(&listing->text, "", path, FILE_MEBIBYTES_MAX);
}

void gw_listing_close(struct gw_listing *listing)
{
    gw_text_close(&listing->text);
    free(listing->arcs);
}

bool gw_listing_number(const char *field, int *number)
{
    size_t whole = strspn(field, DIGITS);
    const char *fraction = field + whole + (field[whole] == '.');
    size_t decimals = strspn(fraction, DIGITS);
    const char *end = fraction + decimals;
    uint32_t exponent = 0;
    if (whole == 0 || (*end && ((*end != 'e' && *end != 'E') ||
                                !gw_whole_number(end + 1 + (end[1] == '+'), 9, &exponent))))
        return false;
    /* In much of the world, 1.000 is a thousand. */
    if (decimals == 3 && !*end && *field != '0')
        return false;
    int64_t value = 0;
    for (size_t i = 0; i < whole + gw_max(decimals, exponent); i++) {
        int digit = i < whole              ? field[i] - '0'
                    : i - whole < decimals ? fraction[i - whole] - '0'
                                           : 0;
        if (i < whole + exponent)
            value = 10 * value + digit;
        else if (digit)
            return false;
        if (value > NUMBER_MAX)
            return false;
    }
    *number = (int)value;
    return true;
}

bool gw_listing_at_words(const struct gw_listing *listing)
{
    char fields[2][GW_FIELD_MAX];
    size_t count = gw_text_fields(&listing->text, fields, 2);
    const char *first = fields[0] + strspn(fields[0], "+-.");
    int number;
    return strspn(first, DIGITS) == 0 && (count < 2 || !gw_listing_number(fields[1], &number));
}

int gw_listing_node(struct gw_listing *listing, const char *field, int *node)
{
    if (!gw_listing_number(field, node))
        return gw_refuse_line(listing,
                              "\"%.40s\" is no node; nodes are whole numbers from 0 to %d, and # "
                              "starts a comment",
                              field, listing->topology->size - 1);
    if (*node < listing->lowest)
        listing->lowest = *node;
    if (*node > listing->highest) {
        listing->highest = *node;
        listing->line_of_highest = listing->text.line;
    }
    return 0;
}

int gw_listing_add(struct gw_listing *listing, int from, int to)
{
    if (listing->count == listing->capacity) {
        size_t capacity = 2 * listing->capacity + 64;
        struct gw_arc *grown = realloc(listing->arcs, capacity * sizeof *grown);
        if (!grown)
            return gw_fail_system(ENOMEM, "read the graph");
        listing->arcs = grown;
        listing->capacity = capacity;
    }
    listing->arcs[listing->count++] = (struct gw_arc){from, to};
    return 0;
}

static int wrong_size(const struct gw_listing *listing, int nodes)
{
    return gw_refuse_line(listing,
                          "this makes it a graph of %d nodes, but the job has %d ranks; start that "
                          "many, or use another graph",
                          nodes, listing->topology->size);
}

int gw_listing_take_count(struct gw_listing *listing, int nodes)
{
    listing->counted = true;
    return nodes == listing->topology->size ? 0 : wrong_size(listing, nodes);
}

int gw_listing_check_nodes(struct gw_listing *listing)
{
    int size = listing->topology->size, highest = listing->highest;
    if (highest == size - 1 || (highest < size && listing->counted))
        return 0;
    if (highest < 0)
        return gw_fail(-EINVAL, "%.300s %s; write nodes as whole numbers from 0 to %d",
                       listing->path, listing->text.line ? "names no node" : "is empty", size - 1);
    listing->text.line = listing->line_of_highest;
    if (listing->lowest == 1 && (highest == size || !listing->counted))
        return gw_refuse_line(listing,
                              "the nodes are numbered from 1 to %d, but the ranks from 0 to %d; "
                              "subtract 1 from each node",
                              highest, size - 1);
    if (listing->counted)
        return gw_refuse_line(listing, "there is no node %d; number them from 0 to %d", highest,
                              size - 1);
    return wrong_size(listing, highest + 1);
}
