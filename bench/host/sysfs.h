/*
 * Reads /sys and /proc, or a copy of them under another root. Each function returns a new JSON
 * value, which is null if the file is missing or unreadable.
 */
#ifndef GW_BENCH_HOST_SYSFS_H
#define GW_BENCH_HOST_SYSFS_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct sysfs_folder {
    char path[PATH_MAX];
};

/* `path` must outlive all later calls. Without one, the files are this host's. */
void sysfs_set_root(const char *path);
bool sysfs_is_live(void);

/* The folder at an absolute path under the root, and one inside another. */
struct sysfs_folder sysfs_at(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct sysfs_folder sysfs_in(const struct sysfs_folder *folder, const char *name);

/* For fclose(), or NULL. */
FILE *sysfs_open(const struct sysfs_folder *folder, const char *name);

/* The first line. */
json_t *sysfs_text(const struct sysfs_folder *folder, const char *name);

/* The rest of the first line that starts with `field`, less a colon and blanks. */
json_t *sysfs_field(const struct sysfs_folder *folder, const char *name, const char *field);

/* The decimal or 0x number that those start with. A negative one means "unknown", and is null. */
json_t *sysfs_number(const struct sysfs_folder *folder, const char *name);
json_t *sysfs_field_number(const struct sysfs_folder *folder, const char *name, const char *field);

/* The last part of a link's target. */
json_t *sysfs_link(const struct sysfs_folder *folder, const char *name);

/* The names in a folder, with "eth2" before "eth10". Empty instead of null. */
json_t *sysfs_list(const struct sysfs_folder *folder, const char *name);

#endif
