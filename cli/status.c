/* `gradwire status`: ask a running job what its ranks are waiting for. */
#include <errno.h>
#include <getopt.h>
#include <glob.h>
#include <gradwire/gradwire.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launch/descendants.h"
#include "cli/usage.h"

static const char help[] =
    "Usage: gradwire status [OPTION...] [PID]\n\n"
    "Show each rank of a running job: whom it waits for, and its last operations.\n"
    "PID is one of your ranks on this host, or a process that started it; the job's settings and\n"
    "key are read from its environment. Without PID they are read from this one.\n\n"
    "      --host HOST        A host of the job, if it has no rank on this one\n"
    "      --timeout SECONDS  How long ranks get to answer (default: GW_PEER_TIMEOUT / 4)\n"
    "      --json             A line of JSON for each rank\n"
    "  -h, --help             Show this help\n";

enum {
    OPTION_HOST = 256,
    OPTION_TIMEOUT,
    OPTION_JSON,
};

static const struct option long_options[] = {
    {"host", required_argument, NULL, OPTION_HOST},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {0},
};

struct request {
    const char *host;
    double timeout;
    gw_report_format format;
    int pid;
};

static bool is_control_thread(const char *path)
{
    char name[32] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_it = fgets(name, sizeof name, file) && strcmp(name, "gw-control\n") == 0;
    fclose(file);
    return is_it;
}

static bool is_own_rank(pid_t pid)
{
    char path[48];
    struct stat status;
    glob_t threads;
    snprintf(path, sizeof path, "/proc/%d", pid);
    if (stat(path, &status) != 0 || status.st_uid != geteuid())
        return false;
    snprintf(path, sizeof path, "/proc/%d/task/*/comm", pid);
    if (glob(path, GLOB_NOSORT, NULL, &threads) != 0)
        return false;
    bool found = false;
    for (size_t i = 0; !found && i < threads.gl_pathc; i++)
        found = is_control_thread(threads.gl_pathv[i]);
    globfree(&threads);
    return found;
}

/* All of it, since each launcher has its own variables and the key file depends on the home. */
static bool adopt_environment(pid_t rank)
{
    char path[48], *entry = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof path, "/proc/%d/environ", rank);
    FILE *file = fopen(path, "re");
    if (!file) {
        fprintf(stderr,
                "gradwire status: cannot read %s: %s; leave out PID, and set the job's "
                "variables\n",
                path, strerror(errno));
        return false;
    }
    clearenv();
    while (getdelim(&entry, &capacity, '\0', file) > 0) {
        char *sign = strchr(entry, '=');
        if (!sign)
            continue;
        *sign = '\0';
        setenv(entry, sign + 1, 0);
    }
    free(entry);
    fclose(file);
    const char *members = getenv("GW_MEMBERS");
    char from_here[PATH_MAX + 48];
    if (members && *members && *members != '/') {
        snprintf(from_here, sizeof from_here, "/proc/%d/cwd/%s", rank, members);
        setenv("GW_MEMBERS", from_here, 1);
    }
    return true;
}

static bool take_option(int option, char **argv, struct request *request)
{
    switch (option) {
    case OPTION_HOST:
        request->host = optarg;
        return true;
    case OPTION_TIMEOUT:
        return usage_seconds((struct usage_value){"status", "--timeout", optarg},
                             &request->timeout);
    case OPTION_JSON:
        request->format = GW_REPORT_JSON;
        return true;
    default:
        return usage_bad_option("status", option, argv);
    }
}

static int show(const struct request *request)
{
    pid_t rank = request->pid;
    if (rank && !is_own_rank(rank) && !(rank = descendants_find(rank, is_own_rank))) {
        fprintf(stderr,
                "gradwire status: neither process %d nor any below it is a rank of yours in a job "
                "of several that have met; name another\n",
                request->pid);
        return CLI_FAILED;
    }
    if (rank && !adopt_environment(rank))
        return CLI_FAILED;
    char *report;
    if (gw_report_from_outside(NULL, request->host, request->format, request->timeout, &report)) {
        fprintf(stderr, "gradwire status: %s\n", gw_last_error());
        return CLI_FAILED;
    }
    fputs(report, stdout);
    free(report);
    return 0;
}

int cli_status(int argc, char **argv)
{
    struct request request = {.timeout = GW_DEFAULT_TIMEOUT, .format = GW_REPORT_TEXT};
    int option;
    while ((option = getopt_long(argc, argv, ":h", long_options, NULL)) != -1) {
        if (option == 'h') {
            fputs(help, stdout);
            return 0;
        }
        if (!take_option(option, argv, &request))
            return CLI_BAD_USAGE;
    }
    if (argc - optind > 1 || (argc == optind && !*gw_setting_value(NULL, "GW_SIZE", NULL))) {
        usage_error("status", "name one process of the job, or set the job's variables");
        return CLI_BAD_USAGE;
    }
    if (optind < argc && !usage_integer((struct usage_value){"status", "PID", argv[optind]}, 1,
                                        INT_MAX, &request.pid))
        return CLI_BAD_USAGE;
    return show(&request);
}
