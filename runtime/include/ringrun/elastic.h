/* Jobs whose ranks come and go. The manual is docs/elastic.md. */
#ifndef RINGRUN_ELASTIC_H
#define RINGRUN_ELASTIC_H

/* NOLINTBEGIN(modernize-*): this is C. */

#include <ringrun/ringrun.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Finalizes *world, waits for the job's next generation and joins it, perhaps with another rank and
 * size. If the job has no place for this worker any more, gives RINGRUN_OK and NULL, and the
 * program should exit with 0. In a job that is not elastic it is RINGRUN_INVALID_ARGUMENT and
 * changes nothing; after any other failure, *world is NULL. Interruptible. */
RINGRUN_API ringrun_status ringrun_rejoin(ringrun_comm** world);

/* Whether ringrun_rejoin can be called. 0 for NULL. */
RINGRUN_API int ringrun_is_elastic(const ringrun_comm* comm);

/* Local and cheap: whether the launcher wants the ranks to rejoin because hosts or slots have
 * changed, or a replacement is ready. Ranks agree on it with a collective of their own. */
RINGRUN_API int ringrun_resize_pending(const ringrun_comm* comm);

/* Local, cheap enough for every batch, does not wait: this worker holds the job's state as of
 * commit number `commit`. */
RINGRUN_API ringrun_status ringrun_committed(ringrun_comm* comm, uint64_t commit);

/* Ends the whole job, with no replacement and no reset, naming this rank and the reason: for errors
 * that would only happen again. */
RINGRUN_API ringrun_status ringrun_abandon(ringrun_comm* comm, const char* reason);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif
