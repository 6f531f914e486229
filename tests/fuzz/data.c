/* The trainer's data sets. The target packs files itself, so that gzip's CRC is right. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/fuzz/fuzz.h"
#include "trainer/data/client_map.h"
#include "trainer/data/dataset.h"

/* An input's first byte. */
enum {
    RANKS_MASK = 3,
    PARTITION_SHIFT = 2,
    PACKED = 1 << 4,
    PACKED_AND_CUT = 1 << 5,
    LIMITED = 1 << 6,
};

enum {
    CIFAR_RECORD_BYTES = 1 + 3 * 32 * 32
};

static void write_data(const char *path, struct fuzz_input content, unsigned options)
{
    if (!(options & PACKED)) {
        fuzz_write_file(path, content.data, content.bytes);
        return;
    }
    gzFile file = gzopen(path, "wb1");
    FUZZ_CHECK(file && gzfwrite(content.data, 1, content.bytes, file) == content.bytes &&
               gzclose(file) == Z_OK);
    if (options & PACKED_AND_CUT)
        FUZZ_CHECK(truncate(path, (off_t)fuzz_read_file(path).bytes - 9) == 0);
}

static void check_samples(const struct dataset *data, const struct samples *samples)
{
    float *inputs = fuzz_alloc(data->features * sizeof *inputs);
    FUZZ_CHECK(samples->count <= samples->total);
    for (size_t i = 0; i < samples->count; i++) {
        FUZZ_CHECK(samples->labels[i] < data->classes);
        dataset_inputs(data, samples, i, inputs);
        /* A test sample may lie any distance from those that set the scale. */
        for (size_t j = 0; j < data->features; j++)
            FUZZ_CHECK(samples == &data->test ? !isnan(inputs[j]) : isfinite(inputs[j]));
    }
}

static bool load(const char *path, unsigned options, const char *label_column)
{
    static const struct partition partitions[] = {
        {PARTITION_IID, 0, NULL, false},
        {PARTITION_BY_LABEL, 0, NULL, false},
        {PARTITION_DIRICHLET, 0.001, NULL, false},
        {PARTITION_DIRICHLET, 5, NULL, false},
    };
    struct dataset_request request = {
        .path = path,
        .training_limit = options & LIMITED ? 3 : 0,
        .test_limit = options & LIMITED ? 1 : 0,
        .ranks = 1 + (int)(options & RANKS_MASK),
        .partition = partitions[(options >> PARTITION_SHIFT) % FUZZ_COUNT(partitions)],
        .label_column = label_column,
    };
    struct dataset data;
    struct failure failure = {""};
    bool loaded = dataset_load(&data, &request, &failure) == 0;
    fuzz_check_message(loaded ? data.origin : failure.text);
    if (loaded) {
        FUZZ_CHECK(data.features > 0 && data.classes >= 2);
        FUZZ_CHECK(data.training.count > 0 && data.test.total > 0);
        check_samples(&data, &data.training);
        check_samples(&data, &data.test);
        for (size_t i = 0; data.class_names && i < data.classes; i++)
            FUZZ_CHECK(data.class_names[i]);
    }
    dataset_free(&data);
    return loaded;
}

/* ---- IDX ---- */

static bool run_idx(struct fuzz_input *input)
{
    static const char *const paths[] = {"idx/train-images-idx3-ubyte",
                                        "idx/train-labels-idx1-ubyte", "idx/t10k-images-idx3-ubyte",
                                        "idx/t10k-labels-idx1-ubyte"};
    unsigned options = fuzz_number(input, 1);
    fuzz_clear_folder("idx");
    for (size_t i = 0; i < FUZZ_COUNT(paths); i++)
        write_data(paths[i], fuzz_piece(input), options);
    return load("idx", options, NULL);
}

/* The first dimension has `items`, and the others 2. */
static void put_idx(uint8_t dimensions, uint8_t items)
{
    uint8_t file[128] = {0, 0, 8, dimensions};
    size_t start = 4 + 4 * (size_t)dimensions, bytes = (size_t)items << (dimensions - 1);
    for (size_t i = 0; i < dimensions; i++)
        file[7 + 4 * i] = i == 0 ? items : 2;
    for (size_t i = 0; i < bytes; i++)
        file[start + i] = (uint8_t)(i % 3);
    fuzz_put_piece(file, start + bytes);
}

static void sow_idx(void)
{
    for (uint8_t dimensions = 2; dimensions <= 4; dimensions++) {
        fuzz_put_number(dimensions == 3 ? PACKED | 1 : 0, 1);
        for (uint8_t items = 6; items >= 3; items -= 3) {
            put_idx(dimensions, items);
            put_idx(1, items);
        }
        fuzz_end_seed();
    }
}

/* ---- CIFAR-10. A batch is given as whole records by their first two bytes, and a rest. ---- */

static struct fuzz_input read_batch(struct fuzz_input *input)
{
    size_t records = fuzz_number(input, 1) % 4;
    struct fuzz_input starts = fuzz_take(input, 2 * records), rest = fuzz_piece(input);
    size_t bytes = records * CIFAR_RECORD_BYTES + rest.bytes;
    uint8_t *batch = memset(fuzz_alloc(bytes), 0, bytes);
    for (size_t i = 0; i < records; i++)
        fuzz_fill(&starts, batch + i * CIFAR_RECORD_BYTES, 2);
    memcpy(batch + records * CIFAR_RECORD_BYTES, rest.data, rest.bytes);
    return (struct fuzz_input){batch, bytes};
}

static bool run_cifar(struct fuzz_input *input)
{
    static const char *const paths[] = {"cifar/test_batch.bin", "cifar/data_batch_1.bin",
                                        "cifar/data_batch_2.bin"};
    unsigned options = fuzz_number(input, 1);
    fuzz_clear_folder("cifar");
    for (size_t i = 0; i < FUZZ_COUNT(paths) && input->bytes > 0; i++)
        write_data(paths[i], read_batch(input), options);
    return load("cifar", options, NULL);
}

static void sow_cifar(void)
{
    fuzz_put_number(0, 1);
    for (uint8_t batch = 0; batch < 3; batch++) {
        fuzz_put((uint8_t[]){2, batch, 10, 9, 200}, 5);
        fuzz_put_piece(NULL, 0);
    }
    fuzz_end_seed();
}

/* ---- CSV. A form feed parts the label column's name, the training file and the test file. ---- */

static struct fuzz_input next_page(struct fuzz_input *input)
{
    const uint8_t *end = memchr(input->data, '\f', input->bytes);
    struct fuzz_input page = fuzz_take(input, end ? (size_t)(end - input->data) : input->bytes);
    fuzz_take(input, 1);
    return page;
}

static bool run_csv(struct fuzz_input *input)
{
    unsigned options = fuzz_number(input, 1);
    const char *column = fuzz_string(next_page(input));
    fuzz_clear_folder("csv");
    write_data("csv/train.csv", next_page(input), options);
    if (input->bytes > 0)
        write_data("csv/test.csv", *input, options);
    return load(input->bytes > 0 ? "csv" : "csv/train.csv", options, *column ? column : NULL);
}

static void sow_csv(void)
{
    static const char *const sets[] = {
        "\f1.5,2,0\n3.5,4,1\n5,6,0\n7,8,1\n9,10,0\n",
        "\fid,x,y,label\n0,1.5,-2e3,cat\n1,0.5,7,dog\n2,2.5,1,cat\n\fid,x,y,label\n0,1,1,dog\n",
        "kind\f\xef\xbb\xbf\"kind\";\"a b\"\r\n\"x\";1,5\r\ny;2,25\r\nx;3\r\ny;4\r\nx;5\r\n",
        "1\f# a title\n0\t10\t20\n1\t30\t40\n0\t50\t60\n1\t70\t80\n",
        "\flabel,a,b\n0,1,2\n1,3,4\n0,5,6\n1,7,8\n\fa,b\n1,2\n",
    };
    for (size_t i = 0; i < FUZZ_COUNT(sets); i++) {
        fuzz_put_number(i == 1 ? PACKED : 0, 1);
        fuzz_put_text(sets[i]);
        fuzz_end_seed();
    }
}

/* ---- Which client has each sample ---- */

static bool run_map(struct fuzz_input *input)
{
    size_t samples = 1 + fuzz_number(input, 1) % 8;
    fuzz_write_file("map.csv", input->data, input->bytes);
    struct client_map map;
    struct failure failure;
    bool accepted = client_map_read(&map, "map.csv", samples, samples % 2, &failure) == 0;
    if (!accepted)
        fuzz_check_message(failure.text);
    for (size_t i = 0; accepted && i < samples; i++)
        FUZZ_CHECK(map.owners[i] < map.clients);
    free(map.owners);
    return accepted;
}

static void sow_map(void)
{
    fuzz_put_text("\2# a title\nclient_id,path\r\n7,a.png\n\n\"b,c\",b.png\n7,c.png");
    fuzz_end_seed();
}

const struct fuzz_part fuzz_parts[] = {
    {"idx", NULL, sow_idx, run_idx},
    {"cifar", NULL, sow_cifar, run_cifar},
    {"csv", NULL, sow_csv, run_csv},
    {"map", NULL, sow_map, run_map},
    {0},
};
