/* Any text as a JSON value. */
#ifndef GW_TRAINER_JSON_TEXT_H
#define GW_TRAINER_JSON_TEXT_H

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* JSON is UTF-8, and a path or a label need not be. NULL gives null. */
static inline json_t *json_text(const char *string)
{
    if (!string)
        return json_null();
    json_t *value = json_string(string);
    char *ascii = value ? NULL : strdup(string);
    if (!ascii)
        return value;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 0x7f)
            *c = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

#endif
