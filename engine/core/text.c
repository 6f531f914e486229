#include "engine/core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "engine/core/system.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static int check_encoding(const char *whole, size_t bytes, const char *prefix, const char *path)
{
    bool wide =
        starts_with(whole, "\xff\xfe") || starts_with(whole, "\xfe\xff") ||
        (bytes >= 4 && !whole[0] != !whole[1] && !whole[0] == !whole[2] && !whole[1] == !whole[3]);
    if (wide || strlen(whole) != bytes)
        return gw_fail(-EINVAL, "%s%.300s is %s; save it as plain text in UTF-8", prefix, path,
                       wide ? "in UTF-16" : "not text");
    return 0;
}

static int load(struct gw_text *text, int fd, const char *prefix, const char *path,
                size_t most_mebibytes)
{
    struct stat status = {0};
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return gw_fail(S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL,
                       "%s%.300s is %s; name a plain file", prefix, path,
                       S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    size_t size = (size_t)status.st_size, used = 0;
    if (size > most_mebibytes << 20)
        return gw_fail(-EINVAL, "%s%.300s has %zu bytes; name a file of up to %zu MiB", prefix,
                       path, size, most_mebibytes);
    if (!(text->whole = calloc(1, size + 1)))
        return gw_fail_system(ENOMEM, "read a file");
    for (ssize_t bytes; used < size && (bytes = read(fd, text->whole + used, size - used));) {
        if (bytes < 0 && errno != EINTR)
            return gw_fail(-errno, "%s%.300s cannot be read: %s; check the disk", prefix, path,
                           strerror(errno));
        used += bytes < 0 ? 0 : (size_t)bytes;
    }
    text->rest = text->whole;
    if (starts_with(text->rest, BYTE_ORDER_MARK))
        text->rest += strlen(BYTE_ORDER_MARK);
    return check_encoding(text->whole, used, prefix, path);
}

int gw_text_open(struct gw_text *text, const char *prefix, const char *path, size_t most_mebibytes)
{
    *text = (struct gw_text){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return gw_fail(-errno, "%scannot open %.300s: %s; every host needs the file", prefix, path,
                       strerror(errno));
    int error = load(text, fd, prefix, path, most_mebibytes);
    close(fd);
    return error;
}

void gw_text_close(struct gw_text *text)
{
    free(text->whole);
}

/* In bytes, or 0 if there is none at `at`. */
static size_t separator_length(const struct gw_text *text, const char *at)
{
    if (*at == ' ' || *at == '\t' || *at == ';')
        return 1;
    if (*at == ',')
        return !text->has_semicolon || at == text->at || at[1] < '0' || at[1] > '9';
    return starts_with(at, NO_BREAK_SPACE) ? strlen(NO_BREAK_SPACE) : 0;
}

static bool find_field(struct gw_text *text)
{
    while (text->at < text->end) {
        bool is_empty = starts_with(text->at, "\"\"");
        size_t length = is_empty ? 2 : separator_length(text, text->at);
        if (length == 0)
            return *text->at != '#' && !starts_with(text->at, "\"#");
        text->at += length;
    }
    return false;
}

bool gw_text_next_line(struct gw_text *text)
{
    while (*text->rest) {
        text->at = text->rest;
        text->end = text->at + strcspn(text->at, "\r\n");
        /* CR CR LF is what Python's csv module writes on Windows. */
        size_t ending = starts_with(text->end, "\r\r\n") ? 3
                        : starts_with(text->end, "\r\n") ? 2
                                                         : 1;
        text->rest = *text->end ? text->end + ending : text->end;
        text->line++;
        text->has_semicolon = text->at[strcspn(text->at, ";#\r\n")] == ';';
        /* Excel may start a file with a line such as "sep=;". */
        if (find_field(text) && *text->at != '%' &&
            (text->line > 1 || !starts_with(text->at, "sep=")))
            return true;
    }
    return false;
}

/* Where the quote or brace at the start of the field is closed, or NULL. */
static const char *closing_mark(const struct gw_text *text)
{
    size_t left = (size_t)(text->end - text->at) - 1;
    if (*text->at == '"' || *text->at == '\'')
        return memchr(text->at + 1, *text->at, left);
    if (*text->at != '{')
        return NULL;
    size_t depth = 0;
    for (const char *at = text->at; at < text->end; at++)
        if ((depth += (size_t)((*at == '{') - (*at == '}'))) == 0)
            return at;
    return text->end - 1;
}

bool gw_text_next_field(struct gw_text *text, char field[GW_FIELD_MAX])
{
    if (!find_field(text))
        return false;
    const char *start = text->at, *closing = closing_mark(text);
    const char *end = closing ? closing + 1 : start + 1;
    while (end < text->end && *end != '#' && !separator_length(text, end))
        end++;
    text->at = end;
    if (closing && closing + 1 == end && *start != '{') {
        start += 1 + strspn(start + 1, " \t");
        for (end--; end > start && (end[-1] == ' ' || end[-1] == '\t');)
            end--;
    }
    size_t length = gw_min((size_t)(end - start), GW_FIELD_MAX - 1);
    memcpy(field, start, length);
    field[length] = '\0';
    if (start + length < end)
        memset(field + length - 3, '.', 3);
    return true;
}

size_t gw_text_fields(const struct gw_text *text, char (*fields)[GW_FIELD_MAX], size_t capacity)
{
    struct gw_text ahead = *text;
    char spare[GW_FIELD_MAX];
    size_t count = 0;
    while (gw_text_next_field(&ahead, count < capacity ? fields[count] : spare))
        count++;
    return count;
}
