/* BOND frames, on the first lane: offers, and what a rank that has rejoined asks for. */
#include <math.h>
#include <string.h>

#include "engine/collective/part.h"
#include "engine/gossip/gossip.h"

enum {
    FACTS_MAX = 500,
    DOUBLINGS_MAX = 6, /* of the number of rounds until an offer is made again */
};

struct fact {
    uint32_t rank, standing;
};

/* Only deaths are flooded. That a rank has closed its handle, or is back, travels in these. */
struct note {
    union {
        struct gw_offer offer;
        uint64_t values[2];
    };
    struct fact facts[FACTS_MAX];
};

#define NOTE_HEAD offsetof(struct note, facts)

static_assert(NOTE_HEAD == 32 && sizeof(struct note) <= GW_COPY_MAX, "as docs/protocol.md has it");

/* Everything from here on is called under the lock, but for the functions that take it. */
static void say(const gw_gossip *gossip, struct gw_peer *peer, uint32_t channel,
                enum gw_bond_word word, struct note *note)
{
    const struct gw_bond *bonds = gossip->mender.bonds;
    size_t count = 0;
    for (int rank = 0; rank < gossip->comm->size && count < FACTS_MAX; rank++)
        if (bonds[rank].standing > 0)
            note->facts[count++] = (struct fact){(uint32_t)rank, bonds[rank].standing};
    struct gw_header header = {.kind = GW_FRAME_BOND, .channel = channel, .argument = word};
    gw_peer_send(peer, &header, note, NOTE_HEAD + count * sizeof(struct fact), NULL);
}

/* ---- Offers ---- */

static bool are_equal(struct gw_terms a, struct gw_terms b)
{
    return a.hears == b.hears && a.tells == b.tells && a.weight == b.weight;
}

bool gw_talk_is_due(const gw_gossip *gossip, int rank)
{
    const struct gw_mender *mender = &gossip->mender;
    const struct gw_bond *bond = &mender->bonds[rank];
    return !bond->asking && !bond->pending && mender->unstarted >= bond->retry_at &&
           (bond->short_of_room || !are_equal(mender->wishes[rank], bond->told));
}

static void try_later(const gw_gossip *gossip, struct gw_bond *bond)
{
    bond->asking = false;
    bond->retry_at = gossip->mender.unstarted + (1U << gw_min(bond->tries++, DOUBLINGS_MAX));
}

/* Both ends come to the same. While they know different things, an edge that either wants exists.
 */
static void settle(const gw_gossip *gossip, struct gw_bond *bond, const struct gw_offer *theirs)
{
    const struct gw_offer *ours = &bond->offer;
    double one = ours->wish.weight, other = theirs->wish.weight;
    double wanted = one > 0 && other > 0 ? fmin(one, other) : fmax(one, other);
    bond->next = (struct gw_terms){ours->wish.hears | theirs->wish.tells,
                                   ours->wish.tells | theirs->wish.hears,
                                   fmin(wanted, fmin(ours->room, theirs->room))};
    if (gw_graph_is_weighted(&gossip->graph) && bond->next.weight == 0)
        bond->next = (struct gw_terms){0};
    bond->first = gw_max(ours->first, theirs->first);
    bond->pending = true;
    bond->told = ours->wish;
    bond->short_of_room = bond->next.weight < wanted;
    try_later(gossip, bond);
    if (!bond->short_of_room)
        bond->retry_at = bond->tries = 0;
}

static struct gw_offer offer_for(const gw_gossip *gossip, int rank)
{
    return (struct gw_offer){gossip->mender.wishes[rank], gw_bond_room(gossip, rank),
                             gossip->mender.unstarted};
}

static void ask(gw_gossip *gossip, struct gw_stream *stream, int rank)
{
    struct gw_bond *bond = &gossip->mender.bonds[rank];
    bond->offer = offer_for(gossip, rank);
    /* It stays promised until the answer, and other offers need room meanwhile. */
    double wish = bond->offer.wish.weight;
    bond->offer.room = fmin(bond->offer.room, wish > 0 ? wish : bond->now.weight);
    bond->asking = true;
    say(gossip, stream->peer, stream->channel->id, GW_BOND_OFFER,
        &(struct note){.offer = bond->offer});
}

static void answer(gw_gossip *gossip, struct gw_peer *peer, uint32_t channel, int rank,
                   const struct gw_offer *theirs)
{
    struct gw_bond *bond = &gossip->mender.bonds[rank];
    if (bond->pending || bond->life != peer->incarnation || gossip->mender.newcomer) {
        say(gossip, peer, channel, GW_BOND_BUSY, &(struct note){0});
        return;
    }
    bond->offer = offer_for(gossip, rank);
    settle(gossip, bond, theirs);
    say(gossip, peer, channel, GW_BOND_ANSWER, &(struct note){.offer = bond->offer});
}

/* Returns whether it did anything. */
static bool tend_bond(gw_gossip *gossip, struct gw_channel *channel, int rank)
{
    const struct gw_bond *bond = &gossip->mender.bonds[rank];
    bool due = gw_talk_is_due(gossip, rank);
    struct gw_stream *stream =
        due || bond->asking ? gw_part_stream(channel, rank, GW_FLOW_MAIN) : NULL;
    if (!stream)
        return false;
    if (gw_stream_is_over(stream) || stream->peer->incarnation != bond->life) {
        gw_bond_lose(gossip, rank);
        return true;
    }
    if (due)
        ask(gossip, stream, rank);
    channel->part.waiting_for = stream->peer->rank;
    channel->part.over = false;
    return due;
}

bool gw_talk_offer_step(struct gw_channel *channel)
{
    gw_gossip *gossip = channel->owner;
    bool worked = false;
    pthread_mutex_lock(&gossip->mender.lock);
    channel->part.over = true;
    for (int rank = 0; rank < gossip->comm->size && gw_bonds_update(gossip); rank++)
        worked |= tend_bond(gossip, channel, rank);
    pthread_mutex_unlock(&gossip->mender.lock);
    /* With a deadline an answer may come after its first round, which then finds this rank late. */
    channel->part.over = (channel->part.over && !worked) || channel->part.ticks >= GW_TICKS / 2;
    return worked;
}

/* ---- Errands ---- */

bool gw_talk_errand_step(struct gw_channel *channel)
{
    gw_gossip *gossip = channel->owner;
    struct gw_errand *errand = &gossip->mender.errand;
    struct gw_stream *stream = gw_part_stream(channel, errand->rank, GW_FLOW_MAIN);
    if (!stream)
        return false;
    pthread_mutex_lock(&gossip->mender.lock);
    bool worked = !errand->sent;
    if (worked)
        say(gossip, stream->peer, channel->id, errand->word,
            &(struct note){.values = {errand->values[0], errand->values[1]}});
    errand->sent = true;
    channel->part.waiting_for = stream->peer->rank;
    channel->part.over = errand->answered || gw_stream_is_over(stream);
    pthread_mutex_unlock(&gossip->mender.lock);
    return worked;
}

void gw_talk_announce_model(gw_gossip *gossip, int rank, uint32_t life, uint64_t round)
{
    struct gw_channel *channel = gossip->bundle.channels[0];
    struct gw_stream *stream = gw_part_stream(channel, rank, GW_FLOW_MAIN);
    pthread_mutex_lock(&gossip->mender.lock);
    if (stream && stream->peer->incarnation == life)
        say(gossip, stream->peer, channel->id, GW_BOND_GRANTED, &(struct note){.values = {round}});
    pthread_mutex_unlock(&gossip->mender.lock);
}

/* ---- Hearing ---- */

static bool is_sound(const gw_gossip *gossip, enum gw_bond_word word, const struct note *note,
                     size_t facts)
{
    for (size_t i = 0; i < facts; i++)
        if (note->facts[i].rank >= (uint32_t)gossip->comm->size)
            return false;
    const struct gw_offer *offer = &note->offer;
    return (word != GW_BOND_OFFER && word != GW_BOND_ANSWER) ||
           (offer->wish.weight >= 0 && offer->wish.weight <= 1 && offer->room >= 0);
}

static void act_on(gw_gossip *gossip, struct gw_peer *peer, const struct gw_header *header,
                   const struct note *note)
{
    int rank = gw_place_of(gossip->comm, peer->rank);
    struct gw_bond *bond = &gossip->mender.bonds[rank];
    struct gw_errand *errand = &gossip->mender.errand;
    enum gw_bond_word word = header->argument;
    bool awaited = bond->asking && bond->life == peer->incarnation;
    if (word == GW_BOND_ENQUIRY) {
        uint64_t channels = (uint64_t)gossip->first_sequence << 32 | gossip->channel_id;
        struct gw_header words = {
            .kind = GW_FRAME_BOND, .channel = header->channel, .argument = GW_BOND_DESCRIPTION};
        gw_peer_send(peer, &words, gossip->description, strlen(gossip->description), NULL);
        say(gossip, peer, header->channel, GW_BOND_GRANTED,
            &(struct note){.values = {channels, gossip->vote}});
    } else if (word == GW_BOND_FETCH) {
        bond->wants_model = peer->incarnation;
        bond->is_known = true;
    } else if (awaited && (word == GW_BOND_OFFER || word == GW_BOND_ANSWER)) {
        /* Offers that cross answer each other. */
        settle(gossip, bond, &note->offer);
    } else if (word == GW_BOND_OFFER) {
        answer(gossip, peer, header->channel, rank, &note->offer);
    } else if (awaited && word == GW_BOND_BUSY) {
        try_later(gossip, bond);
    } else if (awaited && word == GW_BOND_CLOSED) {
        gw_bond_lose(gossip, rank);
    } else if (errand->sent && !errand->answered && errand->rank == rank) {
        errand->answered = true;
        errand->granted = word == GW_BOND_GRANTED;
        memcpy(errand->values, note->values, sizeof errand->values);
    }
}

static bool is_meant(const gw_gossip *gossip, const struct gw_header *header,
                     const struct note *note)
{
    if (header->argument != GW_BOND_ENQUIRY)
        return header->channel == gossip->channel_id;
    return gossip->comm == gossip->comm->world && !gossip->mender.newcomer &&
           note->values[0] == gossip->label;
}

bool gw_talk_hear(struct gw_channel *channel, struct gw_peer *peer, const struct gw_header *header,
                  const struct gw_rx *frame)
{
    gw_gossip *gossip = channel->owner;
    struct note note = {0};
    if (frame->bytes > 0)
        memcpy(&note, frame->payload, gw_min(frame->bytes, sizeof note));
    size_t facts = (gw_max(frame->bytes, NOTE_HEAD) - NOTE_HEAD) / sizeof(struct fact);
    int rank = gw_place_of(gossip->comm, peer->rank);
    pthread_mutex_lock(&gossip->mender.lock);
    bool meant = !gossip->mender.closed && rank >= 0 && is_meant(gossip, header, &note);
    if (meant && header->argument == GW_BOND_DESCRIPTION) {
        char *description = gossip->mender.errand.description;
        memset(description, 0, GW_DESCRIPTION_MAX);
        memcpy(description, &note, gw_min(frame->bytes, GW_DESCRIPTION_MAX - 1));
    } else if (meant && (facts > FACTS_MAX || !is_sound(gossip, header->argument, &note, facts))) {
        gw_peer_reject(peer, "a malformed offer");
    } else if (meant) {
        bool has_memory = gw_bonds_update(gossip);
        for (size_t i = 0; has_memory && i < facts; i++)
            if (note.facts[i].rank != (uint32_t)gossip->comm->rank)
                gw_bond_note_standing(gossip, (int)note.facts[i].rank, note.facts[i].standing);
        if (has_memory && gw_bonds_update(gossip))
            act_on(gossip, peer, header, &note);
        else
            gw_peer_out_of_memory(peer);
    }
    pthread_mutex_unlock(&gossip->mender.lock);
    return meant;
}
