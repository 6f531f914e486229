/* Decimal numbers in text, whatever the locale. */
#ifndef GW_TRAINER_DATA_NUMBER_H
#define GW_TRAINER_DATA_NUMBER_H

#include <stdbool.h>

struct number {
    double value;
    char mark;             /* what was read as the decimal mark: '.', ',' or 0 */
    bool may_be_thousands; /* as in 1,234 */
};

/* False unless all of `text` is a number. NaN, infinity and hexadecimal are not. */
bool number_parse(const char *text, struct number *number);

#endif
