#include "engine/store/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/comm.h"
#include "engine/store/table.h"

#define MAGIC "GWTABLE"

enum {
    FORMAT_VERSION = 1,
    CHECKSUM_BYTES = 16,
};

struct head {
    char magic[sizeof MAGIC];
    uint32_t version;
    uint16_t type, has_sums;
    uint64_t rows, width;
};

static_assert(sizeof(struct head) == 32, "the head has no padding");

static struct head head_of(const gw_table_info *info)
{
    return (struct head){MAGIC,      FORMAT_VERSION, (uint16_t)info->type, info->adagrad != 0,
                         info->rows, info->width};
}

static void begin_checksum(struct gw_table_file *file)
{
    struct head head = head_of(&file->info);
    file->body_read = 0;
    crypto_generichash_init(&file->checksum, NULL, 0, CHECKSUM_BYTES);
    crypto_generichash_update(&file->checksum, (const uint8_t *)&head, sizeof head);
}

void gw_table_file_close(struct gw_table_file *file)
{
    if (file->fd >= 0)
        gw_close_fd(file->fd);
    if (file->temporary[0])
        unlink(file->temporary);
}

/* ---- Reading ---- */

static int cannot_read(const struct gw_table_file *file, int error)
{
    return gw_fail(-error, "cannot read the saved table %.400s: %s; check the path on this rank",
                   file->path, strerror(error));
}

static int refuse(const struct gw_table_file *file, const char *damage)
{
    return gw_fail(-EBADMSG, "the saved table %.400s %s; copy it again, or use an earlier save",
                   file->path, damage);
}

static int read_exactly(const struct gw_table_file *file, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = read(file->fd, (uint8_t *)data + done, bytes - done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return refuse(file, "is cut short");
        else if (errno != EINTR)
            return cannot_read(file, errno);
    }
    return 0;
}

static int read_head(struct gw_table_file *file)
{
    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return cannot_read(file, errno);
    if (!S_ISREG(status.st_mode))
        return gw_fail(-EINVAL, "%.400s is not a plain file; name one that gw_store_save wrote",
                       file->path);
    struct head head;
    int error = read_exactly(file, &head, sizeof head);
    if (error)
        return error;
    if (memcmp(head.magic, MAGIC, sizeof MAGIC) != 0)
        return refuse(file, "does not start as gradwire's tables do");
    if (head.version != FORMAT_VERSION)
        return refuse(file, "is damaged, or from a later release of gradwire");
    if (!gw_table_shape_is_possible(head.rows, head.width, head.type) || head.has_sums > 1)
        return refuse(file, "is damaged: its shape is impossible");

    file->info = (gw_table_info){
        .rows = head.rows, .width = head.width, .type = head.type, .adagrad = head.has_sums};
    const struct gw_table typed = {.type = head.type};
    file->body_bytes = head.rows * head.width *
                       (gw_element_bytes(&typed, GW_PLANE_VALUES) +
                        head.has_sums * gw_element_bytes(&typed, GW_PLANE_SUMS));
    uint64_t bytes = sizeof head + file->body_bytes + CHECKSUM_BYTES;
    if ((uint64_t)status.st_size != bytes)
        return refuse(file,
                      (uint64_t)status.st_size < bytes ? "is cut short" : "goes on past its end");
    return 0;
}

int gw_table_file_open(struct gw_table_file *file, const char *path)
{
    if (!path)
        return gw_fail(-EINVAL, "the path of the saved table is NULL");
    file->path = path;
    file->temporary[0] = '\0';
    /* Opening a pipe would wait for its writer. */
    file->fd = gw_own_fd(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    int error = file->fd < 0 ? cannot_read(file, errno) : read_head(file);
    if (error)
        gw_table_file_close(file);
    else
        begin_checksum(file);
    return error;
}

int gw_table_file_read(struct gw_table_file *file, void *data, size_t bytes)
{
    int error = read_exactly(file, data, bytes);
    file->body_read += bytes;
    if (!error)
        crypto_generichash_update(&file->checksum, data, bytes);
    return error;
}

int gw_table_file_verify(struct gw_table_file *file)
{
    uint8_t stored[CHECKSUM_BYTES], actual[CHECKSUM_BYTES];
    int error = read_exactly(file, stored, sizeof stored);
    if (error)
        return error;
    crypto_generichash_final(&file->checksum, actual, sizeof actual);
    if (memcmp(stored, actual, sizeof stored) != 0)
        return refuse(file, "is damaged: its checksum is wrong");
    begin_checksum(file);
    return lseek(file->fd, sizeof(struct head), SEEK_SET) < 0 ? cannot_read(file, errno) : 0;
}

/* ---- Writing ---- */

static int cannot_write(const struct gw_table_file *file, int error)
{
    bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
    return gw_fail(-error, "cannot save the table to %.400s: %s; %s", file->path, strerror(error),
                   full ? "make room there, or choose another disk"
                        : "check that the folder exists on this rank, and that both are writable");
}

static int write_exactly(const struct gw_table_file *file, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(file->fd, (const uint8_t *)data + done, bytes - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            return cannot_write(file, written == 0 ? EIO : errno);
    }
    return 0;
}

/* The rename would replace a device or a link, where the user means what is behind it. */
static int open_temporary(struct gw_table_file *file)
{
    struct stat old;
    bool exists = stat(file->path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return gw_fail(-EINVAL, "cannot save the table to %.400s; name a plain file", file->path);
    if (exists && access(file->path, W_OK) < 0)
        return cannot_write(file, errno);
    if (!realpath(file->path, file->target))
        snprintf(file->target, sizeof file->target, "%s", file->path);
    char name[sizeof file->temporary];
    if (snprintf(name, sizeof name, "%s.%08" PRIx32 ".part", file->target, randombytes_random()) >=
        (int)sizeof name)
        return cannot_write(file, ENAMETOOLONG);
    file->fd = gw_own_fd(open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file->fd < 0)
        return cannot_write(file, errno);
    memcpy(file->temporary, name, sizeof name);
    /* Some file systems have no modes. */
    if (exists)
        (void)fchmod(file->fd, old.st_mode & ACCESSPERMS);
    return 0;
}

int gw_table_file_create(struct gw_table_file *file, const char *path, const gw_table_info *info)
{
    if (!path || !path[0])
        return gw_fail(-EINVAL, "the path for the saved table is NULL or empty");
    *file = (struct gw_table_file){.path = path, .fd = -1, .info = *info};
    struct head head = head_of(info);
    int error = open_temporary(file);
    if (error || (error = write_exactly(file, &head, sizeof head)))
        gw_table_file_close(file);
    else
        begin_checksum(file);
    return error;
}

int gw_table_file_write(struct gw_table_file *file, const void *data, size_t bytes)
{
    crypto_generichash_update(&file->checksum, data, bytes);
    return write_exactly(file, data, bytes);
}

/* Where a folder cannot be opened or synced, the name is as durable as it can be made. */
static int sync_folder(struct gw_table_file *file)
{
    int folder = open(dirname(file->target), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return 0;
    int error = fsync(folder) < 0 && errno != EINVAL ? cannot_write(file, errno) : 0;
    close(folder);
    return error;
}

int gw_table_file_commit(struct gw_table_file *file)
{
    uint8_t checksum[CHECKSUM_BYTES];
    crypto_generichash_final(&file->checksum, checksum, sizeof checksum);
    int error = write_exactly(file, checksum, sizeof checksum);
    if (error)
        return error;
    if (fsync(file->fd) < 0 || rename(file->temporary, file->target) < 0)
        return cannot_write(file, errno);
    file->temporary[0] = '\0';
    return sync_folder(file);
}
