#include "cli/usage.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECONDS_MAX 1e6

bool usage_error(const char *command, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "gradwire %s: %s; see 'gradwire %s --help'\n", command, text, command);
    return false;
}

bool usage_bad_option(const char *command, int result, char *const *argv)
{
    const char *word = argv[optind - 1];
    if (result == ':')
        return usage_error(command, "%s needs a value", word);
    if (optopt > 0 && optopt <= INT8_MAX)
        return usage_error(command, "there is no option -%c", optopt);
    return usage_error(command, "there is no option %s", word);
}

bool usage_integer(struct usage_value given, int least, int most, int *value)
{
    char *end;
    long long number = strtoll(given.text, &end, 10);
    if (end == given.text || *end || number < least || number > most)
        return usage_error(given.command, "%s takes a whole number from %d to %d, not '%s'",
                           given.option, least, most, given.text);
    *value = (int)number;
    return true;
}

bool usage_seconds(struct usage_value given, double *value)
{
    char *end;
    double number = strtod(given.text, &end);
    if (end == given.text || *end || !(number > 0 && number <= SECONDS_MAX))
        return usage_error(given.command, "%s takes seconds, above 0 and up to %.0f, not '%s'",
                           given.option, SECONDS_MAX, given.text);
    *value = number;
    return true;
}

bool usage_bytes(struct usage_value given, size_t *value)
{
    static const char suffixes[] = "KMG";
    char *end;
    errno = 0;
    unsigned long long number = strtoull(given.text, &end, 10);
    const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
    unsigned shift = suffix ? 10 * (unsigned)(suffix - suffixes + 1) : 0;
    if (!isdigit((unsigned char)given.text[0]) || end[suffix ? 1 : 0])
        return usage_error(given.command, "%s takes bytes, such as 4096, 64K, 1M or 2G, not '%s'",
                           given.option, given.text);
    if (errno || number > (size_t)PTRDIFF_MAX >> shift)
        return usage_error(given.command, "%s %s is more than any memory holds", given.option,
                           given.text);
    *value = (size_t)number << shift;
    return true;
}

bool usage_choice(struct usage_value given, const char *(*name_at)(size_t), size_t *index)
{
    char names[256] = "";
    for (size_t i = 0; name_at(i); i++) {
        if (strcmp(name_at(i), given.text) == 0) {
            *index = i;
            return true;
        }
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", name_at(i));
    }
    return usage_error(given.command, "%s must be one of %s, not '%s'", given.option, names,
                       given.text);
}
