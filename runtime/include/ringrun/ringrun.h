/* The C API of libringrun, its only binary interface. The manual is docs/runtime.md. */
#ifndef RINGRUN_RINGRUN_H
#define RINGRUN_RINGRUN_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

#include <stddef.h>

#define RINGRUN_API __attribute__((visibility("default")))

#ifdef __cplusplus
/* Lets an enumeration hold any int, as it does in C, so that a wrong value can be refused. */
#define RINGRUN_ENUM(name) enum name : int
extern "C" {
#else
#define RINGRUN_ENUM(name) enum name
#endif

typedef RINGRUN_ENUM(ringrun_status){
    RINGRUN_OK = 0,
    RINGRUN_INVALID_ARGUMENT = 1, /* The call was refused. The communicator still works. */
    RINGRUN_MISMATCH = 2,         /* The ranks made different calls. It still works. */
    RINGRUN_ABORTED = 3,          /* A rank or the launcher is gone. Only finalize is left. */
    RINGRUN_FAILED = 4,           /* This rank cannot join or go on. Only finalize is left. */
} ringrun_status;

typedef RINGRUN_ENUM(ringrun_dtype){
    RINGRUN_INT8 = 0,    RINGRUN_UINT8 = 1,    RINGRUN_INT16 = 2,    RINGRUN_UINT16 = 3,
    RINGRUN_INT32 = 4,   RINGRUN_UINT32 = 5,   RINGRUN_INT64 = 6,    RINGRUN_UINT64 = 7,
    RINGRUN_FLOAT16 = 8, RINGRUN_BFLOAT16 = 9, RINGRUN_FLOAT32 = 10, RINGRUN_FLOAT64 = 11,
} ringrun_dtype;

typedef RINGRUN_ENUM(ringrun_op){
    RINGRUN_SUM = 0,     RINGRUN_AVERAGE = 1, RINGRUN_MIN = 2, RINGRUN_MAX = 3,
    RINGRUN_PRODUCT = 4, RINGRUN_ADASUM = 5, /* For allreduce of floating-point types only. */
} ringrun_op;

/* A group of ranks. Every member must make the same collective calls in the same order, from one
 * thread at a time. <ringrun/engine.h> lifts both conditions. */
typedef struct ringrun_comm ringrun_comm;

/* Joins the job that started this process, without waiting for other ranks unless the job is
 * elastic. A program started with no launcher is rank 0 of 1. On failure, *world is NULL. */
RINGRUN_API ringrun_status ringrun_init(ringrun_comm** world);

/* Leaves the job and frees the communicator, without waiting for other ranks, unless GPU work is
 * unconfirmed. It fails only if that work cannot be confirmed. NULL is allowed. Pending operations
 * and calls fail, and abort the job. */
RINGRUN_API ringrun_status ringrun_finalize(ringrun_comm* comm);

/* This rank's place among all ranks, among those of its host, and among the hosts that have its
 * local rank. Each returns -1 for NULL. */
RINGRUN_API int ringrun_rank(const ringrun_comm* comm);
RINGRUN_API int ringrun_size(const ringrun_comm* comm);
RINGRUN_API int ringrun_local_rank(const ringrun_comm* comm);
RINGRUN_API int ringrun_local_size(const ringrun_comm* comm);
RINGRUN_API int ringrun_cross_rank(const ringrun_comm* comm);
RINGRUN_API int ringrun_cross_size(const ringrun_comm* comm);

/* Makes a communicator of some ranks, which all ranks of the job must list alike, in any order.
 * Its members are numbered in ascending order; for the others, *set is NULL. A set is removed with
 * ringrun_finalize, and its process stays in the job until then. */
RINGRUN_API ringrun_status ringrun_add_process_set(ringrun_comm* world, const int* ranks,
                                                   size_t count, ringrun_comm** set);

/* Combines `count` elements from every rank and gives each rank the same bits. `in` and `out` are
 * the same buffer or do not overlap. They need no alignment. */
RINGRUN_API ringrun_status ringrun_allreduce(ringrun_comm* comm, const void* in, void* out,
                                             size_t count, ringrun_dtype dtype, ringrun_op op);

/* The same, with every input multiplied by `prescale` and the result by `postscale`. */
RINGRUN_API ringrun_status ringrun_allreduce_scaled(ringrun_comm* comm, const void* in, void* out,
                                                    size_t count, ringrun_dtype dtype,
                                                    ringrun_op op, double prescale,
                                                    double postscale);

/* Gives each rank the inputs of all, in rank order. Rank r has counts[r] elements, and every rank
 * passes the same counts. `in` is this rank's part of `out`, or does not overlap it. */
RINGRUN_API ringrun_status ringrun_allgather(ringrun_comm* comm, const void* in, void* out,
                                             const size_t* counts, ringrun_dtype dtype);

/* Combines the inputs as ringrun_allreduce_scaled does, and gives rank r the next counts[r]
 * elements of the result. `out` is this rank's part of `in`, or does not overlap it. */
RINGRUN_API ringrun_status ringrun_reducescatter(ringrun_comm* comm, const void* in, void* out,
                                                 const size_t* counts, ringrun_dtype dtype,
                                                 ringrun_op op, double prescale, double postscale);

/* Sends the next send_counts[r] elements of `in` to each rank r, and puts the receive_counts[r]
 * elements from each rank r into `out`, in rank order. The buffers must not overlap. */
RINGRUN_API ringrun_status ringrun_alltoall(ringrun_comm* comm, const void* in,
                                            const size_t* send_counts, void* out,
                                            const size_t* receive_counts, ringrun_dtype dtype);

/* Copies `count` elements from the buffer of rank `root` into that of every other rank. The root
 * is a rank of the job, even in a process set. */
RINGRUN_API ringrun_status ringrun_broadcast(ringrun_comm* comm, void* buffer, size_t count,
                                             ringrun_dtype dtype, int root);

/* Returns once every rank has called it. */
RINGRUN_API ringrun_status ringrun_barrier(ringrun_comm* comm);

/* For a rank that has run out of data: adds zeros to the others' allreduces until every rank has
 * called this. `last`, unless NULL, gets the job's rank that was the last to do so. */
RINGRUN_API ringrun_status ringrun_join(ringrun_comm* comm, int* last);

/* Allocates zeroed, page-aligned memory that the host's other ranks can map, so that allreduce
 * needs no staging copy of any part of it. This is no collective and needs no communicator. On
 * failure, and for a size of 0, *buffer is NULL. */
RINGRUN_API ringrun_status ringrun_shared_alloc(size_t size, void** buffer);

/* Frees such a buffer, which no call may still be using. NULL is allowed. */
RINGRUN_API ringrun_status ringrun_shared_free(void* buffer);

/* Sets the process's interrupt check; NULL removes it. A thread of the program that sleeps in the
 * library calls it after a signal and about every 100 ms, with no lock held. If it returns
 * non-zero, the job is aborted and the waiting call returns RINGRUN_ABORTED. It must not call the
 * library. ringrun_finalize does not call it, nor does ringrun_init unless the job is elastic. */
RINGRUN_API void ringrun_set_interrupt_check(int (*check)(void));

/* Why this thread's latest failed call failed. Valid until its next failure; never NULL. */
RINGRUN_API const char* ringrun_last_error(void);

/* The library's version, such as "1.2.3". */
RINGRUN_API const char* ringrun_version(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
