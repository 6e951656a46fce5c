#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/engine/executor.hpp"
#include "runtime/engine/operation.hpp"

namespace ringrun::engine {

// Runs operations that all ranks have agreed on: allocates their outputs, fuses their tensors into
// batches and hands those to the executors.
class Dispatcher {
 public:
  Dispatcher(Executor& host, Executor& device) : host_(host), device_(device) {}

  // Every rank must pass the same threshold. A refusal or mismatch fails the operations that it
  // concerns; any other exception is passed on.
  void run(std::span<Operation* const> operations, size_t fusion_threshold);
  // For operations that the other ranks may not have. Returns false at the first mismatch, having
  // failed none of them.
  bool try_to_run(std::span<Operation* const> operations, size_t fusion_threshold);

 private:
  struct Bucket {
    Recipe recipe;
    ringrun_dtype dtype;
    size_t bytes = 0;
    std::vector<Transfer> transfers;
    std::vector<Operation*> owners;

    void clear();
  };

  void dispatch(std::span<Operation* const> operations, size_t fusion_threshold);
  template <class Action>
  void attempt(std::span<Operation* const> concerned, const Action& action) const;
  Bucket& bucket_for(const Recipe& recipe, ringrun_dtype dtype);
  void add(Operation& operation, const Tensor& tensor, size_t fusion_threshold);
  void flush(Bucket& bucket);

  Executor& host_;
  Executor& device_;
  // Only the first `used_` belong to this round. The others are kept for their memory.
  std::vector<Bucket> buckets_;
  size_t used_ = 0;
  bool tentative_ = false;
};

}  // namespace ringrun::engine
