// Compiled once per instruction set. Everything but the finder has internal linkage and no library
// function is instantiated, or the linker could hand AVX code to a processor without it.
#include "runtime/reduce/kernels.hpp"

#include <cstdint>
#include <type_traits>

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace ringrun::runtime {
namespace {

#if defined(__AVX512F__)
constexpr size_t kRegisterSize = 64;
#elif defined(__AVX2__)
constexpr size_t kRegisterSize = 32;
#else
constexpr size_t kRegisterSize = 16;
#endif

template <class T, size_t N>
using Vector [[gnu::vector_size(N * sizeof(T))]] = T;

template <class V>
V read(const std::byte* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof(V));
  return value;
}

// A format says how elements are stored, and converts them to and from the type of the arithmetic.
template <class T>
struct Plain {
  using Stored = T;
  using Number = T;

  template <size_t N>
  static Vector<T, N> widen(Vector<T, N> stored) {
    return stored;
  }
  template <size_t N>
  static Vector<T, N> narrow(Vector<T, N> numbers) {
    return numbers;
  }
};

struct BFloat16 {
  using Stored = uint16_t;
  using Number = float;

  template <size_t N>
  static Vector<float, N> widen(Vector<uint16_t, N> stored) {
    return __builtin_bit_cast(Vector<float, N>, __builtin_convertvector(stored, Vector<uint32_t, N>)
                                                    << 16);
  }
  // Rounds to nearest even. The only NaN that gets here has no low bits to carry.
  template <size_t N>
  static Vector<uint16_t, N> narrow(Vector<float, N> numbers) {
    const auto bits = __builtin_bit_cast(Vector<uint32_t, N>, numbers);
    return __builtin_convertvector((bits + 0x7fff + ((bits >> 16) & 1)) >> 16, Vector<uint16_t, N>);
  }
};

struct Float16 {
  using Stored = uint16_t;
  using Number = float;

  static constexpr int kDroppedBits = 13;
  static constexpr uint32_t kBiasChange = (127 - 15) << 23;
  // Floats next to 0.5 are spaced as subnormal halves are, so adding it converts between the two.
  static constexpr uint32_t kOneHalfBits = 0x3f000000;

  template <size_t N>
  static Vector<float, N> widen(Vector<uint16_t, N> stored) {
    using Floats = Vector<float, N>;
    using Words = Vector<uint32_t, N>;
#if defined(__AVX512F__)
    if constexpr (N == 16)
      return _mm512_maskz_cvtph_ps(0xffff, __builtin_bit_cast(__m256i, stored));
#endif
#if defined(__F16C__)
    if constexpr (N == 8) return _mm256_cvtph_ps(__builtin_bit_cast(__m128i, stored));
#endif
    const Words half = __builtin_convertvector(stored, Words);
    const Words magnitude = half & 0x7fff;
    const Words normal = (magnitude << kDroppedBits) + kBiasChange;
    const Floats subnormal = __builtin_bit_cast(Floats, magnitude | kOneHalfBits) - 0.5F;
    Words bits = magnitude < 0x0400 ? __builtin_bit_cast(Words, subnormal) : normal;
    bits = magnitude >= 0x7c00 ? normal + kBiasChange : bits;
    return __builtin_bit_cast(Floats, bits | ((half & 0x8000) << 16));
  }

  template <size_t N>
  static Vector<uint16_t, N> narrow(Vector<float, N> numbers) {
    using Halves = Vector<uint16_t, N>;
    using Words = Vector<uint32_t, N>;
#if defined(__AVX512F__)
    if constexpr (N == 16) {
      return __builtin_bit_cast(Halves,
                                _mm512_maskz_cvtps_ph(0xffff, numbers, _MM_FROUND_TO_NEAREST_INT));
    }
#endif
#if defined(__F16C__)
    if constexpr (N == 8) {
      return __builtin_bit_cast(Halves, _mm256_cvtps_ph(numbers, _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    constexpr uint32_t kSmallestNormal = 0x38800000;
    constexpr uint32_t kTooLarge = 0x47800000;
    constexpr uint32_t kInfinity = 0x7f800000;
    const Words bits = __builtin_bit_cast(Words, numbers);
    const Words magnitude = bits & 0x7fffffff;
    const Words odd = (magnitude >> kDroppedBits) & 1;
    const Words normal = (magnitude - kBiasChange + 0xfff + odd) >> kDroppedBits;
    const auto shifted = __builtin_bit_cast(Vector<float, N>, magnitude) + 0.5F;
    Words half =
        magnitude < kSmallestNormal ? __builtin_bit_cast(Words, shifted) - kOneHalfBits : normal;
    half = magnitude >= kTooLarge ? Words{} + 0x7c00 : half;
    half = magnitude > kInfinity ? Words{} + 0x7e00 : half;
    return __builtin_convertvector(half | ((bits >> 16) & 0x8000), Halves);
  }
};

// NOLINTBEGIN(misc-redundant-expression): x != x finds NaNs.
template <ringrun_op Op, class T, size_t N>
Vector<T, N> combine(Vector<T, N> a, Vector<T, N> b) {
  if constexpr (Op == RINGRUN_MIN) {
    return (b < a) | (b != b) ? b : a;
  } else if constexpr (Op == RINGRUN_MAX) {
    return (b > a) | (b != b) ? b : a;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    // Unsigned arithmetic gives the same bits and is allowed to wrap.
    using U = std::make_unsigned_t<T>;
    return __builtin_bit_cast(Vector<T, N>, combine<Op, U, N>(__builtin_bit_cast(Vector<U, N>, a),
                                                              __builtin_bit_cast(Vector<U, N>, b)));
  } else {
    return Op == RINGRUN_PRODUCT ? a * b : a + b;
  }
}

// Processors disagree on which NaN an operation yields, and every rank must get the same one.
template <class T, size_t N>
Vector<T, N> with_one_nan(Vector<T, N> values) {
  if constexpr (std::is_floating_point_v<T>) {
    return values != values ? Vector<T, N>{} + static_cast<T>(__builtin_nan("")) : values;
  }
  return values;
}
// NOLINTEND(misc-redundant-expression)

// Truncates toward zero, and stops at the type's limits. A long double holds any 64-bit integer.
template <class T>
[[gnu::noinline]] T scale_integer(T value, double factor) {
  using Wide = std::conditional_t<sizeof(T) == 8, long double, double>;
  constexpr T kLowest =
      std::is_signed_v<T> ? T(std::make_unsigned_t<T>{1} << (8 * sizeof(T) - 1)) : 0;
  constexpr auto kHighest = static_cast<T>(~kLowest);
  const Wide exact = static_cast<Wide>(value) * factor;
  return exact <= kLowest ? kLowest : exact >= kHighest ? kHighest : static_cast<T>(exact);
}

template <class T, size_t N>
Vector<T, N> scale(Vector<T, N> values, double factor, double divisor) {
  if constexpr (std::is_floating_point_v<T>) {
    return factor == 1 ? values / static_cast<T>(divisor)
                       : values * static_cast<T>(factor / divisor);
  } else {
#pragma GCC unroll 1
    for (size_t i = 0; factor != 1 && i < N; ++i) values[i] = scale_integer<T>(values[i], factor);
    return values;
  }
}

// Another core's cache is slow to answer, and the processor's own prefetching ends at each page.
constexpr size_t kPrefetchDistance = 1024;

template <size_t Registers, class Stored>
void store(const Stored* results, const Operands& operands, size_t offset) {
  for (size_t output = 0; output < operands.output_count; ++output) {
    std::byte* to = operands.outputs[output] + offset;
    for (size_t r = 0; r < Registers; ++r) {
      __builtin_memcpy(to + r * sizeof(Stored), &results[r], sizeof(Stored));
    }
  }
}

// Reduces blocks of `Registers` vectors of N elements from `offset` on. Returns where it stopped.
template <class Format, ringrun_op Op, size_t N, size_t Registers, bool Scales>
size_t reduce_blocks(const Operands operands, size_t offset) {
  using T = typename Format::Number;
  using Stored = Vector<typename Format::Stored, N>;
  const auto load = [&](size_t input, size_t index) {
    const std::byte* from = operands.inputs[input] + offset + index * sizeof(Stored);
    if (N > 1 && offset + kPrefetchDistance < operands.size)
      __builtin_prefetch(from + kPrefetchDistance);
    const Vector<T, N> values = Format::template widen<N>(read<Stored>(from));
    return Scales && operands.pre != 1 ? scale<T, N>(values, operands.pre, 1) : values;
  };

  for (; offset + Registers * sizeof(Stored) <= operands.size;
       offset += Registers * sizeof(Stored)) {
    // NOLINTBEGIN(modernize-avoid-c-arrays, modernize-loop-convert): see the top of the file.
    Vector<T, N> totals[Registers];
    Stored results[Registers];
    for (size_t r = 0; r < Registers; ++r) totals[r] = load(0, r);
    for (size_t input = 1; input < operands.input_count; ++input) {
      for (size_t r = 0; r < Registers; ++r)
        totals[r] = combine<Op, T, N>(totals[r], load(input, r));
    }
    if (Scales && (operands.post != 1 || operands.divisor != 1)) {
      for (auto& total : totals) total = scale<T, N>(total, operands.post, operands.divisor);
    }
    for (size_t r = 0; r < Registers; ++r) {
      results[r] = Format::template narrow<N>(with_one_nan<T, N>(totals[r]));
    }
    store<Registers>(results, operands, offset);
    // NOLINTEND(modernize-avoid-c-arrays, modernize-loop-convert)
  }
  return offset;
}

template <class Format, ringrun_op Op>
[[gnu::flatten]] void reduce(const Operands& operands) {
  constexpr size_t kLanes = kRegisterSize / sizeof(typename Format::Number);
  size_t done = 0;
  if (operands.pre == 1 && operands.post == 1 && operands.divisor == 1) {
    done = reduce_blocks<Format, Op, kLanes, 4, false>(operands, done);
  }
  done = reduce_blocks<Format, Op, kLanes, 1, true>(operands, done);
  reduce_blocks<Format, Op, 1, 1, true>(operands, done);
}

// The same on every instruction set, so that sums are formed in the same order.
constexpr size_t kDoubles = 8;

template <class Format, size_t N>
Vector<double, N> read_doubles(const std::byte* from, size_t index) {
  using Stored = typename Format::Stored;
  const auto stored = read<Vector<Stored, N>>(from + index * sizeof(Stored));
  return __builtin_convertvector(Format::template widen<N>(stored), Vector<double, N>);
}

template <class Format, size_t N = kDoubles>
void add_products(const std::byte* a, const std::byte* b, size_t count, Products& sums) {
  Vector<double, N> ab{};
  Vector<double, N> aa{};
  Vector<double, N> bb{};
  size_t done = 0;
  for (; done + N <= count; done += N) {
    const auto x = read_doubles<Format, N>(a, done);
    const auto y = read_doubles<Format, N>(b, done);
    ab += x * y;
    aa += x * x;
    bb += y * y;
  }
  for (size_t i = 0; i < N; ++i) sums = {sums.ab + ab[i], sums.aa + aa[i], sums.bb + bb[i]};
  const size_t offset = done * sizeof(typename Format::Stored);
  if constexpr (N > 1) add_products<Format, 1>(a + offset, b + offset, count - done, sums);
}

template <class Format, size_t N = kDoubles>
void blend(std::byte* a, const std::byte* b, size_t count, double a_weight, double b_weight) {
  using T = typename Format::Number;
  constexpr size_t kSize = sizeof(typename Format::Stored);
  size_t done = 0;
  for (; done + N <= count; done += N) {
    const auto exact =
        read_doubles<Format, N>(a, done) * a_weight + read_doubles<Format, N>(b, done) * b_weight;
    const auto stored = Format::template narrow<N>(
        with_one_nan<T, N>(__builtin_convertvector(exact, Vector<T, N>)));
    __builtin_memcpy(a + done * kSize, &stored, sizeof(stored));
  }
  if constexpr (N > 1) {
    blend<Format, 1>(a + done * kSize, b + done * kSize, count - done, a_weight, b_weight);
  }
}

template <class Format>
Kernels find_kernel(ringrun_op op) {
  Kernels kernels{reduce<Format, RINGRUN_SUM>, nullptr, nullptr};
  if (op == RINGRUN_MIN) kernels.reduce = reduce<Format, RINGRUN_MIN>;
  if (op == RINGRUN_MAX) kernels.reduce = reduce<Format, RINGRUN_MAX>;
  if (op == RINGRUN_PRODUCT) kernels.reduce = reduce<Format, RINGRUN_PRODUCT>;
  if constexpr (std::is_floating_point_v<typename Format::Number>) {
    kernels.add_products = add_products<Format>;
    kernels.blend = blend<Format>;
  }
  return kernels;
}

}  // namespace

Kernels RINGRUN_KERNEL_FINDER(ringrun_dtype dtype, ringrun_op op) {
  // clang-format off
  switch (dtype) {
    case RINGRUN_INT8:     return find_kernel<Plain<int8_t>>(op);
    case RINGRUN_UINT8:    return find_kernel<Plain<uint8_t>>(op);
    case RINGRUN_INT16:    return find_kernel<Plain<int16_t>>(op);
    case RINGRUN_UINT16:   return find_kernel<Plain<uint16_t>>(op);
    case RINGRUN_INT32:    return find_kernel<Plain<int32_t>>(op);
    case RINGRUN_UINT32:   return find_kernel<Plain<uint32_t>>(op);
    case RINGRUN_INT64:    return find_kernel<Plain<int64_t>>(op);
    case RINGRUN_UINT64:   return find_kernel<Plain<uint64_t>>(op);
    case RINGRUN_FLOAT16:  return find_kernel<Float16>(op);
    case RINGRUN_BFLOAT16: return find_kernel<BFloat16>(op);
    case RINGRUN_FLOAT32:  return find_kernel<Plain<float>>(op);
    case RINGRUN_FLOAT64:  return find_kernel<Plain<double>>(op);
  }
  // clang-format on
  return {};
}

}  // namespace ringrun::runtime
