/* Where the time and the bytes go. The manuals are docs/timeline.md and docs/hang-report.md.
 *
 * Any thread may call these. They concern the whole process, whichever communicator is given, and
 * none of them is collective. */
#ifndef RINGRUN_TRACE_H
#define RINGRUN_TRACE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

#include <ringrun/ringrun.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Starts a timeline of all ranks, in a file on the launcher's host. One rank's call is enough. A
 * path that the job has used before is continued; any other file is replaced. */
RINGRUN_API ringrun_status ringrun_start_timeline(ringrun_comm* comm, const char* path,
                                                  int mark_cycles);

/* Ends this rank's recording, and returns when that is in the file. The ranks that did not start
 * the timeline stop with the last that did. */
RINGRUN_API ringrun_status ringrun_stop_timeline(ringrun_comm* comm);

/* Says that a training step has ended. Without a timeline it only counts. */
RINGRUN_API void ringrun_mark_step(ringrun_comm* comm);

typedef RINGRUN_ENUM(ringrun_transport){
    RINGRUN_SHARED_MEMORY = 0,
    RINGRUN_TCP = 1,
    RINGRUN_NCCL = 2, /* Computed for a ring in rank order, not counted. */
} ringrun_transport;

/* The bytes that this rank has sent to one other by one transport, since ringrun_init. */
typedef struct ringrun_traffic {
  int peer; /* A rank of the job. */
  ringrun_transport transport;
  uint64_t payload;
  uint64_t protocol;
} ringrun_traffic;

/* Writes at most `capacity` entries, sorted by peer, and sets *count to how many there are. That
 * is at most twice the size of the job. */
RINGRUN_API ringrun_status ringrun_get_traffic(ringrun_comm* comm, ringrun_traffic* entries,
                                               size_t capacity, size_t* count);

/* Sets what describes this process's threads in a hang report, or NULL. It runs on a thread of the
 * library's, has a second, and must not call the library. It returns NULL or lines of text, which
 * must stay valid until its next call. Ranks with equal text are shown together. */
RINGRUN_API void ringrun_set_stack_provider(const char* (*provider)(void));

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
