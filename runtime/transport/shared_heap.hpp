#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "common/fd.hpp"
#include "runtime/bytes.hpp"

namespace ringrun::runtime {

// Memory for a program's own buffers that the host's other ranks can map. All of it lies in one
// nameless file, so a peer maps that once and then needs only offsets. Thread-safe.
class SharedHeap {
 public:
  // Never destroyed, so that buffers outlive every communicator and static object.
  static SharedHeap& of_process();

  // Zeroed whole pages, reserved now so that touching them cannot fail. Null for a size of 0.
  void* allocate(size_t size);
  // Ignores null. Throws InvalidArgument for anything else that allocate() did not return.
  void release(void* buffer);

  // Whether this is a forked child, which cannot allocate.
  bool is_inherited() const;

  // Where the bytes are in the file, if they lie within one allocation.
  std::optional<uint64_t> offset_of(Bytes bytes) const;
  // Exists once something has been allocated.
  const Fd& file() const { return file_; }

 private:
  struct Allocation {
    uint64_t offset;
    size_t size;
  };

  uint64_t take_gap(size_t size);
  void give_back(Allocation allocation);

  mutable std::mutex mutex_;
  Fd file_;
  std::atomic<pid_t> owner_ = 0;                       // The process that made the file.
  std::map<uintptr_t, Allocation> allocations_;        // By address.
  std::map<uint64_t, uint64_t> gaps_{{0, INT64_MAX}};  // Sizes by offset.
};

}  // namespace ringrun::runtime
