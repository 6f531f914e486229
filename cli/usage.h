/* Reads option values. A false result has been explained on standard error. */
#ifndef GW_CLI_USAGE_H
#define GW_CLI_USAGE_H

#include <stdbool.h>
#include <stddef.h>

/* An option as the user gave it, for the message if its value is refused. */
struct usage_value {
    const char *command;
    const char *option;
    const char *text;
};

/* Print what is wrong and where the help is. Returns false. */
bool usage_error(const char *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For getopt_long's '?' and ':', with an option string that starts with ':'. Returns false. */
bool usage_bad_option(const char *command, int result, char *const *argv);

bool usage_integer(struct usage_value given, int least, int most, int *value);
bool usage_seconds(struct usage_value given, double *value);

/* A whole number with an optional K, M or G: powers of 1024. */
bool usage_bytes(struct usage_value given, size_t *value);

/* One of the names that name_at() gives before its first NULL. */
bool usage_choice(struct usage_value given, const char *(*name_at)(size_t), size_t *index);

#endif
