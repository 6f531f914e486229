/*
 * Counters for each peer and lane. gradwire.h includes this, and its rules hold here too. See
 * docs/observing.md.
 *
 * Reading takes one turn of each lane, and never waits for another rank. It fails with -EDEADLK in
 * the log callback.
 */
#ifndef GRADWIRE_METRICS_H
#define GRADWIRE_METRICS_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GW_ANY_LANE (-1)

/**
 * Read a counter of the link to @p peer on @p lane. GW_ANY_PEER stands for all members of @p comm,
 * and GW_ANY_LANE for all lanes. Traffic of every communicator counts, and of every life of the
 * peer; a rank's traffic with itself does not. These only grow, and are summed over links:
 *
 *   raw_bytes_sent, raw_bytes_received     messages and shards before compression
 *   wire_bytes_sent, wire_bytes_received   after it, with the frames' headers
 *   frames_sent, frames_received           the number of those frames
 *   retransmits                            packets that were sent again
 *   stalls, stall_ns                       how often and how long sending had to wait for room
 *
 * Of these, the worst link's is given:
 *
 *   rtt_ns, min_rtt_ns                     the smoothed and the shortest round trip
 *   port_retransmits                       on verbs: how often the whole RDMA port has sent again
 *
 * @retval -ENOENT  There is no such counter.
 * @retval -ENODATA None of these links has measured it.
 */
GW_API int gw_peer_counter(const gw_comm *comm, int peer, int lane, const char *name,
                           uint64_t *value);

/** The name of the counter of gw_peer_counter() at @p index, or NULL past the last. */
GW_API const char *gw_peer_counter_name(size_t index);

/**
 * Write all of this rank's counters in Prometheus's text format, with a zero after them. Ranks have
 * their numbers in the whole job. @p *bytes receives the length without the zero.
 *
 * @retval -EMSGSIZE It needs @p *bytes + 1 bytes, and a little more next time. @p text is
 * untouched.
 */
GW_API int gw_metrics_text(const gw_comm *comm, char *text, size_t capacity, size_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
