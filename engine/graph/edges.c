/* Edge lists: maybe the number of nodes, maybe a header row, and then an edge on each line. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "engine/graph/listing.h"

enum {
    COLUMNS_MAX = 16,
    NONE = COLUMNS_MAX,
};

struct row {
    char fields[COLUMNS_MAX][GW_FIELD_MAX];
    size_t count;
};

/* What the last line of words says of the columns. */
struct header {
    unsigned line;
    size_t count;
    size_t from, to, weight, index; /* or NONE */
};

struct reader {
    struct gw_listing listing;
    struct header header;
    size_t columns; /* of the first edge */
    unsigned first_line;
    int indexed_rows; /* that could be a row number and two nodes, from the first edge on */
    bool third_varies;
};

static size_t column_named(const struct row *row, const char *const *names)
{
    for (size_t i = 0; i < row->count && i < COLUMNS_MAX; i++)
        for (const char *const *name = names; *name; name++) {
            size_t length = strlen(*name);
            const char *field = row->fields[i];
            if (strncasecmp(field, *name, length) == 0 &&
                (strchr("_- ", field[length]) || strncasecmp(field + length, "node", 4) == 0))
                return i;
        }
    return NONE;
}

static struct header header_of(const struct row *row, unsigned line)
{
    static const char *const from[] = {"source", "src", "from", "sender", NULL};
    static const char *const to[] = {"target", "dst",      "dest", "destination",
                                     "to",     "receiver", NULL};
    static const char *const weight[] = {"weight", NULL};
    static const char *const index[] = {"id", "index", "edge", NULL};
    return (struct header){
        .line = line,
        .count = row->count,
        .from = column_named(row, from),
        .to = column_named(row, to),
        .weight = column_named(row, weight),
        .index = column_named(row, index),
    };
}

/* From networkx's {'weight': 0.5} or {'weight': np.float64(0.5)}. Without one, the weight is 1. */
static void weight_among_attributes(const char *attributes, char weight[GW_FIELD_MAX])
{
    static const char key[] = "'weight': ";
    const char *value = strstr(attributes, key);
    value = value ? value + strlen(key) : "1";
    if (value[strcspn(value, "(,}")] == '(')
        value = strchr(value, '(') + 1;
    snprintf(weight, GW_FIELD_MAX, "%.*s", (int)strcspn(value, ",)}"), value);
}

/* The weight is not used, but one of 0 may mean that there is no edge. */
static int check_weight(struct gw_listing *listing, const char *field)
{
    char inner[GW_FIELD_MAX];
    const char *weight = field;
    if (*field == '{') {
        weight_among_attributes(field, inner);
        weight = inner;
    }
    if (weight[strspn(weight, "0123456789.,eE+-")] ||
        strspn(weight, "0.,") == strspn(weight, "0123456789.,"))
        return gw_refuse_line(listing,
                              "\"%.40s\" is no weight above 0; leave out the line if there is no "
                              "such edge, or else the weight",
                              weight);
    int whole;
    listing->topology->ignores_weights |= !gw_listing_number(weight, &whole) || whole != 1;
    return 0;
}

/* Whether the header speaks against finding the nodes in the first two fields of the row. */
static int check_nodes_come_first(struct reader *reader, const struct row *row, bool named)
{
    const struct header *header = &reader->header;
    if (row->count < 3 || (row->count == 3 && *row->fields[2] == '{'))
        return 0;
    if (named && row->count < header->count && header->from + header->to != 1)
        return gw_refuse_line(&reader->listing,
                              "it has %zu fields, but line %u names %zu columns; fill in the empty "
                              "ones, put the nodes first, or put # before a title",
                              row->count, header->line, header->count);
    if (!named && row->count == header->count &&
        (header->weight < 2 || (header->index == 0 && header->weight == NONE)))
        return gw_refuse_line(&reader->listing,
                              "it is unclear which two columns of line %u hold the nodes; name "
                              "them source and target, or put # before a title",
                              header->line);
    return 0;
}

/* Without a header that names them, the columns are: from, to, and maybe a weight. */
static int find_columns(struct reader *reader, const struct row *row, struct header *columns)
{
    struct gw_listing *listing = &reader->listing;
    const struct header *header = &reader->header;
    bool named = header->from != NONE && header->to != NONE;
    bool has_attributes = row->count == 3 && *row->fields[2] == '{';
    if (row->count - has_attributes > header->count && (named || header->count == 2))
        return gw_refuse_line(listing,
                              "it has %zu fields, but line %u names %zu columns; name them all, "
                              "leave out any column of row numbers, or put # before a title",
                              row->count, header->line, header->count);
    int error = check_nodes_come_first(reader, row, named);
    if (error)
        return error;
    bool reversed = named && header->to < header->from;
    *columns = (struct header){.from = reversed, .to = !reversed, .weight = NONE};
    if (named && row->count == header->count)
        *columns = *header;
    else if (row->count == 3)
        columns->weight = 2;
    else if (row->count > 3 && !named)
        return gw_refuse_line(listing,
                              "it has %zu fields; write two nodes on each line, or use "
                              "adjacency:PATH for lists of neighbours",
                              row->count);
    return 0;
}

static void look_for_row_numbers(struct reader *reader, const struct row *row, int first)
{
    int third;
    if (reader->indexed_rows == 0)
        reader->first_line = reader->listing.text.line;
    bool indexed = row->count == 3 && reader->header.count != 3 && first == reader->indexed_rows &&
                   gw_listing_number(row->fields[2], &third) &&
                   third < reader->listing.topology->size;
    reader->third_varies |= indexed && third != 1;
    reader->indexed_rows = indexed ? first + 1 : -1;
}

static int check_no_row_numbers(const struct reader *reader)
{
    if (reader->indexed_rows < 2 || !reader->third_varies)
        return 0;
    return gw_fail(-EINVAL,
                   "%.300s, line %u: it is unclear whether the first column numbers the rows or "
                   "the third has weights; leave that column out, or name the others source and "
                   "target",
                   reader->listing.path, reader->first_line);
}

static int take_edge(struct reader *reader, const struct row *row)
{
    struct gw_listing *listing = &reader->listing;
    if (row->count < 2)
        return gw_refuse_line(listing, "an edge needs two nodes, and there is only \"%.40s\"",
                              row->fields[0]);
    struct header columns;
    int from, to, error = find_columns(reader, row, &columns);
    if (error || (error = gw_listing_node(listing, row->fields[columns.from], &from)) ||
        (error = gw_listing_node(listing, row->fields[columns.to], &to)) ||
        (columns.weight != NONE && (error = check_weight(listing, row->fields[columns.weight]))))
        return error;
    size_t count = row->count - (row->count == 3 && *row->fields[2] == '{');
    if (listing->count && count != reader->columns)
        return gw_refuse_line(listing,
                              "it has %zu fields, but the first edge has %zu; write all edges "
                              "alike, or use adjacency:PATH for lists of neighbours",
                              count, reader->columns);
    reader->columns = count;
    look_for_row_numbers(reader, row, from);
    return gw_listing_add(listing, from, to);
}

static int take_line(struct reader *reader)
{
    struct gw_listing *listing = &reader->listing;
    struct row row;
    row.count = gw_text_fields(&listing->text, row.fields, COLUMNS_MAX);
    int nodes;
    if (listing->count > 0)
        return take_edge(reader, &row);
    if (gw_listing_at_words(listing)) {
        reader->header = header_of(&row, listing->text.line);
        return 0;
    }
    if (row.count > 1 || listing->counted || !gw_listing_number(row.fields[0], &nodes))
        return take_edge(reader, &row);
    return gw_listing_take_count(listing, nodes);
}

static int read_list(gw_topology *topology, const char *path, bool both_ways)
{
    struct reader reader = {.header = {.from = NONE, .to = NONE, .weight = NONE, .index = NONE}};
    struct gw_listing *listing = &reader.listing;
    int error = gw_listing_open(listing, topology, path);
    while (!error && gw_text_next_line(&listing->text))
        error = take_line(&reader);
    if (!error)
        error = check_no_row_numbers(&reader);
    if (!error)
        error = gw_listing_check_nodes(listing);
    if (!error)
        error = gw_topology_take_arcs(topology, listing->arcs, listing->count, both_ways);
    gw_listing_close(listing);
    return error;
}

int gw_read_edges(gw_topology *topology, const char *argument)
{
    return read_list(topology, argument, true);
}

int gw_read_directed(gw_topology *topology, const char *argument)
{
    return read_list(topology, argument, false);
}
