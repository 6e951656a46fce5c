#include "runtime/reduce/reduction.hpp"

#include <array>
#include <bit>

namespace ringrun::runtime {

std::vector<KernelFinder> usable_kernel_finders() {
  std::vector<KernelFinder> finders{find_baseline_kernel};
#ifdef __x86_64__
  // Every processor with AVX2 has F16C, and every one with AVX-512BW has DQ and VL.
  if (__builtin_cpu_supports("avx2")) finders.push_back(find_avx2_kernel);
  if (__builtin_cpu_supports("avx512bw")) finders.push_back(find_avx512_kernel);
#endif
  return finders;
}

Kernels best_kernels(ringrun_dtype dtype, ringrun_op op) {
  static const KernelFinder find_kernels = usable_kernel_finders().back();
  return find_kernels(dtype, op);
}

Reduction::Reduction(ringrun_dtype dtype, ringrun_op op, uint32_t ranks, Scaling scaling)
    : kernel_(best_kernels(dtype, op).reduce), scaling_(scaling) {
  if (op != RINGRUN_AVERAGE) return;
  whole_divisor_ = ranks;
  // Partial sums cross the network as halves, which end at 65504. A power of two scales exactly.
  if (dtype == RINGRUN_FLOAT16) first_divisor_ = std::bit_ceil(ranks);
}

void Reduction::apply(Stage stage, std::span<const std::byte* const> inputs,
                      std::span<std::byte* const> outputs, size_t size) const {
  const bool begins = stage == Stage::kWhole || stage == Stage::kFirst;
  const bool ends = stage == Stage::kWhole || stage == Stage::kLast;
  kernel_({inputs.data(), inputs.size(), outputs.data(), outputs.size(), size, divisor(stage),
           begins ? scaling_.pre : 1, ends ? scaling_.post : 1});
}

void Reduction::apply(Stage stage, const std::byte* a, const std::byte* b, std::byte* out,
                      size_t size) const {
  apply(stage, std::array{a, b}, {&out, 1}, size);
}

void Reduction::apply_alone(Bytes in, std::byte* out) const {
  if (scaling_ == Scaling{}) return copy(in, out);
  apply(Stage::kWhole, in.data(), out, in.size());
}

double Reduction::divisor(Stage stage) const {
  if (stage == Stage::kWhole) return whole_divisor_;
  if (stage == Stage::kFirst) return first_divisor_;
  return stage == Stage::kLast ? whole_divisor_ / first_divisor_ : 1;
}

}  // namespace ringrun::runtime
