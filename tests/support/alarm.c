#include "tests/support/alarm.h"

static void ring(struct worker *worker)
{
    const struct alarm *alarm = worker->shared;
    sleep_seconds(alarm->delay);
    gw_interrupt_raise(alarm->interrupt);
}

void alarm_set(struct alarm *alarm, struct rank *r, double delay)
{
    alarm->delay = delay;
    EQUAL(gw_interrupt_new(&alarm->interrupt), 0);
    CHECK(!gw_interrupt_watch(alarm->interrupt));
    if (delay > 0)
        worker_start(&alarm->worker, r, ring, 0, alarm);
    else
        gw_interrupt_raise(alarm->interrupt);
}

void alarm_end(struct alarm *alarm)
{
    if (alarm->delay > 0)
        worker_join(&alarm->worker);
    EQUAL(gw_interrupt_clear(alarm->interrupt), 1);
    gw_interrupt_free(alarm->interrupt);
}
