#include "python/native/array.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "python/native/waiting.hpp"

namespace ringrun::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct KnownType {
  Code code;
  uint8_t bits;
  Element element;
};

constexpr std::array<KnownType, 15> kKnownTypes{{
    {Code::Float, 32, {RINGRUN_FLOAT32}},
    {Code::Float, 64, {RINGRUN_FLOAT64}},
    {Code::Float, 16, {RINGRUN_FLOAT16}},
    {Code::Bfloat, 16, {RINGRUN_BFLOAT16}},
    {Code::Int, 64, {RINGRUN_INT64}},
    {Code::Int, 32, {RINGRUN_INT32}},
    {Code::Int, 16, {RINGRUN_INT16}},
    {Code::Int, 8, {RINGRUN_INT8}},
    {Code::UInt, 64, {RINGRUN_UINT64}},
    {Code::UInt, 32, {RINGRUN_UINT32}},
    {Code::UInt, 16, {RINGRUN_UINT16}},
    {Code::UInt, 8, {RINGRUN_UINT8}},
    {Code::Bool, 8, {.dtype = RINGRUN_UINT8, .is_bool = true}},
    {Code::Complex, 64, {.dtype = RINGRUN_FLOAT32, .lanes = 2, .is_complex = true}},
    {Code::Complex, 128, {.dtype = RINGRUN_FLOAT64, .lanes = 2, .is_complex = true}},
}};

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = 2 << 20;

}  // namespace

Array::Array(nb::handle source, bool writable) {
  if (std::optional<Array> lent = if_lent(source, writable)) {
    *this = std::move(*lent);
  } else if (if_lent(source, false)) {
    throw nb::value_error("the array is read-only; use the form without a trailing underscore");
  } else {
    throw nb::type_error(
        "this is no array of numbers in the machine's byte order; send other things with "
        "broadcast_object or allgather_object");
  }
}

std::optional<Array> Array::if_lent(nb::handle source, bool writable) {
  Array array;
  if (writable) {
    nb::ndarray<> mutable_array;
    if (!nb::try_cast(source, mutable_array, false)) return std::nullopt;
    array.array_ = nb::ndarray<nb::ro>(mutable_array);
  } else if (!nb::try_cast(source, array.array_, false)) {
    return std::nullopt;
  }
  return array;
}

ringrun_memory Array::memory() const {
  switch (array_.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return RINGRUN_HOST;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return RINGRUN_CUDA;
    default:
      throw nb::value_error("the tensor is neither in host nor in CUDA memory; move it to the CPU");
  }
}

bool Array::is_contiguous() const {
  int64_t stride = 1;
  for (size_t axis = array_.ndim(); axis-- > 0; stride *= array_.shape_ptr()[axis]) {
    if (array_.shape(axis) > 1 && array_.stride(axis) != stride) return array_.size() == 0;
  }
  return true;
}

Element element_of(nb::dlpack::dtype dtype, bool reduces) {
  for (const KnownType& known : kKnownTypes) {
    if (dtype == nb::dlpack::dtype{static_cast<uint8_t>(known.code), known.bits, 1}) {
      return known.element;
    }
  }
  const size_t bits = size_t{dtype.bits} * dtype.lanes;
  if (reduces || bits % 8 != 0) {
    throw nb::value_error("this collective does not support the tensor's type; convert it first");
  }
  return {RINGRUN_UINT8, bits / 8};
}

HostMemory allocate_host_memory(size_t bytes) {
  // Faulting in small pages would take longer than the collective that fills them.
  const bool is_large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePage : kAlignment, std::max<size_t>(bytes, 1)) != 0) {
    return nullptr;
  }
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
  return HostMemory(memory);
}

Exported export_array(HostMemory memory, const Shape& shape, nb::dlpack::dtype dtype) {
  const nb::capsule owner(memory.get(), [](void* data) noexcept { Free()(data); });
  return {memory.release(), shape.size(), shape.data(),          owner,
          nullptr,          dtype,        nb::device::cpu::value};
}

Exported shared_bytes(size_t size) {
  void* buffer = nullptr;
  check(ringrun_shared_alloc(std::max<size_t>(size, 1), &buffer));
  const nb::capsule owner(buffer, [](void* data) noexcept { ringrun_shared_free(data); });
  return {buffer, 1, &size, owner, nullptr, nb::dtype<uint8_t>(), nb::device::cpu::value};
}

}  // namespace ringrun::python
