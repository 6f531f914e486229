#include "trainer/data/files.h"

#include <dirent.h>
#include <regex.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static const struct {
    const char *usual, *pattern;
} splits[] = {[DATA_TRAINING] = {"train", "train|training"}, [DATA_TEST] = {"t10k", "t10k|test"}},
  contents[] = {
      [DATA_IMAGES] = {"images-idx3", "images"}, [DATA_LABELS] = {"labels-idx1", "labels"}};

struct search {
    const char *folder;
    regex_t pattern;
    char name[NAME_MAX + 1]; /* the best so far */
    int prefix_length;       /* of the data set's own name in it, as in emnist-digits-train-... */
};

static bool is_gzipped(const char *name)
{
    const char *extension = strrchr(name, '.');
    return extension && strcasecmp(extension, ".gz") == 0;
}

/* Of two spellings, the unpacked one is quicker to read. Ties go the same way on every host. */
static bool is_better(const char *name, const char *other)
{
    if (is_gzipped(name) != is_gzipped(other))
        return is_gzipped(other);
    return strcmp(name, other) < 0;
}

static int consider(struct search *search, DIR *listing, const char *name, struct failure *failure)
{
    regmatch_t match[2];
    struct stat status;
    if (name[0] == '.' || regexec(&search->pattern, name, 2, match, 0) != 0)
        return 0;
    /* Some archives unpack each file into a folder of its name. */
    if (fstatat(dirfd(listing), name, &status, 0) == 0 && S_ISDIR(status.st_mode))
        return 0;

    int prefix_length = match[1].rm_eo - match[1].rm_so;
    if (search->name[0] && (prefix_length != search->prefix_length ||
                            strncasecmp(name, search->name, (size_t)prefix_length) != 0))
        return FAIL(failure, -EINVAL,
                    "%s holds more than one data set (%s and %s); give each a folder of its own",
                    search->folder, search->name, name);
    if (!search->name[0] || is_better(name, search->name))
        snprintf(search->name, sizeof search->name, "%s", name);
    search->prefix_length = prefix_length;
    return 0;
}

static const char *remedy(const char *folder)
{
    if (strcmp(folder, DATA_DEFAULT_FOLDER) == 0)
        return "install the package dataset-fashion-mnist, or give --data a folder of IDX files";
    return "give --data the folder that holds the four IDX files";
}

static int scan(struct search *search, struct failure *failure)
{
    DIR *listing = opendir(search->folder);
    if (!listing)
        return FAIL(failure, -ENOENT, "cannot open the data folder %s: %s; %s", search->folder,
                    strerror(errno), remedy(search->folder));
    int result = 0;
    for (struct dirent *entry; result == 0 && (entry = readdir(listing));)
        result = consider(search, listing, entry->d_name, failure);
    closedir(listing);
    return result;
}

int data_file_find(const char *folder, enum data_split split, enum data_content content,
                   char path[PATH_MAX], struct failure *failure)
{
    struct search search = {.folder = folder};
    char pattern[128];
    snprintf(pattern, sizeof pattern, "^(.*[-_.])?(%s)[-_.]%s[-_.]idx[1-4]?([-_.]ubyte)?(\\.gz)?$",
             splits[split].pattern, contents[content].pattern);
    if (regcomp(&search.pattern, pattern, REG_EXTENDED | REG_ICASE) != 0)
        return FAIL_NO_MEMORY(failure, "the search for data files");
    int result = scan(&search, failure);
    regfree(&search.pattern);
    if (result < 0)
        return result;

    if (!search.name[0])
        return FAIL(failure, -ENOENT, "%s has no file %s-%s-ubyte, with or without .gz; %s", folder,
                    splits[split].usual, contents[content].usual, remedy(folder));
    if (snprintf(path, PATH_MAX, "%s/%s", folder, search.name) >= PATH_MAX)
        return FAIL(failure, -ENAMETOOLONG,
                    "the data folder's path is too long; use a shorter one");
    return 0;
}
