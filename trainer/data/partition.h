/* Which rank trains on which sample. Every rank works out the whole answer, and gets the same. */
#ifndef GW_TRAINER_DATA_PARTITION_H
#define GW_TRAINER_DATA_PARTITION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PARTITION_CHOICES "iid, by-label or dirichlet:A with A from 0.001 to 1000000"

enum partition_kind {
    PARTITION_IID,
    PARTITION_BY_LABEL,
    PARTITION_DIRICHLET,
};

struct partition {
    enum partition_kind kind;
    double concentration; /* Dirichlet's */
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
