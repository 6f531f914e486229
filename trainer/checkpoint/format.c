#include "trainer/checkpoint/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trainer/atomic_file.h"

enum {
    VERSION = 1,
    CHECKSUM_BYTES = 16,
};

static const char magic[8] = {'G', 'W', 'C', 'K', 'P', 'T', '\r', '\n'};

/* Every version starts so and ends with the checksum, which tells a later one from damage. */
struct frame {
    char magic[sizeof magic];
    uint32_t version, rank;
    uint64_t file_bytes;
};

struct header {
    struct frame frame;
    uint64_t run, step, previous;
    uint64_t section_bytes[SECTIONS];
};

_Static_assert(sizeof(struct header) == 104, "the header has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are written as they lie");

uint64_t checkpoint_file_bytes(const struct checkpoint *checkpoint)
{
    uint64_t bytes = sizeof(struct header) + CHECKSUM_BYTES;
    for (size_t i = 0; i < SECTIONS; i++)
        bytes += checkpoint->sections[i].bytes;
    return bytes;
}

static void write_and_hash(struct atomic_file *file, crypto_generichash_state *hash,
                           struct section section)
{
    atomic_file_write(file, section.data, section.bytes);
    crypto_generichash_update(hash, section.data, section.bytes);
}

int checkpoint_write(const struct checkpoint *checkpoint, const char *path, struct failure *failure)
{
    struct header header = {
        .frame = {.version = VERSION,
                  .rank = checkpoint->rank,
                  .file_bytes = checkpoint_file_bytes(checkpoint)},
        .run = checkpoint->run,
        .step = checkpoint->step,
        .previous = checkpoint->previous,
    };
    memcpy(header.frame.magic, magic, sizeof magic);
    for (size_t i = 0; i < SECTIONS; i++)
        header.section_bytes[i] = checkpoint->sections[i].bytes;

    struct atomic_file file;
    int result = atomic_file_open(&file, path, failure);
    if (result < 0)
        return result;
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, CHECKSUM_BYTES);
    write_and_hash(&file, &hash, (struct section){&header, sizeof header});
    for (size_t i = 0; i < SECTIONS; i++)
        write_and_hash(&file, &hash, checkpoint->sections[i]);
    uint8_t checksum[CHECKSUM_BYTES];
    crypto_generichash_final(&hash, checksum, sizeof checksum);
    atomic_file_write(&file, checksum, sizeof checksum);
    return atomic_file_commit(&file, failure);
}

int checkpoint_damaged(const char *path, const char *cause, struct failure *failure)
{
    return FAIL(failure, -EBADMSG, "the checkpoint %s is damaged: %s. " CHECKPOINT_REMEDY, path,
                cause);
}

static int cannot_read(const char *path, int error, struct failure *failure)
{
    return FAIL(failure, -error, "cannot read the checkpoint %s: %s. " CHECKPOINT_REMEDY, path,
                strerror(error));
}

static int read_start(int descriptor, void *data, size_t bytes, const char *path,
                      struct failure *failure)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(descriptor, (char *)data + done, bytes - done, (off_t)done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return checkpoint_damaged(path, "it is cut short", failure);
        else if (errno != EINTR)
            return cannot_read(path, errno, failure);
    }
    return 0;
}

/* All that can be refused without reading the whole file. */
static int read_frame(int descriptor, struct frame *frame, const char *path,
                      struct failure *failure)
{
    struct stat status;
    if (fstat(descriptor, &status) < 0)
        return cannot_read(path, errno, failure);
    if (!S_ISREG(status.st_mode))
        return checkpoint_damaged(path, "it is not a plain file", failure);
    int result = read_start(descriptor, frame, sizeof *frame, path, failure);
    if (result < 0)
        return result;

    uint64_t bytes = (uint64_t)status.st_size;
    char cause[128];
    if (memcmp(frame->magic, magic, sizeof magic) != 0)
        snprintf(cause, sizeof cause, "it does not start as a checkpoint does");
    else if (bytes > CHECKPOINT_BYTES_MAX)
        snprintf(cause, sizeof cause, "it is over the limit of %d GiB", CHECKPOINT_GIB_MAX);
    else if (bytes != frame->file_bytes)
        snprintf(cause, sizeof cause, "it has %" PRIu64 " bytes, and its header says %" PRIu64,
                 bytes, frame->file_bytes);
    else if (bytes < sizeof *frame + CHECKSUM_BYTES)
        snprintf(cause, sizeof cause, "it is cut short");
    else
        return 0;
    return checkpoint_damaged(path, cause, failure);
}

static int find_sections(struct checkpoint *checkpoint, size_t bytes, const char *path,
                         struct failure *failure)
{
    struct header header;
    if (bytes < sizeof header)
        return checkpoint_damaged(path, "it is cut short", failure);
    memcpy(&header, checkpoint->memory, sizeof header);
    checkpoint->rank = header.frame.rank;
    checkpoint->run = header.run;
    checkpoint->step = header.step;
    checkpoint->previous = header.previous;

    size_t offset = sizeof header, found = 0;
    for (; found < SECTIONS && header.section_bytes[found] <= bytes - offset; found++) {
        checkpoint->sections[found] =
            (struct section){(char *)checkpoint->memory + offset, header.section_bytes[found]};
        offset += header.section_bytes[found];
    }
    if (found < SECTIONS || offset != bytes)
        return checkpoint_damaged(path, "its sections do not add up to its length", failure);
    return 0;
}

static int read_open_file(struct checkpoint *checkpoint, int descriptor, const char *path,
                          struct failure *failure)
{
    struct frame frame = {0};
    int result = read_frame(descriptor, &frame, path, failure);
    if (result < 0)
        return result;
    uint8_t *bytes = checkpoint->memory = malloc(frame.file_bytes);
    if (!bytes)
        return FAIL_NO_MEMORY(failure, path);
    result = read_start(descriptor, bytes, frame.file_bytes, path, failure);
    if (result < 0)
        return result;

    size_t covered = frame.file_bytes - CHECKSUM_BYTES;
    uint8_t checksum[CHECKSUM_BYTES];
    crypto_generichash(checksum, sizeof checksum, bytes, covered, NULL, 0);
    if (memcmp(checksum, bytes + covered, sizeof checksum) != 0)
        return checkpoint_damaged(path, "its checksum does not match", failure);
    if (frame.version != VERSION)
        return FAIL(failure, -ENOTSUP,
                    "the checkpoint %s has format version %" PRIu32 ", and this gradwire reads "
                    "version %d. Nothing was changed; resume with the release that wrote it",
                    path, frame.version, VERSION);
    return find_sections(checkpoint, covered, path, failure);
}

int checkpoint_read(struct checkpoint *checkpoint, const char *path, struct failure *failure)
{
    *checkpoint = (struct checkpoint){0};
    /* Opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return cannot_read(path, errno, failure);
    int result = read_open_file(checkpoint, descriptor, path, failure);
    close(descriptor);
    return result;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    free(checkpoint->memory);
    *checkpoint = (struct checkpoint){0};
}
