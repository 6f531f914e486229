#include "trainer/data/number.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DIGITS_MAX = 400,
    EXACT_DIGITS = 15,
};

static const char *after_digits(const char *text)
{
    while (*text >= '0' && *text <= '9')
        text++;
    return text;
}

static const char *after_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

/* The digits from `start` to `end`, of which the last `decimals` follow a mark, times a power. */
static double value_of(const char *start, const char *end, int decimals, long exponent)
{
    char digits[DIGITS_MAX + 32];
    size_t count = 0;
    uint64_t whole = 0;
    for (; start < end; start++)
        if (*start >= '0') {
            digits[count++] = *start;
            whole = whole * 10 + (uint64_t)(*start - '0');
        }
    if (exponent == 0 && count <= EXACT_DIGITS) {
        double divisor = 1;
        while (decimals-- > 0)
            divisor *= 10;
        return (double)whole / divisor;
    }
    /* Without a mark, there is nothing for a locale to read differently. */
    snprintf(digits + count, sizeof digits - count, "e%ld", exponent - decimals);
    return strtod(digits, NULL);
}

bool number_parse(const char *text, struct number *number)
{
    const char *start = after_sign(text), *mark = after_digits(start);
    bool has_mark = *mark == '.' || *mark == ',';
    const char *end = has_mark ? after_digits(mark + 1) : mark, *rest = end;
    if (end - start == has_mark || end - start > DIGITS_MAX)
        return false;

    long exponent = 0;
    if (*end == 'e' || *end == 'E') {
        const char *power = after_sign(end + 1);
        rest = after_digits(power);
        if (rest == power || rest - power > 4)
            return false;
        exponent = strtol(end + 1, NULL, 10);
    }
    if (*rest)
        return false;

    int decimals = has_mark ? (int)(end - mark - 1) : 0;
    double value = value_of(start, end, decimals, exponent);
    *number = (struct number){
        .value = *text == '-' ? 0 - value : value,
        .mark = (char)(has_mark ? *mark : 0),
        .may_be_thousands =
            decimals == 3 && rest == end && mark > start && mark - start <= 3 && *start != '0',
    };
    return true;
}
