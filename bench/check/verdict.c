#include "bench/check/verdict.h"

#include <gradwire/gradwire.h>
#include <stdlib.h>
#include <string.h>

/* Of the upper quartile of a driver's links. One bad NIC among three would set the median. */
#define SLOW_SHARE 0.5

static bool has(const json_t *record, const char *key, const char *text)
{
    return strcmp(fact_text(record, key), text) == 0;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct check_spread check_spread_of(const json_t *records, const char *test, const char *driver)
{
    struct check_spread spread = {0};
    double *rates = calloc(json_array_size(records) + 1, sizeof *rates);
    FACT_EACH (record, records)
        if (rates && has(record, "test", test) && fact_is_known(record, "gbps") &&
            (!driver || has(record, "driver", driver)))
            rates[spread.count++] = fact_number(record, "gbps");
    if (spread.count > 0) {
        qsort(rates, spread.count, sizeof *rates, ascending);
        spread.least = rates[0];
        spread.median = rates[spread.count / 2];
        spread.upper_quartile = rates[spread.count * 3 / 4];
        spread.most = rates[spread.count - 1];
    }
    free(rates);
    return spread;
}

static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return value ? value : json_null();
}

static const json_t *link_in(const json_t *report, size_t peer)
{
    return json_array_get(json_object_get(report, "links"), peer);
}

/* `by_rank` has null for a rank whose report did not come; others may have heard of its host. */
static json_t *host_of(const json_t *by_rank, size_t rank)
{
    if (fact_is_known(json_array_get(by_rank, rank), "host"))
        return member(json_array_get(by_rank, rank), "host");
    FACT_EACH (report, by_rank)
        if (fact_is_known(link_in(report, rank), "host"))
            return member(link_in(report, rank), "host");
    return json_null();
}

static const char *verdict_on(const json_t *record, const struct check_options *options)
{
    if (fact_is_known(record, "error"))
        return "broken";
    if (fact_integer(record, "wrong") > 0)
        return "corrupt";
    return fact_number(record, "gbps") < options->min_gbps ? "below_minimum" : "ok";
}

static void add_judged(json_t *records, json_t *record, const struct check_options *options)
{
    json_object_set_new(record, "verdict", json_string(verdict_on(record, options)));
    json_array_append_new(records, record);
}

static json_t *describe_pair(const json_t *by_rank, size_t from, size_t to)
{
    const json_t *receiver = link_in(json_array_get(by_rank, to), from);
    const json_t *sender = link_in(json_array_get(by_rank, from), to);
    return json_pack("{ss sI sI sO sO sO sO sO sO sO sO sO}", "test", "pair", "from",
                     (json_int_t)from, "to", (json_int_t)to, "from_host", host_of(by_rank, from),
                     "to_host", host_of(by_rank, to), "driver", member(receiver, "driver"),
                     "from_device", member(sender, "device"), "to_device",
                     member(receiver, "device"), "gbps", member(receiver, "gbps"), "latency_us",
                     member(receiver, "latency_us"), "wrong", member(receiver, "wrong"), "error",
                     member(receiver, "error"));
}

static void mark_slow(json_t *records, const char *driver)
{
    double usual = check_spread_of(records, "pair", driver).upper_quartile;
    FACT_EACH (record, records)
        if (has(record, "driver", driver) && has(record, "verdict", "ok") &&
            fact_number(record, "gbps") < SLOW_SHARE * usual)
            json_object_set_new(record, "verdict", json_string("slow"));
}

static void add_pairs(json_t *records, const json_t *by_rank, const struct check_options *options)
{
    size_t ranks = json_array_size(by_rank);
    for (size_t from = 0; from < ranks; from++)
        for (size_t to = 0; to < ranks; to++)
            if (from != to && json_is_object(json_array_get(by_rank, to)))
                add_judged(records, describe_pair(by_rank, from, to), options);
    for (size_t i = 0; gw_driver_name(i); i++)
        mark_slow(records, gw_driver_name(i));
}

static void add_loads(json_t *records, const json_t *by_rank, const char *test,
                      const struct check_options *options)
{
    FACT_EACH (report, by_rank) {
        const json_t *load = json_object_get(report, test);
        if (fact_integer(load, "senders") > 0)
            add_judged(records,
                       json_pack("{ss sO sO sO sO}", "test", test, "to", member(report, "rank"),
                                 "to_host", member(report, "host"), "senders",
                                 member(load, "senders"), "gbps", member(load, "gbps")),
                       options);
    }
}

/* The ranks of a host see the same counters, each over a slightly different time. */
static void add_counters(json_t *records, const json_t *by_rank)
{
    json_t *seen = json_object();
    FACT_EACH (report, by_rank) {
        FACT_EACH (counter, json_object_get(report, "counters")) {
            json_t *key =
                fact_from_format("%s/%s/%s", fact_text(report, "host"),
                                 fact_text(counter, "device"), fact_text(counter, "counter"));
            json_t *record = json_object_get(seen, json_string_value(key));
            if (!record) {
                record = json_pack("{ss sO}", "test", "counter", "host", member(report, "host"));
                json_object_set(seen, json_string_value(key), record);
                json_array_append_new(records, record);
            }
            if (fact_integer(counter, "rise") > fact_integer(record, "rise"))
                json_object_update(record, counter);
            json_decref(key);
        }
    }
    json_decref(seen);
}

static void add_missing(json_t *records, const json_t *by_rank)
{
    for (size_t rank = 0; rank < json_array_size(by_rank); rank++)
        if (!json_is_object(json_array_get(by_rank, rank)))
            json_array_append_new(records, json_pack("{ss sI sO ss}", "test", "rank", "rank",
                                                     (json_int_t)rank, "host",
                                                     host_of(by_rank, rank), "verdict", "missing"));
}

static bool is_failure(const json_t *record)
{
    return fact_is_known(record, "verdict") && !has(record, "verdict", "ok") &&
           !has(record, "verdict", "slow");
}

static bool is_slow(const json_t *record)
{
    return has(record, "verdict", "slow");
}

/* The one rank that is at an end of every such link, if they do not all join the same two. */
static json_t *find_suspect(const json_t *records, bool (*is_such)(const json_t *))
{
    long long ends[2] = {-1, -1};
    bool is_first = true;
    FACT_EACH (record, records) {
        if (!has(record, "test", "pair") || !is_such(record))
            continue;
        long long these[2] = {fact_integer(record, "from"), fact_integer(record, "to")};
        for (int i = 0; i < 2; i++)
            ends[i] = is_first                                     ? these[i]
                      : ends[i] == these[0] || ends[i] == these[1] ? ends[i]
                                                                   : -1;
        is_first = false;
    }
    return (ends[0] < 0) == (ends[1] < 0) ? json_null()
                                          : json_integer(ends[0] < 0 ? ends[1] : ends[0]);
}

static json_t *summarise(const json_t *records, const json_t *by_rank,
                         const struct check_options *options)
{
    json_int_t failures = 0, slow = 0;
    FACT_EACH (record, records) {
        failures += is_failure(record);
        slow += is_slow(record);
    }
    json_t *hosts = json_object();
    size_t reports = 0;
    FACT_EACH (report, by_rank) {
        reports += json_is_object(report);
        if (json_is_object(report))
            json_object_set(hosts, fact_text(report, "host"), json_null());
    }
    /* A rank that reaches nobody cannot tell whether it or the whole network is at fault. */
    json_t *suspect =
        reports > 1 ? find_suspect(records, failures ? is_failure : is_slow) : json_null();
    json_int_t host_count = (json_int_t)json_object_size(hosts);
    json_decref(hosts);
    return json_pack("{ss ss sI sI sf sI sI so sb}", "test", "summary", "version", gw_version(),
                     "ranks", (json_int_t)json_array_size(by_rank), "hosts", host_count, "min_gbps",
                     options->min_gbps, "failures", failures, "slow", slow, "suspect", suspect,
                     "passed", failures == 0);
}

json_t *check_judge(const json_t *reports, int ranks, const struct check_options *options)
{
    json_t *by_rank = json_array(), *records = json_array();
    for (int rank = 0; rank < ranks; rank++)
        json_array_append(by_rank, json_null());
    FACT_EACH (report, reports)
        json_array_set(by_rank, (size_t)fact_integer(report, "rank"), report);

    add_missing(records, by_rank);
    add_pairs(records, by_rank, options);
    add_loads(records, by_rank, "incast", options);
    add_loads(records, by_rank, "all_to_all", options);
    add_counters(records, by_rank);
    json_array_append_new(records, summarise(records, by_rank, options));
    json_decref(by_rank);
    return records;
}
