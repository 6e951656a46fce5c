#pragma once

#include <ringrun/engine.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tests/gpu/harness.hpp"

namespace ringrun::gpu::test {

inline Request on_gpu(const Rank& self, std::string name, ringrun_op op = RINGRUN_SUM) {
  return {.name = std::move(name), .op = op, .memory = RINGRUN_CUDA, .stream = self.stream.get()};
}

// Tensors that lie one after another in an array, and are their own outputs.
inline std::vector<Tensor> cut(const DeviceArray<float>& array, const std::vector<size_t>& counts) {
  std::vector<Tensor> tensors;
  float* next = array.data();
  for (const size_t count : counts) {
    std::span part(std::exchange(next, next + count), count);
    tensors.emplace_back(part, part);
  }
  return tensors;
}

}  // namespace ringrun::gpu::test
