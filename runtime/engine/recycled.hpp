#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <new>

#include "runtime/bytes.hpp"

namespace ringrun::engine {

// A base that makes `new T` reuse the memory of deleted objects. A training step makes and frees
// them by the thousand, which is more than malloc has a fast path for.
//
// It never waits for its lock, which in a forked child may be held for good.
template <class T>
class Recycled {
 public:
  static void* operator new(size_t size) {
    if (busy.test_and_set(std::memory_order_acquire)) return ::operator new(size);
    void* memory = count > 0 ? spare[--count] : nullptr;
    // The tensors have pushed the spares out of the cache since they were freed.
    for (size_t offset = 0; count >= kAhead && offset < size; offset += runtime::kCacheLine) {
      __builtin_prefetch(static_cast<char*>(spare[count - kAhead]) + offset, 1);
    }
    busy.clear(std::memory_order_release);
    return memory != nullptr ? memory : ::operator new(size);
  }

  static void operator delete(void* memory) {
    if (busy.test_and_set(std::memory_order_acquire)) return ::operator delete(memory);
    const bool kept = count < spare.size();
    if (kept) spare[count++] = memory;
    busy.clear(std::memory_order_release);
    if (!kept) ::operator delete(memory);
  }

 private:
  friend T;
  Recycled() = default;

  static constexpr size_t kAhead = 2;
#ifdef __SANITIZE_ADDRESS__
  static constexpr size_t kMostSpares = 0;  // Reuse would hide a use after free.
#else
  static constexpr size_t kMostSpares = 4096;
#endif

  static inline std::atomic_flag busy;
  static inline std::array<void*, kMostSpares> spare;
  static inline size_t count = 0;
};

}  // namespace ringrun::engine
