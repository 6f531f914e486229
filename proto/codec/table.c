/* The table of codecs, and their one spelling. */
#include <stdio.h>
#include <string.h>

#include "proto/codec/codec.h"
#include "proto/codec/float_mode.h"

enum {
    QSGD_BITS_MIN = 2,
    QSGD_BITS_MAX = 8,
    PLACES = 15, /* decimal places of a fraction, all of which a double keeps */
    QUOTED_MAX = 40,
};

static const uint64_t whole = 1000000000000000; /* 10^PLACES */

/* A row's name is its example up to the colon. The rows of values are at their ids. */
static const struct row {
    const char *example;
    unsigned bits;
    enum gw_selector selector;
} rows[] = {
    [GW_CODEC_NONE] = {"none", 0, GW_SELECT_ALL},
    [GW_CODEC_BF16] = {"bf16", 16, GW_SELECT_ALL},
    [GW_CODEC_FP16] = {"fp16", 16, GW_SELECT_ALL},
    [GW_CODEC_INT8] = {"int8", 8, GW_SELECT_ALL},
    [GW_CODEC_INT4] = {"int4", 4, GW_SELECT_ALL},
    [GW_CODEC_QSGD] = {"qsgd:4", 4, GW_SELECT_ALL},
    [GW_CODEC_SIGN] = {"sign", 1, GW_SELECT_ALL},
    [GW_CODEC_ZSTD] = {"zstd", 0, GW_SELECT_ALL},
    [GW_CODEC_LZ4] = {"lz4", 0, GW_SELECT_ALL},
    {"topk:0.01", 0, GW_SELECT_TOPK},
    {"randk:0.01", 0, GW_SELECT_RANDK},
};

const char *gw_codec_example(size_t index)
{
    return index < sizeof rows / sizeof rows[0] ? rows[index].example : NULL;
}

/* NAME or NAME:ARGUMENT, up to a plus sign or the end. */
struct term {
    const struct row *row; /* NULL for an unknown name */
    const char *argument;  /* NULL without a colon */
    const char *end;
};

static struct term read_term(const char *text)
{
    const size_t length = strcspn(text, ":+");
    struct term term = {.argument = text[length] == ':' ? text + length + 1 : NULL,
                        .end = text + strcspn(text, "+")};
    for (size_t i = 0; gw_codec_example(i); i++) {
        if (strcspn(rows[i].example, ":") == length && memcmp(rows[i].example, text, length) == 0)
            term.row = &rows[i];
    }
    return term;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Of "e-5", or 0 if the text does not start with a negative exponent. */
static long read_exponent(const char **text)
{
    const char *at = *text;
    long exponent = 0;
    if ((at[0] != 'e' && at[0] != 'E') || at[1] != '-' || !is_digit(at[2]))
        return 0;
    for (at += 2; is_digit(*at); at++)
        exponent = exponent < 1000 ? exponent * 10 + (*at - '0') : exponent;
    *text = at;
    return exponent;
}

/* In units of the last place, or 0 if it is no number up to 1. strtod() would heed the locale. */
static uint64_t read_fraction(const char *text, const char *end)
{
    const char *point = text + strspn(text, "0123456789");
    const char *digits_end = *point == '.' ? point + 1 + strspn(point + 1, "0123456789") : point;
    const char *rest = digits_end;
    long wanted =
        (point - text) - read_exponent(&rest) + PLACES; /* digits down to the last place */
    if (rest != end)
        return 0;
    uint64_t units = 0;
    for (; wanted >= 0 && units <= whole; wanted--) {
        text += text == point && text < digits_end;
        const unsigned digit = text < digits_end ? (unsigned)(*text++ - '0') : 0;
        units = wanted > 0 ? units * 10 + digit : units + (digit >= 5);
    }
    return units <= whole ? units : 0;
}

static void name_selector(const struct row *row, uint64_t units, char *name)
{
    size_t length =
        (size_t)snprintf(name, GW_CODEC_NAME_MAX, "%.*s:%d.%0*llu", (int)strcspn(row->example, ":"),
                         row->example, units == whole, PLACES, (unsigned long long)(units % whole));
    while (name[length - 1] == '0')
        name[--length] = '\0';
    if (name[length - 1] == '.')
        name[--length] = '\0';
}

/* Each of these three returns NULL, or what is wrong. */
static const char *take_selector(struct term term, struct gw_codec *codec)
{
    const uint64_t units = term.argument ? read_fraction(term.argument, term.end) : 0;
    if (units == 0)
        return "needs the fraction of values to send, above 0 and at most 1, as in topk:0.01 or "
               "randk:0.1 for 1% or 10%";
    codec->selector = term.row->selector;
    uint64_t mode = gw_float_mode_enter();
    codec->fraction = (double)units / (double)whole;
    gw_float_mode_leave(mode);
    name_selector(term.row, units, codec->name);
    return NULL;
}

static const char *take_values(struct term term, struct gw_codec *codec)
{
    codec->id = (uint8_t)(term.row - rows);
    codec->bits = term.row->bits;
    codec->stochastic = codec->id == GW_CODEC_QSGD;
    if (term.argument && !codec->stochastic)
        return "has a colon that only qsgd, topk and randk take, as in int8, qsgd:4 or topk:0.01";
    if (term.argument) {
        codec->bits = term.end == term.argument + 1 ? (unsigned)(*term.argument - '0') : 0;
        if (codec->bits < QSGD_BITS_MIN || codec->bits > QSGD_BITS_MAX)
            return "needs the bits of a value, from 2 to 8, as in qsgd:4";
    }
    const size_t used = strlen(codec->name);
    if (used > 0 && codec->id == GW_CODEC_NONE)
        return NULL;
    (void)snprintf(codec->name + used, sizeof codec->name - used, "%s%s", used ? "+" : "",
                   term.row->example);
    if (codec->stochastic)
        codec->name[strlen(codec->name) - 1] = (char)('0' + codec->bits);
    return NULL;
}

static const char *take_terms(struct term first, struct term last, struct gw_codec *codec)
{
    const bool sparse = first.row->selector != GW_SELECT_ALL;
    if (!*first.end)
        return sparse ? take_selector(first, codec) : take_values(first, codec);
    if (!sparse || last.row->selector != GW_SELECT_ALL || *last.end)
        return "must be topk or randk, then + and one codec for the values, as in topk:0.01+int8";
    const char *problem = take_selector(first, codec);
    return problem ? problem : take_values(last, codec);
}

static void quote(const char *text, char quoted[QUOTED_MAX + 1])
{
    size_t i = 0;
    for (; text[i] && i < QUOTED_MAX; i++)
        quoted[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    quoted[i] = '\0';
    if (text[i])
        memset(quoted + i - 3, '.', 3);
}

static void list_codecs(const char *quoted, char why[GW_CODEC_REASON_MAX])
{
    size_t used =
        (size_t)snprintf(why, GW_CODEC_REASON_MAX, "there is no codec \"%s\"; use one of", quoted);
    for (size_t i = 0; gw_codec_example(i); i++)
        used +=
            (size_t)snprintf(why + used, GW_CODEC_REASON_MAX - used, " %s", gw_codec_example(i));
    (void)snprintf(why + used, GW_CODEC_REASON_MAX - used, ", or join two as in topk:0.01+int8");
}

bool gw_codec_parse(const char *text, struct gw_codec *codec, char why[GW_CODEC_REASON_MAX])
{
    char quoted[QUOTED_MAX + 1];
    text = text ? text : "(null)";
    quote(text, quoted);
    const struct term first = read_term(text);
    const struct term last = *first.end ? read_term(first.end + 1) : first;
    memset(codec, 0, sizeof *codec);
    codec->fraction = 1;
    if (!first.row || !last.row) {
        list_codecs(quoted, why);
        return false;
    }
    const char *problem = take_terms(first, last, codec);
    if (problem)
        (void)snprintf(why, GW_CODEC_REASON_MAX, "the codec \"%s\" %s", quoted, problem);
    codec->lossy = codec->selector != GW_SELECT_ALL || codec->bits > 0;
    return !problem;
}
