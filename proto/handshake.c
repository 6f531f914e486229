#include "proto/handshake.h"

#include <sodium.h>
#include <string.h>

#define MAGIC 0x52495747U /* "GWIR" */

struct gw_key gw_key_derive(const struct gw_key *from, const void *data, size_t bytes)
{
    struct gw_key key;
    crypto_generichash(key.bytes, sizeof key.bytes, data, bytes, from ? from->bytes : NULL,
                       from ? sizeof from->bytes : 0);
    return key;
}

static void compute_mac(uint8_t mac[GW_MAC_BYTES], const struct gw_key *key, uint64_t number,
                        const void *data, size_t bytes)
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, key->bytes, sizeof key->bytes, GW_MAC_BYTES);
    crypto_generichash_update(&state, (const uint8_t *)&number, sizeof number);
    crypto_generichash_update(&state, data, bytes);
    crypto_generichash_final(&state, mac, GW_MAC_BYTES);
}

void gw_card_sign(struct gw_card *card, const struct gw_key *key, int rank)
{
    compute_mac(card->mac, key, (uint64_t)rank, card, offsetof(struct gw_card, mac));
}

bool gw_card_is_signed(const struct gw_card *card, const struct gw_key *key, int rank)
{
    struct gw_card expected = *card;
    gw_card_sign(&expected, key, rank);
    return sodium_memcmp(expected.mac, card->mac, GW_MAC_BYTES) == 0;
}

struct gw_record gw_record_make(enum gw_record_kind kind, uint32_t subject, uint32_t value,
                                const void *payload, size_t bytes)
{
    struct gw_record record = {
        .magic = MAGIC,
        .version = GW_PROTOCOL_VERSION,
        .kind = (uint8_t)kind,
        .bytes = (uint16_t)(bytes < GW_RECORD_PAYLOAD_MAX ? bytes : GW_RECORD_PAYLOAD_MAX),
        .subject = subject,
        .value = value,
    };
    if (record.bytes > 0)
        memcpy(record.payload, payload, record.bytes);
    return record;
}

struct gw_record gw_record_with_text(enum gw_record_kind kind, uint32_t subject, uint32_t value,
                                     const char *text)
{
    return gw_record_make(kind, subject, value, text, strlen(text));
}

const char *gw_record_text(const struct gw_record *record, char *text, size_t capacity)
{
    size_t bytes = record->bytes < capacity ? record->bytes : capacity - 1;
    memcpy(text, record->payload, bytes);
    text[bytes] = '\0';
    return text;
}

void gw_session_dial(struct gw_session *session, const struct gw_key *key,
                     const uint8_t nonce[GW_NONCE_BYTES])
{
    *session = (struct gw_session){.stage = GW_AWAITING_CHALLENGE, .key = *key};
    memcpy(session->nonce, nonce, GW_NONCE_BYTES);
}

struct gw_record gw_session_accept(struct gw_session *session, const struct gw_key *key,
                                   const uint8_t nonce[GW_NONCE_BYTES])
{
    gw_session_dial(session, key, nonce);
    session->stage = GW_AWAITING_HELLO;
    return gw_record_make(GW_RECORD_CHALLENGE, 0, 0, nonce, GW_NONCE_BYTES);
}

/* A key for each direction, so that a record cannot be played back to its sender. */
static void derive_keys(struct gw_session *session, const uint8_t their_nonce[GW_NONCE_BYTES])
{
    bool dialer = session->stage == GW_AWAITING_CHALLENGE;
    struct {
        uint8_t acceptor[GW_NONCE_BYTES], dialer[GW_NONCE_BYTES], from_dialer;
    } seed;
    memcpy(seed.acceptor, dialer ? their_nonce : session->nonce, GW_NONCE_BYTES);
    memcpy(seed.dialer, dialer ? session->nonce : their_nonce, GW_NONCE_BYTES);
    seed.from_dialer = dialer;
    session->sending_key = gw_key_derive(&session->key, &seed, sizeof seed);
    seed.from_dialer = !dialer;
    session->receiving_key = gw_key_derive(&session->key, &seed, sizeof seed);
}

static void mac_of(uint8_t mac[GW_MAC_BYTES], const struct gw_key *key, uint64_t number,
                   const struct gw_record *record)
{
    compute_mac(mac, key, number, (const uint8_t *)record + GW_MAC_BYTES,
                offsetof(struct gw_record, payload) - GW_MAC_BYTES + record->bytes);
}

void gw_session_sign(struct gw_session *session, struct gw_record *record)
{
    if (record->kind == GW_RECORD_HELLO) {
        memcpy(record->payload, session->nonce, GW_NONCE_BYTES);
        if (record->bytes < GW_NONCE_BYTES)
            record->bytes = GW_NONCE_BYTES;
    }
    mac_of(record->mac, &session->sending_key, session->sent++, record);
}

static bool is_signed(struct gw_session *session, const struct gw_record *record)
{
    uint8_t expected[GW_MAC_BYTES];
    mac_of(expected, &session->receiving_key, session->received++, record);
    return sodium_memcmp(expected, record->mac, GW_MAC_BYTES) == 0;
}

static bool has_nonce(const struct gw_record *record, enum gw_record_kind kind)
{
    return record->kind == kind && record->bytes >= GW_NONCE_BYTES;
}

enum gw_verdict gw_session_check(struct gw_session *session, const struct gw_record *record)
{
    if (record->magic != MAGIC)
        return GW_GARBAGE;
    if (record->version != GW_PROTOCOL_VERSION)
        return GW_WRONG_VERSION;
    if (record->bytes > GW_RECORD_PAYLOAD_MAX)
        return GW_GARBAGE;

    if (session->stage == GW_AWAITING_CHALLENGE) {
        if (!has_nonce(record, GW_RECORD_CHALLENGE))
            return GW_GARBAGE;
        derive_keys(session, record->payload);
        session->stage = GW_AWAITING_ANSWER;
        return GW_CHALLENGED;
    }
    if (session->stage == GW_AWAITING_HELLO) {
        if (!has_nonce(record, GW_RECORD_HELLO))
            return GW_GARBAGE;
        derive_keys(session, record->payload);
        if (!is_signed(session, record))
            return GW_WRONG_KEY;
    } else if (session->stage == GW_AWAITING_ANSWER && record->kind == GW_RECORD_REFUSED) {
        return GW_WRONG_KEY;
    } else if (record->kind <= GW_RECORD_HELLO || !is_signed(session, record)) {
        return GW_GARBAGE;
    }
    session->stage = GW_PROVEN;
    return GW_GENUINE;
}
