/* The tables of cases, one per file. */
#ifndef GW_TESTS_CONFORMANCE_CASES_H
#define GW_TESTS_CONFORMANCE_CASES_H

#include "tests/support/case.h"

/* Sizes at which the library changes its ways. The cases aim at both sides of each. */
#define NEVER_WAITS_BYTES ((size_t)1 << 10)
#define EAGER_BYTES ((size_t)16 << 10)
#define SLOT_BYTES ((size_t)64 << 10)
#define FIRST_POOL_BYTES ((size_t)4 << 20)
#define BUDGET_BYTES ((size_t)16 << 20)
/* A message that needs several slots, and so its receiver's consent. */
#define LARGE_BYTES (3 * SLOT_BYTES + 7)

extern const struct test_case argument_cases[];
extern const struct test_case coded_cases[];
extern const struct test_case coded_feedback_cases[];
extern const struct test_case coded_message_cases[];
extern const struct test_case collective_cases[];
extern const struct test_case concurrency_cases[];
extern const struct test_case convergence_cases[];
extern const struct test_case copy_cases[];
extern const struct test_case counter_cases[];
extern const struct test_case created_group_cases[];
extern const struct test_case detection_cases[];
extern const struct test_case endurance_cases[];
extern const struct test_case disagreement_cases[];
extern const struct test_case failure_cases[];
extern const struct test_case gossip_cases[];
extern const struct test_case gossip_deadline_cases[];
extern const struct test_case gossip_fault_cases[];
extern const struct test_case gossip_healing_cases[];
extern const struct test_case gossip_option_cases[];
extern const struct test_case gossip_overlap_cases[];
extern const struct test_case gossip_rejoining_cases[];
extern const struct test_case gossip_state_cases[];
extern const struct test_case group_cases[];
extern const struct test_case guest_cases[];
extern const struct test_case interrupt_cases[];
extern const struct test_case latecomer_cases[];
extern const struct test_case lending_cases[];
extern const struct test_case lifecycle_cases[];
extern const struct test_case member_cases[];
extern const struct test_case memory_cases[];
extern const struct test_case message_cases[];
extern const struct test_case metrics_cases[];
extern const struct test_case parcel_cases[];
extern const struct test_case parcel_stream_cases[];
extern const struct test_case pressure_cases[];
extern const struct test_case request_cases[];
extern const struct test_case scatter_cases[];
extern const struct test_case server_wait_cases[];
extern const struct test_case shrink_cases[];
extern const struct test_case soak_cases[];
extern const struct test_case store_cases[];
extern const struct test_case store_limit_cases[];
extern const struct test_case stranger_cases[];
extern const struct test_case stuck_cases[];

#endif
