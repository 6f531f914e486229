/* Messages in the lane's journal. */
#include "engine/message/mailbox.h"
#include "engine/message/vigil.h"

static void describe(const struct gw_request *request, struct gw_deed *deed)
{
    static const char *const names[][2] = {
        [GW_SEND] = {"gw_send", "gw_isend"},
        [GW_RECEIVE] = {"gw_recv", "gw_irecv"},
        [GW_BORROW] = {"gw_recv_borrow"},
        [GW_PROBE] = {"gw_probe"},
    };
    /* The status starts as what was asked for, and then follows the match. */
    int peer = request->status.peer;
    deed->name = request->whole ? "stripe" : names[request->kind][request->detached];
    if (request->boxed)
        deed->name = request->kind == GW_SEND ? "parcel send" : "parcel receive";
    deed->began = request->began;
    deed->number = request->status.tag;
    deed->amount = request->status.bytes;
    deed->context = deed->channel = request->comm->context;
    deed->peer = peer < 0 ? GW_ANY_PEER : gw_world_rank(request->comm, peer);
    deed->error = 0;
    deed->kind = GW_DEED_MESSAGE;
}

/* An inbox has one for each sender all the time, which says nothing of what the program does. */
static bool only_listens(const struct gw_request *request)
{
    return request->boxed && request->kind == GW_BORROW && request->stage == GW_QUEUED &&
           !request->letter;
}

void gw_request_record(const struct gw_request *request, int error)
{
    /* A program may look a million times. */
    if (request->look_only || only_listens(request))
        return;
    struct gw_deed *deed = gw_journal_add(&request->lane->journal);
    describe(request, deed);
    deed->error = (int16_t)(error == -ECANCELED && request->overdue ? -ETIMEDOUT : error);
}

static void show_requests(struct gw_list *list, struct gw_witness *witness)
{
    GW_LIST_EACH (at, list) {
        const struct gw_request *request = gw_request_at(at);
        if (only_listens(request))
            continue;
        struct gw_deed deed = {0};
        describe(request, &deed);
        bool blocks =
            !(request->detached || request->boxed) || request->watched || request->overdue;
        witness->see(witness, &deed, blocks ? GW_DEED_BLOCKS : GW_DEED_OPEN);
    }
}

static void show_letters(struct gw_circle *circle, struct gw_witness *witness)
{
    GW_LIST_EACH (at, &circle->letters) {
        const struct gw_letter *letter = GW_CONTAINER(at, struct gw_letter, in_circle);
        struct gw_deed deed = {.name = "a message",
                               .number = letter->tag,
                               .amount = letter->bytes,
                               .context = circle->context,
                               .peer = letter->from->peer->rank,
                               .kind = GW_DEED_MESSAGE};
        witness->see(witness, &deed, GW_DEED_UNREAD);
    }
}

void gw_mailbox_testify(struct gw_lane *lane, struct gw_witness *witness)
{
    GW_LIST_EACH (at, &gw_mailbox_of(lane)->vigils)
        witness->see(witness, &GW_CONTAINER(at, struct gw_vigil, in_mailbox)->deed, GW_DEED_BLOCKS);
    GW_LIST_EACH (at, &gw_mailbox_of(lane)->circles) {
        show_requests(&gw_circle_at(at)->receives, witness);
        show_letters(gw_circle_at(at), witness);
    }
    GW_LIST_EACH (at, &lane->known) {
        struct gw_correspondent *with =
            GW_CONTAINER(at, struct gw_peer, in_known)->service_state[GW_SERVICE_MESSAGES];
        if (!with)
            continue;
        struct gw_list *lists[] = {&with->queued, &with->announced, &with->withdrawing,
                                   &with->moving, &with->settling,  &with->granted};
        for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
            show_requests(lists[i], witness);
    }
}
