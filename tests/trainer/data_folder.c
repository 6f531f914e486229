#include "tests/trainer/data_folder.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

const struct dataset_request everything = {.path = ".", .ranks = 1};

int enter_folder(void **state)
{
    const char *temporary = getenv("TMPDIR");
    char *folder;
    assert_true(asprintf(&folder, "%s/gradwire-data-XXXXXX", temporary ? temporary : "/tmp") > 0);
    *state = folder;
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int leave_folder(void **state)
{
    int result = chdir("/") || nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

void save_bytes(const char *name, const void *bytes, size_t size)
{
    FILE *stream = fopen(name, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, size, stream), size);
    assert_int_equal(fclose(stream), 0);
}

void save_repeated(const char *name, const char *head, size_t head_size, const char *unit,
                   size_t unit_size, size_t total)
{
    static char block[1 << 16];
    size_t size = 0;
    for (; size + unit_size <= sizeof block; size += unit_size)
        memcpy(block + size, unit, unit_size);
    gzFile file = gzopen(name, "wb4");
    assert_non_null(file);
    assert_int_equal(gzfwrite(head, 1, head_size, file), head_size);
    for (size_t done = 0; done < total; done += size)
        assert_int_equal(gzfwrite(block, 1, size, file), size);
    assert_int_equal(gzclose(file), Z_OK);
}

void load(struct dataset *data, struct dataset_request request)
{
    struct failure failure;
    if (dataset_load(data, &request, &failure) < 0)
        fail_msg("%s", failure.text);
}

void assert_request_refused(struct dataset_request request, const char *name, const char *cause)
{
    struct dataset data;
    struct failure failure;
    int result = dataset_load(&data, &request, &failure);
    dataset_free(&data);
    if (result == 0)
        fail_msg("accepted, in place of '%s'", cause);
    else if (!strstr(failure.text, name) || !strstr(failure.text, cause))
        fail_msg("'%s' lacks '%s' or '%s'", failure.text, name, cause);
}

void assert_image_equal(struct image_shape image, struct image_shape expected)
{
    assert_int_equal(image.channels, expected.channels);
    assert_int_equal(image.height, expected.height);
    assert_int_equal(image.width, expected.width);
    assert_int_equal(image.channels_last, expected.channels_last);
}

void assert_endless_files_refused(const char *name, unsigned limit_gib)
{
    char limit[32];
    snprintf(limit, sizeof limit, "limit of %u GiB", limit_gib);
    assert_int_equal(truncate(name, ((off_t)limit_gib << 30) + 1), 0);
    assert_request_refused(everything, name, limit);
    assert_int_equal(unlink(name) || symlink("/dev/zero", name), 0);
    assert_request_refused(everything, name, "not a regular file");
    assert_int_equal(unlink(name) || mkfifo(name, 0600), 0);
    assert_request_refused(everything, name, "not a regular file");
    assert_int_equal(unlink(name), 0);
}
