/*
 * The envelope of state that a program saves: versioned and checksummed, as docs/protocol.md lays
 * out. The program's buffer may have any alignment.
 */
#ifndef GW_ENGINE_CORE_SAVED_H
#define GW_ENGINE_CORE_SAVED_H

#include <stddef.h>
#include <stdint.h>

/* In saved states: never renumber. */
enum gw_saved_kind {
    GW_SAVED_GOSSIP = 1,
    GW_SAVED_FEEDBACK,
};

struct gw_section {
    void *data;
    size_t bytes;
};

/* What the state belongs to, which must match on restoring. */
struct gw_saved {
    const char *what; /* "gossip handle", "coder": for messages */
    uint32_t kind;
    uint64_t identity; /* a hash of the settings that give the sections their meaning */
    const struct gw_section *sections;
    size_t section_count;
};

size_t gw_saved_bytes(const struct gw_saved *saved);

/* -EMSGSIZE if there is no room. */
int gw_saved_write(const struct gw_saved *saved, void *state, size_t capacity);

/*
 * Point `payload` at the sections, which lie end to end inside `state`, and change nothing.
 * -EBADMSG if the state is damaged, cut short or of a later version; -EINVAL for other settings.
 */
int gw_saved_check(const struct gw_saved *saved, const void *state, size_t bytes,
                   const void **payload);

/* Fill the sections from a payload that was checked. */
void gw_saved_apply(const struct gw_saved *saved, const void *payload);

/* Check, then apply. After a failure the sections are untouched. */
int gw_saved_read(const struct gw_saved *saved, const void *state, size_t bytes);

#endif
