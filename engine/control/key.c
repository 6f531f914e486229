#include "engine/control/key.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/config.h"
#include "engine/core/error.h"

enum {
    SECRET_MAX = 4096,
    KEY_PATH_MAX = PATH_MAX + 16,
};

static int unusable(const char *what, const char *path)
{
    return gw_fail(-errno, "cannot %s %.300s: %s; repair that, or set GW_KEY to a secret", what,
                   path, strerror(errno));
}

static int find_config_folder(char folder[PATH_MAX])
{
    const char *config = getenv("XDG_CONFIG_HOME");
    if (config && *config == '/') {
        snprintf(folder, PATH_MAX, "%s", config);
        return 0;
    }
    const char *home = getenv("HOME");
    char strings[4096];
    struct passwd entry, *found = NULL;
    if ((!home || !*home) && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found) == 0)
        home = found ? found->pw_dir : NULL;
    if (!home || !*home)
        return gw_fail(-ENOENT, "there is no home folder to keep a key in; set GW_KEY to a secret");
    snprintf(folder, PATH_MAX, "%s/.config", home);
    return 0;
}

/* Many ranks may do this at once, also over NFS: link() lets exactly one whole file win. */
static int create_key_file(const char *path)
{
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return unusable("create the key file", path);
    uint8_t secret[GW_KEY_BYTES];
    char line[2 * sizeof secret + 1];
    randombytes_buf(secret, sizeof secret);
    sodium_bin2hex(line, sizeof line, secret, sizeof secret);
    line[sizeof line - 1] = '\n';
    errno = ENOSPC;
    bool made = write(fd, line, sizeof line) == sizeof line && fsync(fd) == 0 &&
                (link(draft, path) == 0 || errno == EEXIST);
    int error = made ? 0 : unusable("write the key file", path);
    close(fd);
    unlink(draft);
    sodium_memzero(secret, sizeof secret);
    sodium_memzero(line, sizeof line);
    return error;
}

static int key_from_file(int fd, const char *path, struct gw_key *key)
{
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size > SECRET_MAX)
        return gw_fail(-EINVAL, "%.300s is not a key file; remove it to get a new key", path);
    if (status.st_mode & (S_IRWXG | S_IRWXO))
        return gw_fail(-EACCES, "other users have access to the key file; run chmod 600 %.300s",
                       path);
    char secret[SECRET_MAX];
    ssize_t bytes = read(fd, secret, sizeof secret);
    if (bytes < 0)
        return unusable("read the key file", path);
    /* So that GW_KEY=$(cat key) is the same key, whatever an editor put at the end. */
    while (bytes > 0 && (secret[bytes - 1] == '\n' || secret[bytes - 1] == '\r'))
        bytes--;
    if (bytes == 0)
        return gw_fail(-EINVAL, "the key file %.300s is empty; remove it to get a new key", path);
    *key = gw_key_derive(NULL, secret, (size_t)bytes);
    sodium_memzero(secret, sizeof secret);
    return 0;
}

static int find_key_file(char folder[PATH_MAX], char path[KEY_PATH_MAX])
{
    int error = find_config_folder(folder);
    if (!error)
        snprintf(path, KEY_PATH_MAX, "%s/gradwire/key", folder);
    return error;
}

static int read_key_file(const char *path, struct gw_key *key)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return unusable("open the key file", path);
    int error = key_from_file(fd, path, key);
    close(fd);
    return error;
}

static bool is_missing(const char *path)
{
    return stat(path, &(struct stat){0}) != 0 && errno == ENOENT;
}

static int load_key_file(struct gw_key *key)
{
    char folder[PATH_MAX], path[KEY_PATH_MAX];
    int error = find_key_file(folder, path);
    if (!error && is_missing(path)) {
        char own_folder[sizeof path];
        snprintf(own_folder, sizeof own_folder, "%s/gradwire", folder);
        mkdir(folder, 0700);
        mkdir(own_folder, 0700);
        error = create_key_file(path);
    }
    return error ? error : read_key_file(path, key);
}

int gw_key_describe(const gw_config *settings, char *source, size_t capacity)
{
    snprintf(source, capacity, "GW_KEY");
    if (*gw_config_text(settings, "GW_KEY"))
        return 0;
    char folder[PATH_MAX], path[KEY_PATH_MAX];
    int error = find_key_file(folder, path);
    if (error)
        return error;
    bool missing = is_missing(path);
    snprintf(source, capacity, "%.300s%s", path, missing ? ", which the first job makes" : "");
    struct gw_key key;
    error = missing ? 0 : read_key_file(path, &key);
    sodium_memzero(&key, sizeof key);
    return error;
}

int gw_key_load(const gw_config *settings, struct gw_key *key)
{
    const char *secret = gw_config_text(settings, "GW_KEY");
    const char *job = gw_config_text(settings, "GW_JOB");
    int error = 0;
    if (*secret)
        *key = gw_key_derive(NULL, secret, strlen(secret));
    else
        error = load_key_file(key);
    if (!error)
        *key = gw_key_derive(key, job, strlen(job));
    return error;
}
