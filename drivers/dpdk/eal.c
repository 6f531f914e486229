#include "drivers/dpdk/eal.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "drivers/dpdk/pci.h"

enum {
    ARGUMENTS_MAX = 96,
};

pthread_mutex_t gw_dpdk_control = PTHREAD_MUTEX_INITIALIZER;

static _Atomic pid_t started_in;
static int failure;
static struct gw_reason failure_reason;

/* ---- DPDK's log ---- */

static void (*log_line)(enum gw_log_level level, const char *format, ...);
static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;
static struct gw_reason first_error;

/* DPDK logs harmless things as errors. Those that matter end up in the failure's message. */
static ssize_t write_log(void *cookie, const char *text, size_t bytes)
{
    (void)cookie;
    int length = (int)bytes - (bytes > 0 && text[bytes - 1] == '\n');
    if (rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR) {
        pthread_mutex_lock(&error_lock);
        if (!first_error.text[0])
            gw_explain(&first_error, 0, "%.*s", length < 160 ? length : 160, text);
        pthread_mutex_unlock(&error_lock);
    }
    log_line(GW_LOG_DEBUG, "dpdk: %.*s", length, text);
    return (ssize_t)bytes;
}

struct gw_reason gw_dpdk_take_error(int error)
{
    pthread_mutex_lock(&error_lock);
    struct gw_reason reason = first_error;
    first_error.text[0] = '\0';
    pthread_mutex_unlock(&error_lock);
    if (!reason.text[0])
        gw_explain(&reason, 0, "%s", rte_strerror(-error));
    return reason;
}

/* ---- Arguments ---- */

/* EAL keeps pointers into its arguments. */
static struct {
    int count;
    char *words[ARGUMENTS_MAX + 1];
    char text[4096];
    size_t used;
    bool overflowed;
} arguments;

static void add_words(const char *text)
{
    for (text += strspn(text, " \t"); *text; text += strspn(text, " \t")) {
        size_t length = strcspn(text, " \t");
        if (arguments.count == ARGUMENTS_MAX || arguments.used + length >= sizeof arguments.text) {
            arguments.overflowed = true;
            return;
        }
        arguments.words[arguments.count++] = memcpy(arguments.text + arguments.used, text, length);
        arguments.used += length + 1;
        text += length;
    }
}

static bool has_option(const char *prefix)
{
    for (int i = 1; i < arguments.count; i++) {
        if (strncmp(arguments.words[i], prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

/* Neither form leaves a file. Without huge pages, only memory that is used is backed. */
static void add_memory(bool is_pci)
{
    bool wants_huge = has_option("--in-memory") || has_option("--huge") ||
                      has_option("--socket-mem") || has_option("--numa-mem");
    if (has_option("--no-huge") || !(wants_huge || (is_pci && gw_dpdk_has_huge_pages()))) {
        add_words(has_option("--no-huge") ? "--no-shconf" : "--no-huge --no-shconf");
        add_words(has_option("-m") ? "" : "-m 512");
    } else if (!has_option("--in-memory")) {
        add_words(has_option("--huge") ? "--no-shconf" : "--in-memory");
        /* Files in --huge-dir would keep their pages after the process has gone. */
        if (has_option("--huge") && !has_option("--huge-unlink") &&
            !has_option("--single-file-segments"))
            add_words("--huge-unlink");
    }
}

/* What GW_DPDK_EAL settles is left alone. */
static int make_arguments(const struct gw_dpdk_options *options, struct gw_reason *why)
{
    char words[GW_DPDK_DEVICE_MAX + 8];
    memset(&arguments, 0, sizeof arguments);
    add_words("gradwire");
    add_words(options->eal);
    if (has_option("-h") || has_option("--help"))
        return gw_explain(why, -EINVAL, "GW_DPDK_EAL asks for help, on which EAL exits; remove it");

    add_memory(options->is_pci);
    if (!has_option("--no-huge") && !has_option("--proc-type") && !gw_dpdk_has_huge_pages())
        return gw_explain(why, -ENOMEM,
                          "GW_DPDK_EAL asks for huge pages, and none are free; run `sysctl "
                          "vm.nr_hugepages=128`, or take that option out");
    add_words(has_option("--telemetry") ? "" : "--no-telemetry");
    snprintf(words, sizeof words, "--lcores 0@%d", sched_getcpu());
    add_words(has_option("-l") || has_option("-c") || has_option("--lcores") ? "" : words);
    snprintf(words, sizeof words, "--file-prefix gradwire-%d", getpid());
    add_words(has_option("--file-prefix") ? "" : words);
    /* The devices present at the start decide between physical and virtual addresses for DMA. */
    snprintf(words, sizeof words, "-a %s", options->device);
    if (!has_option("-a") && !has_option("--allow"))
        add_words(options->is_pci ? words : "--no-pci");
    if (arguments.overflowed)
        return gw_explain(why, -EINVAL, "GW_DPDK_EAL is too long; shorten it");
    return 0;
}

/* ---- Starting ---- */

static void *initialise(void *result)
{
    /* EAL's threads inherit this. It catches SIGBUS itself when huge pages run out. */
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGBUS);
    sigdelset(&signals, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (rte_eal_init(arguments.count, arguments.words) < 0)
        *(int *)result = rte_errno > 0 ? -rte_errno : -EIO;
    return NULL;
}

/* EAL makes these folders even when it has nothing to put there. Full ones stay. */
static void remove_runtime_folders(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", rte_eal_get_runtime_dir());
    if (*path && !has_option("--telemetry") && rmdir(path) == 0)
        rmdir(dirname(path));
}

/* EAL pins the thread that starts it and makes it an lcore, so that is a throwaway one. */
static int start(const struct gw_device_config *config, struct gw_reason *why)
{
    log_line = config->log;
    FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_log});
    if (log)
        rte_openlog_stream(log);

    pthread_t thread;
    int result = 0;
    int error = -pthread_create(&thread, NULL, initialise, &result);
    if (!error) {
        pthread_join(thread, NULL);
        remove_runtime_folders();
        error = result;
    }
    if (error)
        return gw_explain(why, -ENODEV,
                          "DPDK did not start: %s; check GW_DPDK_EAL and GW_DPDK_PORT, and see its "
                          "log with GW_LOG=debug",
                          gw_dpdk_take_error(error).text);
    return 0;
}

int gw_dpdk_check_process(struct gw_reason *why)
{
    pid_t owner = started_in;
    if (owner && owner != getpid())
        return gw_explain(why, -ENODEV,
                          "DPDK was started before this process was forked, and does not survive "
                          "that; fork first, or exec");
    return 0;
}

int gw_dpdk_start_eal(const struct gw_device_config *config, const struct gw_dpdk_options *options,
                      struct gw_reason *why)
{
    /* EAL that has lcores before this module touched it belongs to the host program. */
    if (!started_in && rte_lcore_count() == 0) {
        int error = make_arguments(options, why);
        if (error)
            return error;
        failure = start(config, &failure_reason);
    }
    started_in = getpid();
    if (!failure && rte_eal_process_type() == RTE_PROC_SECONDARY)
        return gw_explain(why, -ENODEV,
                          "this is a secondary DPDK process, which cannot set up a port; start it "
                          "with a --file-prefix of its own");
    if (failure)
        *why = failure_reason;
    return failure;
}
