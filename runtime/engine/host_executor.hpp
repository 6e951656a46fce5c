#pragma once

#include <cstddef>
#include <memory>

#include "runtime/communicator.hpp"
#include "runtime/engine/executor.hpp"

namespace ringrun::engine {

// Runs batches in host memory. Small tensors are packed into a buffer that stays in the cache, a
// part of the batch at a time. Large ones would gain nothing from that, and travel where they lie.
class HostExecutor final : public Executor {
 public:
  explicit HostExecutor(runtime::Communicator& peers);

  void run(const Batch& batch) override;

 private:
  void run_alone(const Batch& batch, const Transfer& transfer);
  void run_in_slices(const Batch& batch, const Transfer& transfer);
  void run_packed(const Batch& batch, std::span<const Transfer> transfers);
  // `parts` are the counts of the tensors in a whole that is reduced.
  void communicate(const Batch& batch, const Transfer& whole, std::span<const size_t> parts);

  runtime::Communicator& peers_;
  size_t capacity_;
  // One for inputs, and one for outputs where a collective cannot work in place. They lie in the
  // shared heap, so that packing takes the place of the collective's own staging copy.
  std::shared_ptr<std::byte[]> buffers_;
};

}  // namespace ringrun::engine
