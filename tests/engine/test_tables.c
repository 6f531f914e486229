/* The files of saved tables, in a job of one rank. The argument is a file of version 1. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <dirent.h>
#include <errno.h>
#include <gradwire/gradwire.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ROWS = 3,
    WIDTH = 2,
    FILE_BYTES = 32 + 2 * sizeof(float[ROWS][WIDTH]) + 16,
};

/* The fixture has these, and sums of 0 and 9 in each row. */
static const float saved_values[ROWS][WIDTH] = {{1, -2}, {0.5F, 4}, {5, -0.25F}};
static const float zeros[ROWS][WIDTH];
static const int64_t ids[ROWS] = {0, 1, 2};

static char fixture[PATH_MAX];
static uint8_t fixture_bytes[FILE_BYTES + 1];

struct bench {
    char folder[32];
    gw_comm *comm;
    gw_store *store;
};

static size_t read_file(const char *path, uint8_t *data, size_t capacity)
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t bytes = fread(data, 1, capacity, file);
    fclose(file);
    return bytes;
}

static void write_file(const char *path, const uint8_t *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

static void assert_is_the_fixture(const char *path)
{
    uint8_t bytes[FILE_BYTES + 1];
    assert_int_equal(read_file(path, bytes, sizeof bytes), FILE_BYTES);
    assert_memory_equal(bytes, fixture_bytes, FILE_BYTES);
}

static void assert_holds(gw_store *store, const char *table, const float expected[ROWS][WIDTH])
{
    float pulled[ROWS][WIDTH];
    assert_int_equal(gw_store_pull(store, &(gw_rows){table, ids, ROWS, WIDTH, GW_F32}, pulled), 0);
    assert_memory_equal(pulled, expected, sizeof pulled);
}

static void assert_fails(int result, int error, const char *text)
{
    assert_int_equal(result, error);
    if (!strstr(gw_last_error(), text))
        fail_msg("\"%s\" lacks \"%s\"", gw_last_error(), text);
}

static void create(gw_store *store, const char *name, uint64_t rows, int adagrad)
{
    gw_table_options options = GW_TABLE_OPTIONS;
    options.name = name;
    options.rows = rows;
    options.width = WIDTH;
    options.adagrad = adagrad;
    assert_int_equal(gw_store_create(store, &options), 0);
}

static int clear_folder(void)
{
    int count = 0;
    DIR *folder = opendir(".");
    assert_non_null(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += unlink(entry->d_name) == 0;
    closedir(folder);
    return count;
}

static int set_up(void **state)
{
    static struct bench bench;
    bench = (struct bench){.folder = "/tmp/gradwire-tables-XXXXXX"};
    assert_non_null(mkdtemp(bench.folder));
    assert_int_equal(chdir(bench.folder), 0);
    assert_int_equal(read_file(fixture, fixture_bytes, sizeof fixture_bytes), FILE_BYTES);
    assert_int_equal(gw_open(NULL, &bench.comm), 0);
    assert_int_equal(gw_store_open(bench.comm, GW_STORE_SERVER | GW_STORE_CLIENT, &bench.store), 0);
    create(bench.store, "weights", ROWS, 1);
    *state = &bench;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    clear_folder();
    return gw_store_close(bench->store) || gw_close(bench->comm) || rmdir(bench->folder);
}

/* With a gradient of 4, a sum of 0 gives a step of the rate, and one of 9 four fifths of it. */
static void assert_steps(gw_store *store, float of_second_column)
{
    const float gradient[ROWS][WIDTH] = {{4, 4}, {4, 4}, {4, 4}};
    gw_rows rows = {"weights", ids, ROWS, WIDTH, GW_F32};
    assert_int_equal(gw_store_push(store, &rows, gradient, GW_UPDATE_ADAGRAD, 5), 0);
    const float s = of_second_column;
    assert_holds(store, "weights",
                 (const float[ROWS][WIDTH]){{-4, -2 - s}, {-4.5F, 4 - s}, {0, -0.25F - s}});
}

static void version_1_is_read_and_written(void **state)
{
    gw_store *store = ((struct bench *)*state)->store;
    gw_table_info info;
    assert_int_equal(gw_store_describe_file(fixture, &info), 0);
    assert_true(info.rows == ROWS && info.width == WIDTH && info.type == GW_F32 && info.adagrad);
    assert_int_equal(gw_store_load(store, "weights", fixture), 0);
    assert_holds(store, "weights", saved_values);
    assert_int_equal(gw_store_save(store, "weights", "again"), 0);
    assert_is_the_fixture("again");
    assert_steps(store, 4);
}

static void sums_are_dropped_or_cleared_where_one_side_has_none(void **state)
{
    gw_store *store = ((struct bench *)*state)->store;
    create(store, "plain", ROWS, 0);
    assert_int_equal(gw_store_load(store, "plain", fixture), 0);
    assert_int_equal(gw_store_save(store, "plain", "plain"), 0);
    assert_int_equal(gw_store_load(store, "weights", fixture), 0);
    assert_int_equal(gw_store_load(store, "weights", "plain"), 0);
    assert_steps(store, 5);
}

static void any_damage_is_refused_by_name_and_changes_nothing(void **state)
{
    gw_store *store = ((struct bench *)*state)->store;
    for (size_t bit = 0; bit < 8 * FILE_BYTES; bit++) {
        fixture_bytes[bit / 8] ^= 1 << bit % 8;
        write_file("flipped", fixture_bytes, FILE_BYTES);
        fixture_bytes[bit / 8] ^= 1 << bit % 8;
        assert_fails(gw_store_load(store, "weights", "flipped"), -EBADMSG, "flipped");
        if (bit / 32 == 2)
            assert_non_null(strstr(gw_last_error(), "later release"));
    }
    for (size_t bytes = 0; bytes < FILE_BYTES; bytes++) {
        write_file("short", fixture_bytes, bytes);
        assert_fails(gw_store_load(store, "weights", "short"), -EBADMSG, "short is cut short");
    }
    write_file("long", fixture_bytes, FILE_BYTES + 1);
    assert_fails(gw_store_load(store, "weights", "long"), -EBADMSG, "long goes on past its end");
    assert_holds(store, "weights", zeros);
}

static void other_shapes_and_paths_are_refused(void **state)
{
    gw_store *store = ((struct bench *)*state)->store;
    create(store, "taller", ROWS + 1, 1);
    assert_fails(gw_store_load(store, "taller", fixture), -EINVAL, "has 3 rows of 2 x f32");
    assert_holds(store, "taller", zeros);
    assert_fails(gw_store_load(store, "none", fixture), -ENOENT, "no table \"none\"");
    assert_fails(gw_store_load(store, "weights", "absent"), -ENOENT, "absent");
    assert_fails(gw_store_save(store, "weights", "absent/file"), -ENOENT, "absent/file");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_fails(gw_store_load(store, "weights", "pipe"), -EINVAL, "plain file");
    assert_fails(gw_store_save(store, "weights", "pipe"), -EINVAL, "plain file");
    assert_fails(gw_store_save(store, "weights", NULL), -EINVAL, "NULL");
    assert_int_equal(clear_folder(), 1);
}

static void a_failed_save_leaves_the_old_file_alone(void **state)
{
    gw_store *store = ((struct bench *)*state)->store;
    write_file("saved", fixture_bytes, FILE_BYTES);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t bytes = 8; bytes < FILE_BYTES; bytes += 20) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, before.rlim_max});
        int result = gw_store_save(store, "weights", "saved");
        setrlimit(RLIMIT_FSIZE, &before);
        assert_fails(result, -EFBIG, "saved");
        assert_is_the_fixture("saved");
    }
    assert_int_equal(clear_folder(), 1);
}

static void saving_keeps_a_link_and_the_mode(void **state)
{
    gw_store *store = ((struct bench *)*state)->store;
    write_file("private", fixture_bytes, 1);
    assert_int_equal(chmod("private", 0600), 0);
    assert_int_equal(symlink("private", "latest"), 0);
    assert_int_equal(gw_store_load(store, "weights", fixture), 0);
    assert_int_equal(gw_store_save(store, "weights", "latest"), 0);
    assert_is_the_fixture("private");
    struct stat status;
    assert_int_equal(stat("private", &status), 0);
    assert_int_equal(status.st_mode & ACCESSPERMS, 0600);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc != 2 || !realpath(argv[1], fixture)) {
        fputs("usage: test_tables FIXTURE\n", stderr);
        return 2;
    }
    setenv("GW_KEY", "tables", 1);
    const struct CMUnitTest tests[] = {
        TEST(version_1_is_read_and_written),
        TEST(sums_are_dropped_or_cleared_where_one_side_has_none),
        TEST(any_damage_is_refused_by_name_and_changes_nothing),
        TEST(other_shapes_and_paths_are_refused),
        TEST(a_failed_save_leaves_the_old_file_alone),
        TEST(saving_keeps_a_link_and_the_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
