/* The lanes' journals as Chrome trace JSON: a process for the rank, and rows for each lane. */
#include "engine/core/timeline.h"

#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/config.h"
#include "engine/core/draft.h"
#include "engine/core/progress.h"
#include "engine/core/roll.h"
#include "proto/codec/codec.h"

enum {
    EVENTS_MAX = 1 << 24,
    ROWS = 32, /* for each lane */
};

/* 2026 in UTC. Readers parse microseconds as doubles, which since 1970 would be too coarse. */
#define ORIGIN (UINT64_C(1767225600) * GW_SECOND)

/* ---- Starting ---- */

struct swap {
    struct gw_deed *ring;
    size_t length;
};

static void swap_on_lane(struct gw_lane *lane, void *argument)
{
    const struct swap *swap = argument;
    gw_journal_reset(&lane->journal, swap->ring, swap->length);
}

int gw_timeline_start(gw_comm *comm, size_t events)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (events > EVENTS_MAX)
        return gw_fail(-EINVAL, "a timeline cannot keep %zu events; pass at most %d", events,
                       EVENTS_MAX);
    for (unsigned i = 0; i < comm->lane_count; i++) {
        size_t bytes = events * sizeof(struct gw_deed);
        struct swap swap = {events ? aligned_alloc(sizeof(struct gw_deed), bytes) : NULL, events};
        if (events && !swap.ring)
            return gw_fail_system(ENOMEM, "keep a timeline");
        /* The pages are touched now, and not by the operations that are to be timed. */
        if (swap.ring)
            explicit_bzero(swap.ring, bytes);
        gw_progress_call(comm->lanes[i], swap_on_lane, &swap);
    }
    return 0;
}

/* ---- Copying, so that the lane does not wait for the disk ---- */

struct copy {
    struct gw_witness witness;
    struct gw_deed *deeds; /* by their ends; those from `over` on are under way */
    size_t over, count;
    uint64_t dropped, now;
};

static void see(struct gw_witness *witness, const struct gw_deed *deed, enum gw_deed_state state)
{
    struct copy *copy = GW_CONTAINER(witness, struct copy, witness);
    if (state == GW_DEED_UNREAD)
        return;
    if (copy->deeds) {
        copy->deeds[copy->count] = *deed;
        copy->deeds[copy->count].ended = copy->now;
    }
    copy->count++;
}

static void copy_on_lane(struct gw_lane *lane, void *argument)
{
    const struct gw_journal *journal = &lane->journal;
    struct copy *copy = argument;
    size_t kept = gw_journal_kept(journal);
    *copy = (struct copy){{see}, NULL, kept, 0, journal->written - kept, gw_journal_now(journal)};
    gw_lane_testify(lane, &copy->witness);
    copy->deeds = calloc(kept + copy->count + 1, sizeof *copy->deeds);
    if (!copy->deeds)
        return;
    for (copy->count = 0; copy->count < kept; copy->count++)
        copy->deeds[copy->count] = *gw_journal_at(journal, kept - 1 - copy->count);
    gw_lane_testify(lane, &copy->witness);
}

/* ---- Writing ---- */

struct sheet {
    FILE *file;
    int rank;
    uint64_t shift; /* from the journal's clock to the time since ORIGIN */
    uint64_t dropped;
    bool short_of_memory;

    unsigned lane, rows;
    uint64_t row_ends[ROWS];
};

static void put_text(struct sheet *sheet, const char *text)
{
    json_t *string = json_string(text);
    sheet->short_of_memory |= !string;
    json_dumpf(string, sheet->file, JSON_ENCODE_ANY);
    json_decref(string);
}

static void put_time(const struct sheet *sheet, const char *key, uint64_t nanoseconds)
{
    fprintf(sheet->file, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, nanoseconds / 1000,
            nanoseconds % 1000);
}

static void begin_event(struct sheet *sheet, const char *name, char phase, unsigned row)
{
    fputs(",\n{\"name\":", sheet->file);
    put_text(sheet, name);
    /* Perfetto keeps process and thread 0 for the idle task, and threads of all ranks apart. */
    fprintf(sheet->file, ",\"ph\":\"%c\",\"pid\":%d,\"tid\":%u", phase, sheet->rank + 1,
            1000000 + sheet->lane * ROWS + row);
}

/* Slices in one row must not overlap. ROWS if none is free. */
static unsigned find_row(struct sheet *sheet, uint64_t began, uint64_t ended)
{
    unsigned row = 0;
    while (row < sheet->rows && sheet->row_ends[row] > began)
        row++;
    if (row == ROWS)
        return row;
    if (row == sheet->rows) {
        sheet->rows++;
        begin_event(sheet, "thread_name", 'M', row);
        fprintf(sheet->file, ",\"args\":{\"name\":\"lane %u%s\"}}", sheet->lane,
                row ? ", at the same time" : "");
    }
    sheet->row_ends[row] = ended;
    return row;
}

static void put_arguments(struct sheet *sheet, const struct gw_deed *deed, bool over)
{
    static const char *const counted[] = {"tag", "call", "round", "table"};
    FILE *file = sheet->file;
    fprintf(file, ",\"args\":{\"finished\":%s", over ? "true" : "false");
    if (deed->kind == GW_DEED_ROWS ? deed->amount > 0
                                   : deed->kind != GW_DEED_MESSAGE || deed->number != GW_ANY_TAG)
        fprintf(file, ",\"%s\":%" PRIu64, counted[deed->kind], deed->number);
    if (deed->kind == GW_DEED_MESSAGE)
        fprintf(file, ",\"bytes\":%" PRIu64, deed->amount);
    else if (deed->kind == GW_DEED_ROWS)
        fprintf(file, ",\"rows\":%" PRIu64, deed->amount);
    else if (deed->amount > 0)
        fprintf(file, ",\"count\":%" PRIu64 ",\"type\":\"%s\"", deed->amount,
                gw_type_name(deed->type));
    if (deed->context)
        fprintf(file, ",\"group\":\"%08x\"", deed->context);
    if (deed->kind == GW_DEED_ROUND)
        fprintf(file, ",\"handle\":\"%08x\"", deed->channel);
    if (deed->peer >= 0)
        fprintf(file, ",\"%s\":%d", deed->kind == GW_DEED_MESSAGE ? "peer" : "waiting_for",
                deed->peer);
    if (deed->error)
        fprintf(file, ",\"error\":%d", deed->error);
    fputs("}}", file);
}

static void put_instant(struct sheet *sheet, const struct gw_deed *deed)
{
    begin_event(sheet, deed->name ? deed->name : deed->mark, 'i', 0);
    put_time(sheet, "ts", deed->began + sheet->shift);
    fprintf(sheet->file, ",\"s\":\"p\",\"cat\":\"%s\"", deed->name ? "event" : "mark");
    if (deed->name && deed->peer >= 0)
        fprintf(sheet->file, ",\"args\":{\"peer\":%d}", deed->peer);
    fputc('}', sheet->file);
}

/* Perfetto finds a place itself for the two halves of an asynchronous slice. */
static void put_half(struct sheet *sheet, const struct gw_deed *deed, char phase, size_t id)
{
    begin_event(sheet, deed->name, phase, 0);
    put_time(sheet, "ts", (phase == 'b' ? deed->began : deed->ended) + sheet->shift);
    fprintf(sheet->file, ",\"id\":\"%d.%u.%zu\"", sheet->rank, sheet->lane, id);
}

static void put_slice(struct sheet *sheet, struct gw_deed deed, size_t id, bool over)
{
    static const char *const categories[] = {"message", "collective", "round"};
    deed.ended = gw_max(deed.began, deed.ended);
    unsigned row = find_row(sheet, deed.began, deed.ended);
    if (row < ROWS) {
        begin_event(sheet, deed.name, 'X', row);
        put_time(sheet, "ts", deed.began + sheet->shift);
        put_time(sheet, "dur", deed.ended - deed.began);
    } else {
        put_half(sheet, &deed, 'b', id);
    }
    fprintf(sheet->file, ",\"cat\":\"%s\"", categories[deed.kind]);
    put_arguments(sheet, &deed, over);
    if (row == ROWS) {
        put_half(sheet, &deed, 'e', id);
        fprintf(sheet->file, ",\"cat\":\"%s\"}", categories[deed.kind]);
    }
}

static void put_lane(struct sheet *sheet, struct gw_lane *lane)
{
    struct copy copy;
    gw_progress_call(lane, copy_on_lane, &copy);
    sheet->short_of_memory |= !copy.deeds;
    sheet->dropped += copy.dropped;
    sheet->lane = lane->index;
    sheet->rows = 0;
    for (size_t i = 0; copy.deeds && i < copy.count; i++) {
        if (!copy.deeds[i].name || copy.deeds[i].kind == GW_DEED_EVENT)
            put_instant(sheet, &copy.deeds[i]);
        else
            put_slice(sheet, copy.deeds[i], i, i < copy.over);
    }
    free(copy.deeds);
}

static int put_timeline(FILE *file, const void *context)
{
    const gw_comm *world = context;
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    uint64_t now = gw_now(), wall = (uint64_t)real.tv_sec * GW_SECOND + (uint64_t)real.tv_nsec;
    struct sheet sheet = {
        .file = file, .rank = world->rank, .shift = wall > ORIGIN + now ? wall - ORIGIN - now : 0};
    char host[HOST_NAME_MAX + 1] = "", name[sizeof host + 32];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "rank %d on %s", world->rank, host);
    gw_make_printable(name);
    fprintf(file,
            "{\"traceEvents\":[\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%d,"
            "\"args\":{\"name\":",
            world->rank + 1);
    put_text(&sheet, name);
    fputs("}}", file);
    for (unsigned i = 0; i < world->lane_count; i++)
        put_lane(&sheet, world->lanes[i]);
    fprintf(file,
            "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"version\":1,\"rank\":%d,\"size\":%d,"
            "\"dropped\":%" PRIu64 "}}\n",
            world->rank, world->size, sheet.dropped);
    return sheet.short_of_memory ? -ENOMEM : 0;
}

int gw_timeline_write(gw_comm *comm, const char *path)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!path || !*path)
        return gw_fail(-EINVAL, "gw_timeline_write needs the name of a file");
    struct gw_reason why;
    error = gw_replace_file(path, put_timeline, comm->world, &why);
    return error ? gw_fail(error, "cannot write the timeline %.300s: %s; choose another place",
                           path, why.text)
                 : 0;
}

/* ---- GW_TIMELINE ---- */

int gw_timeline_open(gw_comm *world)
{
    const char *given = gw_config_text(world->settings, "GW_TIMELINE");
    if (!*given)
        return 0;
    char folder[PATH_MAX], inside[PATH_MAX + 2];
    snprintf(inside, sizeof inside, "%s/.", given);
    if ((mkdir(given, 0777) != 0 && errno != EEXIST) || access(inside, W_OK | X_OK) != 0 ||
        !realpath(given, folder))
        return gw_fail(-errno, "GW_TIMELINE is %.300s: %s; name a folder that can be written",
                       given, strerror(errno));
    /* In full, since the program may change its directory. */
    int error = gw_config_set(world->settings, "GW_TIMELINE", folder);
    size_t events = (size_t)gw_config_number(world->settings, "GW_TIMELINE_EVENTS");
    return error ? error : gw_timeline_start(world, events);
}

void gw_timeline_save(gw_comm *world)
{
    const char *folder = gw_config_text(world->settings, "GW_TIMELINE");
    if (!*folder)
        return;
    char path[PATH_MAX + 48], life[24] = "";
    if (gw_has_rejoined(world))
        snprintf(life, sizeof life, "-life-%u", gw_roll_life(world, world->rank).incarnation);
    snprintf(path, sizeof path, "%s/rank-%d%s.json", folder, world->rank, life);
    struct gw_reason why;
    if (gw_replace_file(path, put_timeline, world, &why) != 0)
        gw_log(GW_LOG_WARN, "rank %d cannot write the timeline %.300s: %s", world->rank, path,
               why.text);
}
