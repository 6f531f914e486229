/*
 * What the ranks are doing, and have done: reports and timelines. gradwire.h includes this, and its
 * rules hold here too. See docs/stuck.md.
 */
#ifndef GRADWIRE_STUCK_H
#define GRADWIRE_STUCK_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gw_report_format {
    GW_REPORT_TEXT = 0,
    GW_REPORT_JSON = 1 /**< JSON Lines: an object for each rank */
} gw_report_format;

/**
 * Ask every rank of the job for its last operations and whom it waits for. The others make no call
 * for this, and it changes nothing in the job. Ranks that have not answered within @p timeout
 * seconds are listed as such; GW_DEFAULT_TIMEOUT is here a quarter of GW_PEER_TIMEOUT, and at least
 * half a second. Ranks are numbered as in the job, whichever communicator is passed.
 *
 * Any thread, also while others are blocked, but no signal handler. The caller frees @p *report
 * with free().
 */
GW_API int gw_report(gw_comm *comm, gw_report_format format, double timeout, char **report);

/**
 * The same from a process that is no rank. @p config, or the environment if it is NULL, has the
 * job's key, GW_JOB, GW_SIZE and GW_RENDEZVOUS. It looks for a rank on this host, and then on
 * @p host or, if that is NULL, on the host of GW_RENDEZVOUS. That may take another @p timeout.
 *
 * @retval -ENOENT    No such job runs there.
 * @retval -EACCES    The job has another key.
 * @retval -ETIMEDOUT No rank answered.
 */
GW_API int gw_report_from_outside(const gw_config *config, const char *host,
                                  gw_report_format format, double timeout, char **report);

/**
 * Note what the program does next, such as "epoch 3", among this rank's operations in reports and
 * timelines. The first 39 bytes of @p text are copied. Any thread; it waits for no peer.
 */
GW_API int gw_mark(gw_comm *comm, const char *text);

/**
 * Forget this rank's operations so far, and keep the latest @p events of each lane from now on,
 * with exact times. Each takes 64 bytes. 0 goes back to the few that reports need. Any thread.
 */
GW_API int gw_timeline_start(gw_comm *comm, size_t events);

/**
 * Write the operations that are kept, and those under way, as Chrome trace JSON for Perfetto. A
 * file at @p path is replaced whole or not at all. Any thread; recording goes on.
 */
GW_API int gw_timeline_write(gw_comm *comm, const char *path);

#ifdef __cplusplus
}
#endif

#endif
