#include "proto/datagram/sender.h"

enum segment_state {
    ARRIVED,
    FLYING,
    LOST,
};

enum {
    MILLISECOND = 1000 * 1000,
    CHARGE_MIN = 1400, /* a short packet takes a whole slot of the receiver's ring */
    OVERTAKEN_BY = 3,  /* later packets that prove a loss on a path that keeps order */
    REORDERING_MAX = 8,
    PROBE_INTERVAL_MAX = 50 * MILLISECOND,
    CREDIT_LIFE = 10 * MILLISECOND,
};

static uint32_t charge(uint32_t bytes)
{
    return gw_dg_max(bytes, CHARGE_MIN);
}

static struct gw_dg_segment *segment_at(struct gw_dg_sender *sender, uint32_t sequence)
{
    return &sender->segments[sequence % GW_DG_SPAN_MAX];
}

static bool outstanding(const struct gw_dg_sender *sender, uint32_t sequence)
{
    return sequence - sender->base < sender->next - sender->base;
}

void gw_dg_sender_init(struct gw_dg_sender *sender, uint32_t segment_bytes, uint32_t first)
{
    sender->segment_bytes = segment_bytes;
    sender->span = gw_dg_span(segment_bytes);
    gw_dg_congestion_init(&sender->congestion, charge(segment_bytes));
    sender->base = sender->next = first;
    sender->oldest_serial = sender->next_serial = first;
    sender->cut_serial = sender->limited_serial = first;
    sender->echo = sender->judged = first - 1;
    sender->credit = GW_DG_STANDING_CREDIT;
    sender->loss_time = sender->probe_time = GW_DG_NEVER;
}

/* ---- Loss ---- */

/* The segment whose fate hangs on that transmission, if any. */
static struct gw_dg_segment *carried_by(struct gw_dg_sender *sender, uint32_t serial)
{
    uint32_t sequence = sender->history[serial % GW_DG_HISTORY].sequence;
    struct gw_dg_segment *segment = segment_at(sender, sequence);
    bool waits = outstanding(sender, sequence) && segment->state == FLYING;
    return waits && segment->serial == serial ? segment : NULL;
}

static void settle_oldest(struct gw_dg_sender *sender)
{
    uint32_t serial = sender->oldest_serial++;
    struct gw_dg_segment *segment = carried_by(sender, serial);
    if (segment) {
        uint32_t sequence = sender->history[serial % GW_DG_HISTORY].sequence;
        if (sender->lost++ == 0 || gw_dg_before(sequence, sender->first_lost))
            sender->first_lost = sequence;
        segment->state = LOST;
        sender->flight -= charge(segment->bytes);
        bool may_cut = !gw_dg_before(serial, sender->cut_serial);
        if (gw_dg_congestion_lost(&sender->congestion, charge(segment->bytes), may_cut))
            sender->cut_serial = sender->next_serial;
        sender->probes = 0;
    }
    /* Marks that fell 2^31 behind would seem to lie ahead. */
    if (sender->cut_serial == serial)
        sender->cut_serial++;
    if (sender->limited_serial == serial)
        sender->limited_serial++;
}

/* Only a later packet's arrival proves a loss. Silence never does: the peer may be descheduled. */
static void detect_loss(struct gw_dg_sender *sender, uint64_t now)
{
    uint64_t allowance = sender->congestion.rtt / 4 * gw_dg_max(sender->reordering, 1);
    sender->loss_time = GW_DG_NEVER;
    while (sender->oldest_serial != sender->next_serial) {
        uint32_t serial = sender->oldest_serial;
        if (carried_by(sender, serial)) {
            if (gw_dg_before(sender->judged, serial))
                return;
            uint64_t due =
                sender->history[serial % GW_DG_HISTORY].time + sender->judged_rtt + allowance;
            bool overtaken = sender->reordering == 0 && sender->judged - serial >= OVERTAKEN_BY;
            if (!overtaken && now < due) {
                sender->loss_time = due;
                return;
            }
        }
        settle_oldest(sender);
    }
}

static void set_probe_timer(struct gw_dg_sender *sender, uint64_t now)
{
    if (sender->base == sender->next) {
        sender->probe_time = GW_DG_NEVER;
        sender->probe_due = false;
        return;
    }
    /* Probes are tiny, so the wait doubles only with every second one. */
    uint64_t wait = gw_dg_congestion_patience(&sender->congestion)
                    << gw_dg_min(sender->probes / 2, 16);
    sender->probe_time = now + gw_dg_min(wait, PROBE_INTERVAL_MAX);
}

/* Time during which this end did not run, as in a suspended job, is not held against the peer. */
static void count_stall(struct gw_dg_sender *sender, uint64_t now)
{
    sender->stall += gw_dg_min(now - sender->stall_time, 2 * (uint64_t)PROBE_INTERVAL_MAX);
    sender->stall_time = now;
}

void gw_dg_sender_tick(struct gw_dg_sender *sender, uint64_t now)
{
    if (now >= sender->loss_time)
        detect_loss(sender, now);
    if (now >= sender->probe_time) {
        count_stall(sender, now);
        sender->probe_due = true;
        sender->probes++;
        set_probe_timer(sender, now);
    }
}

/* ---- Acknowledgements ---- */

static bool acknowledge(struct gw_dg_sender *sender, uint32_t sequence)
{
    struct gw_dg_segment *segment = segment_at(sender, sequence);
    if (segment->state == ARRIVED)
        return false;

    bool was_only_late = segment->state == LOST ||
                         (segment->repeated && gw_dg_before(sender->echo, segment->serial));
    if (was_only_late && sender->reordering < REORDERING_MAX)
        sender->reordering++;
    if (segment->state == LOST)
        sender->lost--;
    else
        sender->flight -= charge(segment->bytes);
    segment->state = ARRIVED;
    gw_dg_congestion_acked(&sender->congestion, charge(segment->bytes),
                           gw_dg_before(segment->serial, sender->limited_serial));
    return true;
}

static bool acknowledge_all(struct gw_dg_sender *sender, const struct gw_dg_packet *packet)
{
    bool progress = false;
    for (; gw_dg_before(sender->base, packet->header.ack); sender->base++)
        progress |= acknowledge(sender, sender->base);
    if (packet->header.flags & GW_DG_DATA)
        return progress;

    for (uint32_t i = 0; i < packet->body_bytes; i++) {
        for (unsigned bits = packet->body[i]; bits; bits &= bits - 1) {
            uint32_t sequence = packet->header.ack + 1 + 8 * i + (uint32_t)__builtin_ctz(bits);
            if (outstanding(sender, sequence))
                progress |= acknowledge(sender, sequence);
        }
    }
    return progress;
}

static void take_echo(struct gw_dg_sender *sender, const struct gw_dg_header *header, uint64_t now)
{
    if (gw_dg_before(header->echo, sender->echo))
        return;
    sender->credit = header->credit * (uint32_t)GW_DG_CREDIT_UNIT;
    sender->credit_time = now;
    if (sender->next_serial - header->echo > GW_DG_HISTORY)
        return;

    uint64_t rtt = now - sender->history[header->echo % GW_DG_HISTORY].time;
    if (header->echo != sender->echo) {
        uint64_t delay = header->delay * (uint64_t)1000;
        if (header->delay != UINT16_MAX && delay < rtt)
            gw_dg_congestion_sample(&sender->congestion, rtt - delay);
        sender->echo = header->echo;
        sender->answered = true;
    }
    if (header->echo != sender->judged && !(header->flags & GW_DG_PARTIAL)) {
        sender->judged = header->echo;
        sender->judged_rtt = rtt;
    }
}

bool gw_dg_sender_hear(struct gw_dg_sender *sender, const struct gw_dg_packet *packet,
                       const struct gw_dg_owner *owner, uint64_t now)
{
    const struct gw_dg_header *header = &packet->header;
    bool advances = gw_dg_before(sender->base, header->ack);
    if (advances && header->ack - sender->base > sender->next - sender->base)
        return false;
    if (!gw_dg_before(header->echo, sender->next_serial))
        return false;

    take_echo(sender, header, now);
    if (sender->base == sender->next)
        return true;
    bool progress = acknowledge_all(sender, packet);
    detect_loss(sender, now);
    if (progress || advances) {
        sender->stall = 0;
        sender->stall_time = now;
        sender->answered = false;
        sender->probes = 0;
        set_probe_timer(sender, now);
    }
    if (advances) {
        const struct gw_dg_cursor *needed = sender->base == sender->next
                                                ? &sender->unsent
                                                : &segment_at(sender, sender->base)->start;
        gw_dg_outbox_retire(&sender->outbox, needed->frame, owner);
    }
    return true;
}

/* ---- Transmission ---- */

static bool fits(const struct gw_dg_sender *sender, uint32_t limit)
{
    return sender->flight == 0 || sender->flight + sender->congestion.step <= limit;
}

static bool has_room(const struct gw_dg_sender *sender)
{
    return (sender->lost > 0 || sender->next - sender->base < sender->span) &&
           fits(sender, gw_dg_min(sender->congestion.window, sender->credit));
}

uint64_t gw_dg_sender_departure(const struct gw_dg_sender *sender)
{
    return gw_dg_sender_backlog(sender) && has_room(sender) ? sender->congestion.next_send
                                                            : GW_DG_NEVER;
}

static uint32_t record(struct gw_dg_sender *sender, uint32_t sequence, uint64_t now)
{
    if (sender->next_serial - sender->oldest_serial == GW_DG_HISTORY)
        settle_oldest(sender);
    sender->history[sender->next_serial % GW_DG_HISTORY] =
        (struct gw_dg_transmission){.time = now, .sequence = sequence};
    return sender->next_serial++;
}

static uint32_t choose_lost(struct gw_dg_sender *sender)
{
    if (gw_dg_before(sender->first_lost, sender->base))
        sender->first_lost = sender->base;
    while (segment_at(sender, sender->first_lost)->state != LOST)
        sender->first_lost++;
    segment_at(sender, sender->first_lost)->repeated = true;
    sender->lost--;
    sender->segments_repeated++;
    return sender->first_lost;
}

static uint32_t cut_new(struct gw_dg_sender *sender, uint64_t now)
{
    if (sender->base == sender->next) {
        sender->stall_time = now;
        /* The receiver has since shared its room among those who kept sending. */
        if (now - sender->credit_time > CREDIT_LIFE)
            sender->credit = gw_dg_min(sender->credit, GW_DG_STANDING_CREDIT);
    }
    struct gw_dg_segment *segment = segment_at(sender, sender->next);
    segment->start = sender->unsent;
    segment->bytes =
        (uint16_t)gw_dg_outbox_skip(&sender->outbox, &sender->unsent, sender->segment_bytes);
    segment->repeated = false;
    return sender->next++;
}

const struct gw_dg_segment *gw_dg_sender_segment(struct gw_dg_sender *sender,
                                                 struct gw_dg_header *header, uint64_t now)
{
    bool repeat = sender->lost > 0;
    header->sequence = repeat ? choose_lost(sender) : cut_new(sender, now);
    header->serial = record(sender, header->sequence, now);

    struct gw_dg_segment *segment = segment_at(sender, header->sequence);
    segment->serial = header->serial;
    segment->state = FLYING;
    sender->flight += charge(segment->bytes);
    sender->segments_sent++;
    gw_dg_congestion_sent(&sender->congestion, charge(segment->bytes), now);
    if (repeat || sender->probe_time == GW_DG_NEVER) {
        count_stall(sender, now);
        set_probe_timer(sender, now);
    }

    bool backlog = gw_dg_sender_backlog(sender);
    if (backlog && sender->flight > sender->congestion.window / 2)
        sender->limited_serial = sender->next_serial;
    sender->congestion.held_by_pace = backlog && has_room(sender);
    bool waits = !has_room(sender) || (!backlog && gw_dg_outbox_pressed(&sender->outbox));
    header->flags |= GW_DG_DATA | (repeat || waits ? GW_DG_URGENT : 0);
    return segment;
}

void gw_dg_sender_probe(struct gw_dg_sender *sender, struct gw_dg_header *header, uint64_t now)
{
    header->serial = record(sender, sender->base - 1, now);
    header->flags |= GW_DG_PROBE | GW_DG_URGENT;
    sender->probe_due = false;
    sender->probes_sent++;
}
