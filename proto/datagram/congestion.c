#include "proto/datagram/congestion.h"

enum {
    MICROSECOND = 1000,
    FIRST_RTT = 100 * MICROSECOND,
    /* A peer that is merely away is far more common than a first loss. */
    PATIENCE_WITHOUT_LOSS = 1500 * MICROSECOND,
    PATIENCE_WITH_LOSS = 100 * MICROSECOND,
    /* A sleeping caller cannot keep finer time, so this much may leave in one burst. */
    PACING_QUANTUM = 100 * MICROSECOND,

    CALM_ROUNDS_MAX = 32,

    LOSS_ONE = 1 << 24,
    LOSS_MEMORY = 256, /* segments */
    LOSS_OF_CONGESTION = LOSS_ONE / 100 * 3,
    LOSS_NEGLIGIBLE = LOSS_ONE / 100000,
};

static uint32_t least_window(const struct gw_dg_congestion *congestion)
{
    return 2 * congestion->step;
}

void gw_dg_congestion_init(struct gw_dg_congestion *congestion, uint32_t step)
{
    *congestion = (struct gw_dg_congestion){
        .step = step,
        .starting = true,
        .rtt = FIRST_RTT,
        .latest_rtt = FIRST_RTT,
        .least_rtt = GW_DG_NEVER / 2,
    };
    congestion->window = gw_dg_max(GW_DG_STANDING_CREDIT, least_window(congestion));
}

void gw_dg_congestion_sample(struct gw_dg_congestion *congestion, uint64_t rtt)
{
    congestion->least_rtt = gw_dg_min(congestion->least_rtt, rtt);
    /* A descheduled rank says nothing about the path. A lasting rise still gets through. */
    rtt = gw_dg_min(rtt, 3 * congestion->rtt + PATIENCE_WITH_LOSS);
    uint64_t error = rtt > congestion->rtt ? rtt - congestion->rtt : congestion->rtt - rtt;
    congestion->rtt_deviation = (3 * congestion->rtt_deviation + error) / 4;
    congestion->rtt = (7 * congestion->rtt + rtt) / 8;
    congestion->latest_rtt = rtt;
}

void gw_dg_congestion_sent(struct gw_dg_congestion *congestion, uint32_t charge, uint64_t now)
{
    if (congestion->loss < LOSS_NEGLIGIBLE)
        return;
    /* A window takes two thirds of a round trip, so the pace spreads it without limiting it. */
    uint64_t rtt = gw_dg_min(congestion->rtt, congestion->latest_rtt);
    /* A caller that wakes late makes up for it, or it would send one segment for each wake-up. */
    uint64_t allowance = gw_dg_max(congestion->held_by_pace ? rtt : 0, PACING_QUANTUM);
    uint64_t earliest = now - gw_dg_min(now, allowance);
    congestion->next_send = gw_dg_max(congestion->next_send, earliest) +
                            2 * rtt * charge / (3 * (uint64_t)congestion->window);
}

void gw_dg_congestion_acked(struct gw_dg_congestion *congestion, uint32_t charge, bool limiting)
{
    congestion->loss -= (congestion->loss + LOSS_MEMORY - 1) / LOSS_MEMORY;
    if (!limiting || congestion->window >= GW_DG_CREDIT_MAX)
        return;
    if (congestion->starting) {
        congestion->window += charge;
        return;
    }
    congestion->growth += charge;
    if (congestion->growth >= congestion->window) {
        congestion->growth = 0;
        /* The longer nothing is lost, the likelier that there is room. */
        congestion->calm_rounds += congestion->calm_rounds < CALM_ROUNDS_MAX;
        congestion->window += (1 + congestion->calm_rounds / 4) * congestion->step;
    }
}

/*
 * A loss costs the window only its own size, so that a bad cable does not throttle the link. Where
 * the rate of loss or the round trip points to a full queue, the window is also cut, once a round.
 */
bool gw_dg_congestion_lost(struct gw_dg_congestion *congestion, uint32_t charge, bool may_cut)
{
    congestion->starting = false;
    congestion->loss += (LOSS_ONE - congestion->loss) / LOSS_MEMORY;
    congestion->calm_rounds = 0;
    bool heavy = congestion->loss > LOSS_OF_CONGESTION;
    bool queued =
        gw_dg_min(congestion->rtt, congestion->latest_rtt) > congestion->least_rtt / 4 * 5;
    bool cut = may_cut && (heavy || queued);
    uint32_t window = congestion->window - charge;
    if (cut) {
        window -= window / (heavy ? 4 : 8);
        congestion->growth = 0;
    }
    congestion->window = gw_dg_max(window, least_window(congestion));
    return cut;
}

uint64_t gw_dg_congestion_patience(const struct gw_dg_congestion *congestion)
{
    uint64_t least =
        congestion->loss < LOSS_NEGLIGIBLE ? PATIENCE_WITHOUT_LOSS : PATIENCE_WITH_LOSS;
    return congestion->rtt + gw_dg_max(4 * congestion->rtt_deviation, least) + GW_DG_ACK_DELAY;
}
