/* The control connection: its proof of the key, and what a rank does with the records behind it. */
#include <jansson.h>
#include <stdlib.h>

#include "engine/control/lineage.h"
#include "tests/fuzz/puppets.h"

/* ---- A session. Only what the other end signed, unchanged and in order, may pass. ---- */

/* Returns whether the part of the record that counts is now another. */
static bool tamper(struct gw_record *record, struct fuzz_input *input)
{
    struct gw_record before = *record;
    size_t at = fuzz_number(input, 2) % sizeof *record;
    struct fuzz_input mask = fuzz_take(input, fuzz_number(input, 1));
    for (size_t i = 0; i < mask.bytes && at + i < sizeof *record; i++)
        ((uint8_t *)record)[at + i] ^= mask.data[i];
    return memcmp(&before, record, offsetof(struct gw_record, payload) + before.bytes) != 0;
}

static bool run_session(struct fuzz_input *input)
{
    struct gw_key key = gw_key_derive(NULL, "key", 3), other = gw_key_derive(&key, "job", 3);
    struct gw_session ends[2]; /* the dialer, and the acceptor */
    bool wrong_key = fuzz_number(input, 1) == 1;
    gw_session_dial(&ends[0], wrong_key ? &other : &key, (uint8_t[GW_NONCE_BYTES]){1});
    struct gw_record record = gw_session_accept(&ends[1], &key, (uint8_t[GW_NONCE_BYTES]){2});
    tamper(&record, input);
    if (gw_session_check(&ends[0], &record) != GW_CHALLENGED)
        return false;
    bool honest = !wrong_key && memcmp(record.payload, ends[1].nonce, GW_NONCE_BYTES) == 0;

    for (bool first = true; first || input->bytes > 0; first = false) {
        size_t choice = fuzz_number(input, 1), from = first ? 0 : choice % 2;
        bool replayed = !first && choice >= 128;
        if (!replayed) {
            struct fuzz_input payload = fuzz_piece(input);
            record = gw_record_make(first ? GW_RECORD_HELLO : GW_RECORD_TABLE + choice / 2, 1, 2,
                                    payload.data, payload.bytes);
            gw_session_sign(&ends[from], &record);
        }
        /* A replay is left alone, or the change might turn it into the next record. */
        bool genuine = !replayed && !tamper(&record, input) && honest;
        const struct gw_record *copy =
            fuzz_copy((struct fuzz_input){(void *)&record, sizeof record});
        FUZZ_CHECK((gw_session_check(&ends[!from], copy) == GW_GENUINE) == genuine);
        if (!genuine)
            return false;
        gw_record_text(copy, fuzz_alloc(1 + choice), 1 + choice);
    }
    return true;
}

static void sow_sessions(void)
{
    fuzz_put((uint8_t[4]){0}, 4);
    for (unsigned i = 0; i < 4; i++) {
        fuzz_put_number(i, 1);
        fuzz_put_piece("payload", 7);
        fuzz_put((uint8_t[]){16, 0, 1, 0}, 4);
    }
    fuzz_end_seed();
}

/* ---- A rank ---- */

enum {
    SEED_RECORDS_MIN = 3
};

static bool run_rank(struct fuzz_input *input)
{
    enum role role = fuzz_number(input, 1) % ROLES;
    return puppets_play(role, input) >= SEED_RECORDS_MIN;
}

static const struct gw_card card = {
    .id = {1}, .port = 1, .drivers = 1U << GW_DRIVER_SHM, .lanes = 1, .peer_timeout_ms = 1000};

static void put_move(enum move move, uint8_t number)
{
    fuzz_put((uint8_t[]){move, number}, 2);
}

static void put_record(uint8_t connection, struct gw_record record)
{
    put_move(MOVE_SAY, connection);
    fuzz_put_number(record.kind, 1);
    fuzz_put_number(record.subject, 4);
    fuzz_put_number(record.value, 4);
    fuzz_put_piece(record.payload, record.bytes);
}

static void put_challenge(uint8_t connection)
{
    put_record(connection, gw_record_make(GW_RECORD_CHALLENGE, 0, 0, (uint8_t[GW_NONCE_BYTES]){0},
                                          GW_NONCE_BYTES));
}

/* Between two ranks, two incarnations come before the card. */
static void put_hello(uint32_t rank, uint32_t value, size_t card_at)
{
    uint8_t payload[GW_RECORD_PAYLOAD_MAX] = {0};
    memcpy(payload + card_at, &card, sizeof card);
    put_record(0, gw_record_make(GW_RECORD_HELLO, rank, value, payload, card_at + sizeof card));
}

/* Up to where the rank has a connection to each of the other two. */
static void put_meeting(enum role role)
{
    const struct gw_card table[PUPPETS_RANKS] = {card, card, card};
    fuzz_put_number(role, 1);
    for (uint32_t rank = 1; role == ROLE_HOST && rank < PUPPETS_RANKS; rank++) {
        put_move(MOVE_KNOCK, 128);
        put_hello(rank, PUPPETS_RANKS, GW_NONCE_BYTES);
    }
    if (role != ROLE_HOST)
        put_challenge(0);
    if (role == ROLE_RETURNER)
        put_record(0, gw_record_make(GW_RECORD_BRIEFING, 2, 1, &(struct gw_briefing){0},
                                     sizeof(struct gw_briefing)));
    if (role != ROLE_HOST)
        put_record(0, gw_record_make(GW_RECORD_TABLE, 0, 0, table, sizeof table));
    if (role == ROLE_RETURNER) {
        put_record(0, gw_notice_of_death(1, 0, GW_EXITED, "died"));
        put_record(0, gw_record_make(GW_RECORD_WELCOME, 0, 0, NULL, 0));
    }
    for (uint8_t connection = 0; connection < 2; connection++) {
        put_challenge(connection);
        put_record(connection, gw_record_make(GW_RECORD_WELCOME, 0, 0, NULL, 0));
    }
}

static void sow_ranks(void)
{
    /* A decision's slice: the first rank and the count, the author, what was completed, lives. */
    const uint32_t slice[6 + 112] = {0, PUPPETS_RANKS, 2, 1, 7, 0, 1, 1, 1};
    const struct gw_record records[] = {
        gw_record_make(GW_RECORD_HEARTBEAT, 0, 0, NULL, 0),
        gw_record_make(GW_RECORD_LINK, 0, card.drivers, NULL, 0),
        gw_record_make(GW_RECORD_NOTE, 0, 0, (uint32_t[4]){4}, 16),
        gw_record_with_text(GW_RECORD_SEVER, 0, 0, "broke"),
        gw_notice_of_death(2, 0, GW_FELL_SILENT, "fell silent"),
        gw_notice_of_return(2, 1, &card),
        gw_record_make(GW_RECORD_ABORT, 1, ECONNRESET, "\0\0\0\0failed", 10),
        gw_record_make(GW_RECORD_POLL, 0, 1, NULL, 0),
        gw_record_make(GW_RECORD_VOTE, 0, 1, &(struct gw_ballot){0}, sizeof(struct gw_ballot)),
        gw_record_make(GW_RECORD_DECISION, 0, 1, slice, sizeof slice),
        gw_record_make(GW_RECORD_BYE, 0, 0, NULL, 0),
    };
    for (size_t i = 0; i < FUZZ_COUNT(records); i++) {
        put_meeting(i % ROLES);
        if (records[i].kind == GW_RECORD_NOTE)
            put_record(0, records[1]);
        put_record(0, records[i]);
        put_move(MOVE_WAIT, 10);
        fuzz_end_seed();
    }
    /* Rank 2 dies, comes to a door, and then dials. */
    put_meeting(ROLE_HOST);
    put_record(0, gw_notice_of_death(2, 0, GW_EXITED, "died"));
    put_move(MOVE_KNOCK, GW_DOOR_LOCAL);
    put_hello(2, GW_ANYBODY, GW_NONCE_BYTES);
    put_move(MOVE_HANG_UP, 0);
    put_move(MOVE_KNOCK, GW_LISTENER_LOCAL);
    put_hello(2, 0, GW_NONCE_BYTES + 2 * sizeof(uint32_t));
    fuzz_end_seed();

    for (uint32_t wish = GW_WISH_ACCOUNT; wish <= GW_WISH_TABLE; wish++) {
        put_meeting(ROLE_HOST);
        put_move(MOVE_KNOCK, wish == GW_WISH_TABLE ? GW_DOOR_LOCAL : GW_LISTENER_LOCAL);
        put_record(0,
                   gw_record_make(GW_RECORD_HELLO, 0, GW_ONLOOKER,
                                  &(struct gw_question){.wish = wish}, sizeof(struct gw_question)));
        put_move(MOVE_WAIT, 10);
        fuzz_end_seed();
    }
}

/* ---- An onlooker. Whatever the ranks say, its report is lines of printable text, or of JSON. ----
 */

static bool run_onlooker(struct fuzz_input *input)
{
    gw_report_format format = fuzz_number(input, 1) % 2;
    char *report = puppets_report(format, input), *rest = NULL;
    if (!report)
        return false;
    bool has_cycle = strstr(report, format == GW_REPORT_JSON ? "\"in_cycle\":true" : "A cycle");
    int lines = 0;
    for (char *line = strtok_r(report, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        fuzz_check_message(line);
        json_t *parsed = format == GW_REPORT_JSON ? json_loads(line, 0, NULL) : json_string(line);
        FUZZ_CHECK(parsed);
        json_decref(parsed);
        lines++;
    }
    FUZZ_CHECK(format == GW_REPORT_TEXT || lines == PUPPETS_RANKS);
    free(report);
    return has_cycle;
}

/* Ranks 0 and 1 wait for each other. Each answers on the newest connection that is left. */
static void put_account(uint32_t rank)
{
    struct gw_account account = {.rank = rank, .pid = 1, .host = "host\x1b"};
    for (size_t state = 0; state < GW_DEED_STATES; state++) {
        account.totals[state] = 9;
        account.counts[state] = 1;
        account.lines[state][0] = (struct gw_line){
            .peer = !rank, .error = -ETIMEDOUT, .is_call = 1, .what = "gw_send \"\xff"};
    }
    put_challenge(0);
    for (uint32_t sent = 0; sent < sizeof account; sent += GW_RECORD_PAYLOAD_MAX)
        put_record(0, gw_record_make(GW_RECORD_ACCOUNT, sent, sizeof account,
                                     (const uint8_t *)&account + sent, sizeof account - sent));
}

static void sow_onlookers(void)
{
    const struct gw_card table[PUPPETS_RANKS] = {card, card, card};
    for (unsigned format = GW_REPORT_TEXT; format <= GW_REPORT_JSON; format++) {
        fuzz_put_number(format, 1);
        put_challenge(0);
        put_record(0, gw_record_make(GW_RECORD_BRIEFING, 0, 0, &(struct gw_briefing){0},
                                     sizeof(struct gw_briefing)));
        put_record(0, gw_record_make(GW_RECORD_TABLE, 0, 0, table, sizeof table));
        put_record(0, gw_record_with_text(GW_RECORD_DEAD, 2, 0, "died\n\xff"));
        put_record(0, gw_record_make(GW_RECORD_WELCOME, 0, 0, NULL, 0));
        put_account(1);
        put_account(0);
        fuzz_end_seed();
    }
}

const struct fuzz_part fuzz_parts[] = {
    {"session", NULL, sow_sessions, run_session},
    {"rank", NULL, sow_ranks, run_rank},
    {"onlooker", NULL, sow_onlookers, run_onlooker},
    {0},
};
