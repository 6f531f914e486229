#include "trainer/federated/event.h"

#include <assert.h>
#include <string.h>

#define REMEDY "; run the same release of gradwire on all ranks"

gw_array *event_add_array(struct event *event, const char *name, int type, const void *data,
                          size_t count)
{
    assert(event->count < EVENT_FIELDS_MAX);
    gw_array *field = &event->fields[event->count++];
    *field =
        (gw_array){.name = name, .type = type, .dimensions = 1, .shape = {count}, .data = data};
    return field;
}

void event_add_real(struct event *event, const char *name, double value)
{
    size_t at = event->count;
    event_add_array(event, name, GW_F64, event->numbers + at, 1);
    event->numbers[at].real = value;
}

void event_add_count(struct event *event, const char *name, uint64_t value)
{
    size_t at = event->count;
    event_add_array(event, name, GW_I64, event->numbers + at, 1);
    event->numbers[at].count = value;
}

void event_add_text(struct event *event, const char *name, const char *text)
{
    event_add_array(event, name, GW_BYTES, text, strlen(text) + 1);
}

int event_send(gw_outbox *outbox, const int *ranks, size_t count, const struct event *event,
               struct failure *failure)
{
    gw_parcel parcel = {event->type, event->round, event->fields, event->count};
    int result = gw_outbox_send_list(outbox, ranks, count, &parcel, GW_DEFAULT_TIMEOUT);
    /* After -EDOM the receiver gets the same from its decoder. */
    return result == -ECONNRESET || result == -EDOM ? 0 : failure_from_library(failure, result);
}

bool event_is(const gw_delivery *delivery, const char *type)
{
    return strcmp(delivery->type, type) == 0;
}

static bool find(const gw_delivery *delivery, const char *name, size_t nth, gw_array *field)
{
    for (size_t i = 0; i < delivery->array_count; i++)
        if (gw_delivery_array(delivery, i, field) == 0 && strcmp(field->name, name) == 0 &&
            nth-- == 0)
            return true;
    return false;
}

static bool expect(struct reader *reader, const char *name, bool good)
{
    if (!good && !reader->flawed)
        reader->flawed = name;
    return good;
}

bool reader_has(const struct reader *reader, const char *name)
{
    gw_array field;
    return find(reader->delivery, name, 0, &field);
}

bool reader_field(struct reader *reader, const char *name, size_t nth, int type, gw_array *field)
{
    return expect(reader, name, find(reader->delivery, name, nth, field) && field->type == type);
}

const void *reader_array(struct reader *reader, const char *name, int type, size_t *count)
{
    gw_array field;
    bool good = reader_field(reader, name, 0, type, &field) && expect(reader, name, !field.coded);
    *count = good ? field.count : 0;
    return good ? field.data : NULL;
}

static const void *exactly(struct reader *reader, const char *name, int type, size_t count)
{
    size_t found;
    const void *data = reader_array(reader, name, type, &found);
    return expect(reader, name, found == count) ? data : NULL;
}

const float *reader_floats(struct reader *reader, const char *name, size_t count)
{
    return exactly(reader, name, GW_F32, count);
}

double reader_real(struct reader *reader, const char *name)
{
    const double *value = exactly(reader, name, GW_F64, 1);
    return value ? *value : 0;
}

uint64_t reader_count(struct reader *reader, const char *name, uint64_t least, uint64_t most)
{
    const uint64_t *value = exactly(reader, name, GW_I64, 1);
    return value && expect(reader, name, *value >= least && *value <= most) ? *value : least;
}

const char *reader_text(struct reader *reader, const char *name, size_t nth)
{
    gw_array field;
    if (!reader_field(reader, name, nth, GW_BYTES, &field))
        return NULL;
    const char *text = field.data;
    return expect(reader, name, text && field.count > 0 && !text[field.count - 1]) ? text : NULL;
}

int reader_check(const struct reader *reader, struct failure *failure)
{
    if (!reader->flawed)
        return 0;
    return FAIL(failure, -EPROTO, "the event '%.40s' from rank %d has no valid '%s'" REMEDY,
                reader->delivery->type, reader->delivery->sender, reader->flawed);
}

int event_refuse(const gw_delivery *delivery, struct failure *failure)
{
    return FAIL(failure, -EPROTO, "rank %d sent the event '%.40s' out of turn" REMEDY,
                delivery->sender, delivery->type);
}
