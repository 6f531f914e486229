/* What the kernel has measured. Its header clashes with libc's, which lacks the least round trip.
 */
#include <linux/tcp.h>

#include "drivers/tcp/link.h"

struct gw_link_figures gw_tcp_measure(struct gw_link *handle)
{
    struct gw_tcp_link *link = (struct gw_tcp_link *)handle;
    struct tcp_info info = {0};
    socklen_t bytes = sizeof info;
    if (link->fd < 0 || getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &bytes) != 0)
        return link->figures;
    /* A link may dial more than once. */
    if (info.tcpi_total_retrans > link->figures.retransmits)
        link->figures.retransmits = info.tcpi_total_retrans;
    if (info.tcpi_rtt > 0) {
        link->figures.rtt = info.tcpi_rtt * UINT64_C(1000);
        link->figures.least_rtt = info.tcpi_min_rtt < info.tcpi_rtt
                                      ? info.tcpi_min_rtt * UINT64_C(1000)
                                      : link->figures.rtt;
    }
    return link->figures;
}
