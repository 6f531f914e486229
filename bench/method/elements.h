/* Moves elements of any type to and from doubles. `first` counts elements into `data`. */
#ifndef GW_BENCH_METHOD_ELEMENTS_H
#define GW_BENCH_METHOD_ELEMENTS_H

#include <gradwire/gradwire.h>

/* The values must be whole numbers that the type holds exactly. */
void elements_store(gw_dtype type, void *data, size_t first, size_t count, const double *values);

void elements_load(gw_dtype type, const void *data, size_t first, size_t count, double *values);

/* The largest relative error of rounding to the type; 0 for integers. */
double elements_rounding(gw_dtype type);

#endif
