#include "tests/fuzz/harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct bytes {
    uint8_t *data;
    size_t count;
};

static size_t part_count;
static char scratch[PATH_MAX], last_message[1024] = "none";
static struct bytes blocks;       /* pointers, from fuzz_alloc() */
static struct bytes seed, sowing; /* the seed being written, and those before it as pieces */

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\nThe last message: %s\n", file, line, condition,
            last_message);
    abort();
}

void fuzz_check_message(const char *text)
{
    snprintf(last_message, sizeof last_message, "%s", text);
    FUZZ_CHECK(*text);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        FUZZ_CHECK(*at >= ' ' && *at != 0x7f);
}

static void append(struct bytes *bytes, const void *data, size_t count)
{
    if (count == 0)
        return;
    uint8_t *grown = realloc(bytes->data, bytes->count + count);
    FUZZ_CHECK(grown);
    memcpy(grown + bytes->count, data, count);
    *bytes = (struct bytes){grown, bytes->count + count};
}

static void empty(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

/* ---- Inputs ---- */

struct fuzz_input fuzz_take(struct fuzz_input *input, size_t bytes)
{
    struct fuzz_input piece = {input->data, bytes < input->bytes ? bytes : input->bytes};
    input->data += piece.bytes;
    input->bytes -= piece.bytes;
    return piece;
}

void fuzz_fill(struct fuzz_input *input, void *out, size_t bytes)
{
    struct fuzz_input piece = fuzz_take(input, bytes);
    memset(mempcpy(out, piece.data, piece.bytes), 0, bytes - piece.bytes);
}

uint64_t fuzz_number(struct fuzz_input *input, size_t bytes)
{
    uint64_t number = 0;
    fuzz_fill(input, &number, bytes);
    return number;
}

struct fuzz_input fuzz_piece(struct fuzz_input *input)
{
    return fuzz_take(input, fuzz_number(input, 2));
}

/* ---- Seeds ---- */

void fuzz_put(const void *data, size_t bytes)
{
    append(&seed, data, bytes);
}

void fuzz_put_number(uint64_t number, size_t bytes)
{
    fuzz_put(&number, bytes);
}

void fuzz_put_piece(const void *data, size_t bytes)
{
    FUZZ_CHECK(bytes <= UINT16_MAX);
    fuzz_put_number(bytes, 2);
    fuzz_put(data, bytes);
}

void fuzz_put_text(const char *text)
{
    fuzz_put(text, strlen(text));
}

void fuzz_end_seed(void)
{
    append(&sowing, &seed.count, sizeof seed.count);
    append(&sowing, seed.data, seed.count);
    empty(&seed);
}

/* ---- Memory ---- */

void *fuzz_alloc(size_t bytes)
{
    /* ASan gives one byte where none was asked for, so an empty block is the end of another. */
    uint8_t *block = malloc(bytes ? bytes : 8);
    FUZZ_CHECK(block);
    append(&blocks, &block, sizeof block);
    return bytes ? block : block + 8;
}

void *fuzz_copy(struct fuzz_input piece)
{
    return memcpy(fuzz_alloc(piece.bytes), piece.data, piece.bytes);
}

char *fuzz_string(struct fuzz_input piece)
{
    size_t length = strnlen((const char *)piece.data, piece.bytes);
    char *text = memcpy(fuzz_alloc(length + 1), piece.data, length);
    text[length] = '\0';
    return text;
}

static void free_blocks(void)
{
    for (size_t i = 0; i < blocks.count / sizeof(void *); i++)
        free(((void **)blocks.data)[i]);
    empty(&blocks);
}

/* ---- Files ---- */

void fuzz_write_file(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    FUZZ_CHECK(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
}

struct fuzz_input fuzz_read_file(const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    FUZZ_CHECK(file && fstat(fileno(file), &status) == 0);
    size_t bytes = (size_t)status.st_size;
    uint8_t *data = fuzz_alloc(bytes);
    FUZZ_CHECK(fread(data, 1, bytes, file) == bytes && fclose(file) == 0);
    return (struct fuzz_input){data, bytes};
}

static int remove_inner(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

void fuzz_clear_folder(const char *path)
{
    FUZZ_CHECK(mkdir(path, 0700) == 0 || nftw(path, remove_inner, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_scratch(void)
{
    fuzz_clear_folder(scratch);
    rmdir(scratch);
}

static void enter_scratch(void)
{
    char pattern[PATH_MAX];
    const char *folder = getenv("TMPDIR");
    snprintf(pattern, sizeof pattern, "%s/gradwire-fuzz-XXXXXX", folder ? folder : "/tmp");
    FUZZ_CHECK(mkdtemp(pattern) && realpath(pattern, scratch) && chdir(scratch) == 0);
    atexit(remove_scratch);
}

/* ---- Running ---- */

bool fuzz_run(const uint8_t *data, size_t bytes)
{
    if (bytes == 0)
        return false;
    bool accepted = fuzz_parts[*data % part_count].run(&(struct fuzz_input){data + 1, bytes - 1});
    free_blocks();
    return accepted;
}

static size_t sow(uint8_t part, const char *folder)
{
    fuzz_parts[part].sow();
    FUZZ_CHECK(sowing.count > 0 && seed.count == 0);
    size_t count = 0;
    for (struct fuzz_input rest = {sowing.data, sowing.count}; rest.bytes > 0; count++) {
        struct fuzz_input body = fuzz_take(&rest, fuzz_number(&rest, sizeof(size_t)));
        fuzz_put(&part, 1);
        fuzz_put(body.data, body.bytes);
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s-%zu", folder ? folder : "", fuzz_parts[part].name,
                 count);
        if (folder)
            fuzz_write_file(path, seed.data, seed.count);
        if (!fuzz_run(seed.data, seed.count)) {
            fprintf(
                stderr,
                "the seed %s is refused, so what lies behind is not fuzzed\nThe last message: %s\n",
                strrchr(path, '/') + 1, last_message);
            exit(EXIT_FAILURE);
        }
        empty(&seed);
    }
    empty(&sowing);
    return count;
}

size_t fuzz_start(const char *seed_folder)
{
    enter_scratch();
    for (; fuzz_parts[part_count].name; part_count++)
        if (fuzz_parts[part_count].start)
            fuzz_parts[part_count].start();
    size_t seeds = 0;
    for (size_t part = 0; part < part_count; part++)
        seeds += sow((uint8_t)part, seed_folder);
    return seeds;
}
