/* Messages that wait for a receive, and the budget that they take. */
#include <string.h>

#include "engine/message/mailbox.h"

static size_t stored_bytes(const struct gw_letter *letter)
{
    return letter->announced ? 0 : letter->bytes;
}

struct gw_letter *gw_letter_copy(const struct gw_letter *head, const void *payload)
{
    struct gw_letter *letter = gw_block_take(&head->from->peer->lane->cache, stored_bytes(head));
    if (!letter)
        return NULL;
    *letter = *head;
    gw_list_init(&letter->in_circle);
    gw_list_init(&letter->in_sender);
    gw_list_init(&letter->in_announced);
    if (payload && stored_bytes(head) > 0)
        memcpy(gw_block_payload(letter), payload, head->bytes);
    return letter;
}

void gw_letter_free(struct gw_letter *letter)
{
    letter->from->announced_letter_count -= !gw_list_empty(&letter->in_announced);
    gw_list_remove(&letter->in_circle);
    gw_list_remove(&letter->in_sender);
    gw_list_remove(&letter->in_announced);
    gw_block_give(&letter->from->peer->lane->cache, letter, stored_bytes(letter));
}

void gw_letter_abandon(struct gw_letter *letter)
{
    letter->circle = NULL;
    gw_list_remove(&letter->in_circle);
    /* An announcement stays until its sender withdraws or fills it. */
    if (letter->announced)
        return;
    gw_refund(letter);
    gw_letter_free(letter);
}

void gw_letter_file(const struct gw_letter *head, const void *payload, struct gw_letter *replaced)
{
    struct gw_correspondent *from = head->from;
    struct gw_letter *letter = gw_letter_copy(head, payload);
    if (!letter) {
        gw_peer_out_of_memory(from->peer);
        return;
    }
    gw_list_append(replaced ? &replaced->in_sender : &from->letters, &letter->in_sender);
    if (letter->announced) {
        gw_list_append(&from->announced_letters, &letter->in_announced);
        from->announced_letter_count++;
    }
    if (replaced) {
        letter->circle = replaced->circle;
        letter->arrival = replaced->arrival;
    }
    if (letter->circle)
        gw_list_append(replaced ? &replaced->in_circle : &letter->circle->letters,
                       &letter->in_circle);
    else
        gw_letter_abandon(letter);
    if (replaced)
        gw_letter_free(replaced);
}

void gw_letter_file_again(struct gw_letter *letter)
{
    struct gw_list *list = &letter->from->letters, *at = list->next;
    while (at != list && GW_CONTAINER(at, struct gw_letter, in_sender)->arrival < letter->arrival)
        at = at->next;
    gw_list_append(at, &letter->in_sender);

    list = &letter->circle->letters;
    at = list->next;
    while (at != list && GW_CONTAINER(at, struct gw_letter, in_circle)->arrival < letter->arrival)
        at = at->next;
    gw_list_append(at, &letter->in_circle);
}

struct gw_letter *gw_letter_announced(struct gw_correspondent *from, uint32_t id)
{
    GW_LIST_EACH (at, &from->announced_letters)
        if (GW_CONTAINER(at, struct gw_letter, in_announced)->id == id)
            return GW_CONTAINER(at, struct gw_letter, in_announced);
    return NULL;
}

void gw_refund(const struct gw_letter *letter)
{
    struct gw_correspondent *from = letter->from;
    from->owed += letter->put_back ? 0 : gw_charge_for(letter->bytes);
    if (from->owed < GW_REFUND_BYTES)
        return;
    struct gw_header header = {.kind = GW_FRAME_REFUND, .credit = (uint32_t)from->owed};
    gw_peer_send(from->peer, &header, NULL, 0, NULL);
    from->spent -= from->owed;
    from->owed = 0;
}

bool gw_letter_give_back(struct gw_mailbox *mailbox, const void *data)
{
    /* From both ends, since programs mostly give back the oldest or the newest. */
    struct gw_list *list = &mailbox->borrowed;
    for (struct gw_list *old = list->next, *young = list->previous; old != list;
         old = old->next, young = young->previous) {
        struct gw_list *found = gw_block_payload(old) == data ? old : young;
        if (gw_block_payload(found) == data) {
            gw_letter_free(GW_CONTAINER(found, struct gw_letter, in_circle));
            return true;
        }
    }
    return false;
}
