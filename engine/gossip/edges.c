#include "engine/gossip/edges.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "engine/core/system.h"

enum {
    NUMBER_CAP = 1000 * 1000 * 1000
};

struct reader {
    FILE *file;
    const char *path;
    size_t line;
};

struct line {
    int numbers[2];
    int count;
};

/* Lines may end in LF, CRLF or CR; each comes out as LF. */
static int next_character(FILE *file)
{
    int character = getc(file);
    if (character != '\r')
        return character;
    character = getc(file);
    if (character != '\n' && character != EOF)
        ungetc(character, file);
    return '\n';
}

static int bad_line(const struct reader *reader, const char *problem)
{
    return gw_fail(-EINVAL,
                   "%.300s, line %zu: %s; a graph file is plain text with the number of nodes, "
                   "then two nodes on each line",
                   reader->path, reader->line, problem);
}

/* 1 for a line, which may have no numbers; 0 at the end of the file. */
static int read_line(struct reader *reader, struct line *line)
{
    *line = (struct line){0};
    reader->line++;
    bool in_number = false, in_comment = false;
    int character = next_character(reader->file);
    if (character == EOF)
        return 0;
    for (; character != '\n' && character != EOF; character = next_character(reader->file)) {
        in_comment |= character == '#';
        if (in_comment || character == ' ' || character == '\t' || character == ',') {
            in_number = false;
            continue;
        }
        if (character < '0' || character > '9')
            return bad_line(reader, "this is not a whole number from 0");
        if (!in_number && line->count++ == 2)
            return bad_line(reader, "there are more than two numbers");
        in_number = true;
        int *number = &line->numbers[line->count - 1];
        if (*number >= NUMBER_CAP / 10)
            return bad_line(reader, "the number is too large");
        *number = *number * 10 + (character - '0');
    }
    return 1;
}

static int add_edge(const struct reader *reader, const struct line *line, int nodes,
                    struct gw_edges *edges)
{
    if (line->count != 2)
        return bad_line(reader, "an edge needs two nodes");
    int a = line->numbers[0], b = line->numbers[1];
    struct gw_edge edge = {a < b ? a : b, a < b ? b : a};
    if (edge.high >= nodes)
        return gw_fail(-EINVAL, "%.300s, line %zu: there is no node %d; number them from 0 to %d",
                       reader->path, reader->line, edge.high, nodes - 1);
    /* A rank always mixes with itself. */
    if (a == b)
        return 0;
    if (edges->count == edges->capacity) {
        size_t capacity = 2 * edges->capacity + 64;
        struct gw_edge *grown = realloc(edges->all, capacity * sizeof *grown);
        if (!grown)
            return gw_fail_system(ENOMEM, "read the graph");
        edges->all = grown;
        edges->capacity = capacity;
    }
    edges->all[edges->count++] = edge;
    return 0;
}

static int check_node_count(const struct reader *reader, const struct line *line, int nodes)
{
    if (line->count != 1)
        return bad_line(reader, "the number of nodes is missing");
    if (line->numbers[0] != nodes)
        return gw_fail(-EINVAL,
                       "%.300s is a graph of %d nodes, but the job has %d ranks; start that many, "
                       "or use another graph",
                       reader->path, line->numbers[0], nodes);
    return 0;
}

static void skip_byte_order_mark(FILE *file)
{
    char start[3];
    if (fread(start, 1, sizeof start, file) != sizeof start ||
        memcmp(start, "\xef\xbb\xbf", 3) != 0)
        rewind(file);
}

static int read_all(struct reader *reader, int nodes, struct gw_edges *edges)
{
    skip_byte_order_mark(reader->file);
    bool counted = false;
    struct line line;
    int result;
    while ((result = read_line(reader, &line)) > 0) {
        if (line.count == 0)
            continue;
        int error = counted ? add_edge(reader, &line, nodes, edges)
                            : check_node_count(reader, &line, nodes);
        if (error)
            return error;
        counted = true;
    }
    if (result == 0 && ferror(reader->file))
        return gw_fail(-EIO, "cannot read %.300s to its end; check the disk", reader->path);
    return result == 0 && !counted ? bad_line(reader, "the file is empty") : result;
}

static int in_order(const void *left, const void *right)
{
    const struct gw_edge *a = left, *b = right;
    return a->low != b->low ? a->low - b->low : a->high - b->high;
}

static void sort_and_merge(struct gw_edges *edges)
{
    if (edges->count == 0)
        return;
    qsort(edges->all, edges->count, sizeof *edges->all, in_order);
    size_t kept = 1;
    for (size_t i = 1; i < edges->count; i++)
        if (in_order(&edges->all[i], &edges->all[kept - 1]) != 0)
            edges->all[kept++] = edges->all[i];
    edges->count = kept;
}

int gw_edges_read(const char *path, int nodes, struct gw_edges *edges)
{
    *edges = (struct gw_edges){0};
    /* Opening a pipe could wait for ever. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return gw_fail(-errno,
                       "cannot open the graph %.300s: %s; every rank must be able to read it", path,
                       strerror(errno));
    struct stat status = {0};
    FILE *file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? fdopen(fd, "r") : NULL;
    if (!file) {
        close(fd);
        return gw_fail(S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL,
                       "the graph %.300s is not a plain file; name one", path);
    }
    int error = read_all(&(struct reader){.file = file, .path = path}, nodes, edges);
    fclose(file);
    if (!error)
        sort_and_merge(edges);
    return error;
}
