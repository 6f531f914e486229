/* For cases about who waits for whom. */
#ifndef GW_TESTS_SUPPORT_WAITS_H
#define GW_TESTS_SUPPORT_WAITS_H

#include <jansson.h>

#include "tests/support/rank.h"

#define AMPLE 30.0 /* seconds for ranks to answer; none of it is used if they do */

/* The JSON report's line for one rank. */
json_t *ask_about(struct rank *r, int rank, double timeout);
void await_wait(struct rank *r, int rank, int awaited);

/* Only rank 0 times out, so that the case decides what it finds. */
void open_with_one_impatient(struct rank *r);
/* So that no short timeout has to cover the making of links. */
void link_to_all(struct rank *r);

#endif
