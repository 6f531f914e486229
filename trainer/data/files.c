#include "trainer/data/files.h"

#include <dirent.h>
#include <regex.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Names that differ in a pattern's first group belong to different data sets. */
#define IDX_NAME(split, content)                                                                   \
    "^(.*[-_.])?(" split ")[-_.](" content ")[-_.]idx[1-4]?([-_.]ubyte)?(\\.gz)?$"
#define CIFAR_NAME(stem) "^(" stem ")\\.bin(\\.gz)?$"
#define CSV_NAME(stem) "^(" stem ")\\.[ct]sv(\\.gz)?$"
#define WITH_WORD(word) "(.*[-_. ])?(" word ")(ing)?([-_. ].*|set|data)?"

#define CIFAR_FOLDER "cifar-10-batches-bin"

struct search {
    const char *folder;
    regex_t pattern;
    char name[NAME_MAX + 1]; /* the best so far */
    int prefix_length;       /* of the data set's own name in it, as in emnist-digits-train-... */
};

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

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
        return FAIL(failure, -EEXIST,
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
        return "install the package dataset-fashion-mnist, or give --data another folder";
    return "give --data a CSV file, or the unpacked folder with the four IDX files, CIFAR-10's "
           "binary batches or train.csv";
}

static int scan(struct search *search, struct failure *failure)
{
    DIR *listing = opendir(search->folder);
    if (!listing)
        return FAIL(failure, -ENOENT, "cannot open the data folder or file %s: %s; %s",
                    search->folder, strerror(errno), remedy(search->folder));
    int result = 0;
    for (struct dirent *entry; result == 0 && (entry = readdir(listing));)
        result = consider(search, listing, entry->d_name, failure);
    closedir(listing);
    return result;
}

static int join(char path[PATH_MAX], const char *folder, const char *name, struct failure *failure)
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX)
        return 0;
    return FAIL(failure, -ENAMETOOLONG, "the data folder's path is too long; use a shorter one");
}

/* Returns 1 and the path, 0 if no name matches, or a failure: -EEXIST if unrelated names do. */
static int find(const char *folder, const char *pattern, char path[PATH_MAX],
                struct failure *failure)
{
    struct search search = {.folder = folder};
    if (regcomp(&search.pattern, pattern, REG_EXTENDED | REG_ICASE) != 0)
        return FAIL_NO_MEMORY(failure, "the search for data files");
    int result = scan(&search, failure);
    regfree(&search.pattern);
    if (result < 0 || !search.name[0])
        return result;
    result = join(path, folder, search.name, failure);
    return result < 0 ? result : 1;
}

int data_format_of(const char *path, struct failure *failure)
{
    static const char *const patterns[] = {
        [DATA_IDX] = IDX_NAME("train|training|t10k|test", "images|labels"),
        [DATA_CIFAR] = CIFAR_NAME("data_batch_[0-9]+|test_batch"),
        [DATA_CSV] = CSV_NAME(".*"),
    };
    char found[PATH_MAX];
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return DATA_CSV;
    for (int format = DATA_IDX; format <= DATA_CSV; format++) {
        int result = find(path, patterns[format], found, failure);
        if (result != 0)
            return result > 0 || result == -EEXIST ? format : result;
        if (format == DATA_CIFAR && join(found, path, CIFAR_FOLDER, failure) == 0 &&
            is_folder(found))
            return format;
    }
    if (find(path, "^(data_batch_1|cifar-10-batches-py)(\\.mat)?$", found, failure) > 0)
        return FAIL(failure, -EINVAL,
                    "%s holds CIFAR-10 for Python or Matlab; download its binary version", path);
    return FAIL(failure, -ENOENT, "%s holds no data set; %s", path, remedy(path));
}

int data_find_idx(const char *folder, enum data_split split, enum data_content content,
                  char path[PATH_MAX], struct failure *failure)
{
    static const struct {
        const char *usual, *pattern;
    } names[DATA_SPLITS][2] = {
        {{"train-images-idx3-ubyte", IDX_NAME("train|training", "images")},
         {"train-labels-idx1-ubyte", IDX_NAME("train|training", "labels")}},
        {{"t10k-images-idx3-ubyte", IDX_NAME("t10k|test", "images")},
         {"t10k-labels-idx1-ubyte", IDX_NAME("t10k|test", "labels")}},
    };
    int result = find(folder, names[split][content].pattern, path, failure);
    if (result == 0)
        return FAIL(failure, -ENOENT,
                    "%s has no file %s, with or without .gz; it needs all four IDX files", folder,
                    names[split][content].usual);
    return result < 0 ? result : 0;
}

static int find_batch(const char *folder, int batch, char path[PATH_MAX], struct failure *failure)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, CIFAR_NAME("data_batch_%d"), batch);
    return find(folder, batch ? pattern : CIFAR_NAME("test_batch"), path, failure);
}

int data_find_cifar(const char *folder, int batch, char path[PATH_MAX], struct failure *failure)
{
    char inner[PATH_MAX];
    if (join(inner, folder, CIFAR_FOLDER, failure) == 0 && is_folder(inner))
        folder = inner;
    int result = find_batch(folder, batch, path, failure);
    if (result != 0)
        return result;
    if (batch == 0)
        return FAIL(failure, -ENOENT, "%s has no file test_batch.bin; unpack the archive again",
                    folder);

    bool missed = batch == 1;
    for (int later = batch + 1; !missed && later <= CIFAR_BATCHES_MAX; later++)
        missed = find_batch(folder, later, path, failure) > 0;
    if (missed)
        return FAIL(failure, -ENOENT, "%s has no file data_batch_%d.bin; unpack the archive again",
                    folder, batch);
    return 0;
}

/* The plain name goes first: beside train.csv, a train_old.csv is no rival. */
static int find_either(const char *folder, const char *plain, const char *pattern,
                       char path[PATH_MAX], struct failure *failure)
{
    int result = find(folder, plain, path, failure);
    return result != 0 ? result : find(folder, pattern, path, failure);
}

int data_find_csv(const char *path, char paths[DATA_SPLITS][PATH_MAX], struct failure *failure)
{
    char *training = paths[DATA_TRAINING], *test = paths[DATA_TEST];
    snprintf(training, PATH_MAX, "%s", path);
    test[0] = '\0';
    if (!is_folder(path))
        return 0;

    int result =
        find_either(path, CSV_NAME("train"), CSV_NAME(WITH_WORD("train")), training, failure);
    if (result > 0)
        result = find_either(path, CSV_NAME("test"), CSV_NAME(WITH_WORD("test")), test, failure);
    else if (result == 0 && find(path, CSV_NAME(".*"), training, failure) <= 0)
        return FAIL(failure, -EINVAL,
                    "%s holds several CSV files and no train.csv; give --data one of them, or name "
                    "them train.csv and test.csv",
                    path);
    if (strcmp(training, test) == 0) /* as in train_and_test.csv */
        test[0] = '\0';
    return result < 0 ? result : 0;
}
