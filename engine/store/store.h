/*
 * The store is a service of the first lane, so it needs no thread: whoever drives the lane serves.
 * A client cuts a request into pieces of one frame, of which a window is under way to each server.
 * A server reads and updates its rows straight from and into frames, and answers each in order.
 */
#ifndef GW_ENGINE_STORE_STORE_H
#define GW_ENGINE_STORE_STORE_H

#include "engine/core/peer.h"
#include "engine/store/table.h"

enum {
    GW_STORE_WINDOW = 128,
    /* How many of those may be large, which is to need a slot in either direction. */
    GW_STORE_LARGE_WINDOW = 16,
    /* Of values. Small enough that a client copies one piece while its server gathers the next. */
    GW_PIECE_BYTES = GW_STORE_WHOLE_ROW_BYTES,
    GW_PIECE_ROWS = GW_COPY_MAX / sizeof(uint64_t),
    /* In the bytes that bound a turn, a frame counts as at least this. */
    GW_FRAME_EFFORT = 1024,
    GW_SCRATCH_CLASSES = 64,
};

/* Why a server did not do a piece, in the `operation` of its answer. */
enum gw_refusal {
    GW_NOT_REFUSED,
    GW_REFUSED_TABLE,
    GW_REFUSED_BY_CALLBACK,
};

/* The rows of a request that one server has. */
struct gw_leg {
    struct gw_list in_route;
    struct gw_store_request *request;
    size_t next, end; /* among the request's places: those that are yet to be sent */
    size_t column;    /* where the next piece of a wide row starts */
    unsigned flights;
};

/* What the caller asked for. */
struct gw_store_order {
    const char *call; /* for errors and the journal */
    const struct gw_table *table;
    enum gw_plane plane;
    bool pushes;
    gw_update update;
    double rate;
    uint8_t *buffer;
};

struct gw_store_request {
    struct gw_task task;
    gw_store *store;
    struct gw_store_order order; /* without a table, it just waits for all earlier requests */

    /* The rows, by server. The arrays are parts of `scratch`, which is kept for the next use. */
    uint64_t *places;
    uint64_t *positions; /* in the buffer; NULL if they are in its order */
    uint64_t *scratch;
    unsigned scratch_class; /* it has 2 to that power words */
    size_t row_count;
    atomic_bool watched; /* a thread waits for it */

    /* The lane's, until done. */
    struct gw_list in_active;
    uint64_t began;
    size_t unfinished; /* legs that are not sent, and pieces that are not answered */
    int error;
    int culprit; /* the server that failed it, by its rank in the world */
    enum gw_refusal refusal;
    const char *fate; /* with -ECONNRESET; NULL if the server has only closed the store */
    atomic_bool done;

    struct gw_store_request *next_spare, *next_made; /* under the store's lock */
    struct gw_leg legs[];                            /* by server */
};

/* A piece that waits for its answer. */
struct gw_flight {
    struct gw_store_request *request; /* NULL once that was abandoned */
    size_t first, count, column, columns;
    bool large;
};

/* A client's way to one server. */
struct gw_route {
    int rank; /* in the store's communicator */
    bool left;
    struct gw_list legs, in_ready;
    uint32_t sent, answered;
    unsigned large; /* flights */
    struct gw_flight flights[GW_STORE_WINDOW];
};

/* A piece that waits at its server. */
struct gw_errand {
    struct gw_header header;
    const uint8_t *payload; /* held in the driver, or else in a block */
    size_t bytes;
    uintptr_t hold;
};

/* A server's view of one rank. */
struct gw_visitor {
    struct gw_peer *peer;
    struct gw_list in_busy;
    uint32_t received, served;
    struct gw_errand errands[GW_STORE_WINDOW];
};

struct gw_store {
    gw_comm *comm;    /* of all its ranks; its context marks the store's frames */
    gw_comm *clients; /* NULL on a rank that is none */
    struct gw_lane *lane;
    int32_t *roles; /* by rank */
    int server_count;
    int own_server; /* this rank's number among them, or -1 */

    /* For the thread that creates tables, or finishes. */
    uint32_t creations;
    bool has_said_done, has_finished;
    int servers_told;
    gw_request **goodbyes; /* by server: the send that tells it, until that has finished */
    int clients_seen_off;  /* all ranks below this are done, or dead */
    gw_request *farewell;  /* the receive from that client, or NULL */
    char first_death[GW_ERROR_TEXT_MAX];

    pthread_mutex_t lock;
    struct gw_list tables_by_name;
    struct gw_store_request *spare[GW_SCRATCH_CLASSES], *made;

    /* The lane's. */
    struct gw_list in_lane, tables_by_number;
    struct gw_route *routes;     /* by server */
    struct gw_route **route_to;  /* by rank; NULL for one that is no server */
    struct gw_list ready;        /* routes that may have something to send */
    struct gw_list active;       /* requests, oldest first */
    struct gw_visitor *visitors; /* by rank; NULL on a rank that is no server */
    struct gw_list busy;         /* visitors with errands */
    _Atomic uint64_t served;     /* pieces; any thread may read it */
    uint64_t places[GW_PIECE_ROWS];
    uint64_t small_frame[GW_COPY_MAX / sizeof(uint64_t)];
};

/* A payload that is being written: in a slot, unless the driver will copy it. */
struct gw_cargo {
    uint8_t *data;
    size_t bytes;
    struct gw_slot *slot;
};

/* For any thread. */

/* open.c: the first thing that every public call does. */
int gw_store_check(const gw_store *store);
/* catalogue.c */
int gw_store_find(gw_store *store, const char *name, const struct gw_table **table);
/* request.c */
int gw_store_check_client(const gw_store *store);
int gw_store_perform(gw_store *store, const struct gw_store_order *order, const int64_t *ids,
                     size_t count);
/* Wait for all requests that this rank has started. */
int gw_store_flush(gw_store *store, const char *call, uint64_t span);
int gw_store_span(const gw_store *store, double timeout, uint64_t *span);
int gw_store_no_such_row(const struct gw_table *table, int64_t id);
/* The error of a push that has failed, and that the program has not waited for; or 0. */
int gw_store_unheard_failure(const gw_store *store);
void gw_store_free_requests(gw_store *store);

/* For the lane's owner. */

/* service.c. The first two are for gw_progress_call, with the store. */
void gw_store_attach(struct gw_lane *lane, void *store);
void gw_store_detach(struct gw_lane *lane, void *argument);
/* False when memory has run out, which breaks the link. */
bool gw_cargo_begin(gw_store *store, struct gw_peer *to, size_t bytes, struct gw_cargo *cargo);
void gw_cargo_send(struct gw_peer *to, const struct gw_header *header,
                   const struct gw_cargo *cargo);

/* client.c */
void gw_client_start(struct gw_lane *lane, struct gw_task *task);
/* It fails with `error`, and blames the server that it waited for. */
void gw_client_abandon(struct gw_store_request *request, int error);
bool gw_client_advance(gw_store *store);
bool gw_client_deliver(gw_store *store, struct gw_route *route, struct gw_peer *peer,
                       const struct gw_header *header, const struct gw_rx *frame);
void gw_client_lose(struct gw_route *route, const struct gw_peer *peer);

/* deeds.c, for a request that is active */
/* A server that it waits for, by its rank in the world, or GW_NOBODY. */
int gw_client_awaited(const struct gw_store_request *request);
void gw_client_record(const struct gw_store_request *request, int error, int peer);
void gw_client_testify(gw_store *store, struct gw_witness *witness);

/* server.c */
bool gw_server_deliver(gw_store *store, struct gw_visitor *visitor, struct gw_peer *peer,
                       const struct gw_header *header, const struct gw_rx *frame);
bool gw_server_advance(gw_store *store);
void gw_server_dismiss(struct gw_visitor *visitor);

#endif
