#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <ringrun/engine.h>

#include <boost/container/small_vector.hpp>
#include <cstdlib>
#include <memory>
#include <optional>

namespace ringrun::python {

namespace nb = nanobind;

using Shape = boost::container::small_vector<size_t, 6>;
using Exported = nb::ndarray<nb::array_api>;

// Another library's memory, borrowed through DLPack or the buffer protocol.
class Array {
 public:
  Array() = default;
  Array(nb::handle source, bool writable);
  // None where the constructor would raise.
  static std::optional<Array> if_lent(nb::handle source, bool writable);

  void* data() const { return const_cast<void*>(array_.data()); }
  nb::dlpack::dtype dtype() const { return array_.dtype(); }
  Shape shape() const { return {array_.shape_ptr(), array_.shape_ptr() + array_.ndim()}; }
  ringrun_memory memory() const;
  bool is_contiguous() const;

 private:
  nb::ndarray<nb::ro> array_;
};

// How the library sees an element: as `lanes` values of its own type.
struct Element {
  ringrun_dtype dtype;
  size_t lanes = 1;
  bool is_bool = false;
  bool is_complex = false;
};

// A type that the library cannot compute with still travels as bytes, unless it is to be reduced.
Element element_of(nb::dlpack::dtype dtype, bool reduces);

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
using HostMemory = std::unique_ptr<void, Free>;

// Aligned as any framework wants it, and null only if memory has run out. Needs no GIL.
HostMemory allocate_host_memory(size_t bytes);
Exported export_array(HostMemory memory, const Shape& shape, nb::dlpack::dtype dtype);

// Zeroed bytes from ringrun_shared_alloc.
Exported shared_bytes(size_t size);

}  // namespace ringrun::python
