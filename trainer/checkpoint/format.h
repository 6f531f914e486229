/* One rank's checkpoint as a file. docs/checkpoints.md has the layout. */
#ifndef GW_TRAINER_CHECKPOINT_FORMAT_H
#define GW_TRAINER_CHECKPOINT_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#include "trainer/failure.h"

#define CHECKPOINT_GIB_MAX 16
#define CHECKPOINT_BYTES_MAX ((uint64_t)CHECKPOINT_GIB_MAX << 30)

#define CHECKPOINT_REMEDY                                                                          \
    "Nothing was changed. Put back a good copy, or move this file away and --resume again to go "  \
    "on from the checkpoint before it"

enum checkpoint_section {
    SECTION_SETTINGS,
    SECTION_COUNTERS,
    SECTION_HISTORY,
    SECTION_PARAMETERS,
    SECTION_VELOCITY,
    SECTION_ORDER,
    SECTION_ALGORITHM,
    SECTIONS,
};

struct section {
    const void *data; /* not aligned */
    uint64_t bytes;
};

struct checkpoint {
    uint32_t rank;
    uint64_t run;      /* drawn when the run first started; never 0 */
    uint64_t step;     /* how many had been taken */
    uint64_t previous; /* the step of the checkpoint that every rank had by then, or 0 */
    struct section sections[SECTIONS];
    void *memory; /* what checkpoint_free() frees */
};

uint64_t checkpoint_file_bytes(const struct checkpoint *checkpoint);

int checkpoint_write(const struct checkpoint *checkpoint, const char *path,
                     struct failure *failure);

/* Checks the frame, not what the sections hold. Call checkpoint_free() whatever it returns. */
int checkpoint_read(struct checkpoint *checkpoint, const char *path, struct failure *failure);

void checkpoint_free(struct checkpoint *checkpoint);

/* Say that the file is damaged, and how to go on. */
int checkpoint_damaged(const char *path, const char *cause, struct failure *failure);

#endif
