#include "engine/graph/gap.h"

#include <complex.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "engine/core/error.h"
#include "engine/core/system.h"
#include "engine/graph/radius.h"

/* The eigenvalue of one round for a wave over the grid. */
static double wave_modulus(const gw_topology *topology, int wave, const gw_neighbour *sources,
                           size_t count)
{
    int64_t columns = topology->columns, rows = topology->size / columns;
    double complex value = 1;
    for (const gw_neighbour *source = sources; source < sources + count; source++) {
        int64_t down = wave / columns * (source->rank / columns) % rows;
        int64_t across = wave % columns * (source->rank % columns) % columns;
        double turns = (double)down / (double)rows + (double)across / (double)columns;
        value += source->weight * (cexp(2 * M_PI * I * turns) - 1);
    }
    return cabs(value) < GW_NOTHING_LEFT ? 0 : cabs(value);
}

/* Where every rank sees the same graph, the eigenvectors of every round are the grid's waves. */
static double contraction_of_waves(gw_topology *topology, gw_neighbour *sources)
{
    double largest = 0;
    for (int wave = 1; wave < topology->size; wave++) {
        double product = 1;
        for (unsigned round = 0; round < topology->period; round++) {
            size_t count = gw_topology_list(topology, round, 0, GW_SOURCES, sources, SIZE_MAX);
            product *= wave_modulus(topology, wave, sources, count);
        }
        largest = fmax(largest, product);
    }
    return pow(largest, 1.0 / topology->period);
}

/* Runs the rounds on one value for each rank. */
static int contraction_of_rounds(gw_topology *topology, int rounds, gw_neighbour *sources,
                                 double *contraction)
{
    size_t size = (size_t)topology->size;
    double *values = calloc(2 * size, sizeof *values);
    if (!values)
        return gw_fail_system(ENOMEM, "find the spectral gap");
    double *mixed = values + size;
    gw_start_vector(values, size);
    *contraction = 1;
    for (int round = 0; round<rounds && * contraction> 0; round++) {
        for (int rank = 0; rank < topology->size; rank++) {
            size_t count =
                gw_topology_list(topology, (uint64_t)round, rank, GW_SOURCES, sources, size);
            mixed[rank] = values[rank];
            for (size_t i = 0; i < count; i++)
                mixed[rank] += sources[i].weight * (values[sources[i].rank] - values[rank]);
        }
        double left = gw_centre(mixed, size);
        *contraction *= left < GW_NOTHING_LEFT ? 0 : pow(left, 1.0 / rounds);
        for (size_t i = 0; i < size; i++)
            values[i] = mixed[i] / fmax(left, GW_NOTHING_LEFT);
    }
    free(values);
    return 0;
}

/* Push-sum multiplies by the transpose of the targets' shares, which has the same eigenvalues. */
static int contraction_of_tables(gw_topology *topology, gw_neighbour *row, double *contraction,
                                 bool *settled)
{
    enum gw_side side = topology->moves_mean ? GW_TARGETS : GW_SOURCES;
    const struct gw_table *table = &topology->tables[side];
    double *weights = calloc((size_t)table->starts[topology->size] + 1, sizeof *weights);
    if (!weights)
        return gw_fail_system(ENOMEM, "find the spectral gap");
    for (int rank = 0; rank < topology->size; rank++) {
        size_t count = gw_topology_list(topology, 0, rank, side, row, SIZE_MAX);
        for (size_t i = 0; i < count; i++)
            weights[table->starts[rank] + i] = row[i].weight;
    }
    struct gw_mixing mixing = {(size_t)topology->size, table, weights};
    int error = gw_second_modulus(&mixing, contraction, settled);
    free(weights);
    return error;
}

int gw_find_gap(gw_topology *topology, gw_topology_facts *facts)
{
    if (!facts->connected || facts->least_degree == topology->size - 1) {
        facts->spectral_gap = facts->connected;
        return 0;
    }
    gw_neighbour *row = calloc((size_t)topology->size, sizeof *row);
    if (!row)
        return gw_fail_system(ENOMEM, "find the spectral gap");
    double contraction = 1;
    bool settled = topology->period > 0;
    int error = 0;
    if (topology->columns)
        contraction = contraction_of_waves(topology, row);
    else if (topology->changes)
        error = contraction_of_rounds(topology, facts->rounds, row, &contraction);
    else
        error = contraction_of_tables(topology, row, &contraction, &settled);
    free(row);
    facts->spectral_gap = 1 - contraction;
    facts->gap_is_estimate = !settled;
    return error;
}
