/* The header of every frame that the engine hands to a driver. See docs/protocol.md. */
#ifndef GW_PROTO_FRAME_H
#define GW_PROTO_FRAME_H

#include <assert.h>
#include <stdint.h>

/* Headers and tensors go on the wire as they lie in memory. */
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "gradwire needs a little-endian host");

enum {
    GW_HEADER_BYTES = 40,
    GW_PAYLOAD_MAX = 64 * 1024,
};

enum gw_frame_kind {
    GW_FRAME_FINISH = 1, /* the sender is closing */
    GW_FRAME_FINISHED,   /* everything before its FINISH has arrived */

    GW_FRAME_LEAVE, /* the sender has closed one of its communicators */

    GW_FRAME_MESSAGE,   /* a whole small message */
    GW_FRAME_ANNOUNCE,  /* a message waits at the sender: it is large, or the budget is spent */
    GW_FRAME_FILL,      /* the whole of a small announced message, now that there is budget */
    GW_FRAME_GRANT,     /* a receive has matched the announced message */
    GW_FRAME_STRIPE,    /* the rest of a granted message comes on the other lanes */
    GW_FRAME_DATA,      /* a range of a granted message */
    GW_FRAME_WITHDRAW,  /* the announced message was cancelled */
    GW_FRAME_WITHDRAWN, /* and no receive will see it any more */
    GW_FRAME_REFUND,    /* budget for unexpected messages is free again */
    GW_FRAME_MUSTER,    /* about a group that is being made; the argument is a gw_muster_word */

    GW_FRAME_SHARD,  /* a range of a tensor, in a collective or a round */
    GW_FRAME_POISON, /* in place of a shard that a lossy codec could not encode */
    GW_FRAME_CREDIT, /* shards were consumed */
    GW_FRAME_END,    /* the sender has closed this gossip handle */
    GW_FRAME_ABORT,  /* collectives have failed; the payload says why */
    GW_FRAME_BOND,   /* about an edge of a gossip handle; the argument is a gw_bond_word */

    GW_FRAME_PING, /* to measure a round trip */
    GW_FRAME_ECHO,

    GW_FRAME_PULL, /* asks a store's server for rows */
    GW_FRAME_PUSH, /* has it update rows */
    GW_FRAME_ROWS, /* its answer to either */

    GW_FRAME_KINDS,
};

/* The first three are questions. */
enum gw_bond_word {
    GW_BOND_OFFER,
    GW_BOND_ENQUIRY,
    GW_BOND_FETCH,
    GW_BOND_ANSWER,
    GW_BOND_BUSY,
    GW_BOND_GRANTED,
    GW_BOND_CLOSED,      /* the sender has no such handle */
    GW_BOND_DESCRIPTION, /* its settings in words, ahead of the answer to an enquiry */
};

/* The leader asks the second and third, and members answer in kind. */
enum gw_muster_word {
    GW_MUSTER_APPLY,
    GW_MUSTER_OPEN,
    GW_MUSTER_CONFIRM,
    GW_MUSTER_MADE,
    GW_MUSTER_FAILED, /* from a member: it takes its application back */
    GW_MUSTER_WORDS,
};

enum gw_muster_flow {
    GW_MUSTER_TO_LEADER,
    GW_MUSTER_FROM_LEADER,
};

/* The flow of a WITHDRAW. */
enum gw_withdrawal {
    GW_WITHDRAW_NOW,
    GW_WITHDRAW_UNLESS_MATCHED,
    GW_WITHDRAW_AFTER_ALL, /* follows the last, which may have done it */
};

/* The argument of a pair's shards, if shm is lent none of the sender's tensors. */
enum {
    GW_PAIR_SENDS_COPIES = 1
};

enum gw_operation {
    GW_OPERATION_BARRIER = 1,
    GW_OPERATION_AGREE,
    GW_OPERATION_RESTORE,
    GW_OPERATION_SPLIT,
    GW_OPERATION_ALLREDUCE,
    GW_OPERATION_BROADCAST,
    GW_OPERATION_ALLGATHER,
    GW_OPERATION_REDUCE_SCATTER,
    GW_OPERATION_AVERAGE,
    GW_OPERATION_CODED_ALLREDUCE,
    GW_OPERATION_CODED_BROADCAST,
};

struct gw_header {
    uint8_t kind;
    uint8_t operation;
    uint8_t type;
    uint8_t codec;
    uint32_t channel;  /* a communicator, or one gossip handle */
    uint32_t sequence; /* the collective, the round or the announced message */
    uint32_t argument; /* the tag, the root, the reduction or a mass */
    uint32_t credit;   /* shards or bytes given back; or the bytes of DATA that were placed */
    uint32_t flow;     /* which of the channel's flows between these two ranks */
    uint64_t total;    /* elements in the tensor, or bytes in the message */
    uint64_t offset;   /* where the payload starts, in the same unit */
};

static_assert(sizeof(struct gw_header) == GW_HEADER_BYTES, "the header has no padding");

#endif
