#include "engine/core/hostlist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

enum {
    DIGITS_MAX = 9
};

static bool take_number(const char **text, unsigned long *number, int *width)
{
    size_t length = strspn(*text, DIGITS);
    *number = strtoul(*text, NULL, 10);
    *width = (int)length;
    *text += length;
    return length > 0 && length <= DIGITS_MAX;
}

/* Read "[1-4,7]", and write its nth number if it has one. Returns how many it has, or 0. */
static uint64_t take_set(const char **text, uint64_t nth, char number[DIGITS_MAX + 1])
{
    uint64_t count = 0;
    do {
        unsigned long low, high;
        int width;
        ++*text;
        if (!take_number(text, &low, &width))
            return 0;
        high = low;
        if (**text == '-') {
            ++*text;
            if (!take_number(text, &high, &(int){0}) || high < low)
                return 0;
        }
        if (nth >= count && nth - count <= high - low &&
            snprintf(number, DIGITS_MAX + 1, "%0*lu", width, low + (nth - count)) > DIGITS_MAX)
            return 0;
        count += high - low + 1;
    } while (**text == ',');
    return *(*text)++ == ']' ? count : 0;
}

/* Read one name with its sets. Returns how many hosts it stands for, or 0. */
static uint64_t take_name(const char **text, uint64_t nth, char host[GW_HOST_MAX])
{
    uint64_t count = 1;
    size_t used = 0;
    while (**text && **text != ',') {
        char number[DIGITS_MAX + 1] = "";
        const char *part = *text;
        size_t length = strcspn(part, "[], ");
        if (*part == '[') {
            uint64_t numbers = take_set(&part, UINT64_MAX, number);
            if (numbers == 0 || numbers > UINT32_MAX / count)
                return 0;
            take_set(text, nth / count % numbers, number);
            count *= numbers;
            length = strlen(part = number);
        } else {
            *text += length;
        }
        if (length == 0 || length >= GW_HOST_MAX - used)
            return 0;
        memcpy(host + used, part, length);
        used += length;
    }
    host[used] = '\0';
    return used > 0 ? count : 0;
}

int gw_hostlist_nth(const char *list, uint64_t nth, char host[GW_HOST_MAX])
{
    while (*list) {
        uint64_t count = take_name(&list, nth, host);
        if (count == 0)
            return -1;
        if (nth < count)
            return 1;
        nth -= count;
        list += *list == ',';
    }
    return 0;
}
