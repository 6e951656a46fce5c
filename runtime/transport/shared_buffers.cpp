#include "runtime/transport/shared_buffers.hpp"

#include <algorithm>
#include <utility>

#include "runtime/transport/shared_heap.hpp"

namespace ringrun::runtime {
namespace {

// Out of place, twice as many cache lines change hands as with cells. That costs more than a copy
// within a core's own cache.
constexpr size_t kSmallestOutOfPlace = 128 * kKiB;

}  // namespace

SharedBuffers::Offer::Offer(SharedBuffers& buffers, Bytes in, std::byte* out) : buffers_(buffers) {
  const SharedHeap& heap = SharedHeap::of_process();
  Arena::Offsets offsets;
  if (out == in.data()) {
    offsets.in = offsets.out = heap.offset_of(in);
  } else if (in.size() >= kSmallestOutOfPlace) {
    offsets = {heap.offset_of(in), heap.offset_of({out, in.size()})};
  }
  buffers.arena_.announce(offsets);
  buffers.views_[buffers.arena_.me()] = {offsets.in ? in.data() : nullptr,
                                         offsets.out ? out : nullptr};
  buffers.size_ = in.size();
}

SharedBuffers::Offer::~Offer() {
  std::fill(buffers_.views_.begin(), buffers_.views_.end(), View{});
  buffers_.size_ = 0;
}

SharedBuffers::SharedBuffers(Job& job, const Group& group, Arena& arena)
    : job_(job), group_(group), arena_(arena), heaps_(arena.size()), views_(arena.size()) {}

void SharedBuffers::look() {
  const size_t size = std::exchange(size_, 0);
  for (uint32_t member = 0; size > 0 && member < arena_.size(); ++member) {
    const auto [in, out] = arena_.announced(member);
    if (!in && !out) continue;
    // All members see the same offsets, and so meet here the first time that one has any.
    if (member == arena_.me()) {
      if (!std::exchange(handed_out_, true))
        hand_out(job_, group_, SharedHeap::of_process().file());
      continue;
    }
    Heap& heap = heaps_[member];
    if (!heap.file) heap.file = fetch_from(job_, group_, member);
    if (*std::max(in, out) + size > heap.mapping.size()) heap.mapping = Mapping(heap.file);
    if (in) views_[member].in = heap.mapping.data() + *in;
    if (out) views_[member].out = heap.mapping.data() + *out;
  }
}

}  // namespace ringrun::runtime
