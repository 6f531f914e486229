#include "tests/support/waits.h"

#include <stdlib.h>
#include <string.h>

json_t *ask_about(struct rank *r, int rank, double timeout)
{
    char *report;
    OK(gw_report(r->comm, GW_REPORT_JSON, timeout, &report));
    const char *line = report;
    for (int i = 0; i < rank; i++)
        line = strchr(line, '\n') + 1;
    json_t *object = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
    CHECK_THAT(object, "the report is %s", report);
    EQUAL(json_integer_value(json_object_get(object, "rank")), rank);
    free(report);
    return object;
}

void await_wait(struct rank *r, int rank, int awaited)
{
    for (bool seen = false; !seen; sleep_seconds(0.005)) {
        /* Not long, as another rank may be unable to answer. */
        json_t *object = ask_about(r, rank, patient(r, 0.3));
        json_t *peer = json_object_get(object, "waiting_for");
        seen = json_is_integer(peer) && json_integer_value(peer) == awaited;
        json_decref(object);
    }
}

void open_with_one_impatient(struct rank *r)
{
    gw_config *config = rank_config(r);
    char seconds[32];
    snprintf(seconds, sizeof seconds, "%g", r->id == 0 ? patient(r, 0.05) : 1e6);
    OK(gw_config_set(config, "GW_OP_TIMEOUT", seconds));
    OK(gw_config_set(config, "GW_PEER_TIMEOUT", "120"));
    OK(gw_open(config, &r->comm));
    gw_config_free(config);
}

void link_to_all(struct rank *r)
{
    for (int step = 1; step < r->size; step++) {
        gw_request *send, *receive;
        OK(gw_isend(r->comm, (r->id + step) % r->size, 0, NULL, 0, &send));
        OK(gw_irecv(r->comm, (r->id + r->size - step) % r->size, 0, NULL, 0, &receive));
        OK(gw_wait(&send, 1e6, NULL));
        OK(gw_wait(&receive, 1e6, NULL));
    }
    MEET(r);
}
