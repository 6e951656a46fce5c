#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "runtime/bytes.hpp"

namespace ringrun::runtime {

// A stretch of a buffer, in bytes. Its divisions fall on multiples of a cache line, so they never
// cut an element. Those past the end are empty.
struct Extent {
  size_t offset = 0;
  size_t size = 0;

  size_t chunk_count(size_t chunk_size) const { return divide_up(size, chunk_size); }

  Extent chunk(size_t index, size_t chunk_size) const {
    const size_t start = std::min(size, index * chunk_size);
    return {offset + start, std::min(chunk_size, size - start)};
  }

  // One of `count` nearly equal parts. The first is the largest.
  Extent part(size_t index, size_t count) const {
    return chunk(index, round_up(divide_up(size, count), kCacheLine));
  }

  template <class Byte>
  std::span<Byte> of(Byte* buffer) const {
    return {buffer + offset, size};
  }
};

// An input and its output, as one of several that count as lying end to end.
struct Segment {
  const std::byte* in;
  std::byte* out;
  size_t end;  // The size of this one and all before it.
};
using Segments = std::span<const Segment>;

// Calls `visit(in, out, extent within the whole)` for each segment's share of an extent.
template <class Visit>
void for_each_share(Segments segments, Extent extent, Visit visit) {
  auto segment = std::partition_point(segments.begin(), segments.end(), [&](const Segment& each) {
    return each.end <= extent.offset;
  });
  for (size_t at = extent.offset, end = at + extent.size; at < end; at = segment++->end) {
    const size_t skipped = at - (segment == segments.begin() ? 0 : segment[-1].end);
    visit(segment->in + skipped, segment->out + skipped,
          Extent{at, std::min(end, segment->end) - at});
  }
}

inline size_t largest_of(std::span<const Extent> parts) {
  size_t largest = 0;
  for (const Extent& part : parts) largest = std::max(largest, part.size);
  return largest;
}

}  // namespace ringrun::runtime
