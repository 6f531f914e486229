/* The file of a saved table, as docs/protocol.md lays it out: a head, a body and a checksum. */
#ifndef GW_ENGINE_STORE_FILE_H
#define GW_ENGINE_STORE_FILE_H

#include <gradwire/gradwire.h>
#include <limits.h>
#include <sodium.h>

struct gw_table_file {
    crypto_generichash_state checksum;
    const char *path;
    int fd;
    gw_table_info info;
    uint64_t body_bytes, body_read;
    /* While it is written. */
    char target[PATH_MAX], temporary[PATH_MAX];
};

/* Errors name the path. After a failure to open or create there is nothing to close. */

/* Checks the head and the length, and stands at the start of the body. */
int gw_table_file_open(struct gw_table_file *file, const char *path);
int gw_table_file_read(struct gw_table_file *file, void *data, size_t bytes);
/* At the end of the body: compare the checksum, and go back to its start. */
int gw_table_file_verify(struct gw_table_file *file);

/* Writes the head, under a temporary name. */
int gw_table_file_create(struct gw_table_file *file, const char *path, const gw_table_info *info);
int gw_table_file_write(struct gw_table_file *file, const void *data, size_t bytes);
/* At the end of the body: make the file durable, and give it its name. */
int gw_table_file_commit(struct gw_table_file *file);

/* Removes a new file that was not committed. */
void gw_table_file_close(struct gw_table_file *file);

#endif
