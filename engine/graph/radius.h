/* The second-largest modulus among the eigenvalues of a sparse matrix whose rows add up to 1. */
#ifndef GW_ENGINE_GRAPH_RADIUS_H
#define GW_ENGINE_GRAPH_RADIUS_H

#include "engine/graph/table.h"

/* A contraction below this is rounding error: the ranks agree exactly. */
#define GW_NOTHING_LEFT 1e-12

struct gw_mixing {
    size_t size;
    const struct gw_table *table;
    const double *weights; /* one for each entry of the table; the diagonal has the rest */
};

/* Subtracts the mean, and returns the length of what is left. */
double gw_centre(double *vector, size_t size);

/* Values with a mean of 0 and a length of 1, always the same. The size is at least 2. */
void gw_start_vector(double *vector, size_t size);

/* The work is bounded. `settled` is false if it ran out before about six digits of 1 - modulus. */
int gw_second_modulus(const struct gw_mixing *mixing, double *modulus, bool *settled);

#endif
