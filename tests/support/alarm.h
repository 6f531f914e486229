/* An interrupt that the calling thread watches, and that another raises after a delay. */
#ifndef GW_TESTS_SUPPORT_ALARM_H
#define GW_TESTS_SUPPORT_ALARM_H

#include "tests/support/rank.h"

struct alarm {
    gw_interrupt *interrupt;
    double delay;
    struct worker worker;
};

/* With a delay of 0 it is raised before this returns. */
void alarm_set(struct alarm *alarm, struct rank *r, double delay);
/* Wait until it has been raised, and free it. */
void alarm_end(struct alarm *alarm);

/* For a call that nothing else would end. */
#define INTERRUPTED(r, delay, call)                                                                \
    do {                                                                                           \
        struct alarm alarm_of_call;                                                                \
        alarm_set(&alarm_of_call, r, delay);                                                       \
        RETURNS(call, -EINTR);                                                                     \
        ERROR_MENTIONS("interrupted");                                                             \
        alarm_end(&alarm_of_call);                                                                 \
    } while (0)

#endif
