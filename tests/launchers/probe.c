/*
 * A rank for the launchers to start: probe [COMMAND...]
 *
 * It trades a message with every rank, runs COMMAND while all links are up, and prints
 * "rank R of N, token T". Ranks with another PROBE_TOKEN are of another job, which is a failure.
 * With PROBE_FOLDER the ranks meet through an all-gather callback that uses files there.
 */
#include <errno.h>
#include <gradwire/gradwire.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "probe: %s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static void check(int result)
{
    require(result >= 0, gw_last_error());
}

static int number(const char *setting)
{
    return (int)strtol(gw_setting_value(NULL, setting, NULL), NULL, 10);
}

static bool read_whole(const char *path, void *data, size_t bytes)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool whole = fread(data, 1, bytes, file) == bytes;
    fclose(file);
    return whole;
}

static int gather_through_files(void *folder, const void *mine, void *all, size_t bytes)
{
    static int round;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.%d", (char *)folder, ++round, number("GW_RANK"));
    FILE *file = fopen(path, "w");
    require(file && fwrite(mine, 1, bytes, file) == bytes && fclose(file) == 0, "cannot write");
    for (int rank = 0; rank < number("GW_SIZE"); rank++) {
        snprintf(path, sizeof path, "%s/%d.%d", (char *)folder, round, rank);
        for (int tries = 0; !read_whole(path, (char *)all + (size_t)rank * bytes, bytes); tries++) {
            if (tries == 3000)
                return -ETIMEDOUT;
            usleep(10000);
        }
    }
    return 0;
}

static void trade_tokens(gw_comm *comm, const char *token)
{
    for (int peer = 0; peer < gw_size(comm); peer++)
        check(gw_send(comm, peer, 0, token, strlen(token)));
    for (int peer = 0; peer < gw_size(comm); peer++) {
        char theirs[64] = "";
        check(gw_recv(comm, peer, 0, theirs, sizeof theirs - 1, NULL));
        require(strcmp(theirs, token) == 0, "a rank of another job is in this one");
    }
}

static void run(char **command)
{
    pid_t child;
    int status;
    require(posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0 &&
                waitpid(child, &status, 0) == child && status == 0,
            "the command failed");
}

int main(int argc, char **argv)
{
    const char *token = getenv("PROBE_TOKEN");
    char *folder = getenv("PROBE_FOLDER");
    token = token ? token : "none";
    gw_config *config;
    gw_comm *comm;
    check(gw_config_new(&config));
    if (folder)
        check(gw_config_set_allgather(config, gather_through_files, folder));
    int error = gw_open(config, &comm);
    gw_config_free(config);
    check(error);
    trade_tokens(comm, token);
    check(gw_barrier(comm));
    if (argc > 1)
        run(argv + 1);
    check(gw_barrier(comm));
    printf("rank %d of %d, token %s\n", gw_rank(comm), gw_size(comm), token);
    check(gw_close(comm));
    return EXIT_SUCCESS;
}
