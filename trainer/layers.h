/* The parts in which the parameters travel, each with its codec. */
#ifndef GW_TRAINER_LAYERS_H
#define GW_TRAINER_LAYERS_H

#include <stdint.h>

#include "trainer/model/model.h"

struct layer_rules {
    uint64_t uncompressed_below; /* tensors with fewer parameters than this get the codec "none" */
    size_t count;
    struct layer_rule {
        char pattern[64]; /* for the names of tensors, as in a shell */
        const char *codec;
    } items[MODEL_TENSORS_MAX];
};

struct layer {
    const char *name;
    size_t offset, count;
    const char *codec;
    double consensus_step; /* once the algorithm is open; 0 unless the method is choco */
};

struct layers {
    size_t count;
    struct layer items[MODEL_TENSORS_MAX];
};

/*
 * Without rules there is one layer, "all". With any there is one for each tensor, whose codec is
 * that of the last pattern to match, else "none" if it is small, else `codec`, which may be NULL.
 */
int layers_make(struct layers *layers, const struct model *model, const char *codec,
                const struct layer_rules *rules, struct failure *failure);

#endif
