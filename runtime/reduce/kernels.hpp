#pragma once

#include <ringrun/ringrun.h>

#include <cstddef>

namespace ringrun::runtime {

// Multiplies each input by `pre`, combines them element by element, first to last, multiplies by
// `post` / `divisor`, and stores the result in every output. An output may be one of the inputs.
// Nothing needs to be aligned.
struct Operands {
  const std::byte* const* inputs;
  size_t input_count;
  std::byte* const* outputs;
  size_t output_count;
  size_t size;     // Of each buffer, in bytes.
  double divisor;  // Floating-point types only.
  double pre = 1;
  double post = 1;
};

// The inner products of two vectors a and b.
struct Products {
  double ab = 0;
  double aa = 0;
  double bb = 0;
};

// What Adasum multiplies a vector by, given its product with the other and with itself.
constexpr double adasum_weight(double product, double squared_norm) {
  return squared_norm == 0 ? 1 : 1 - product / (2 * squared_norm);
}

// The last two work in double precision, and exist for floating-point types only.
struct Kernels {
  void (*reduce)(const Operands&);
  void (*add_products)(const std::byte* a, const std::byte* b, size_t count, Products& sums);
  // Replaces a with a_weight * a + b_weight * b.
  void (*blend)(std::byte* a, const std::byte* b, size_t count, double a_weight, double b_weight);
};

using KernelFinder = Kernels (*)(ringrun_dtype, ringrun_op);

// kernels.cpp is compiled once for each instruction set. All of them give the same bits.
Kernels find_baseline_kernel(ringrun_dtype dtype, ringrun_op op);
Kernels find_avx2_kernel(ringrun_dtype dtype, ringrun_op op);
Kernels find_avx512_kernel(ringrun_dtype dtype, ringrun_op op);

}  // namespace ringrun::runtime
