#include "engine/core/saved.h"

#include <assert.h>
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "engine/core/error.h"

#define MAGIC "GWSTATE"

enum {
    FORMAT_VERSION = 1,
    CHECKSUM_BYTES = 16,
};

struct head {
    char magic[sizeof MAGIC];
    uint32_t version, kind;
    uint64_t identity, payload_bytes;
};

static_assert(sizeof(struct head) == 32, "the head has no padding");

enum {
    OVERHEAD = sizeof(struct head) + CHECKSUM_BYTES
};

size_t gw_saved_bytes(const struct gw_saved *saved)
{
    size_t bytes = OVERHEAD;
    for (size_t i = 0; i < saved->section_count; i++)
        bytes += saved->sections[i].bytes;
    return bytes;
}

static void sum_up(const uint8_t *state, size_t bytes, uint8_t checksum[CHECKSUM_BYTES])
{
    crypto_generichash(checksum, CHECKSUM_BYTES, state, bytes - CHECKSUM_BYTES, NULL, 0);
}

int gw_saved_write(const struct gw_saved *saved, void *state, size_t capacity)
{
    size_t bytes = gw_saved_bytes(saved);
    if (capacity < bytes)
        return gw_fail(-EMSGSIZE,
                       "the state of this %s takes %zu bytes, but the buffer has %zu; make it "
                       "larger",
                       saved->what, bytes, capacity);
    if (!state)
        return gw_fail(-EINVAL, "the buffer for the state of this %s is NULL", saved->what);
    struct head head = {MAGIC, FORMAT_VERSION, saved->kind, saved->identity, bytes - OVERHEAD};
    uint8_t *at = mempcpy(state, &head, sizeof head);
    for (size_t i = 0; i < saved->section_count; i++)
        if (saved->sections[i].bytes > 0)
            at = mempcpy(at, saved->sections[i].data, saved->sections[i].bytes);
    sum_up(state, bytes, at);
    return 0;
}

/* NULL if the envelope is whole. */
static const char *damage_to(const uint8_t *state, size_t bytes, struct head *head)
{
    if (bytes < OVERHEAD)
        return "is cut short";
    memcpy(head, state, sizeof *head);
    if (memcmp(head->magic, MAGIC, sizeof MAGIC) != 0)
        return "does not start as gradwire's states do";
    if (head->version > FORMAT_VERSION)
        return "is damaged, or from a later release of gradwire";
    if (head->payload_bytes > bytes - OVERHEAD)
        return "is cut short";
    if (head->payload_bytes < bytes - OVERHEAD)
        return "goes on past its end";
    uint8_t checksum[CHECKSUM_BYTES];
    sum_up(state, bytes, checksum);
    if (memcmp(checksum, state + bytes - CHECKSUM_BYTES, CHECKSUM_BYTES) != 0)
        return "is damaged: its checksum is wrong";
    return NULL;
}

int gw_saved_check(const struct gw_saved *saved, const void *state, size_t bytes,
                   const void **payload)
{
    if (!state && bytes > 0)
        return gw_fail(-EINVAL, "the saved state for this %s is NULL", saved->what);
    struct head head;
    const char *damage = damage_to(state, bytes, &head);
    if (damage)
        return gw_fail(-EBADMSG,
                       "the saved state for this %s %s; pass exactly the bytes that were saved, or "
                       "go back to an earlier state",
                       saved->what, damage);
    if (head.kind != saved->kind)
        return gw_fail(-EINVAL,
                       "the state for this %s was saved from another kind of object; pass its own",
                       saved->what);
    if (head.identity != saved->identity || bytes != gw_saved_bytes(saved))
        return gw_fail(-EINVAL,
                       "the state for this %s was saved by another rank or with other settings; "
                       "open it as it was then, and pass this rank's own state",
                       saved->what);
    *payload = (const uint8_t *)state + sizeof head;
    return 0;
}

void gw_saved_apply(const struct gw_saved *saved, const void *payload)
{
    const uint8_t *at = payload;
    for (size_t i = 0; i < saved->section_count; at += saved->sections[i++].bytes)
        if (saved->sections[i].bytes > 0)
            memcpy(saved->sections[i].data, at, saved->sections[i].bytes);
}

int gw_saved_read(const struct gw_saved *saved, const void *state, size_t bytes)
{
    const void *payload = NULL;
    int error = gw_saved_check(saved, state, bytes, &payload);
    if (!error)
        gw_saved_apply(saved, payload);
    return error;
}
