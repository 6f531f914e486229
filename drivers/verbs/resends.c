#include "drivers/verbs/resends.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each counts a reason for which a requester goes back and sends again. */
static const char *const reasons[] = {
    /* mlx5 */
    "local_ack_timeout_err",
    "packet_seq_err",
    "implied_nak_seq_err",
    "rnr_nak_retry_err",
    "roce_adp_retrans",
    /* Soft-RoCE */
    "completer_retry_err",
    "rcvd_rnr_err",
};

bool gw_verbs_port_retransmits(const struct gw_device_name *port, uint64_t *count)
{
    const char *colon = strrchr(port->text, ':');
    bool found = false;
    *count = 0;
    for (size_t i = 0; colon && i < sizeof reasons / sizeof reasons[0]; i++) {
        char path[256], text[32];
        snprintf(path, sizeof path, "/sys/class/infiniband/%.*s/ports/%s/hw_counters/%s",
                 (int)(colon - port->text), port->text, colon + 1, reasons[i]);
        FILE *file = fopen(path, "re");
        if (!file)
            continue;
        if (fgets(text, sizeof text, file)) {
            *count += strtoull(text, NULL, 10);
            found = true;
        }
        fclose(file);
    }
    return found;
}
