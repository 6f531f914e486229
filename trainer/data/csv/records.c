#include "trainer/data/csv/records.h"

#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_BYTES = 1 << 16,
};

struct line {
    const char *text;
    size_t length;
};

/* Room for a row of so many bytes, with its end and a NUL. */
static int reserve(struct records *records, size_t bytes, struct failure *failure)
{
    if (bytes + 2 <= records->room)
        return 0;
    size_t room = 2 * bytes + 2, fields = room < CSV_COLUMNS_MAX ? room : CSV_COLUMNS_MAX;
    char *text = realloc(records->text, room);
    records->text = text ? text : records->text;
    uint32_t *offsets = realloc(records->offsets, fields * sizeof *offsets);
    records->offsets = offsets ? offsets : records->offsets;
    if (!text || !offsets)
        return FAIL_NO_MEMORY(failure, records->stream.path);
    records->room = room;
    return 0;
}

static int refill(struct records *records, struct failure *failure)
{
    if (records->start > 0)
        memmove(records->input, records->input + records->start, records->end - records->start);
    records->end -= records->start;
    records->start = 0;
    if (records->end + CHUNK_BYTES >= records->input_room) {
        size_t room = 2 * (records->end + CHUNK_BYTES);
        char *input = realloc(records->input, room);
        if (!input)
            return FAIL_NO_MEMORY(failure, records->stream.path);
        records->input = input;
        records->input_room = room;
    }
    ssize_t got =
        stream_read(&records->stream, records->input + records->end, CHUNK_BYTES, failure);
    if (got < 0)
        return (int)got;
    records->end += (size_t)got;
    records->input[records->end] = '\0';
    records->at_end = got < CHUNK_BYTES;
    return 0;
}

static bool starts_with(const struct records *records, const char *bytes)
{
    return strncmp(records->input, bytes, strlen(bytes)) == 0;
}

static int check_encoding(struct records *records, struct failure *failure)
{
    const char *path = records->stream.path, *input = records->input;
    if (starts_with(records, "\xff\xfe") || starts_with(records, "\xfe\xff") ||
        (records->end >= 4 && !input[0] != !input[1] && !input[0] == !input[2] &&
         !input[1] == !input[3]))
        return FAIL(failure, -EINVAL, "%s, line 1: the text is UTF-16; save it as UTF-8", path);
    if (starts_with(records, "PK\3\4"))
        return FAIL(failure, -EINVAL,
                    "%s is a zip archive or a spreadsheet; unpack it, or save it as CSV", path);
    if (starts_with(records, "\x1f\x8b"))
        return FAIL(failure, -EINVAL, "%s was gzipped twice; run gunzip on it once", path);
    if (starts_with(records, "\xef\xbb\xbf"))
        records->start = 3;
    return 0;
}

int records_open(struct records *records, const char *path, struct dialect dialect,
                 struct failure *failure)
{
    *records = (struct records){.dialect = dialect};
    csv_init(&records->parser, CSV_STRICT);
    csv_set_delim(&records->parser, (unsigned char)dialect.separator);
    csv_set_blk_size(&records->parser, CHUNK_BYTES);
    int result = stream_open(&records->stream, path, CSV_GIB_MAX, failure);
    if (result == 0)
        result = refill(records, failure);
    return result < 0 ? result : check_encoding(records, failure);
}

static int row_too_long(const struct records *records, struct failure *failure)
{
    return FAIL_AT(failure, -EFBIG, records,
                   "the row is beyond the limit of %d MiB or %d columns; save one sample per line",
                   CSV_ROW_BYTES_MAX >> 20, CSV_COLUMNS_MAX);
}

/* Returns 1, or 0 at the end, or a failure. A line ends with LF, CR or both. */
static int next_line(struct records *records, struct line *line, struct failure *failure)
{
    size_t length = 0;
    for (;;) {
        const char *text = records->input + records->start;
        if (records->after_return && records->start < records->end) {
            records->after_return = false;
            records->start += *text == '\n';
            continue;
        }
        length += strcspn(text + length, "\r\n");
        bool stopped = records->start + length < records->end;
        if (stopped && text[length] == '\0')
            return FAIL_AT(failure, -EINVAL, records,
                           "there is a NUL byte, so this is not CSV text; unpack an archive, and "
                           "for IDX or CIFAR-10 give --data the folder");
        if (stopped || records->at_end) {
            *line = (struct line){text, length};
            records->after_return = text[length] == '\r';
            records->start += length + stopped;
            records->lines_read++;
            return stopped || length > 0;
        }
        int result =
            length < CSV_ROW_BYTES_MAX ? refill(records, failure) : row_too_long(records, failure);
        if (result < 0)
            return result;
    }
}

static void take_field(void *text, size_t length, void *context)
{
    struct records *records = context;
    if (length == 0 && records->dialect.separator == ' ')
        return;
    if (records->fields_seen++ >= CSV_COLUMNS_MAX)
        return;
    records->offsets[records->fields_seen - 1] = (uint32_t)records->text_used;
    if (length > 0) {
        memcpy(records->text + records->text_used, text, length);
        records->count = records->fields_seen;
    }
    records->text_used += length;
    records->text[records->text_used++] = '\0';
}

static void end_row(int terminator, void *context)
{
    (void)terminator;
    ((struct records *)context)->row_ended = true;
}

/* A quoted field may go on over further lines. */
static int parse_row(struct records *records, struct line line, struct failure *failure)
{
    records->text_used = records->fields_seen = 0;
    records->row_ended = false;
    for (size_t bytes = line.length + 1; bytes <= CSV_ROW_BYTES_MAX; bytes += line.length + 1) {
        int result = reserve(records, bytes, failure);
        if (result < 0)
            return result;
        struct csv_parser *parser = &records->parser;
        if (csv_parse(parser, line.text, line.length, take_field, end_row, records) < line.length ||
            csv_parse(parser, "\n", 1, take_field, end_row, records) < 1)
            return csv_error(parser) != CSV_EPARSE
                       ? FAIL_NO_MEMORY(failure, records->stream.path)
                       : FAIL_AT(failure, -EBADMSG, records,
                                 "a quote is out of place; put quotes round a whole field, and "
                                 "double those inside it");
        if (records->fields_seen > CSV_COLUMNS_MAX)
            break;
        if (records->row_ended)
            return 0;
        result = next_line(records, &line, failure);
        if (result == 0)
            return FAIL_AT(failure, -EBADMSG, records, "a quote is never closed; close it");
        if (result < 0)
            return result;
    }
    return row_too_long(records, failure);
}

static struct line without_indent(struct line line)
{
    size_t indent = strspn(line.text, " \t");
    return (struct line){line.text + indent, line.length - indent};
}

/* A spreadsheet's #N/A or #DIV/0! in the first column is a bad value, which must not vanish. */
static bool is_comment(const char *text)
{
    if (*text != '#')
        return false;
    size_t word = strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    bool marked = word >= 3 && (text[1 + word] == '!' || text[1 + word] == '?');
    return !marked && strncmp(text, "#N/A", 4) != 0;
}

/* Such as "#cat,3,4". A sample that was commented out has a space or a number after its #. */
static bool may_be_a_sample(const struct dialect *dialect, struct line comment)
{
    if (dialect->starts_with_name)
        return comment.length > 1 && !strchr(" \t#", comment.text[1]);
    size_t fields = 1, label_end = 0;
    for (size_t i = comment.length; i-- > 0;)
        if (comment.text[i] == dialect->separator) {
            fields++;
            label_end = i;
        }
    return dialect->separator != ' ' && fields == dialect->width &&
           !strchr(" \t#+-.0123456789", comment.text[1]) &&
           strspn(comment.text + label_end + 1, "+-.0123456789") > 0;
}

int records_next(struct records *records, struct failure *failure)
{
    records->count = records->comment_line = 0;
    for (size_t gap = 0; records->count == 0; gap++) {
        struct line line;
        records->line = records->lines_read + 1;
        if (gap > CSV_GAP_LINES_MAX)
            return FAIL_AT(failure, -EFBIG, records,
                           "blank lines and comments go on beyond the limit of %d; remove them",
                           CSV_GAP_LINES_MAX);
        int result = next_line(records, &line, failure);
        if (result <= 0)
            return result;

        struct line bare = without_indent(line);
        if (*bare.text == '#' && records->line == records->dialect.uncommented_line) {
            line = bare = without_indent((struct line){bare.text + 1, bare.length - 1});
        } else if (is_comment(bare.text)) {
            if (may_be_a_sample(&records->dialect, bare))
                return FAIL_AT(failure, -EINVAL, records,
                               "this could be a comment or a sample whose label starts with #; put "
                               "a space after the # of a comment, or quotes round the label");
            records->comment_line = records->line;
            continue;
        }
        result = bare.length > 0 ? parse_row(records, line, failure) : 0;
        if (result < 0)
            return result;
    }
    return 1;
}

void records_close(struct records *records)
{
    stream_close(&records->stream);
    csv_free(&records->parser);
    free(records->input);
    free(records->text);
    free(records->offsets);
}
