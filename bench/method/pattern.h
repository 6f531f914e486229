/*
 * The data that is sent, and the checks of what comes out. Each value is a hash of rank, round and
 * position, so data that is stale, misplaced, skipped or from the wrong rank does not pass. The
 * arithmetic here shares no code with the library's.
 */
#ifndef GW_BENCH_METHOD_PATTERN_H
#define GW_BENCH_METHOD_PATTERN_H

#include <gradwire/gradwire.h>

/* Elements are whole numbers from -128 to 127, which every type holds exactly. */
#define PATTERN_MAGNITUDE 128.0

struct pattern_vector {
    void *data; /* aligned for its type */
    size_t count;
    gw_dtype type;
};

/* One round of neighbour averaging, as one rank sees it. */
struct pattern_mix {
    int rank;
    size_t neighbours;
    const gw_neighbour *sources;
    double codec_error;
};

/* A rank's push-sum mass around a round. */
struct pattern_masses {
    double before, after;
};

/* The most by which a codec may move an element; negative if that is not known. */
double pattern_codec_error(const char *codec);

void pattern_fill_bytes(void *data, size_t bytes, int rank, uint64_t round);
void pattern_fill(struct pattern_vector vector, int rank, uint64_t round);

/* These return the number of wrong bytes or elements. */
uint64_t pattern_check_bytes(const void *data, size_t bytes, int rank, uint64_t round);
uint64_t pattern_check(struct pattern_vector vector, int rank, uint64_t round);
uint64_t pattern_check_reduced(struct pattern_vector vector, gw_op op, const char *codec, int ranks,
                               uint64_t round);
uint64_t pattern_check_mixed(struct pattern_vector vector, const struct pattern_mix *mix,
                             uint64_t round);

/* The sum of the squared distances from the mean of all ranks' inputs. */
double pattern_squares_from_mean(struct pattern_vector vector, int ranks, uint64_t round);

/* What a round added to mass times value, from a multiple of 512. Over all ranks that is nothing.
 */
void pattern_gains(struct pattern_vector vector, int rank, uint64_t round,
                   struct pattern_masses masses, size_t first, size_t count, double *gains);
/* But for so much from each rank. */
double pattern_gain_tolerance(gw_dtype type, double codec_error);

#endif
