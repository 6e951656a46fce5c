#pragma once

#include <ringrun/engine.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "runtime/trace/span.hpp"

namespace ringrun::engine {

// What an executor keeps for an operation between admit() and deliver(), such as events. It may be
// destroyed on any thread, and after the executor.
class Attachment {
 public:
  virtual ~Attachment() = default;

  // Takes the place of deliver() once the engine is gone. Throws if the result may be spoilt.
  virtual void confirm() const = 0;
};

// One tensor's part in a batch. Counts are in elements.
struct Transfer {
  // On a rank that has joined, both are null: it adds zeros and drops the result. A broadcast
  // reads `in` on the root only, and writes `out` on every rank.
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  size_t count = 0;  // Of this rank's input.
  // By member, what it gives to an allgather, gets from a reducescatter, or is sent by an alltoall.
  std::span<const size_t> counts;
  // By member, what an alltoall receives from it.
  std::span<const size_t> receive_counts;
  // The operation's, and so shared by the tensors of a group. Null on a rank that has joined.
  Attachment* attachment = nullptr;
  bool beside_joined = false;   // Some rank adds zeros.
  trace::Span* span = nullptr;  // The operation's, if it is recorded.
};

// The elements of a tensor's whole, which are the same on every rank except in an alltoall.
inline size_t extent_of(const Transfer& transfer) {
  if (transfer.counts.empty()) return transfer.count;
  return std::accumulate(transfer.counts.begin(), transfer.counts.end(), size_t{0});
}

// Tensors that may travel as one message: the same list on every rank, with outputs allocated. It
// is one tensor, or several within the fusion threshold. An alltoall is always alone, and a barrier
// never gets here. Any count may be 0.
struct Batch {
  ringrun_collective collective = RINGRUN_ALLREDUCE;
  ringrun_dtype dtype = RINGRUN_FLOAT32;
  ringrun_op op = RINGRUN_SUM;
  ringrun_factors factors{1, 1};
  uint32_t root = 0;  // A member's index.
  std::span<const Transfer> transfers;
};

// Moves the data of the operations that the ranks have agreed on, for one kind of memory.
class Executor {
 public:
  virtual ~Executor() = default;

  // On the submitting thread, beside any other call, once the request has passed the general
  // checks. Throws InvalidArgument to refuse it. It must not talk to other ranks.
  virtual std::unique_ptr<Attachment> admit(const ringrun_request& /*request*/) { return nullptr; }

  // On any thread, one call at a time, in the same order on every rank. It has the communicator to
  // itself. InvalidArgument or Mismatch, which every rank must throw alike, fails the batch's
  // operations. Any other exception aborts the job.
  virtual void run(const Batch& batch) = 0;

  // On a waiting thread, beside any other call, after the operation's last run() has succeeded.
  virtual void deliver(Attachment& /*attachment*/) {}
};

}  // namespace ringrun::engine
