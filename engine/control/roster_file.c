#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/control/address.h"
#include "engine/control/roster.h"
#include "engine/core/error.h"
#include "engine/core/system.h"
#include "engine/core/text.h"

enum {
    FILE_MEBIBYTES_MAX = 16,
    FIELDS_MAX = 3,
    DECENTRALIZEPY_PORT = 9001,
    DGL_PORT = 30050,
};

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct reader {
    const char *path;
    char where[64]; /* such as ", line 3" */
    struct gw_roster *roster;
};

#define refuse(reader, format, ...)                                                                \
    gw_fail(-EINVAL, "GW_MEMBERS: %.200s%s: " format, (reader)->path, (reader)->where, __VA_ARGS__)

static bool is_all(const char *text, const char *characters)
{
    return !text[strspn(text, characters)];
}

/* The resolver would take "10.1" and "010.0.0.1" for addresses that nobody meant. */
static bool is_host(const char *text)
{
    union gw_address address;
    char plain[GW_ADDRESS_TEXT_MAX];
    if (gw_address_parse(text, &address))
        return !gw_address_is_wildcard(&address) &&
               (address.any.sa_family == AF_INET6 ||
                strcmp(text, gw_address_host_text(&address, plain)) == 0);
    return is_all(text, LETTERS DIGITS ".-_") && !is_all(text, DIGITS ".-_") && *text != '-' &&
           *text != '.';
}

static int take_host(struct reader *reader, const char *text, struct gw_machine *machine)
{
    if (strlen(text) >= sizeof machine->host || !is_host(text))
        return refuse(reader, "\"%.80s\" is no host; give an IP address or a name, without a port",
                      text);
    snprintf(machine->host, sizeof machine->host, "%s", text);
    return 0;
}

static int make_room(struct reader *reader, size_t count)
{
    if (count == 0 || count > GW_RANKS_MAX)
        return refuse(reader, "it lists %zu machines; list from 1 to %d", count, GW_RANKS_MAX);
    reader->roster->machines = calloc(count, sizeof(struct gw_machine));
    reader->roster->count = (uint32_t)count;
    return reader->roster->machines ? 0 : gw_fail_system(ENOMEM, "read GW_MEMBERS");
}

static int find_machine(struct reader *reader, const char *id, struct gw_machine **machine)
{
    uint32_t number, last = reader->roster->count - 1;
    if (!gw_whole_number(id, last, &number))
        return refuse(reader, "\"%.40s\" is no id; number the machines from 0 to %u, with no gaps",
                      id, last);
    *machine = &reader->roster->machines[number];
    if (*(*machine)->host)
        return refuse(reader, "the id %u is there twice; give each machine its own", number);
    return 0;
}

/* ---- decentralizepy ---- */

static int take_object(struct reader *reader, json_t *object)
{
    if (!json_is_object(object))
        return refuse(reader, "it is a list; write an object such as %s", "{\"0\": \"10.0.0.1\"}");
    int error = make_room(reader, json_object_size(object));
    for (void *at = json_object_iter(object); at && !error;
         at = json_object_iter_next(object, at)) {
        const char *id = json_object_iter_key(at);
        const char *host = json_string_value(json_object_iter_value(at));
        struct gw_machine *machine;
        if ((error = find_machine(reader, id, &machine)))
            break;
        snprintf(reader->where, sizeof reader->where, ", machine %.20s", id);
        error = host ? take_host(reader, host, machine)
                     : refuse(reader, "%s", "its host is no string; put it in quotes");
        reader->where[0] = '\0';
    }
    return error;
}

static int parse_json(struct reader *reader, const char *text)
{
    json_error_t problem;
    json_t *object = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    if (!object) {
        snprintf(reader->where, sizeof reader->where, ", line %d", problem.line);
        return refuse(reader, "%s; correct the JSON", problem.text);
    }
    reader->roster->usual_port = DECENTRALIZEPY_PORT;
    int error = take_object(reader, object);
    json_decref(object);
    return error;
}

/* ---- DGL ---- */

enum form {
    HOST_AND_MAYBE_PORT,
    HOST_PORT_COUNT,
    ID_HOST_PORT,
    UNKNOWN,
};

static const char *const form_names[] = {"host [port]", "host port count", "id host port"};

struct line {
    char fields[FIELDS_MAX][GW_FIELD_MAX];
    size_t count;
};

static enum form form_of(const struct line *line)
{
    if (line->count != FIELDS_MAX)
        return line->count < FIELDS_MAX ? HOST_AND_MAYBE_PORT : UNKNOWN;
    return is_all(line->fields[0], DIGITS) ? ID_HOST_PORT : HOST_PORT_COUNT;
}

static bool next_line(struct gw_text *text, struct line *line)
{
    bool found = gw_text_next_line(text);
    line->count = found ? gw_text_fields(text, line->fields, FIELDS_MAX) : 0;
    return found;
}

static void point_at(struct reader *reader, const struct gw_text *text)
{
    snprintf(reader->where, sizeof reader->where, ", line %u", text->line);
}

/* A letter for what a column of this name holds, or '?'. */
static char column_letter(const char *name)
{
    static const struct {
        char letter;
        const char *names[7];
    } columns[] = {
        {'h', {"host", "hosts", "hostname", "ip", "address", "ip_address"}},
        {'p', {"port"}},
        {'c', {"count", "ranks", "slots"}},
        {'i', {"id", "rank", "machine_id"}},
    };
    for (size_t i = 0; i < sizeof columns / sizeof columns[0]; i++)
        for (const char *const *known = columns[i].names; *known; known++)
            if (strcasecmp(name, *known) == 0)
                return columns[i].letter;
    return '?';
}

/* Such as "host,port". A host could be named like a column, but then its port would not be. */
static bool is_header(const struct line *line, char letters[FIELDS_MAX + 1])
{
    size_t known = 0;
    memset(letters, 0, FIELDS_MAX + 1);
    for (size_t i = 0; i < line->count && i < FIELDS_MAX; i++)
        known += (letters[i] = column_letter(line->fields[i])) != '?';
    return known >= 2 || strcmp(letters, "h") == 0;
}

/* Words could also be a host with a bad port, so they pass for a title only above a header row. */
static bool may_be_title(const struct line *line)
{
    return line->count > 1 && !is_all(line->fields[0], DIGITS ".") &&
           !is_all(line->fields[1], DIGITS);
}

/* Where a header row puts the fields of its form. */
struct header {
    size_t count; /* 0 if there is none */
    size_t columns[FIELDS_MAX];
    enum form form;
};

static int take_header(struct reader *reader, size_t count, const char *letters,
                       struct header *header)
{
    static const struct {
        const char *letters;
        enum form form;
    } forms[] = {
        {"h", HOST_AND_MAYBE_PORT},
        {"hp", HOST_AND_MAYBE_PORT},
        {"hpc", HOST_PORT_COUNT},
        {"ihp", ID_HOST_PORT},
    };
    for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++) {
        if (strlen(forms[i].letters) != count || !is_all(forms[i].letters, letters))
            continue;
        *header = (struct header){.count = count, .form = forms[i].form};
        for (size_t field = 0; field < count; field++)
            header->columns[field] = (size_t)(strchr(letters, forms[i].letters[field]) - letters);
        return 0;
    }
    return refuse(reader, "these columns make no form; keep to \"%s\", \"%s\" or \"%s\"",
                  form_names[0], form_names[1], form_names[2]);
}

/* Moves past the header row, if there is one. */
static int read_header(struct reader *reader, struct gw_text *text, struct header *header)
{
    *header = (struct header){.form = UNKNOWN};
    struct gw_text ahead = *text;
    char letters[FIELDS_MAX + 1];
    for (struct line line; next_line(&ahead, &line);) {
        if (is_header(&line, letters)) {
            *text = ahead;
            point_at(reader, text);
            return take_header(reader, line.count, letters, header);
        }
        if (!may_be_title(&line))
            break;
    }
    return 0;
}

static void put_in_order(struct line *line, const struct header *header)
{
    if (line->count != header->count)
        return;
    struct line given = *line;
    for (size_t i = 0; i < header->count; i++)
        memcpy(line->fields[i], given.fields[header->columns[i]], GW_FIELD_MAX);
}

static int take_line(struct reader *reader, const struct line *line, struct gw_machine *machine)
{
    enum form form = form_of(line);
    const char(*fields)[GW_FIELD_MAX] = line->fields + (form == ID_HOST_PORT);
    int error = form == ID_HOST_PORT ? find_machine(reader, line->fields[0], &machine) : 0;
    if (error || (error = take_host(reader, fields[0], machine)) || line->count == 1)
        return error;
    uint32_t port;
    if (!gw_whole_number(fields[1], UINT16_MAX, &port) || port == 0)
        return refuse(reader, "\"%.40s\" is no port; give one from 1 to 65535", fields[1]);
    machine->port = (uint16_t)port;
    machine->ranks = form == ID_HOST_PORT;
    uint32_t most = UINT16_MAX - port + 1;
    if (form == HOST_PORT_COUNT &&
        (!gw_whole_number(fields[2], most, &machine->ranks) || machine->ranks == 0))
        return refuse(reader, "\"%.40s\" is no count; from port %u on there is room for 1 to %u",
                      fields[2], port, most);
    return 0;
}

static size_t count_lines(struct gw_text text)
{
    size_t count = 0;
    while (gw_text_next_line(&text))
        count++;
    return count;
}

static int parse_lines(struct reader *reader, struct gw_text *text)
{
    reader->roster->usual_port = DGL_PORT;
    struct header header;
    int error = read_header(reader, text, &header);
    enum form first = header.form;
    if (!error)
        error = make_room(reader, count_lines(*text));
    struct line line;
    for (uint32_t nth = 0; !error && next_line(text, &line); nth++) {
        point_at(reader, text);
        put_in_order(&line, &header);
        enum form form = form_of(&line);
        if (form == UNKNOWN)
            error = refuse(reader, "it has %zu fields; write \"%s\", \"%s\" or \"%s\"", line.count,
                           form_names[0], form_names[1], form_names[2]);
        else if (first != UNKNOWN && form != first)
            error = refuse(reader, "it reads as \"%s\", but the first as \"%s\"; keep to one form",
                           form_names[form], form_names[first]);
        else
            error = take_line(reader, &line, &reader->roster->machines[nth]);
        if (error && first == UNKNOWN && may_be_title(&line))
            error = gw_fail(error, "%s. If the line is a title, put # before it", gw_last_error());
        first = form;
    }
    reader->where[0] = '\0';
    return error;
}

/* ---- Either ---- */

static int by_host_then_port(const void *left, const void *right)
{
    const struct gw_machine *a = left, *b = right;
    int order = strcmp(a->host, b->host);
    return order ? order : a->port - b->port;
}

/* That is nearly always a line that was pasted twice, for which the job would wait in vain. */
static int check_for_shared_ports(struct reader *reader)
{
    size_t count = reader->roster->count;
    struct gw_machine *sorted = malloc(count * sizeof *sorted);
    if (!sorted)
        return gw_fail_system(ENOMEM, "read GW_MEMBERS");
    memcpy(sorted, reader->roster->machines, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_host_then_port);
    int error = 0;
    for (const struct gw_machine *at = sorted + 1; !error && at < sorted + count; at++)
        if (at[-1].port && !strcmp(at->host, at[-1].host) &&
            at->port < at[-1].port + gw_max(at[-1].ranks, 1))
            error = refuse(reader, "%.80s has the port %u twice; give each rank its own", at->host,
                           at->port);
    free(sorted);
    return error;
}

static int check_whole(struct reader *reader)
{
    const struct gw_machine *machines = reader->roster->machines;
    bool one_host = gw_host_is_loopback(machines[0].host);
    uint64_t ranks = 0;
    for (const struct gw_machine *at = machines; at < machines + reader->roster->count; at++) {
        ranks += at->ranks;
        if (gw_host_is_loopback(at->host) != one_host)
            return refuse(reader, "other hosts cannot reach %.80s; give its address on the network",
                          one_host ? machines[0].host : at->host);
    }
    if (ranks > GW_RANKS_MAX)
        return refuse(reader, "it has too many ranks; list at most %d", GW_RANKS_MAX);
    return check_for_shared_ports(reader);
}

static bool is_json(const char *path, const char *text)
{
    const char *ending = strrchr(path, '.');
    char first = text[strspn(text, " \t\r\n")];
    return first == '{' || first == '[' || (ending && strcasecmp(ending, ".json") == 0);
}

int gw_roster_read(const char *path, struct gw_roster *roster)
{
    *roster = (struct gw_roster){0};
    struct reader reader = {.path = path, .roster = roster};
    struct gw_text text;
    int error = gw_text_open(&text, "GW_MEMBERS: ", path, FILE_MEBIBYTES_MAX);
    if (!error)
        error =
            is_json(path, text.rest) ? parse_json(&reader, text.rest) : parse_lines(&reader, &text);
    gw_text_close(&text);
    return error ? error : check_whole(&reader);
}
