#include "bench/host/sysfs.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/host/facts.h"

static const char *root = "";

void sysfs_set_root(const char *path)
{
    root = path;
}

bool sysfs_is_live(void)
{
    return !*root;
}

struct sysfs_folder sysfs_at(const char *format, ...)
{
    struct sysfs_folder rest, folder;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest.path, sizeof rest.path, format, arguments);
    va_end(arguments);
    snprintf(folder.path, sizeof folder.path, "%s%s", root, rest.path);
    return folder;
}

struct sysfs_folder sysfs_in(const struct sysfs_folder *folder, const char *name)
{
    struct sysfs_folder inner;
    snprintf(inner.path, sizeof inner.path, "%s/%s", folder->path, name);
    return inner;
}

FILE *sysfs_open(const struct sysfs_folder *folder, const char *name)
{
    return fopen(sysfs_in(folder, name).path, "re");
}

json_t *sysfs_field(const struct sysfs_folder *folder, const char *name, const char *field)
{
    FILE *file = sysfs_open(folder, name);
    if (!file)
        return json_null();
    char *line = NULL;
    size_t capacity = 0;
    json_t *value = NULL;
    while (!value && getline(&line, &capacity, file) > 0) {
        if (strncmp(line, field, strlen(field)) != 0)
            continue;
        char *rest = line + strlen(field);
        rest += strspn(rest, *field ? ": \t" : "");
        rest[strcspn(rest, "\n")] = '\0';
        value = fact_from_text(rest);
    }
    free(line);
    fclose(file);
    return value ? value : json_null();
}

json_t *sysfs_text(const struct sysfs_folder *folder, const char *name)
{
    return sysfs_field(folder, name, "");
}

json_t *sysfs_field_number(const struct sysfs_folder *folder, const char *name, const char *field)
{
    json_t *line = sysfs_field(folder, name, field);
    const char *text = json_is_string(line) ? json_string_value(line) : "";
    char *end;
    long long number = strtoll(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    bool known = end != text && number >= 0;
    json_decref(line);
    return known ? json_integer(number) : json_null();
}

json_t *sysfs_number(const struct sysfs_folder *folder, const char *name)
{
    return sysfs_field_number(folder, name, "");
}

json_t *sysfs_link(const struct sysfs_folder *folder, const char *name)
{
    char target[PATH_MAX] = "";
    if (readlink(sysfs_in(folder, name).path, target, sizeof target - 1) <= 0)
        return json_null();
    const char *slash = strrchr(target, '/');
    return fact_from_text(slash ? slash + 1 : target);
}

json_t *sysfs_list(const struct sysfs_folder *folder, const char *name)
{
    json_t *names = json_array();
    struct dirent **entries = NULL;
    int count = scandir(sysfs_in(folder, name).path, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            json_array_append_new(names, fact_from_text(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}
