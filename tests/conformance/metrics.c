/* The counters as Prometheus text, by a call and in a file. */
#include <glob.h>
#include <regex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"

enum {
    PAGE_BYTES = 1 << 16
};

#define LABEL "[a-z_]+=\"([^\"\\\\]|\\\\[\"\\\\n])*\""

/* Every line is of the format, each sample follows its own TYPE, and none comes twice. */
static void check_page(const char *page)
{
    regex_t sample;
    EQUAL(regcomp(&sample, "^gradwire_[a-z_]+\\{" LABEL "(," LABEL ")*\\} [0-9]+(\\.[0-9]{9})?$",
                  REG_EXTENDED | REG_NOSUB),
          0);
    char family[80] = "", line[600];
    for (const char *at = page, *end; *at; at = end + 1) {
        end = strchr(at, '\n');
        CHECK(end);
        snprintf(line, sizeof line, "%.*s", (int)(end - at), at);
        check_context("the line %s", line);
        if (sscanf(line, "# TYPE %79s", family) == 1 || strncmp(line, "# HELP ", 7) == 0) {
            CHECK(!strstr(end, line));
            continue;
        }
        EQUAL(regexec(&sample, line, 0, NULL, 0), 0);
        CHECK(strncmp(line, family, strlen(family)) == 0 && line[strlen(family)] == '{');
        *strrchr(line, ' ') = '\0';
        CHECK(!strstr(end, line));
    }
    regfree(&sample);
    CHECK(strcmp(family, "gradwire_port_retransmits_total") == 0);
}

/* -1 if there is no such sample. */
__attribute__((format(printf, 2, 3))) static double value_of(const char *page, const char *format,
                                                             ...)
{
    char series[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(series, sizeof series, format, arguments);
    va_end(arguments);
    const char *found = strstr(page, series);
    return found ? strtod(found + strlen(series), NULL) : -1;
}

/* Settings come in pairs, up to a NULL. */
static int open_with(struct rank *r, const char *const *settings)
{
    gw_config *config = rank_config(r);
    for (; *settings; settings += 2)
        OK(gw_config_set(config, settings[0], settings[1]));
    int result = STEP(gw_open(config, &r->comm));
    gw_config_free(config);
    return result;
}

static void metrics_are_prometheus_text(struct rank *r)
{
    static const char *const jobs[][2] = {
        {"a \"b\"\\\n\x1b} 1 \xc3\xa9", "a \\\"b\\\"\\\\\\n?} 1 \xc3\xa9"},
        {"latin\xe9", "latin?"},
    };
    OK(open_with(r, (const char *[]){"GW_JOB", jobs[r->variant][0], NULL}));
    pass_around(r, 1, 1000, 1);
    uint64_t rtt;
    while (STEP(gw_peer_counter(r->comm, r->next, 0, "min_rtt_ns", &rtt)) != 0)
        sleep_seconds(0.001);

    char page[PAGE_BYTES] = "untouched", own[100], link[200];
    size_t bytes = 0;
    RETURNS(gw_metrics_text(r->comm, page, sizeof page, NULL), -EINVAL);
    RETURNS(gw_metrics_text(r->comm, NULL, 1, &bytes), -EINVAL);
    RETURNS(gw_metrics_text(r->comm, NULL, 0, &bytes), -EMSGSIZE);
    RETURNS(gw_metrics_text(r->comm, page, bytes, &bytes), -EMSGSIZE);
    CHECK(strcmp(page, "untouched") == 0);
    OK(gw_metrics_text(r->comm, page, sizeof page, &bytes));
    EQUAL(strlen(page), bytes);
    check_page(page);

    snprintf(own, sizeof own, "rank=\"%d\",job_id=\"%s\"", r->id, jobs[r->variant][1]);
    snprintf(link, sizeof link, "%s,peer=\"%d\",lane=\"0\"", own, r->next);
    EQUAL(value_of(page, "gradwire_raw_bytes_sent_total{%s}", link), 1000);
    EQUAL(value_of(page, "gradwire_wire_bytes_received_total{%s}", link), 1040);
    EQUAL(value_of(page, "gradwire_ranks{%s,state=\"present\"}", own), 2);
    EQUAL(value_of(page, "gradwire_link_info{%s,driver=\"%s\",device=\"%s\"}", link,
                   gw_peer_driver(r->comm, r->next), gw_peer_device(r->comm, r->next, 0)),
          1);
    double seconds = value_of(page, "gradwire_min_rtt_seconds{%s}", link);
    CHECK(seconds > 0 && seconds * 1e9 < (double)rtt + 1);
    MEET(r);
}

/* ---- The file ---- */

static void read_page(const char *path, char page[PAGE_BYTES])
{
    FILE *file = fopen(path, "r");
    CHECK_THAT(file, "%s: %s", path, strerror(errno));
    page[fread(page, 1, PAGE_BYTES - 1, file)] = '\0';
    fclose(file);
    check_page(page);
}

static size_t files_in(const char *folder)
{
    char pattern[PATH_MAX + 2];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void count_warnings(void *count, gw_level level, const char *text)
{
    if (level == GW_LEVEL_WARN && strstr(text, "GW_METRICS_FILE"))
        atomic_fetch_add((atomic_int *)count, 1);
}

static void metrics_file_follows_the_job(struct rank *r)
{
    char folder[PATH_MAX], away[PATH_MAX + 8], path[PATH_MAX + 32], page[PAGE_BYTES];
    snprintf(folder, sizeof folder, "%s/%d", r->folder, r->id);
    snprintf(away, sizeof away, "%s.away", folder);
    snprintf(path, sizeof path, "%s/100%%-%d.prom", folder, r->id);
    CHECK(mkdir(folder, 0700) == 0 && chdir(folder) == 0);
    OK(open_with(r, (const char *[]){"GW_METRICS_FILE", "100%-%r.prom", "GW_METRICS_INTERVAL",
                                     "0.01", "GW_JOB", "j", NULL}));
    CHECK(chdir("/") == 0);

    /* Whoever has opened the file keeps reading the page that it opened. */
    FILE *held = fopen(path, "r");
    CHECK(held);
    pass_around(r, 1, 1000, 1);
    const char *sent = "gradwire_raw_bytes_sent_total";
    do
        read_page(path, page);
    while (value_of(page, "%s{rank=\"%d\",job_id=\"j\",peer=\"%d\",lane=\"0\"}", sent, r->id,
                    r->next) != 1000);
    page[fread(page, 1, sizeof page - 1, held)] = '\0';
    fclose(held);
    check_page(page);
    CHECK(!strstr(page, "} 1000\n"));
    const char *version = gw_version();
    EQUAL(value_of(page, "gradwire_open{rank=\"%d\",job_id=\"j\",version=\"%s\"}", r->id, version),
          1);

    /* Without its folder the job goes on, and says so once. */
    atomic_int warnings = 0;
    OK(gw_set_log_level(GW_LEVEL_WARN));
    OK(gw_set_log_callback(count_warnings, &warnings));
    EQUAL(rename(folder, away), 0);
    while (atomic_load(&warnings) == 0)
        sleep_seconds(0.001);
    sleep_seconds(0.05);
    pass_around(r, 1, 500, 2);
    OK(gw_set_log_callback(NULL, NULL));
    EQUAL(atomic_load(&warnings), 1);
    EQUAL(mkdir(folder, 0700), 0);

    rank_close(r);
    read_page(path, page);
    EQUAL(
        value_of(page, "%s{rank=\"%d\",job_id=\"j\",peer=\"%d\",lane=\"0\"}", sent, r->id, r->next),
        1500);
    EQUAL(value_of(page, "gradwire_open{rank=\"%d\",job_id=\"j\",version=\"%s\"}", r->id, version),
          0);
    EQUAL(files_in(folder), 1);
}

static void metrics_file_is_checked_at_open(struct rank *r)
{
    char pattern[2 * PATH_MAX], path[PATH_MAX];
    const char *settings[] = {"GW_METRICS_FILE", pattern, NULL};
    snprintf(pattern, sizeof pattern, "%s/all.prom", r->folder);
    RETURNS(open_with(r, settings), -EINVAL);
    ERROR_MENTIONS("%r");

    snprintf(pattern, sizeof pattern, "%s/absent/%%r.prom", r->folder);
    RETURNS(open_with(r, settings), -ENOENT);
    ERROR_MENTIONS("GW_METRICS_FILE");

    snprintf(pattern, sizeof pattern, "%s/%0*d%%r", r->folder, PATH_MAX, 0);
    RETURNS(open_with(r, settings), -ENAMETOOLONG);

    snprintf(pattern, sizeof pattern, "%s/pipe%%r", r->folder);
    snprintf(path, sizeof path, "%s/pipe%d", r->folder, r->id);
    EQUAL(mkfifo(path, 0600), 0);
    RETURNS(open_with(r, settings), -EINVAL);
    ERROR_MENTIONS("plain file");
    struct stat status;
    CHECK(stat(path, &status) == 0 && S_ISFIFO(status.st_mode));
}

/* ---- The log ---- */

struct listener {
    _Atomic(gw_comm *) comm;
    atomic_int links;
};

static void listen_for_links(void *context, gw_level level, const char *text)
{
    struct listener *listener = context;
    gw_comm *comm = atomic_load(&listener->comm);
    if (!comm || level != GW_LEVEL_INFO || !strstr(text, "linking to rank"))
        return;
    uint64_t value;
    size_t bytes;
    RETURNS(gw_peer_counter(comm, 0, 0, "stalls", &value), -EDEADLK);
    RETURNS(gw_metrics_text(comm, NULL, 0, &bytes), -EDEADLK);
    atomic_fetch_add(&listener->links, 1);
}

static void log_callback_hears_the_control_thread(struct rank *r)
{
    struct listener listener = {.comm = NULL};
    OK(gw_set_log_callback(listen_for_links, &listener));
    OK(gw_set_log_level(r->id == 0 ? GW_LEVEL_INFO : GW_LEVEL_WARN));
    OK(open_with(r, (const char *[]){"GW_LOG", r->id == 0 ? "off" : "debug", NULL}));
    atomic_store(&listener.comm, r->comm);
    MEET(r);
    pass_around(r, 1, 100, 1);
    rank_close(r);
    OK(gw_set_log_callback(NULL, NULL));
    EQUAL(atomic_load(&listener.links), r->id == 0);
}

const struct test_case metrics_cases[] = {
    VARIANT(metrics_are_prometheus_text, "with_quotes", 0, 2, .flags = OPENS_ITSELF),
    VARIANT(metrics_are_prometheus_text, "with_bad_utf8", 1, 2, .flags = OPENS_ITSELF),
    CASE(metrics_file_follows_the_job, 2, .flags = OPENS_ITSELF | OWN_PROCESS),
    CASE(metrics_file_is_checked_at_open, 2, .flags = OPENS_ITSELF),
    CASE(log_callback_hears_the_control_thread, 2, .flags = OPENS_ITSELF | OWN_PROCESS),
    END_OF_CASES,
};
