/*
 * The records of a control connection, and the proof that both ends know the job's key. The caller
 * moves the bytes and supplies the randomness. See docs/protocol.md.
 */
#ifndef GW_PROTO_HANDSHAKE_H
#define GW_PROTO_HANDSHAKE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GW_PROTOCOL_VERSION = 2,
    GW_KEY_BYTES = 32,
    GW_NONCE_BYTES = 32,
    GW_MAC_BYTES = 16,
    GW_RECORD_PAYLOAD_MAX = 480,
};

enum gw_record_kind {
    GW_RECORD_CHALLENGE = 1, /* the acceptor's nonce; value: the job's sign. Not signed */
    GW_RECORD_REFUSED,       /* the HELLO's signature was wrong; not signed */
    GW_RECORD_HELLO,         /* subject: the dialer. Its nonce, then at the rendezvous its card */

    GW_RECORD_TABLE,    /* subject: the first rank whose card follows */
    GW_RECORD_ENQUIRY,  /* who is missing? */
    GW_RECORD_REJECTED, /* value: an errno. Text */

    GW_RECORD_WELCOME,
    GW_RECORD_DUPLICATE, /* both dialed, and the other connection wins */
    GW_RECORD_HEARTBEAT,
    GW_RECORD_LINK,  /* value: the drivers on offer, as bits */
    GW_RECORD_NOTE,  /* subject: the lane. A driver's note */
    GW_RECORD_SEVER, /* the link has failed. Text */
    GW_RECORD_DEAD,  /* subject: the rank; value: twice its incarnation, +1 if it exited. Text */
    GW_RECORD_ABORT, /* subject: the first collective to fail; value: an errno. Context, text */
    GW_RECORD_BYE,

    GW_RECORD_BACK,     /* subject: a rank that has rejoined; value: its incarnation. Its card */
    GW_RECORD_BRIEFING, /* subject: the sender; value: the incarnation for the rank at its door */

    /* gw_shrink. Subject: the lineage; value: the generation. */
    GW_RECORD_POLL,
    GW_RECORD_VOTE,     /* a ballot; none takes the vote back */
    GW_RECORD_DECISION, /* a slice of it */

    GW_RECORD_ACCOUNT, /* to an onlooker. Subject: where this slice starts; value: the whole */
};

struct gw_record {
    uint8_t mac[GW_MAC_BYTES];
    uint32_t magic;
    uint8_t version;
    uint8_t kind;
    uint16_t bytes;
    uint32_t subject, value;
    uint8_t payload[GW_RECORD_PAYLOAD_MAX];
};

static_assert(sizeof(struct gw_record) == 512, "a record has no padding");

/* What the other ranks need to know of one. */
struct gw_card {
    uint8_t id[16];      /* random; it names the rank's local socket */
    uint8_t address[16]; /* IPv6, or IPv4 mapped into it */
    uint16_t port;
    uint8_t drivers, lanes; /* a bit for each driver that it may use */
    uint32_t peer_timeout_ms;
    uint8_t mac[GW_MAC_BYTES];
};

static_assert(sizeof(struct gw_card) == 56, "a card has no padding");

struct gw_key {
    uint8_t bytes[GW_KEY_BYTES];
};

enum gw_session_stage {
    GW_AWAITING_CHALLENGE, /* the dialer */
    GW_AWAITING_ANSWER,    /* the dialer, which may send records from here on */
    GW_AWAITING_HELLO,     /* the acceptor */
    GW_PROVEN,
};

struct gw_session {
    enum gw_session_stage stage;
    struct gw_key key, sending_key, receiving_key;
    uint8_t nonce[GW_NONCE_BYTES];
    uint64_t sent, received;
};

enum gw_verdict {
    GW_GENUINE,
    GW_CHALLENGED,    /* the dialer must now send a HELLO */
    GW_WRONG_KEY,     /* an acceptor answers REFUSED */
    GW_WRONG_VERSION, /* another release of the protocol */
    GW_GARBAGE,       /* another protocol, or a record that was changed, replayed or dropped */
};

/* Mix `bytes` into a key, or start one if `from` is NULL. */
struct gw_key gw_key_derive(const struct gw_key *from, const void *data, size_t bytes);

void gw_card_sign(struct gw_card *card, const struct gw_key *key, int rank);
bool gw_card_is_signed(const struct gw_card *card, const struct gw_key *key, int rank);

/* A payload that is too long is cut. */
struct gw_record gw_record_make(enum gw_record_kind kind, uint32_t subject, uint32_t value,
                                const void *payload, size_t bytes);
struct gw_record gw_record_with_text(enum gw_record_kind kind, uint32_t subject, uint32_t value,
                                     const char *text);
/* The payload as a string, cut to fit. */
const char *gw_record_text(const struct gw_record *record, char *text, size_t capacity);

void gw_session_dial(struct gw_session *session, const struct gw_key *key,
                     const uint8_t nonce[GW_NONCE_BYTES]);
/* Returns the challenge to send. */
struct gw_record gw_session_accept(struct gw_session *session, const struct gw_key *key,
                                   const uint8_t nonce[GW_NONCE_BYTES]);

/* Records must be sent in the order of signing. A HELLO leaves its first bytes for the nonce. */
void gw_session_sign(struct gw_session *session, struct gw_record *record);
/* After a verdict past GW_CHALLENGED, the connection must end. */
enum gw_verdict gw_session_check(struct gw_session *session, const struct gw_record *record);

#endif
