/* What a server and its executors tell each other: parcels of named fields. */
#ifndef GW_TRAINER_FEDERATED_EVENT_H
#define GW_TRAINER_FEDERATED_EVENT_H

#include <gradwire/gradwire.h>
#include <stdbool.h>

#include "trainer/model/model.h"

/* From an executor. It answers its tasks in order. */
#define EVENT_REGISTER "register"
#define EVENT_READY "ready"
#define EVENT_ANSWER "answer"
/* From the server. The last three are tasks. */
#define EVENT_SETUP "setup"
#define EVENT_UPDATE "update"
#define EVENT_SHUT_DOWN "shut-down"
#define EVENT_TAU_RUN "tau-run"
#define EVENT_TAU_ROUND "tau-round"
#define EVENT_TRAIN "train"
#define EVENT_TEST "test"

enum {
    SERVER_RANK = 0,
    EVENT_TAG = 1,
    EVENT_VERSION = 1,
    EVENT_FIELDS_MAX = MODEL_TENSORS_MAX + 16,
};

/* It points into itself, and at the names, texts and arrays that it was given. */
struct event {
    const char *type;
    uint64_t round;
    size_t count;
    gw_array fields[EVENT_FIELDS_MAX];
    union {
        double real;
        uint64_t count;
    } numbers[EVENT_FIELDS_MAX];
};

void event_add_real(struct event *event, const char *name, double value);
void event_add_count(struct event *event, const char *name, uint64_t value);
void event_add_text(struct event *event, const char *name, const char *text);
gw_array *event_add_array(struct event *event, const char *name, int type, const void *data,
                          size_t count);

/* That the receiver has gone is no failure here: the inbox tells of it. */
int event_send(gw_outbox *outbox, const int *ranks, size_t count, const struct event *event,
               struct failure *failure);

bool event_is(const gw_delivery *delivery, const char *type);

/* A field that is missing or out of range reads as its least value or NULL, and is remembered. */
struct reader {
    const gw_delivery *delivery;
    const char *flawed;
};

bool reader_has(const struct reader *reader, const char *name);
double reader_real(struct reader *reader, const char *name);
uint64_t reader_count(struct reader *reader, const char *name, uint64_t least, uint64_t most);
/* Of the fields with this name, the `nth` from 0. */
const char *reader_text(struct reader *reader, const char *name, size_t nth);
bool reader_field(struct reader *reader, const char *name, size_t nth, int type, gw_array *field);
/* Plain arrays, which last as long as the delivery. */
const void *reader_array(struct reader *reader, const char *name, int type, size_t *count);
const float *reader_floats(struct reader *reader, const char *name, size_t count);

/* Fails if a field was flawed. Call it before using any. */
int reader_check(const struct reader *reader, struct failure *failure);

/* The failure for an event that was not due. */
int event_refuse(const gw_delivery *delivery, struct failure *failure);

#endif
