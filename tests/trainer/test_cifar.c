/* Reading CIFAR-10's binary batches. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/trainer/data_folder.h"

enum {
    IMAGE = 3072,
    RECORD = IMAGE + 1,
    PER_BATCH = 3,
    BATCHES = 5,
};

static uint8_t label_of(size_t sample)
{
    return (uint8_t)(sample * 7 % 10);
}

static uint8_t pixel_of(size_t sample, size_t i)
{
    return (uint8_t)((sample + i) % 251);
}

static void save_batch(const char *name, size_t first, size_t bytes)
{
    uint8_t records[PER_BATCH][RECORD];
    for (size_t sample = 0; sample < PER_BATCH; sample++) {
        records[sample][0] = label_of(first + sample);
        for (size_t i = 0; i < IMAGE; i++)
            records[sample][1 + i] = pixel_of(first + sample, i);
    }
    save_bytes(name, records, bytes);
}

static void save_batches(const char *folder)
{
    char name[64];
    for (size_t batch = 0; batch < BATCHES; batch++) {
        snprintf(name, sizeof name, "%s/data_batch_%zu.bin", folder, batch + 1);
        save_batch(name, batch * PER_BATCH, PER_BATCH * RECORD);
    }
    snprintf(name, sizeof name, "%s/test_batch.bin", folder);
    save_batch(name, 100, PER_BATCH * RECORD);
}

static void assert_samples(const struct samples *samples, size_t first, size_t count)
{
    assert_int_equal(samples->count, count);
    for (size_t sample = 0; sample < count; sample++) {
        assert_int_equal(samples->labels[sample], label_of(first + sample));
        for (size_t i = 0; i < IMAGE; i++)
            assert_int_equal(((uint8_t *)samples->values)[sample * IMAGE + i],
                             pixel_of(first + sample, i));
    }
}

static void assert_good(const char *path, size_t limit)
{
    struct dataset data;
    load(&data, (struct dataset_request){path, .training_limit = limit, .ranks = 1});
    assert_int_equal(data.classes, 10);
    assert_image_equal(data.image, (struct image_shape){3, 32, 32, false});
    assert_samples(&data.training, 0, limit ? limit : BATCHES * PER_BATCH);
    assert_samples(&data.test, 100, PER_BATCH);
    dataset_free(&data);
}

static void reads_the_unpacked_folder_and_the_one_above(void **state)
{
    (void)state;
    assert_int_equal(mkdir("cifar-10-batches-bin", 0700), 0);
    save_batches("cifar-10-batches-bin");
    assert_good(".", 0);
    assert_good("cifar-10-batches-bin", 0);
    assert_good(".", PER_BATCH + 1);
}

static void names_a_missing_batch(void **state)
{
    (void)state;
    const char *names[] = {"data_batch_1.bin", "data_batch_3.bin", "test_batch.bin"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        save_batches(".");
        assert_int_equal(unlink(names[i]), 0);
        assert_request_refused(everything, names[i], "has no file");
    }
}

static void names_a_damaged_batch(void **state)
{
    (void)state;
    const char *name = "data_batch_2.bin";
    save_batches(".");
    save_batch(name, 0, 0);
    assert_request_refused(everything, name, "is empty");
    save_batch(name, 0, 2 * RECORD - 1);
    assert_request_refused(everything, name, "record 2 has 3072 of its 3073 bytes");
    save_bytes(name, (uint8_t[2 * RECORD]){[RECORD] = 10}, 2 * RECORD);
    assert_request_refused(everything, name, "record 2 has the label 10");
}

static void names_the_version_for_python(void **state)
{
    (void)state;
    save_bytes("data_batch_1", "\x80\x02}", 3);
    assert_request_refused(everything, "for Python", "binary version");
}

static void refuses_what_has_no_end(void **state)
{
    (void)state;
    save_batches(".");
    assert_endless_files_refused("data_batch_1.bin", 1);
    save_repeated("data_batch_1.bin.gz", "", 0, "\0", 1, 33 << 20);
    assert_request_refused(everything, "data_batch_1.bin.gz", "more than 200 times its size");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_FOLDER(reads_the_unpacked_folder_and_the_one_above),
        IN_A_FOLDER(names_a_missing_batch),
        IN_A_FOLDER(names_a_damaged_batch),
        IN_A_FOLDER(names_the_version_for_python),
        IN_A_FOLDER(refuses_what_has_no_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
