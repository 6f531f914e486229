/* One suite for all drivers. Each cmocka test starts a job whose ranks run one case. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/job.h"
#include "tests/support/rank.h"

enum {
    EXIT_USAGE = 2,
    EXIT_SKIP = 77,
    CASES_MAX = 512
};

static const char usage[] =
    "usage: conformance [OPTION...] [PATTERN...]\n"
    "Run the cases whose names match a pattern, such as 'gossip_*', or all.\n\n"
    "  --driver NAME    a value of GW_DRIVER: shm (default), tcp, udp, dpdk, verbs, ...\n"
    "  --mode MODE      what ranks are: processes (default); threads, leaving out the cases\n"
    "                   that need processes; or mixed, which is threads wherever possible\n"
    "  --scale N        divide the large sizes and counts by N\n"
    "  --patience X     multiply the cases' timeouts and time limit by X\n"
    "  --time-limit S   seconds until a case counts as hung (default 60)\n"
    "  --max-ranks N    leave out the cases with more ranks\n"
    "  --except PATTERN leave out these cases; '@(a|b)' is either\n"
    "  --edges FILE     run the gossip_file_* cases on this graph, with a rank per node\n"
    "  --launcher PATH  the gradwire command\n"
    "  --backtrace      print the stacks of a hung case, with gdb\n"
    "  --list           print the cases' names\n\n"
    "Settings in the environment, such as GW_LANES, reach every rank.\n";

static const struct test_case *const tables[] = {
    argument_cases,       message_cases,         request_cases,        pressure_cases,
    collective_cases,     gossip_cases,          gossip_fault_cases,   concurrency_cases,
    lifecycle_cases,      guest_cases,           scatter_cases,        group_cases,
    copy_cases,           failure_cases,         memory_cases,         gossip_option_cases,
    gossip_overlap_cases, gossip_state_cases,    convergence_cases,    member_cases,
    detection_cases,      shrink_cases,          coded_cases,          coded_feedback_cases,
    coded_message_cases,  gossip_deadline_cases, gossip_healing_cases, gossip_rejoining_cases,
    soak_cases,           stranger_cases,        stuck_cases,          counter_cases,
    metrics_cases,        endurance_cases,       interrupt_cases,      lending_cases,
    disagreement_cases,   parcel_cases,          parcel_stream_cases,  store_cases,
    store_limit_cases,    server_wait_cases,     latecomer_cases,      created_group_cases,
};

static struct job_options options = {
    .launcher = GRADWIRE_COMMAND, .driver = "shm", .scale = 1, .patience = 1, .time_limit = 60};
static const char *mode = "processes";
static const char *excepted = "";
static double max_ranks = BOARD_RANKS;
static bool only_list;
static bool only_pairs_can_launch;

static bool needs_processes(const struct test_case *test)
{
    return test->flags & (OWN_PROCESS | SIGNALLED);
}

static bool in_ci(void)
{
    const char *ci = getenv("CI");
    return ci && strcmp(ci, "true") == 0;
}

static void run_case(void **state)
{
    const struct test_case *test = *state;
    if (only_pairs_can_launch && test->ranks != 2) {
        print_message("skipped: a virtual network for %d ranks needs root or user namespaces\n",
                      test->ranks);
        skip();
    }
    options.threads = strcmp(mode, "processes") != 0 && !needs_processes(test);
    double start = seconds_now();
    enum job_result result = job_run(&options, test);
    if (seconds_now() - start > 1)
        print_message("             %.1f s\n", seconds_now() - start);
    if (result == JOB_SKIPPED)
        skip();
    if (result == JOB_FAILED)
        fail_msg("%s failed on %s", test->name, options.driver);
}

/* ---- Choosing cases ---- */

static bool is_chosen(const struct test_case *test, char **patterns)
{
    if (test->ranks > max_ranks || fnmatch(excepted, test->name, FNM_EXTMATCH) == 0 ||
        (strcmp(mode, "threads") == 0 && needs_processes(test)))
        return false;
    for (char **pattern = patterns; *pattern; pattern++)
        if (fnmatch(*pattern, test->name, 0) == 0)
            return true;
    return patterns[0] == NULL && !(test->flags & ONLY_BY_NAME);
}

static size_t choose_cases(struct CMUnitTest *chosen, char **patterns)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct test_case *test = tables[i]; test->name; test++) {
            if (!is_chosen(test, patterns))
                continue;
            CHECK(count < CASES_MAX);
            chosen[count++] = (struct CMUnitTest){
                .name = test->name, .test_func = run_case, .initial_state = (void *)test};
        }
    }
    return count;
}

static const struct test_case *case_named(char *name)
{
    static struct CMUnitTest chosen[CASES_MAX];
    EQUAL(choose_cases(chosen, (char *[]){name, NULL}), 1);
    return chosen[0].initial_state;
}

/* Says why not, if not. */
static bool driver_can_run(void)
{
    if (strcmp(options.driver, "auto") == 0)
        return true;
    const char *comma = strchr(options.driver, ',');
    const char *driver = comma ? comma + 1 : options.driver;
    /* It has no port to check until the launcher has laid out a network. */
    if (strcmp(driver, "dpdk") == 0) {
        only_pairs_can_launch = !in_ci() && !job_can_launch(&options, 3);
        return job_can_launch(&options, 2);
    }
    char detail[500] = "";
    if (gw_driver_check(NULL, driver, detail, sizeof detail) == 0)
        return true;
    fprintf(stderr, "the %s driver cannot run here: %s\n", driver, detail);
    return false;
}

/* ---- The command line ---- */

static _Noreturn void exit_with_usage(void)
{
    fputs(usage, stderr);
    exit(EXIT_USAGE);
}

static double number_from(double least, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value >= least && value <= 1e6))
        exit_with_usage();
    return value;
}

static void take_option(int option, const char *value)
{
    switch (option) {
    case 'd':
        options.driver = value;
        break;
    case 'm':
        mode = value;
        break;
    case 's':
        options.scale = (unsigned)number_from(1, value);
        break;
    case 'p':
        options.patience = number_from(1, value);
        break;
    case 't':
        options.time_limit = number_from(1, value);
        break;
    case 'r':
        max_ranks = number_from(1, value);
        break;
    case 'x':
        excepted = value;
        break;
    case 'e':
        options.edges = value;
        break;
    case 'l':
        options.launcher = value;
        break;
    case 'b':
        options.backtrace = true;
        break;
    case 'L':
        only_list = true;
        break;
    default:
        exit_with_usage();
    }
}

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"driver", required_argument, NULL, 'd'},
        {"mode", required_argument, NULL, 'm'},
        {"scale", required_argument, NULL, 's'},
        {"patience", required_argument, NULL, 'p'},
        {"time-limit", required_argument, NULL, 't'},
        {"max-ranks", required_argument, NULL, 'r'},
        {"except", required_argument, NULL, 'x'},
        {"edges", required_argument, NULL, 'e'},
        {"launcher", required_argument, NULL, 'l'},
        {"backtrace", no_argument, NULL, 'b'},
        {"list", no_argument, NULL, 'L'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;)
        take_option(option, optarg);
    if (strcmp(mode, "processes") != 0 && strcmp(mode, "threads") != 0 &&
        strcmp(mode, "mixed") != 0)
        exit_with_usage();
    options.time_limit *= options.patience;
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "--rank-of") == 0)
        return rank_run_process(case_named(argv[2]), argv[3]);
    if (argc == 4 && strcmp(argv[1], "--threads-of") == 0)
        return rank_run_threads(case_named(argv[2]), argv[3]);

    parse_options(argc, argv);
    static struct CMUnitTest chosen[CASES_MAX];
    size_t count = choose_cases(chosen, argv + optind);
    if (count == 0) {
        fputs("no case matches; --list prints their names\n", stderr);
        return EXIT_USAGE;
    }
    if (only_list) {
        for (size_t i = 0; i < count; i++)
            puts(chosen[i].name);
        return EXIT_SUCCESS;
    }
    if (!driver_can_run())
        return in_ci() ? EXIT_FAILURE : EXIT_SKIP;
    int failures = _cmocka_run_group_tests(options.driver, chosen, count, NULL, NULL);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
