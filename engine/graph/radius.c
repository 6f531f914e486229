/*
 * Arnoldi's method on a power of the matrix, with the mean taken out. Raising the power spreads the
 * leading eigenvalues apart, so a small basis is enough, for directed graphs too. The power is
 * doubled until two results agree.
 */
#include "engine/graph/radius.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/system.h"
#include "engine/graph/dice.h"

enum {
    BASIS = 40,
    SQUARINGS = 48,
};

#define WORK_MAX 2e9 /* multiplications */
#define TOLERANCE 1e-6

struct square {
    size_t size;
    double at[BASIS][BASIS];
};

static double dot(const double *a, const double *b, size_t size)
{
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}

static void scale(double *vector, size_t size, double factor)
{
    for (size_t i = 0; i < size; i++)
        vector[i] *= factor;
}

double gw_centre(double *vector, size_t size)
{
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += vector[i];
    double mean = sum / (double)size;
    for (size_t i = 0; i < size; i++)
        vector[i] -= mean;
    return sqrt(dot(vector, vector, size));
}

void gw_start_vector(double *vector, size_t size)
{
    struct gw_dice dice = {0};
    for (size_t i = 0; i < size; i++)
        vector[i] = (double)(gw_dice_next(&dice) >> 11);
    scale(vector, size, 1 / gw_centre(vector, size));
}

/* Multiplies `vector` by (factor x matrix) ^ power. */
static void mix(const struct gw_mixing *mixing, size_t power, double factor, double *vector,
                double *spare)
{
    const struct gw_table *table = mixing->table;
    for (size_t step = 0; step < power; step++) {
        double sum = 0;
        for (size_t rank = 0; rank < mixing->size; rank++) {
            double value = vector[rank];
            for (uint32_t i = table->starts[rank]; i < table->starts[rank + 1]; i++)
                value += mixing->weights[i] * (vector[table->ranks[i]] - vector[rank]);
            sum += spare[rank] = value;
        }
        double mean = sum / (double)mixing->size;
        for (size_t rank = 0; rank < mixing->size; rank++)
            vector[rank] = factor * (spare[rank] - mean);
    }
}

/* The largest modulus among the eigenvalues is the rate at which the powers grow. */
static double spectral_radius(struct square *matrix)
{
    size_t size = matrix->size;
    double logarithm = 0;
    for (int step = 0; step < SQUARINGS; step++) {
        double squares = 0;
        for (size_t i = 0; i < size; i++)
            squares += dot(matrix->at[i], matrix->at[i], size);
        if (squares == 0)
            return 0;
        logarithm += ldexp(log(squares) / 2, -step);
        struct square squared = {.size = size};
        for (size_t i = 0; i < size; i++)
            for (size_t k = 0; k < size; k++) {
                double factor = matrix->at[i][k] / squares;
                for (size_t j = 0; j < size; j++)
                    squared.at[i][j] += factor * matrix->at[k][j];
            }
        *matrix = squared;
    }
    return exp(logarithm);
}

/* Returns whether the basis spans all that the start can reach, which makes the result exact. */
static bool project(const struct gw_mixing *mixing, size_t power, double factor, double *basis,
                    struct square *projection)
{
    size_t size = mixing->size;
    *projection = (struct square){0};
    gw_start_vector(basis, size);
    for (size_t column = 0; column < BASIS; column++) {
        double *next = basis + (column + 1) * size;
        memcpy(next, next - size, size * sizeof *next);
        mix(mixing, power, factor, next, next + size);
        /* One pass leaves too much when little is left. */
        for (int pass = 0; pass < 2; pass++)
            for (size_t row = 0; row <= column; row++) {
                double overlap = dot(basis + row * size, next, size);
                projection->at[row][column] += overlap;
                for (size_t i = 0; i < size; i++)
                    next[i] -= overlap * basis[row * size + i];
            }
        projection->size = column + 1;
        double length = gw_centre(next, size);
        if (length < GW_NOTHING_LEFT || projection->size == size - 1)
            return true;
        scale(next, size, 1 / length);
        if (column + 1 < BASIS)
            projection->at[column + 1][column] = length;
    }
    return false;
}

int gw_second_modulus(const struct gw_mixing *mixing, double *modulus, bool *settled)
{
    double *basis = calloc((BASIS + 2) * mixing->size, sizeof *basis);
    if (!basis)
        return gw_fail_system(ENOMEM, "find the spectral gap");
    double step_work = (double)mixing->table->starts[mixing->size] + 2 * (double)mixing->size;
    double work = 0;
    *modulus = 1;
    *settled = false;
    for (size_t power = 1; !*settled && work < WORK_MAX / 2; power *= 2) {
        /* Dividing by the last result keeps high powers near 1. */
        struct square projection;
        double last = *modulus;
        bool exact = project(mixing, power, 1 / last, basis, &projection);
        *modulus = fmin(last * pow(spectral_radius(&projection), 1 / (double)power), 1);
        *settled = exact || *modulus < GW_NOTHING_LEFT ||
                   fabs(*modulus - last) < TOLERANCE * (1 - *modulus);
        work += BASIS * (double)power * step_work;
    }
    free(basis);
    return 0;
}
