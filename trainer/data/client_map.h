/* FedScale's data_map_file: a header, and then a row for each sample that starts with its client.
 */
#ifndef GW_TRAINER_DATA_CLIENT_MAP_H
#define GW_TRAINER_DATA_CLIENT_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trainer/failure.h"

struct client_map {
    size_t clients;
    uint32_t *owners; /* of each sample. Clients are numbered from 0, by first appearance */
};

/* The file has a row for each of the `samples`, or more if `may_go_on`. Always free `owners`. */
int client_map_read(struct client_map *map, const char *path, size_t samples, bool may_go_on,
                    struct failure *failure);

#endif
