/* All that decides the bits of a run, as text: to compare ranks and checkpoints, and to show. */
#ifndef GW_TRAINER_FACTS_H
#define GW_TRAINER_FACTS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    FACTS_MAX = 96,
};

struct fact {
    char name[48], value[208];
};

/* A setting that is not in use has no fact, so that a new one leaves old checkpoints valid. */
struct facts {
    size_t count;
    struct fact items[FACTS_MAX];
};

#define FACTS_TEXT_MAX (FACTS_MAX * (sizeof(struct fact) + 1) + 1)

__attribute__((format(printf, 3, 4))) void facts_add(struct facts *facts, const char *name,
                                                     const char *format, ...);

/* With as many digits as it takes to tell `value` from any other. */
void facts_add_real(struct facts *facts, const char *name, double value);

/* Lines of "name: value". Returns their length. */
size_t facts_to_text(const struct facts *facts, char text[FACTS_TEXT_MAX]);
bool facts_from_text(struct facts *facts, const char *text, size_t length);

/* Its strings point into the facts. A missing value is "unset". */
struct difference {
    const char *name, *ours, *theirs;
};

/* Find the next difference. `cursor` starts at 0. */
bool facts_differ(const struct facts *ours, const struct facts *theirs, size_t *cursor,
                  struct difference *difference);

#endif
