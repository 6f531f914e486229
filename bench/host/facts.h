/* Facts are JSON values. These make them from any bytes, read them back and print them safely. */
#ifndef GW_BENCH_HOST_FACTS_H
#define GW_BENCH_HOST_FACTS_H

#include <jansson.h>
#include <stdbool.h>

/* A new string. Text that is not UTF-8 gets '?' for each byte above 127; NULL gives null. */
json_t *fact_from_text(const char *text);
json_t *fact_from_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A member of an object, or "", 0 or false if it is missing or null. The object owns the text. */
const char *fact_text(const json_t *object, const char *key);
long long fact_integer(const json_t *object, const char *key);
double fact_number(const json_t *object, const char *key);
bool fact_is_known(const json_t *object, const char *key);

/* Like printf, but control characters become '?', so that no value steers the terminal. */
void print_part(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same, and a newline. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs over the array `array`, which is evaluated in each turn. */
#define FACT_EACH(item, array)                                                                     \
    for (size_t item##_index = 0, item##_more = 1; item##_more; item##_more = 0)                   \
        for (json_t * (item); ((item) = json_array_get((array), item##_index)); item##_index++)

#endif
