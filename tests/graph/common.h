/* Shared by the tests of graphs. */
#ifndef GW_TESTS_GRAPH_COMMON_H
#define GW_TESTS_GRAPH_COMMON_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/graph/graph.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

/* The strings last until the next call. */

/* The name of a graph of this kind, such as "file", in a file that holds these bytes. */
const char *saved_bytes(const char *kind, const char *text, size_t bytes);
const char *saved(const char *kind, const char *text);

/* Whom each rank hears, as in "1 2|0|0". */
const char *sources_of(const char *name, int size, uint64_t seed, uint64_t round);

gw_topology *open_topology(const char *name, int size, uint64_t seed);
gw_topology_facts facts_of(const char *name, int size, uint64_t seed);
uint64_t digest_of(const char *name, int rank, int size, uint64_t seed);
void expect_refusal(const char *name, int size, int error, const char *words);

#endif
