#pragma once

#include <ringrun/ringrun.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/bytes.hpp"
#include "runtime/reduce/kernels.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::runtime {

// The kernels that this processor can run, widest last.
std::vector<KernelFinder> usable_kernel_finders();
Kernels best_kernels(ringrun_dtype dtype, ringrun_op op);

// The arithmetic of one reduction. Values are scaled and an average is divided on the way, and a
// stage says which part of the way a step covers.
class Reduction {
 public:
  enum class Stage : uint8_t {
    kWhole,   // Combines the inputs of all ranks.
    kFirst,   // Combines the inputs of one host.
    kMiddle,  // Combines some results of kFirst and kMiddle.
    kLast,    // Combines all that remain of those.
  };

  Reduction(ringrun_dtype dtype, ringrun_op op, uint32_t ranks, Scaling scaling);

  void apply(Stage stage, std::span<const std::byte* const> inputs,
             std::span<std::byte* const> outputs, size_t size) const;
  void apply(Stage stage, const std::byte* in, std::byte* out, size_t size) const {
    apply(stage, {&in, 1}, {&out, 1}, size);
  }
  void apply(Stage stage, const std::byte* a, const std::byte* b, std::byte* out,
             size_t size) const;
  // The whole reduction, where `in` is the only input.
  void apply_alone(Bytes in, std::byte* out) const;

  // Whether kFirst changes even a lone input.
  bool prescales() const { return first_divisor_ != 1 || scaling_.pre != 1; }

 private:
  double divisor(Stage stage) const;

  void (*kernel_)(const Operands&);
  Scaling scaling_;
  double whole_divisor_ = 1;
  double first_divisor_ = 1;
};

}  // namespace ringrun::runtime
