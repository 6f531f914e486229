/* Two ends of a datagram connection, on a network that the input steers. */
#ifndef GW_TESTS_FUZZ_CONVERSATION_H
#define GW_TESTS_FUZZ_CONVERSATION_H

#include "tests/fuzz/fuzz.h"

void conversation_sow(void);
bool conversation_run(struct fuzz_input *input);

#endif
