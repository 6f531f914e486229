#include "engine/metrics/prometheus.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/config.h"
#include "engine/core/lane.h"
#include "engine/core/roll.h"
#include "engine/metrics/counters.h"

struct page {
    FILE *file;
    const gw_comm *world;
    const char *job;
    const char *metric; /* of the family that is being written */
};

/* One bad byte would make Prometheus drop the whole page. */
static bool is_utf8(const char *text)
{
    json_t *string = json_string(text);
    json_decref(string);
    return string != NULL;
}

static void put_label(const struct page *page, const char *name, const char *value)
{
    bool valid = is_utf8(value);
    fprintf(page->file, ",%s=\"", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if (*at == '\n')
            fputs("\\n", page->file);
        else if (*at == '"' || *at == '\\')
            fprintf(page->file, "\\%c", *at);
        else
            fputc(*at < 0x20 || *at == 0x7f || (*at > 0x7f && !valid) ? '?' : *at, page->file);
    }
    fputc('"', page->file);
}

static void begin_family(struct page *page, const char *metric, const char *help)
{
    page->metric = metric;
    fprintf(page->file, "# HELP gradwire_%s %s\n# TYPE gradwire_%s %s\n", metric, help, metric,
            strstr(metric, "_total") ? "counter" : "gauge");
}

/* Prometheus keeps the label `job` for itself. */
static void begin_sample(const struct page *page)
{
    fprintf(page->file, "gradwire_%s{rank=\"%d\"", page->metric, page->world->rank);
    if (*page->job)
        put_label(page, "job_id", page->job);
}

static void begin_link_sample(const struct page *page, const struct gw_link_reading *link)
{
    begin_sample(page);
    fprintf(page->file, ",peer=\"%d\",lane=\"%u\"", link->rank, link->lane);
}

/* Seconds come as nanoseconds. %f would follow the program's locale. */
static void end_sample(const struct page *page, uint64_t value)
{
    if (strstr(page->metric, "_seconds"))
        fprintf(page->file, "} %" PRIu64 ".%09" PRIu64 "\n", value / GW_SECOND, value % GW_SECOND);
    else
        fprintf(page->file, "} %" PRIu64 "\n", value);
}

static void put_rank(struct page *page, bool is_open)
{
    begin_family(page, "open", "1 until the rank has closed.");
    begin_sample(page);
    put_label(page, "version", gw_version());
    end_sample(page, is_open);

    begin_family(page, "allocations_total", "Times that traffic allocated or registered memory.");
    begin_sample(page);
    end_sample(page, atomic_load_explicit(&page->world->allocations, memory_order_relaxed));

    static const char *const states[] = {
        [GW_RANK_PRESENT] = "present", [GW_RANK_UNREACHABLE] = "unreachable",
        [GW_RANK_CLOSED] = "closed",   [GW_RANK_SILENT] = "silent",
        [GW_RANK_EXITED] = "exited",
    };
    uint64_t counts[sizeof states / sizeof states[0]] = {0};
    for (int rank = 0; rank < page->world->size; rank++)
        counts[gw_roll_life(page->world, rank).state]++;
    begin_family(page, "ranks", "The job's ranks, by what this one knows of them.");
    for (size_t i = 0; i < sizeof states / sizeof states[0]; i++) {
        begin_sample(page);
        put_label(page, "state", states[i]);
        end_sample(page, counts[i]);
    }
}

static void put_lanes(struct page *page, enum gw_counter_id id)
{
    for (unsigned i = 0; i < page->world->lane_count; i++) {
        begin_sample(page);
        fprintf(page->file, ",lane=\"%u\"", i);
        end_sample(
            page, atomic_load_explicit(&page->world->lanes[i]->counters[id], memory_order_relaxed));
    }
}

static void put_links(struct page *page, const struct gw_reading *reading)
{
    begin_family(page, "link_info", "The driver and device of a link.");
    for (size_t i = 0; i < reading->count; i++) {
        begin_link_sample(page, &reading->links[i]);
        put_label(page, "driver", reading->links[i].driver_name);
        put_label(page, "device", reading->links[i].device.text);
        end_sample(page, 1);
    }
    for (size_t figure = 0; figure < GW_FIGURES; figure++) {
        begin_family(page, gw_figure_names[figure].metric, gw_figure_names[figure].help);
        for (size_t i = 0; i < reading->count; i++) {
            if (reading->links[i].figures[figure] == GW_UNMEASURED)
                continue;
            begin_link_sample(page, &reading->links[i]);
            end_sample(page, reading->links[i].figures[figure]);
        }
    }
}

/* Returns whether there was memory for all of it. */
static bool put_page(struct page *page, bool is_open, const struct gw_reading *reading)
{
    put_rank(page, is_open);
    begin_family(page, "staged_bytes_total", "Payload copied into a slot in order to be sent.");
    put_lanes(page, GW_STAGED_BYTES);
    begin_family(page, "copied_bytes_total", "Payload copied to the caller after it was received.");
    put_lanes(page, GW_COPIED_BYTES);
    put_links(page, reading);
    bool whole = !ferror(page->file);
    return fclose(page->file) == 0 && whole;
}

int gw_prometheus_text(const gw_comm *world, bool is_open, char **text, size_t *bytes)
{
    struct gw_reading reading;
    *text = NULL;
    int error = gw_links_read(world, GW_ANY_PEER, GW_ANY_LANE, &reading);
    if (error)
        return error;
    gw_ports_read(&reading);
    struct page page = {.file = open_memstream(text, bytes),
                        .world = world,
                        .job = gw_config_text(world->settings, "GW_JOB")};
    bool whole = page.file && put_page(&page, is_open, &reading) && *text;
    free(reading.links);
    if (whole)
        return 0;
    free(*text);
    *text = NULL;
    gw_fail_system(ENOMEM, "write the metrics");
    return -ENOMEM;
}

int gw_metrics_text(const gw_comm *comm, char *text, size_t capacity, size_t *bytes)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!bytes || (!text && capacity > 0))
        return gw_fail(-EINVAL,
                       "gw_metrics_text needs places for the text and its length, not NULL");
    char *made;
    error = gw_prometheus_text(comm->world, true, &made, bytes);
    if (error)
        return error;
    if (*bytes < capacity)
        memcpy(text, made, *bytes + 1);
    else
        error = gw_fail(-EMSGSIZE,
                        "the metrics take %zu bytes, and the buffer has only %zu; call again with "
                        "a larger one",
                        *bytes + 1, capacity);
    free(made);
    return error;
}
