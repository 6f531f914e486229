/* Prints the facts, for people or as JSON. */
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/info/facts.h"
#include "cli/usage.h"

static const char help[] =
    "Usage: gradwire info [--json]\n\n"
    "Show this host's CPU and memory, whether each driver can run here and if not the remedy, the\n"
    "codecs, and every setting. Nothing is sent, and no device is claimed.\n\n"
    "      --json  Print one JSON object instead\n"
    "  -h, --help  Show this help\n";

enum {
    OPTION_JSON = 256
};

static const struct option long_options[] = {
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* For text from the environment, which must not steer the terminal. */
static void print_plain(const char *text)
{
    for (; *text; text++)
        putchar(iscntrl((unsigned char)*text) ? '?' : *text);
}

static void print_words(const char *title, const json_t *words)
{
    printf("  %-11s", title);
    for (size_t i = 0; i < json_array_size(words); i++)
        printf(" %s", json_string_value(json_array_get(words, i)));
    putchar('\n');
}

static void print_cores(const json_t *cores)
{
    size_t threads = 0;
    for (size_t i = 0; i < json_array_size(cores); i++)
        threads += json_array_size(json_array_get(cores, i));
    printf("  cores       %zu physical and %zu logical, of those that this process may use\n",
           json_array_size(cores), threads);
}

static void print_host(const json_t *facts)
{
    const json_t *cpu = json_object_get(facts, "cpu");
    printf("\nHost\n  cpu         %s (%s)\n", text_of(cpu, "model"), text_of(cpu, "architecture"));
    print_words("features", json_object_get(cpu, "features"));
    print_cores(json_object_get(facts, "cores"));

    const json_t *pages = json_object_get(facts, "huge_pages");
    printf("  huge pages  %lld free of %lld reserved, %lld KiB each; transparent: %s, and for "
           "shared memory: %s\n",
           number_of(pages, "free"), number_of(pages, "reserved"),
           number_of(pages, "page_bytes") / 1024, text_of(pages, "transparent"),
           text_of(pages, "transparent_shared"));
    if (json_is_null(json_object_get(facts, "memlock_bytes")))
        puts("  memlock     unlimited");
    else
        printf("  memlock     %lld KiB\n", number_of(facts, "memlock_bytes") / 1024);
}

static void print_drivers(const json_t *drivers)
{
    puts("\nDrivers");
    for (size_t i = 0; i < json_array_size(drivers); i++) {
        const json_t *driver = json_array_get(drivers, i);
        printf("  %-11s %s%s", text_of(driver, "name"),
               json_is_true(json_object_get(driver, "ready")) ? "ready" : "cannot run",
               *text_of(driver, "detail") ? ": " : "");
        print_plain(text_of(driver, "detail"));
        putchar('\n');
    }
}

static void print_settings(const json_t *settings)
{
    puts("\nSettings");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *setting = json_array_get(settings, i);
        printf("  %s", text_of(setting, "name"));
        if (*text_of(setting, "value")) {
            putchar('=');
            print_plain(text_of(setting, "value"));
            printf(" (%s)\n", text_of(setting, "origin"));
        } else {
            puts(" (not set)");
        }
        printf("      %s\n", text_of(setting, "help"));
        if (*text_of(setting, "error")) {
            fputs("      ERROR: ", stdout);
            print_plain(text_of(setting, "error"));
            putchar('\n');
        }
    }
}

static void print_facts(const json_t *facts)
{
    printf("gradwire %s\n  kernels     ", text_of(facts, "version"));
    print_plain(text_of(facts, "kernels"));
    putchar('\n');
    print_words("codecs", json_object_get(facts, "codecs"));
    print_host(facts);
    print_drivers(json_object_get(facts, "drivers"));
    print_settings(json_object_get(facts, "settings"));
}

int cli_info(int argc, char **argv)
{
    bool json = false;
    int option;
    while ((option = getopt_long(argc, argv, ":h", long_options, NULL)) != -1) {
        if (option == 'h') {
            fputs(help, stdout);
            return 0;
        }
        if (option != OPTION_JSON) {
            usage_bad_option("info", option, argv);
            return CLI_BAD_USAGE;
        }
        json = true;
    }
    if (optind < argc) {
        usage_error("info", "'%s' is not an option", argv[optind]);
        return CLI_BAD_USAGE;
    }

    json_t *facts = json_object();
    facts_add_library(facts);
    facts_add_host(facts);
    if (json) {
        json_dumpf(facts, stdout, JSON_COMPACT);
        putchar('\n');
    } else {
        print_facts(facts);
    }
    json_decref(facts);
    return 0;
}
