/*
 * incast SECONDS: every other rank streams to rank 0, which prints the Mbit/s of each as a JSON
 * array. For bench/congestion.
 */
#include <errno.h>
#include <gradwire/gradwire.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MESSAGE_BYTES = 256 * 1024,
    DEPTH = 8, /* messages under way from each sender */
    RANKS_MAX = 65,
};

static const double warm_up = 0.5; /* seconds */

struct stream {
    char *buffers;
    gw_request *requests[DEPTH];
    unsigned next;
    bool ended;
    double bytes;
};

static void check(int error)
{
    if (error) {
        fprintf(stderr, "incast: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static char *allocate(gw_comm *comm, size_t messages)
{
    char *memory = gw_alloc(comm, messages * MESSAGE_BYTES);
    check(!memory);
    return memset(memory, 1, messages * MESSAGE_BYTES);
}

/* An empty message ends the stream. */
static void send_until(gw_comm *comm, double end)
{
    const char *data = allocate(comm, 1);
    gw_request *requests[DEPTH] = {0};
    for (unsigned i = 0, idle = 0; idle < DEPTH; i = (i + 1) % DEPTH) {
        if (requests[i])
            check(gw_wait(&requests[i], 60, NULL));
        if (now() < end)
            check(gw_isend(comm, 0, 0, data, MESSAGE_BYTES, &requests[i]));
        else
            idle++;
    }
    check(gw_send(comm, 0, 0, NULL, 0));
}

static void post(gw_comm *comm, int peer, struct stream *stream)
{
    size_t slot = stream->next++ % DEPTH;
    check(gw_irecv(comm, peer, 0, stream->buffers + slot * MESSAGE_BYTES, MESSAGE_BYTES,
                   &stream->requests[slot]));
}

/* Take the stream's next message, if it comes in time. */
static bool take(gw_comm *comm, int peer, struct stream *stream, double timeout, bool counts)
{
    gw_status status;
    int error = gw_wait(&stream->requests[stream->next % DEPTH], timeout, &status);
    if (error == -ETIMEDOUT)
        return false;
    check(error);
    stream->bytes += counts ? (double)status.bytes : 0;
    stream->ended = status.bytes == 0;
    if (!stream->ended)
        post(comm, peer, stream);
    for (unsigned slot = 0; stream->ended && slot < DEPTH; slot++) {
        if (stream->requests[slot])
            gw_cancel(&stream->requests[slot], NULL);
    }
    return !stream->ended;
}

static void receive(gw_comm *comm, double start, double seconds)
{
    static struct stream streams[RANKS_MAX];
    int size = gw_size(comm);
    for (int peer = 1; peer < size; peer++) {
        streams[peer].buffers = allocate(comm, DEPTH);
        for (unsigned i = 0; i < DEPTH; i++)
            post(comm, peer, &streams[peer]);
    }
    for (bool open = true; open;) {
        open = false;
        for (int peer = 1; peer < size; peer++) {
            /* Only the first stream is waited for, so that no other is kept waiting long. */
            double timeout = open ? 0 : 0.001;
            while (!streams[peer].ended && take(comm, peer, &streams[peer], timeout,
                                                now() >= start && now() < start + seconds))
                timeout = 0;
            open |= !streams[peer].ended;
        }
    }
    for (int peer = 1; peer < size; peer++)
        printf("%c%.1f", peer == 1 ? '[' : ',', streams[peer].bytes * 8 / seconds / 1e6);
    puts("]");
}

int main(int argc, char **argv)
{
    double seconds = argc == 2 ? strtod(argv[1], NULL) : 0;
    gw_comm *comm;
    check(gw_open(NULL, &comm));
    if (!(seconds > 0) || gw_size(comm) < 2 || gw_size(comm) > RANKS_MAX) {
        fprintf(stderr, "usage: incast SECONDS, on 2 to %d ranks\n", RANKS_MAX);
        return 2;
    }
    check(gw_barrier(comm));
    if (gw_rank(comm) == 0)
        receive(comm, now() + warm_up, seconds);
    else
        send_until(comm, now() + 1.5 * warm_up + seconds);
    check(gw_barrier(comm));
    check(gw_close(comm));
    return 0;
}
