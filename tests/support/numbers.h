/* The floating-point types in plain double arithmetic, which shares no code with the library. */
#ifndef GW_TESTS_SUPPORT_NUMBERS_H
#define GW_TESTS_SUPPORT_NUMBERS_H

#include <gradwire/gradwire.h>
#include <stdbool.h>

const char *type_name(gw_dtype type);
bool is_float(gw_dtype type);

/* The distance from 1 to the next value of a type. */
double epsilon_of(gw_dtype type);
/* The nearest value of a type; a tie goes to the even one. */
double round_to(gw_dtype type, double value);

void store_float(gw_dtype type, void *array, size_t index, double value);
double load_float(gw_dtype type, const void *array, size_t index);

/* A number from -1 to 1 that depends on its arguments alone. */
double noise(uint64_t seed, int rank, size_t index);
uint64_t noise_bits(uint64_t seed, int rank, size_t index);

#endif
