/*
 * What a fuzz target is written against. It defines `fuzz_parts`, and is linked with libFuzzer by
 * scripts/fuzz, or else with a main() that runs its seeds. See docs/testing.md.
 */
#ifndef GW_TESTS_FUZZ_FUZZ_H
#define GW_TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FUZZ_COUNT(array) (sizeof(array) / sizeof(array)[0])

/* What is left of an input. */
struct fuzz_input {
    const uint8_t *data;
    size_t bytes;
};

/* One parser of a target. An input's first byte chooses the part. */
struct fuzz_part {
    const char *name;
    void (*start)(void); /* once, before all else; may be NULL */
    void (*sow)(void);   /* makes the seeds */
    /* Returns whether the input got past every check, as each seed must. */
    bool (*run)(struct fuzz_input *input);
};

/* Ends with a part without a name. */
extern const struct fuzz_part fuzz_parts[];

/* A failed check is a finding. */
#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* A failure must be explained, in text that cannot steer a terminal. */
void fuzz_check_message(const char *text);

/* ---- Reading an input. Past its end, numbers are 0 and pieces are short. ---- */

uint64_t fuzz_number(struct fuzz_input *input, size_t bytes);
struct fuzz_input fuzz_take(struct fuzz_input *input, size_t bytes);
/* As many bytes as the next two say. */
struct fuzz_input fuzz_piece(struct fuzz_input *input);
/* Always writes `bytes` bytes. */
void fuzz_fill(struct fuzz_input *input, void *out, size_t bytes);

/* ---- Writing a seed, in the order in which it will be read ---- */

void fuzz_put(const void *data, size_t bytes);
void fuzz_put_number(uint64_t number, size_t bytes);
void fuzz_put_piece(const void *data, size_t bytes);
void fuzz_put_text(const char *text);
void fuzz_end_seed(void);

/* ---- Memory of exactly the size, so that ASan sees an overrun. It is freed after the input. ----
 */

void *fuzz_alloc(size_t bytes);
void *fuzz_copy(struct fuzz_input piece);
char *fuzz_string(struct fuzz_input piece);

/* ---- Files. The working directory is a scratch folder. ---- */

void fuzz_write_file(const char *path, const void *data, size_t bytes);
/* Into memory from fuzz_alloc(). */
struct fuzz_input fuzz_read_file(const char *path);
/* Leave an empty folder there. */
void fuzz_clear_folder(const char *path);

#endif
