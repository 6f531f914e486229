/* Reads lines of fields from a text file, as people and spreadsheets save it. */
#ifndef GW_ENGINE_CORE_TEXT_H
#define GW_ENGINE_CORE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

enum {
    GW_FIELD_MAX = 300 /* a longer field is cut, and then ends in "..." */
};

/* A copy reads on by itself, for a look ahead. Only the original is closed. */
struct gw_text {
    char *whole;
    const char *rest;     /* after the byte order mark and the current line; a C string */
    const char *at, *end; /* what is left of the current line */
    unsigned line;        /* its number, from 1 */
    bool has_semicolon;   /* then its commas are decimal marks */
};

/*
 * Loads a plain file, and waits for no pipe or device. Errors start with `prefix` and the path.
 * Close the text whether or not this fails.
 */
int gw_text_open(struct gw_text *text, const char *prefix, const char *path, size_t most_mebibytes);
void gw_text_close(struct gw_text *text);

/* Moves to the next line that has a field. # starts a comment, as % does at the start of a line. */
bool gw_text_next_line(struct gw_text *text);

/*
 * Any run of spaces, tabs, commas and semicolons parts two fields. Quotes around a field are taken
 * off, and all between braces is one field.
 */
bool gw_text_next_field(struct gw_text *text, char field[GW_FIELD_MAX]);

/* Counts the fields that are left in the line, and writes the first `capacity`. Does not move on.
 */
size_t gw_text_fields(const struct gw_text *text, char (*fields)[GW_FIELD_MAX], size_t capacity);

#endif
