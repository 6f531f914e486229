/* Which rank trains on which sample. Every rank works out the whole answer, and gets the same. */
#ifndef GW_TRAINER_DATA_PARTITION_H
#define GW_TRAINER_DATA_PARTITION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PARTITION_CHOICES                                                                          \
    "iid, by-label, mixed, replicated, file:PATH or dirichlet:A with A from 0.001 to 1000000"
/* As the owner of a sample. */
#define PARTITION_EVERYONE UINT32_MAX

enum partition_kind {
    PARTITION_IID,
    PARTITION_BY_LABEL,
    PARTITION_DIRICHLET,
    PARTITION_MIXED,
    PARTITION_REPLICATED,
    PARTITION_FILE,
};

struct partition {
    enum partition_kind kind;
    double concentration; /* Dirichlet's */
    const char *path;     /* of the file; it points into the text that was parsed */
    bool in_turn;         /* iid gives sample i to rank i mod ranks */
};

/* False unless `text` is one of PARTITION_CHOICES. */
bool partition_parse(const char *text, struct partition *partition);

struct partition_name {
    char text[40];
};

struct partition_name partition_name(struct partition partition);

struct deal {
    struct partition partition;
    uint64_t seed;
    size_t ranks;
    const uint8_t *labels;
    size_t count;
    const uint32_t
        *clients; /* of each sample, as the file says; they are counted round the ranks */
};

/* In samples. */
struct share_range {
    size_t smallest, largest;
};

/*
 * Write each sample's rank to `owners`. If there are as many samples as ranks, every rank gets one.
 * False if memory ran out.
 */
bool partition_deal(const struct deal *deal, uint32_t *owners, struct share_range *shares);

#endif
