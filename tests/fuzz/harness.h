/* What the two mains share. */
#ifndef GW_TESTS_FUZZ_HARNESS_H
#define GW_TESTS_FUZZ_HARNESS_H

#include "tests/fuzz/fuzz.h"

/*
 * Enter a scratch folder, start the parts, and check that their seeds are accepted. Unless
 * `seed_folder` is NULL the seeds are saved there. Returns how many there are.
 */
size_t fuzz_start(const char *seed_folder);

bool fuzz_run(const uint8_t *data, size_t bytes);

#endif
