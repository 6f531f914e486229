/* For targets that go through the library's public calls. */
#ifndef GW_TESTS_FUZZ_LIBRARY_H
#define GW_TESTS_FUZZ_LIBRARY_H

#include <gradwire/gradwire.h>

#include "tests/fuzz/fuzz.h"

/* A job of one rank, which stays open until the process ends. */
gw_comm *job_of_one(void);

/* Whether a call succeeded. If not, it must have said why. */
bool succeeded(int result);

/* Give right checksums to the saved states that lie end to end at the start of these bytes. */
void seal_states(uint8_t *data, size_t bytes);

#endif
