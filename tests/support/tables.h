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

enum {
    STALEMATE_WIDTH = 512
};

/* A patterned table whose callback changes nothing, and rank 0's requests to it. */
struct stalemate {
    gw_store *store;
    gw_table_options table;
    int64_t *ids;
    struct buffer out;
    gw_store_request *push, *pull;
};

/* Stall the server of the last row, and start a pull of all rows, which is many windows long. */
void reach_stalemate(struct rank *r, const char *roles, struct stalemate *it);
/* Let the server go on. */
void end_stalemate(struct rank *r);
/* Close the store. */
void leave_stalemate(struct rank *r, struct stalemate *it);

#endif
