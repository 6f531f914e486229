/* Numbers of bytes for people, in powers of 1000. */
#ifndef GW_TRAINER_SIZE_TEXT_H
#define GW_TRAINER_SIZE_TEXT_H

#include <stdint.h>
#include <stdio.h>

struct size_unit {
    const char *name;
    double bytes;
};

static inline struct size_unit size_unit(uint64_t bytes)
{
    static const char *const names[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    struct size_unit unit = {names[0], 1};
    for (size_t i = 1; (double)bytes / unit.bytes >= 999.995; i++)
        unit = (struct size_unit){names[i], unit.bytes * 1000};
    return unit;
}

struct size_text {
    char text[24];
};

static inline struct size_text size_text(uint64_t bytes)
{
    struct size_unit unit = size_unit(bytes);
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit.bytes > 1 ? 2 : 0,
             (double)bytes / unit.bytes, unit.name);
    return size;
}

#endif
