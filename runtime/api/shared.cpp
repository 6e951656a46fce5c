#include "runtime/api/boundary.hpp"
#include "runtime/errors.hpp"
#include "runtime/transport/shared_heap.hpp"

using ringrun::runtime::guarded;
using ringrun::runtime::InvalidArgument;
using ringrun::runtime::SharedHeap;

ringrun_status ringrun_shared_alloc(size_t size, void** buffer) {
  return guarded([&] {
    if (buffer == nullptr)
      throw InvalidArgument("ringrun_shared_alloc needs a place for the buffer");
    *buffer = nullptr;
    *buffer = SharedHeap::of_process().allocate(size);
  });
}

ringrun_status ringrun_shared_free(void* buffer) {
  return guarded([&] { SharedHeap::of_process().release(buffer); });
}
