#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/communicator.hpp"
#include "runtime/engine/executor.hpp"

namespace ringrun::engine {

// Runs batches in host memory. Small tensors are packed into a buffer that stays in the cache, a
// part of the batch at a time, unless the collective can take them as they lie. Large ones would
// gain nothing from either, and travel alone.
class HostExecutor final : public Executor {
 public:
  explicit HostExecutor(runtime::Communicator& peers);

  void run(const Batch& batch) override;

 private:
  void run_alone(const Batch& batch, const Transfer& transfer);
  void run_in_slices(const Batch& batch, const Transfer& transfer);
  bool suits_segments(const Batch& batch, std::span<const Transfer> transfers) const;
  void run_as_segments(const Batch& batch, std::span<const Transfer> transfers);
  void run_packed(const Batch& batch, std::span<const Transfer> transfers);
  // `parts` are the counts of the tensors in a whole that is reduced.
  void communicate(const Batch& batch, const Transfer& whole, std::span<const size_t> parts);

  runtime::Communicator& peers_;
  size_t capacity_;
  std::vector<runtime::Segment> segments_;
  // One for inputs, and one for outputs where a collective cannot work in place. They lie in the
  // shared heap, so that packing takes the place of the collective's own staging copy.
  std::shared_ptr<std::byte[]> buffers_;
};

}  // namespace ringrun::engine
