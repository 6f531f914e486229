/* Stores and tables for cases. Every element's first value follows from its row and column. */
#ifndef GW_TESTS_SUPPORT_TABLES_H
#define GW_TESTS_SUPPORT_TABLES_H

#include "tests/support/buffer.h"

/* `roles` has a letter for each rank: s for a server, c for a client, b for both. */
gw_store *store_of(struct rank *r, const char *roles);

gw_table_options table_of(const char *name, uint64_t rows, size_t width, gw_dtype type);
/* A table whose rows each hold the pattern of their id. */
void create_patterned(gw_store *store, gw_table_options options);

gw_rows rows_of(const gw_table_options *table, const int64_t *ids, size_t count);
size_t row_bytes_of(const gw_table_options *table);

/* These are for free(). */
int64_t *random_ids(size_t count, uint64_t rows, uint64_t seed);
int64_t *all_ids(uint64_t rows);
void *pull_all(gw_store *store, const gw_table_options *table);

/* Pull random rows of a patterned table, and check them. */
void pull_patterns(struct rank *r, gw_store *store, const gw_table_options *table, size_t count,
                   uint64_t seed);

#endif
