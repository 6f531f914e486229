/* Which client has which training samples. Only the server knows; a task names its samples. */
#ifndef GW_TRAINER_FEDERATED_CLIENTS_H
#define GW_TRAINER_FEDERATED_CLIENTS_H

#include "trainer/data/dataset.h"
#include "trainer/federated/event.h"

struct clients {
    size_t count;
    struct share_range shares;
    /* Both NULL if every client has all samples. */
    uint32_t *samples; /* sorted by client */
    uint32_t *starts;  /* in `samples`, for each client and one more */
};

struct clients_request {
    struct partition partition;
    uint64_t seed;
    size_t count;      /* 0 for as many as the partition's file has, or else for `usual` */
    size_t usual;      /* or one for each sample, if that is fewer */
    bool data_are_cut; /* so a file may have more rows */
};

/* Call clients_free() whatever it returns. */
int clients_deal(struct clients *clients, const struct samples *training,
                 const struct clients_request *request, struct failure *failure);
void clients_free(struct clients *clients);

size_t clients_share(const struct clients *clients, size_t client);

/* Add the field "samples", unless the client has all. */
void clients_add_share(const struct clients *clients, size_t client, struct event *event);

#endif
