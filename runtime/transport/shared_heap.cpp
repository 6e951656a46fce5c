#include "runtime/transport/shared_heap.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/errors.hpp"

namespace ringrun::runtime {

SharedHeap& SharedHeap::of_process() {
  static auto* const heap = new SharedHeap;  // NOLINT(readability-identifier-naming)
  return *heap;
}

void* SharedHeap::allocate(size_t size) {
  if (size == 0) return nullptr;
  if (is_inherited()) {
    throw InvalidArgument("a forked child cannot allocate shared buffers; use ordinary memory");
  }
  // The kernel would try, and end some process when memory ran out.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (size > page * sysconf(_SC_PHYS_PAGES)) {
    throw InvalidArgument("a shared buffer of {} bytes is larger than this host's memory", size);
  }
  size = round_up(size, page);

  std::unique_lock lock(mutex_);
  if (!file_) {
    file_.reset(checked(memfd_create("ringrun-buffers", MFD_CLOEXEC), "cannot make shared memory"));
    owner_ = getpid();
  }
  const Allocation allocation{take_gap(size), size};
  // Reserving takes long, and collectives on other threads look up their buffers meanwhile.
  lock.unlock();
  const auto offset = static_cast<off_t>(allocation.offset);
  void* buffer = MAP_FAILED;
  if (TEMP_FAILURE_RETRY(fallocate(file_.get(), 0, offset, static_cast<off_t>(size))) == 0) {
    buffer = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), offset);
  }
  const int cause = errno;
  lock.lock();
  if (buffer == MAP_FAILED) {
    give_back(allocation);
    throw Error("cannot allocate a shared buffer of {} bytes: {}", size, errno_text(cause));
  }
  allocations_.emplace(reinterpret_cast<uintptr_t>(buffer), allocation);
  return buffer;
}

void SharedHeap::release(void* buffer) {
  // A forked child must leave the pages to its parent, and may have inherited a held lock.
  if (buffer == nullptr || is_inherited()) return;
  const std::lock_guard lock(mutex_);
  const auto entry = allocations_.extract(reinterpret_cast<uintptr_t>(buffer));
  if (!entry) throw InvalidArgument("this is not a shared buffer, or it has been freed already");
  munmap(buffer, entry.mapped().size);
  give_back(entry.mapped());
}

bool SharedHeap::is_inherited() const { return owner_ != 0 && owner_ != getpid(); }

std::optional<uint64_t> SharedHeap::offset_of(Bytes bytes) const {
  if (owner_ == 0) return std::nullopt;
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const std::lock_guard lock(mutex_);
  const auto next = allocations_.upper_bound(address);
  if (next == allocations_.begin()) return std::nullopt;
  const auto& [start, allocation] = *std::prev(next);
  if (address - start + bytes.size() > allocation.size) return std::nullopt;
  return allocation.offset + (address - start);
}

// The first that fits, which keeps the file, and so the peers' mappings, small.
uint64_t SharedHeap::take_gap(size_t size) {
  const auto gap = std::find_if(gaps_.begin(), gaps_.end(),
                                [&](const auto& each) { return each.second >= size; });
  const auto [offset, room] = *gap;
  gaps_.erase(gap);
  if (room > size) gaps_.emplace(offset + size, room - size);
  return offset;
}

void SharedHeap::give_back(Allocation allocation) {
  // This frees the pages in the peers' mappings too.
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(allocation.offset), static_cast<off_t>(allocation.size));
  const auto gap = gaps_.emplace(allocation.offset, allocation.size).first;
  const auto join_next = [&](auto first) {
    if (auto next = gaps_.extract(first->first + first->second)) first->second += next.mapped();
  };
  join_next(gap);
  if (gap != gaps_.begin()) join_next(std::prev(gap));
}

}  // namespace ringrun::runtime
