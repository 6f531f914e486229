#include "bench/host/facts.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *fact_from_text(const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);
    if (!ascii)
        return string;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 127)
            *c = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

json_t *fact_from_format(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return fact_from_text(text);
}

const char *fact_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long fact_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double fact_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool fact_is_known(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}

__attribute__((format(printf, 1, 0))) static void print_plain(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        return;
    for (const char *c = text; *c; c++)
        putchar(iscntrl((unsigned char)*c) ? '?' : *c);
    free(text);
}

void print_part(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_plain(format, arguments);
    va_end(arguments);
}

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_plain(format, arguments);
    va_end(arguments);
    putchar('\n');
}
