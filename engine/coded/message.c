/* Coded messages, as docs/protocol.md lays them out: a head, the codec's name, and the shards. */
#include <stdio.h>
#include <string.h>

#include "engine/coded/pass.h"
#include "engine/collective/collective.h"
#include "engine/message/message.h"

#define MAGIC "GWCODED"
/* In place of a shard's length. */
#define POISON UINT32_MAX

enum {
    FORMAT_VERSION = 1,
    LENGTH_BYTES = sizeof(uint32_t),
};

struct head {
    char magic[sizeof MAGIC];
    uint8_t version, type, name_bytes, reserved;
    uint32_t sender;
    uint64_t count;
};

static_assert(sizeof(struct head) == 24, "the head has no padding");
static_assert(GW_CODEC_NAME_MAX <= sizeof((gw_coded_status *)0)->codec, "a status holds any name");

static struct gw_range range_at(size_t offset, size_t shard_elements, size_t count)
{
    return (struct gw_range){offset, gw_min(shard_elements, count - offset)};
}

/* ---- Encoding ---- */

/* Counts on past its capacity, to tell how much is needed. */
struct writer {
    uint8_t *message;
    size_t capacity, bytes;
};

static bool has_room(const struct writer *writer, size_t bytes)
{
    return writer->message && writer->bytes + bytes <= writer->capacity;
}

static void put(struct writer *writer, const void *data, size_t bytes)
{
    if (bytes > 0 && has_room(writer, bytes) && data != writer->message + writer->bytes)
        memcpy(writer->message + writer->bytes, data, bytes);
    writer->bytes += bytes;
}

/* False for poison. */
static bool put_shard(struct writer *writer, const struct gw_pass *pass, struct gw_range range)
{
    const struct gw_workspace *space = &pass->coder->lanes[0];
    struct gw_coding coding = gw_pass_coding(pass, space, range);
    uint8_t *shard = space->spare;
    if (has_room(writer, LENGTH_BYTES + gw_codec_bound(coding.codec, coding.type, range.count)))
        shard = writer->message + writer->bytes + LENGTH_BYTES;
    ptrdiff_t bytes = gw_pass_encode(pass, space, range, shard);
    put(writer, &(uint32_t){bytes < 0 ? POISON : (uint32_t)bytes}, LENGTH_BYTES);
    if (bytes < 0)
        return false;
    put(writer, shard, (size_t)bytes);
    if (pass->feedback && gw_decode(&coding, shard, (size_t)bytes, space->sums))
        gw_pass_keep_undelivered(pass, range, space->sums);
    return true;
}

/* `poison` is empty, or says which shard could not be encoded. */
static void put_message(struct writer *writer, const struct gw_pass *pass, size_t count,
                        gw_dtype type, char poison[GW_REASON_MAX])
{
    const struct gw_codec *codec = &pass->coder->codec;
    int rank = pass->coder->comm->world->rank;
    struct head head = {.magic = MAGIC,
                        .version = FORMAT_VERSION,
                        .type = (uint8_t)type,
                        .name_bytes = (uint8_t)strlen(codec->name),
                        .sender = (uint32_t)rank,
                        .count = count};
    put(writer, &head, sizeof head);
    put(writer, codec->name, head.name_bytes);
    poison[0] = 0;
    size_t shard_elements = gw_coded_shard_elements(codec, pass->type);
    for (size_t offset = 0; offset < count; offset += shard_elements) {
        struct gw_range range = range_at(offset, shard_elements, count);
        if (!put_shard(writer, pass, range) && !poison[0])
            gw_explain_poison(codec, range, rank, poison);
    }
}

static int report(const char *call, const char *poison)
{
    return poison[0] ? gw_fail(-EDOM, "%s failed: %s", call, poison) : 0;
}

static int check_input(const gw_coder *coder, const void *data, size_t count, gw_dtype type)
{
    int error = gw_coder_check(coder);
    if (error || (error = gw_coder_check_tensor(coder, count, type)))
        return error;
    return data || count == 0 ? 0 : gw_fail(-EINVAL, "a buffer of %zu elements is NULL", count);
}

size_t gw_coded_bound(const gw_coder *coder, size_t count, gw_dtype type)
{
    if (gw_coder_check(coder) || gw_coder_check_tensor(coder, count, type))
        return 0;
    const struct gw_codec *codec = &coder->codec;
    enum gw_type on_wire = (enum gw_type)type;
    size_t full = gw_coded_shard_elements(codec, on_wire), rest = count % full;
    return sizeof(struct head) + strlen(codec->name) +
           count / full * (LENGTH_BYTES + gw_codec_bound(codec, on_wire, full)) +
           (rest ? LENGTH_BYTES + gw_codec_bound(codec, on_wire, rest) : 0);
}

int gw_coded_encode(gw_coder *coder, const void *data, size_t count, gw_dtype type, void *message,
                    size_t capacity, size_t *bytes)
{
    int error = check_input(coder, data, count, type);
    if (error)
        return error;
    if (!bytes || (!message && capacity > 0))
        return gw_fail(-EINVAL,
                       "gw_coded_encode needs places for the message and its length, not NULL");
    char poison[GW_REASON_MAX];
    struct writer writer = {message, capacity, 0};
    struct gw_pass pass = gw_pass_begin(coder, data, count, type);
    put_message(&writer, &pass, count, type, poison);
    *bytes = writer.bytes;
    if (writer.bytes > capacity)
        return gw_fail(-EMSGSIZE,
                       "the coded message takes %zu bytes, and the buffer has only %zu; make it as "
                       "large as gw_coded_bound says",
                       writer.bytes, capacity);
    return gw_pass_end(&pass, report("gw_coded_encode", poison));
}

static int grow_outbox(gw_coder *coder, size_t bytes)
{
    if (bytes <= coder->outbox_bytes)
        return 0;
    gw_free(NULL, coder->outbox);
    gw_count_allocation(&coder->comm->world->allocations);
    coder->outbox = gw_alloc(coder->comm, bytes);
    coder->outbox_bytes = coder->outbox ? bytes : 0;
    return coder->outbox ? 0 : -ENOMEM;
}

int gw_coded_send(gw_coder *coder, int peer, uint32_t tag, const void *data, size_t count,
                  gw_dtype type)
{
    int error = check_input(coder, data, count, type);
    if (error)
        return error;
    /* A sparse codec's bound has every element picked, so its outbox goes by what it has needed. */
    size_t bound = gw_coded_bound(coder, count, type);
    size_t wanted = coder->codec.selector == GW_SELECT_ALL ? bound : 0;
    char poison[GW_REASON_MAX];
    struct writer writer;
    struct gw_pass pass;
    do {
        error = grow_outbox(coder, wanted);
        if (error)
            return error;
        writer = (struct writer){coder->outbox, coder->outbox_bytes, 0};
        pass = gw_pass_begin(coder, data, count, type);
        put_message(&writer, &pass, count, type, poison);
        wanted = gw_min(bound, 2 * writer.bytes);
    } while (writer.bytes > writer.capacity);
    error = gw_send(coder->comm, peer, tag, writer.message, writer.bytes);
    if (!error)
        gw_meter_saved(coder->comm, peer, GW_SENT, writer.bytes, count * gw_dtype_size(type));
    return gw_pass_end(&pass, error ? error : report("gw_coded_send", poison));
}

/* ---- Decoding ---- */

struct reader {
    const uint8_t *at;
    size_t left;
    char what[96]; /* the message, in errors */
    struct head head;
    struct gw_codec codec;
};

/* NULL past the end. */
static const uint8_t *take(struct reader *reader, size_t bytes)
{
    if (bytes > reader->left)
        return NULL;
    reader->left -= bytes;
    reader->at += bytes;
    return reader->at - bytes;
}

static int damaged(const struct reader *reader)
{
    return gw_fail(-EBADMSG,
                   "%s is damaged, or coded by a later release; pass it on whole, and run the same "
                   "version of gradwire on all ranks",
                   reader->what);
}

static int read_head(struct reader *reader)
{
    struct head *head = &reader->head;
    if (reader->left < sizeof MAGIC || memcmp(reader->at, MAGIC, sizeof MAGIC) != 0)
        return gw_fail(-EBADMSG,
                       "%s is not coded; receive it with gw_recv, or send it with gw_coded_send",
                       reader->what);
    const uint8_t *bytes = take(reader, sizeof *head);
    if (!bytes)
        return damaged(reader);
    memcpy(head, bytes, sizeof *head);
    char name[GW_CODEC_NAME_MAX] = "", why[GW_CODEC_REASON_MAX];
    bytes = take(reader, head->name_bytes);
    if (head->version != FORMAT_VERSION || head->type >= GW_TYPES || head->reserved != 0 ||
        head->sender > INT32_MAX || head->name_bytes >= sizeof name || !bytes)
        return damaged(reader);
    memcpy(name, bytes, head->name_bytes);
    if (!gw_codec_parse(name, &reader->codec, why) ||
        (reader->codec.lossy && !gw_type_is_float(head->type)))
        return damaged(reader);
    /* So that nobody makes room for a count that the message cannot hold. */
    size_t shard_elements = gw_coded_shard_elements(&reader->codec, head->type);
    return head->count / shard_elements > reader->left / LENGTH_BYTES ? damaged(reader) : 0;
}

static int read_shards(struct reader *reader, struct gw_codec_work *work, uint8_t *data)
{
    struct gw_coding coding = {.codec = &reader->codec, .type = reader->head.type, .work = work};
    size_t shard_elements = gw_coded_shard_elements(coding.codec, coding.type);
    char poison[GW_REASON_MAX] = "";
    for (size_t offset = 0; offset < reader->head.count; offset += shard_elements) {
        struct gw_range range = range_at(offset, shard_elements, reader->head.count);
        uint8_t *out = data + offset * gw_type_size(coding.type);
        const uint8_t *field = take(reader, LENGTH_BYTES);
        if (!field)
            return damaged(reader);
        uint32_t length;
        memcpy(&length, field, sizeof length);
        if (length == POISON && coding.codec->lossy) {
            gw_fill_with_nan(coding.type, out, range.count);
            if (!poison[0])
                gw_explain_poison(coding.codec, range, (int)reader->head.sender, poison);
            continue;
        }
        const uint8_t *shard = length <= GW_PAYLOAD_MAX ? take(reader, length) : NULL;
        coding.count = range.count;
        if (!shard || !gw_decode(&coding, shard, length, out))
            return damaged(reader);
    }
    return reader->left > 0 ? damaged(reader) : report("decoding a message", poison);
}

static int read_message(struct reader *reader, const gw_coder *coder, void *data, size_t capacity,
                        gw_dtype type, gw_coded_status *status)
{
    int error = read_head(reader);
    if (error)
        return error;
    status->count = reader->head.count;
    status->type = reader->head.type;
    memcpy(status->codec, reader->codec.name, sizeof reader->codec.name);
    if (status->type != type)
        return gw_fail(-EPROTO, "%s has elements of %s, not of %s; take it again as that type",
                       reader->what, gw_type_name(status->type), gw_type_name(type));
    if (status->count > capacity)
        return gw_fail(
            -EMSGSIZE,
            "%s has %zu elements, and the buffer only %zu; take it again with a larger one",
            reader->what, status->count, capacity);
    return read_shards(reader, coder->lanes[0].work, data);
}

static int check_output(const gw_coder *coder, const void *data, size_t capacity, gw_dtype type)
{
    int error = gw_coder_check(coder);
    if (error || (error = gw_check_tensor(type, capacity, 1)))
        return error;
    return data || capacity == 0 ? 0
                                 : gw_fail(-EINVAL, "a buffer of %zu elements is NULL", capacity);
}

int gw_coded_decode(gw_coder *coder, const void *message, size_t bytes, void *data, size_t capacity,
                    gw_dtype type, gw_coded_status *status)
{
    gw_coded_status unwanted;
    status = status ? status : &unwanted;
    *status = (gw_coded_status){.message.bytes = bytes};
    int error = check_output(coder, data, capacity, type);
    if (error)
        return error;
    if (!message && bytes > 0)
        return gw_fail(-EINVAL, "the message of %zu bytes is NULL", bytes);
    struct reader reader = {.at = message, .left = bytes, .what = "the message"};
    return read_message(&reader, coder, data, capacity, type, status);
}

int gw_coded_recv(gw_coder *coder, int peer, uint32_t tag, void *data, size_t capacity,
                  gw_dtype type, gw_coded_status *status)
{
    gw_coded_status unwanted;
    status = status ? status : &unwanted;
    *status = (gw_coded_status){0};
    const void *message;
    int error = check_output(coder, data, capacity, type);
    if (error || (error = gw_recv_borrow(coder->comm, peer, tag, &message, &status->message)))
        return error;
    struct reader reader = {.at = message, .left = status->message.bytes};
    snprintf(reader.what, sizeof reader.what, "the message from rank %d with tag %u",
             gw_world_rank(coder->comm, status->message.peer), status->message.tag);
    error = read_message(&reader, coder, data, capacity, type, status);
    if (error && error != -EDOM) {
        gw_message_put_back(coder->comm, message);
        return error;
    }
    gw_meter_saved(coder->comm, status->message.peer, GW_RECEIVED, status->message.bytes,
                   status->count * gw_dtype_size(type));
    gw_release(coder->comm, message);
    return error;
}
