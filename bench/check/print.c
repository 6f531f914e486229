#include <gradwire/gradwire.h>
#include <stdio.h>
#include <string.h>

#include "bench/check/verdict.h"

enum {
    LINES_PER_VERDICT_MAX = 16
};

static bool has(const json_t *record, const char *key, const char *text)
{
    return strcmp(fact_text(record, key), text) == 0;
}

static const char *text_or(const json_t *record, const char *key, const char *otherwise)
{
    return fact_is_known(record, key) ? fact_text(record, key) : otherwise;
}

static void print_spread(const json_t *records, const char *title, const char *test,
                         const char *driver)
{
    struct check_spread spread = check_spread_of(records, test, driver);
    if (spread.count > 0)
        printf("  %-12s %-6s %7zu %10.4g %10.4g %10.4g\n", title, driver ? driver : "",
               spread.count, spread.least, spread.median, spread.most);
}

static void print_rates(const json_t *records)
{
    printf("\n  %-12s %-6s %7s %10s %10s %10s  (Gbit/s received)\n", "test", "driver", "results",
           "least", "median", "most");
    for (size_t i = 0; gw_driver_name(i); i++)
        print_spread(records, "pairs", "pair", gw_driver_name(i));
    print_spread(records, "incast", "incast", NULL);
    print_spread(records, "all-to-all", "all_to_all", NULL);
}

static void print_link(const json_t *record)
{
    print_part("rank %lld (%s, %s) -> rank %lld (%s, %s) by %s", fact_integer(record, "from"),
               text_or(record, "from_host", "unknown host"),
               text_or(record, "from_device", "unknown device"), fact_integer(record, "to"),
               fact_text(record, "to_host"), text_or(record, "to_device", "unknown device"),
               text_or(record, "driver", "no driver"));
}

static void print_finding(const json_t *record, const char *title)
{
    printf("  %-9s ", title);
    if (has(record, "test", "rank")) {
        print_line("rank %lld (%s) sent no report", fact_integer(record, "rank"),
                   text_or(record, "host", "unknown host"));
        return;
    }
    if (has(record, "test", "pair"))
        print_link(record);
    else
        print_part("%s into rank %lld (%s)",
                   has(record, "test", "incast") ? "incast" : "all-to-all",
                   fact_integer(record, "to"), fact_text(record, "to_host"));
    if (has(record, "verdict", "broken"))
        print_line(": %s", fact_text(record, "error"));
    else if (has(record, "verdict", "corrupt"))
        print_line(": %lld wrong bytes", fact_integer(record, "wrong"));
    else
        print_line(": %.4g Gbit/s", fact_number(record, "gbps"));
}

static void print_findings(const json_t *records, const char *verdict, const char *title)
{
    size_t count = 0;
    FACT_EACH (record, records) {
        if (!has(record, "verdict", verdict) || count++ >= LINES_PER_VERDICT_MAX)
            continue;
        if (count == 1)
            putchar('\n');
        print_finding(record, title);
    }
    if (count > LINES_PER_VERDICT_MAX)
        printf("  %-9s and %zu more; --json lists all\n", title, count - LINES_PER_VERDICT_MAX);
}

static void print_counters(const json_t *records)
{
    bool any = false;
    FACT_EACH (record, records) {
        if (!has(record, "test", "counter"))
            continue;
        if (!any)
            puts("\nCounters of errors, loss and congestion that rose:");
        any = true;
        print_line("  %s, %s: %s +%lld", fact_text(record, "host"), fact_text(record, "device"),
                   fact_text(record, "counter"), fact_integer(record, "rise"));
    }
    if (!any)
        puts("\nNo counter of errors, loss or congestion rose.");
}

static void print_conclusion(const json_t *summary)
{
    putchar('\n');
    if (fact_is_known(summary, "suspect"))
        printf("Every %s ends at rank %lld: look at its host, NIC and cable first.\n",
               fact_integer(summary, "failures") > 0 ? "link that failed" : "slow link",
               fact_integer(summary, "suspect"));
    if (fact_integer(summary, "slow") > 0)
        puts("A slow link has under half the rate of the faster ones. Only --min-gbps fails it.");
    if (json_is_true(json_object_get(summary, "passed")))
        puts("PASSED");
    else
        printf("FAILED: %lld of the results\n", fact_integer(summary, "failures"));
}

static void print_for_people(const json_t *records, const struct check_options *options)
{
    const json_t *summary = json_array_get(records, json_array_size(records) - 1);
    long long hosts = fact_integer(summary, "hosts");
    printf("gradwire %s check: %lld ranks, reports from %lld host%s", gw_version(),
           fact_integer(summary, "ranks"), hosts, hosts == 1 ? "" : "s");
    if (options->min_gbps > 0)
        printf(", at least %g Gbit/s wanted", options->min_gbps);
    putchar('\n');
    print_rates(records);
    print_findings(records, "missing", "MISSING");
    print_findings(records, "broken", "BROKEN");
    print_findings(records, "corrupt", "CORRUPT");
    print_findings(records, "below_minimum", "TOO SLOW");
    print_findings(records, "slow", "slow");
    print_counters(records);
    print_conclusion(summary);
}

void check_print(const json_t *records, const struct check_options *options)
{
    if (!options->json) {
        print_for_people(records, options);
        return;
    }
    FACT_EACH (record, records) {
        json_dumpf(record, stdout, JSON_COMPACT | JSON_REAL_PRECISION(6));
        putchar('\n');
    }
}
