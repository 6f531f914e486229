/* Reading IDX files: good files in every spelling, damaged ones, and the shares of the ranks. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/trainer/data_folder.h"

#define IMAGES "train-images-idx3-ubyte"
#define LABELS "train-labels-idx1-ubyte"
#define TEST_IMAGES "t10k-images-idx3-ubyte"
#define TEST_LABELS "t10k-labels-idx1-ubyte"

enum {
    TRAINING = 23,
    TEST = 5,
    FEATURES = 6,
    CLASSES = 3,
};

struct content {
    uint8_t bytes[512];
    size_t size;
};

/* Sample i has the bytes 10 i, 10 i + 1, ... and the label i mod 3. */
static struct content images(uint8_t count)
{
    struct content file = {{0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, 2, 0, 0, 0, 3}, 16};
    for (int i = 0; i < count * FEATURES; i++)
        file.bytes[file.size++] = (uint8_t)(i / FEATURES * 10 + i % FEATURES);
    return file;
}

static struct content labels(uint8_t count)
{
    struct content file = {{0, 0, 8, 1, 0, 0, 0, count}, 8};
    for (int i = 0; i < count; i++)
        file.bytes[file.size++] = (uint8_t)(i % CLASSES);
    return file;
}

static struct content changed(struct content file, size_t at, uint8_t byte)
{
    file.bytes[at] = byte;
    return file;
}

static struct content resized(struct content file, size_t size)
{
    file.size = size;
    return file;
}

static struct content gzipped(struct content file)
{
    struct content packed = {0};
    z_stream stream = {.next_in = file.bytes,
                       .avail_in = (unsigned)file.size,
                       .next_out = packed.bytes,
                       .avail_out = sizeof packed.bytes};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    packed.size = stream.total_out;
    deflateEnd(&stream);
    return packed;
}

static void save(const char *name, struct content file)
{
    save_bytes(name, file.bytes, file.size);
}

static void save_good_files(void)
{
    save(IMAGES, images(TRAINING));
    save(LABELS, labels(TRAINING));
    save(TEST_IMAGES, images(TEST));
    save(TEST_LABELS, labels(TEST));
}

static int enter_good_folder(void **state)
{
    enter_folder(state);
    save_good_files();
    return 0;
}

static void assert_good(void)
{
    struct dataset data;
    load(&data, everything);
    assert_int_equal(data.features, FEATURES);
    assert_int_equal(data.classes, CLASSES);
    assert_int_equal(data.training.count, TRAINING);
    assert_int_equal(data.test.count, TEST);
    assert_memory_equal(data.training.values, images(TRAINING).bytes + 16, TRAINING * FEATURES);
    assert_memory_equal(data.training.labels, labels(TRAINING).bytes + 8, TRAINING);
    assert_memory_equal(data.test.values, images(TEST).bytes + 16, TEST * FEATURES);
    assert_memory_equal(data.test.labels, labels(TEST).bytes + 8, TEST);
    dataset_free(&data);
}

static void assert_refused(const char *name, struct content file, const char *cause)
{
    save(name, file);
    assert_request_refused(everything, name, cause);
    save_good_files();
}

static void reads_plain_and_gzipped_files_whatever_their_name_says(void **state)
{
    (void)state;
    assert_good();
    save(IMAGES, gzipped(images(TRAINING)));
    assert_int_equal(rename(LABELS, LABELS ".gz"), 0);
    assert_good();
    save(LABELS ".gz", gzipped(labels(TRAINING)));
    assert_good();
}

static void finds_the_usual_spellings(void **state)
{
    (void)state;
    const char *names[] = {
        TEST_IMAGES,
        "t10k-images.idx3-ubyte",
        "T10K-IMAGES-IDX3-UBYTE.GZ",
        "test_images_idx3_ubyte.gz",
        "test-images.idx",
        "emnist-digits-test-images-idx3-ubyte.gz",
    };
    for (size_t i = 1; i < sizeof names / sizeof names[0]; i++) {
        assert_int_equal(rename(names[i - 1], names[i]), 0);
        assert_good();
    }
}

static void passes_over_what_unpacking_leaves_behind(void **state)
{
    (void)state;
    assert_int_equal(rename(IMAGES, "train-images.idx3-ubyte"), 0);
    assert_int_equal(mkdir(IMAGES, 0700), 0);
    save("._" LABELS, labels(1));
    save(LABELS ".gz", labels(1));
    assert_good();
}

static void names_what_is_missing_or_ambiguous(void **state)
{
    (void)state;
    assert_request_refused((struct dataset_request){.path = "no\nwhere", .ranks = 1}, "no?where",
                           "No such file");
    assert_request_refused((struct dataset_request){.path = IMAGES, .ranks = 1}, IMAGES,
                           "give --data the folder");
    assert_int_equal(unlink(TEST_LABELS), 0);
    assert_request_refused(everything, TEST_LABELS, "has no file");
    assert_int_equal(symlink("gone", TEST_LABELS), 0);
    assert_request_refused(everything, TEST_LABELS, "cannot open");
    save("letters-" IMAGES, images(TRAINING));
    assert_request_refused(everything, "letters-" IMAGES, "more than one data set");
}

static void checks_every_header_field(void **state)
{
    (void)state;
    struct content good = images(TRAINING);
    assert_refused(IMAGES, resized(good, 0), "is empty");
    assert_refused(IMAGES, changed(good, 0, '<'), "not an IDX file");
    assert_refused(IMAGES, changed(good, 1, 1), "not an IDX file");
    assert_refused(IMAGES, changed(good, 2, 0x0d), "element type 0x0d");
    assert_refused(IMAGES, changed(good, 3, 0), "0 dimensions");
    assert_refused(IMAGES, changed(good, 3, 200), "200 dimensions");
    assert_refused(IMAGES, changed(good, 7, 0), "dimension 1 has size 0");
    assert_refused(IMAGES, changed(good, 15, 0), "dimension 3 has size 0");
    assert_refused(IMAGES, changed(good, 4, 0xff), "beyond the limit");
    assert_refused(IMAGES, changed(good, 8, 0xff), "beyond the limit");
    assert_refused(IMAGES, changed(changed(good, 10, 8), 14, 8), "beyond the limit");
    assert_refused(IMAGES, gzipped(changed(good, 4, 0x0f)), "cannot hold");
    assert_refused(IMAGES, gzipped(gzipped(good)), "gzipped twice");
}

static void refuses_a_file_cut_at_any_byte(void **state)
{
    (void)state;
    struct content plain = images(TEST), packed = gzipped(plain);
    for (size_t size = 1; size < plain.size; size++) {
        assert_refused(TEST_IMAGES, resized(plain, size), "cut short");
        assert_refused(TEST_IMAGES, gzipped(resized(plain, size)), "cut short");
    }
    for (size_t size = 1; size < packed.size; size++)
        assert_refused(TEST_IMAGES, resized(packed, size), "cut short");
}

static void refuses_extra_bytes_and_a_bad_checksum(void **state)
{
    (void)state;
    struct content plain = labels(TRAINING), packed = gzipped(plain);
    assert_refused(LABELS, resized(plain, plain.size + 1), "goes on after the 23 items");
    assert_refused(LABELS, gzipped(resized(plain, plain.size + 1)), "goes on after the 23 items");
    packed.bytes[packed.size - 8] ^= 1;
    assert_refused(LABELS, packed, "damaged gzip data");
}

static void checks_that_the_files_belong_together(void **state)
{
    (void)state;
    assert_refused(IMAGES, labels(TRAINING), "holds no images");
    assert_refused(LABELS, images(TRAINING), "6 bytes per label");
    assert_refused(LABELS, labels(TRAINING - 1), "23 images but");
    assert_refused(TEST_IMAGES, resized(changed(images(TEST), 11, 1), 16 + TEST * 3),
                   "images of 3 bytes");
    assert_refused(TEST_LABELS, changed(labels(TEST), 8 + 3, CLASSES), "sample 4 has the label 3");
    struct content one_class = labels(TRAINING);
    memset(one_class.bytes + 8, 2, TRAINING);
    assert_refused(LABELS, one_class, "two classes or more");
}

static void assert_image(struct content file, struct image_shape expected)
{
    struct dataset data;
    save(IMAGES, file);
    load(&data, everything);
    assert_image_equal(data.image, expected);
    dataset_free(&data);
}

static struct content with_three_sizes(uint8_t first, uint8_t second, uint8_t third)
{
    return (struct content){
        {0, 0, 8, 4, 0, 0, 0, TRAINING, 0, 0, 0, first, 0, 0, 0, second, 0, 0, 0, third},
        20 + TRAINING * FEATURES};
}

static void the_sizes_give_the_shape_of_an_image(void **state)
{
    (void)state;
    assert_image(images(TRAINING), (struct image_shape){1, 2, 3, false});
    assert_image(with_three_sizes(1, 2, 3), (struct image_shape){1, 2, 3, false});
    assert_image(with_three_sizes(3, 2, 1), (struct image_shape){1, 3, 2, true});
}

static void refuses_what_has_no_end(void **state)
{
    (void)state;
    assert_refused(IMAGES, changed(changed(images(TRAINING), 4, 8), 10, 1), "limit of 16 GiB");
    assert_endless_files_refused(IMAGES, 16);
    /* A header that promises 33 * 2^20 labels, and keeps its word. */
    save_repeated(LABELS, "\0\0\10\1\2\20\0\0", 8, "\0", 1, 33 << 20);
    save_repeated(IMAGES, "\0\0\10\2\2\20\0\0\0\0\0\1", 12, "\0", 1, 33 << 20);
    assert_request_refused(everything, LABELS, "more than 200 times its size");
}

static void mark_share(const struct samples *samples, int ranks, int *seen)
{
    size_t least = samples->total / (size_t)ranks;
    assert_in_range(samples->count, least, least + 1);
    for (size_t i = 0; i < samples->count; i++) {
        int sample = ((uint8_t *)samples->values)[i * FEATURES] / 10;
        assert_int_equal(samples->labels[i], sample % CLASSES);
        seen[sample]++;
    }
}

static void every_sample_goes_to_one_rank(void **state)
{
    (void)state;
    for (int ranks = 1; ranks <= TRAINING; ranks++) {
        int training[TRAINING] = {0}, test[TRAINING] = {0};
        for (int rank = 0; rank < ranks; rank++) {
            struct dataset data;
            load(&data, (struct dataset_request){.path = ".", .rank = rank, .ranks = ranks});
            mark_share(&data.training, ranks, training);
            mark_share(&data.test, ranks, test);
            dataset_free(&data);
        }
        for (int i = 0; i < TRAINING; i++) {
            assert_int_equal(training[i], 1);
            assert_int_equal(test[i], i < TEST);
        }
    }
    assert_request_refused((struct dataset_request){.path = ".", .ranks = TRAINING + 1}, "24 ranks",
                           "23 training samples");
}

static void limits_keep_the_first_samples_and_all_classes(void **state)
{
    (void)state;
    struct dataset data;
    load(&data, (struct dataset_request){".", .training_limit = 2, .test_limit = 99, .ranks = 1});
    assert_int_equal(data.training.total, 2);
    assert_int_equal(data.test.total, TEST);
    assert_int_equal(data.classes, CLASSES);
    assert_memory_equal(data.training.values, images(2).bytes + 16, 2 * FEATURES);
    dataset_free(&data);
}

static void inputs_have_mean_0_and_variance_1(void **state)
{
    (void)state;
    struct dataset data;
    load(&data, everything);
    double sums[FEATURES] = {0}, squares = 0;
    for (size_t sample = 0; sample < TRAINING; sample++) {
        float inputs[FEATURES];
        dataset_inputs(&data, &data.training, sample, inputs);
        for (size_t i = 0; i < FEATURES; i++) {
            sums[i] += inputs[i];
            squares += inputs[i] * inputs[i];
        }
    }
    for (size_t i = 0; i < FEATURES; i++)
        assert_true(fabs(sums[i]) < 1e-4);
    assert_true(fabs(squares / (TRAINING * FEATURES) - 1) < 1e-5);
    dataset_free(&data);
}

#define WITH_GOOD_FILES(test) cmocka_unit_test_setup_teardown(test, enter_good_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GOOD_FILES(reads_plain_and_gzipped_files_whatever_their_name_says),
        WITH_GOOD_FILES(finds_the_usual_spellings),
        WITH_GOOD_FILES(passes_over_what_unpacking_leaves_behind),
        WITH_GOOD_FILES(names_what_is_missing_or_ambiguous),
        WITH_GOOD_FILES(checks_every_header_field),
        WITH_GOOD_FILES(refuses_a_file_cut_at_any_byte),
        WITH_GOOD_FILES(refuses_extra_bytes_and_a_bad_checksum),
        WITH_GOOD_FILES(checks_that_the_files_belong_together),
        WITH_GOOD_FILES(the_sizes_give_the_shape_of_an_image),
        WITH_GOOD_FILES(refuses_what_has_no_end),
        WITH_GOOD_FILES(every_sample_goes_to_one_rank),
        WITH_GOOD_FILES(limits_keep_the_first_samples_and_all_classes),
        WITH_GOOD_FILES(inputs_have_mean_0_and_variance_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
