#include "trainer/facts.h"

#include <assert.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void facts_add(struct facts *facts, const char *name, const char *format, ...)
{
    assert(facts->count < FACTS_MAX);
    struct fact *fact = &facts->items[facts->count++];
    snprintf(fact->name, sizeof fact->name, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fact->value, sizeof fact->value, format, arguments);
    va_end(arguments);
    for (char *c = fact->value; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
}

void facts_add_real(struct facts *facts, const char *name, double value)
{
    char brief[32];
    snprintf(brief, sizeof brief, "%.15g", value);
    facts_add(facts, name, "%.*g", strtod(brief, NULL) == value ? 15 : 17, value);
}

size_t facts_to_text(const struct facts *facts, char text[FACTS_TEXT_MAX])
{
    size_t length = 0;
    for (size_t i = 0; i < facts->count; i++)
        length += (size_t)snprintf(text + length, FACTS_TEXT_MAX - length, "%s: %s\n",
                                   facts->items[i].name, facts->items[i].value);
    return length;
}

static bool take_field(char *field, size_t room, const char *start, const char *end)
{
    size_t length = (size_t)(end - start);
    if (length >= room || memchr(start, '\0', length))
        return false;
    memcpy(field, start, length);
    field[length] = '\0';
    return true;
}

bool facts_from_text(struct facts *facts, const char *text, size_t length)
{
    facts->count = 0;
    for (const char *line = text, *end = text + length; line < end;) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        const char *colon = newline ? memmem(line, (size_t)(newline - line), ": ", 2) : NULL;
        if (!colon || facts->count == FACTS_MAX)
            return false;
        struct fact *fact = &facts->items[facts->count++];
        if (!take_field(fact->name, sizeof fact->name, line, colon) ||
            !take_field(fact->value, sizeof fact->value, colon + 2, newline))
            return false;
        line = newline + 1;
    }
    return true;
}

static const char *value_of(const struct facts *facts, const char *name)
{
    for (size_t i = 0; i < facts->count; i++)
        if (strcmp(facts->items[i].name, name) == 0)
            return facts->items[i].value;
    return NULL;
}

bool facts_differ(const struct facts *ours, const struct facts *theirs, size_t *cursor,
                  struct difference *difference)
{
    while (*cursor < ours->count) {
        const struct fact *fact = &ours->items[(*cursor)++];
        const char *other = value_of(theirs, fact->name);
        *difference = (struct difference){fact->name, fact->value, other ? other : "unset"};
        if (!other || strcmp(fact->value, other) != 0)
            return true;
    }
    while (*cursor < ours->count + theirs->count) {
        const struct fact *fact = &theirs->items[(*cursor)++ - ours->count];
        *difference = (struct difference){fact->name, "unset", fact->value};
        if (!value_of(ours, fact->name))
            return true;
    }
    return false;
}
