#include "runtime/signature.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "runtime/errors.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::runtime {
namespace {

// Out of line, so that the checks can be inlined: they are a good part of a small call's time.
template <class... Args>
[[noreturn, gnu::noinline, gnu::cold]] void refuse(fmt::format_string<Args...> pattern,
                                                   Args... arguments) {
  throw InvalidArgument(pattern, std::move(arguments)...);
}

size_t checked_size(std::string_view call, size_t count, ringrun_dtype dtype) {
  if (static_cast<size_t>(dtype) >= kTypes.size()) {
    refuse("{}: {} is not a ringrun_dtype", call, static_cast<int>(dtype));
  }
  ptrdiff_t size = 0;
  if (__builtin_mul_overflow(count, size_of(dtype), &size)) {
    refuse("{}: {} elements of {} cannot fit in memory; is the count negative?", call, count,
           kTypes[dtype].name);
  }
  return static_cast<size_t>(size);
}

void require_buffer(std::string_view call, std::string_view role, const void* buffer,
                    size_t count) {
  if (buffer == nullptr && count > 0) {
    refuse("{}: the {} is null, but the count is {}", call, role, count);
  }
}

struct Region {
  uintptr_t start;
  size_t size;
};

// Checks a buffer of `count` elements.
Region region(std::string_view call, std::string_view role, const void* buffer, size_t count,
              ringrun_dtype dtype) {
  const size_t size = checked_size(call, count, dtype);
  require_buffer(call, role, buffer, count);
  return {reinterpret_cast<uintptr_t>(buffer), size};
}

bool overlap(Region a, Region b) {
  return std::max(a.start, b.start) < std::min(a.start + a.size, b.start + b.size);
}

void require_same_or_apart(std::string_view call, const void* in, const void* out, size_t count,
                           ringrun_dtype dtype) {
  const Region input = region(call, "input", in, count, dtype);
  if (overlap(input, region(call, "output", out, count, dtype)) && in != out) {
    refuse("{}: the input and output overlap; pass one buffer as both, or two separate ones", call);
  }
}

// `own` may be this rank's part of `whole`.
void require_in_place_or_apart(std::string_view call, Region own, Region whole, Counts counts,
                               ringrun_dtype dtype, const Team& team) {
  const size_t before = std::reduce(counts.begin(), counts.begin() + team.me) * size_of(dtype);
  if (overlap(own, whole) && own.start != whole.start + before) {
    refuse(
        "{}: the input and output overlap; pass separate buffers, or as the smaller one this "
        "rank's part of the larger",
        call);
  }
}

size_t checked_total(std::string_view call, Counts counts) {
  size_t total = 0;
  for (const size_t count : counts) {
    if (__builtin_add_overflow(total, count, &total)) {
      refuse("{}: the counts cannot fit in memory; is one negative?", call);
    }
  }
  return total;
}

size_t total_by_member(std::string_view call, Counts counts, const Team& team) {
  if (counts.size() != team.size()) {
    refuse("{}: it takes a count for each of the {} ranks, but got {}", call, team.size(),
           counts.size());
  }
  return checked_total(call, counts);
}

// The finalizer of SplitMix64: every bit of the value changes about half of the result's.
uint64_t hashed(uint64_t hash, uint64_t value) {
  hash = hash * 0x9e3779b97f4a7c15 + value + 1;
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  return hash ^ (hash >> 31);
}

Signature signature_of(Collective collective, size_t total, Counts counts, ringrun_dtype dtype,
                       ringrun_op op = RINGRUN_SUM, Scaling scaling = {}) {
  if (static_cast<size_t>(op) >= kOpNames.size()) {
    refuse("{}: {} is not a ringrun_op that it supports", name_of(collective),
           static_cast<int>(op));
  }
  uint64_t digest = std::accumulate(counts.begin(), counts.end(), uint64_t{0}, hashed);
  if (scaling != Scaling{}) {
    for (const double factor : {scaling.pre, scaling.post}) {
      if (!std::isfinite(factor)) {
        refuse("{}: a scale factor is {}, but must be finite", name_of(collective), factor);
      }
      digest = hashed(digest, std::bit_cast<uint64_t>(factor));
    }
  }
  return {.collective = collective,
          .dtype = static_cast<uint8_t>(dtype),
          .op = static_cast<uint8_t>(op),
          .count = total,
          .digest = digest};
}

}  // namespace

bool merge(Signature& into, const Signature& other) {
  if (into.collective != Collective::kAlltoall) return into == other;
  into.count = std::max(into.count, other.count);
  into.digest += other.digest;
  return other.collective == into.collective && other.memory == into.memory &&
         other.dtype == into.dtype;
}

[[gnu::flatten]] Signature allreduce_signature(const void* in, const void* out, size_t count,
                                               ringrun_dtype dtype, ringrun_op op,
                                               Scaling scaling) {
  require_same_or_apart("allreduce", in, out, count, dtype);
  return signature_of(Collective::kAllreduce, count, {}, dtype, op, scaling);
}

Signature adasum_signature(const void* in, const void* out, Counts tensor_counts,
                           ringrun_dtype dtype, Scaling scaling) {
  const size_t total = checked_total("adasum", tensor_counts);
  require_same_or_apart("adasum", in, out, total, dtype);
  if (!is_floating_point(dtype)) {
    refuse("adasum: it needs a floating-point type, not {}", kTypes[dtype].name);
  }
  return signature_of(Collective::kAdasum, total, tensor_counts, dtype, RINGRUN_SUM, scaling);
}

[[gnu::flatten]] Signature allgather_signature(const void* in, const void* out, Counts counts,
                                               ringrun_dtype dtype, const Team& team) {
  constexpr std::string_view kCall = "allgather";
  const size_t total = total_by_member(kCall, counts, team);
  const Region whole = region(kCall, "output", out, total, dtype);
  require_in_place_or_apart(kCall, region(kCall, "input", in, counts[team.me], dtype), whole,
                            counts, dtype, team);
  return signature_of(Collective::kAllgather, total, counts, dtype);
}

[[gnu::flatten]] Signature reducescatter_signature(const void* in, const void* out, Counts counts,
                                                   ringrun_dtype dtype, ringrun_op op,
                                                   Scaling scaling, const Team& team) {
  constexpr std::string_view kCall = "reducescatter";
  const size_t total = total_by_member(kCall, counts, team);
  const Region whole = region(kCall, "input", in, total, dtype);
  require_in_place_or_apart(kCall, region(kCall, "output", out, counts[team.me], dtype), whole,
                            counts, dtype, team);
  return signature_of(Collective::kReducescatter, total, counts, dtype, op, scaling);
}

[[gnu::flatten]] Signature alltoall_signature(const void* in, Counts send_counts, const void* out,
                                              Counts receive_counts, ringrun_dtype dtype,
                                              const Team& team) {
  constexpr std::string_view kCall = "alltoall";
  const Region input = region(kCall, "input", in, total_by_member(kCall, send_counts, team), dtype);
  if (overlap(input,
              region(kCall, "output", out, total_by_member(kCall, receive_counts, team), dtype))) {
    refuse("alltoall: the input and output overlap; pass two separate buffers");
  }
  if (send_counts[team.me] != receive_counts[team.me]) {
    refuse("alltoall: rank {} sends itself {} elements, but expects {}", team.me,
           send_counts[team.me], receive_counts[team.me]);
  }
  Signature call{.collective = Collective::kAlltoall, .dtype = static_cast<uint8_t>(dtype)};
  const auto term = [](uint64_t from, uint64_t to, size_t count) {
    return hashed(hashed(0, from << 32 | to), count);
  };
  for (uint32_t peer = 0; peer < team.size(); ++peer) {
    if (peer == team.me) continue;
    call.count = std::max<uint64_t>(call.count, send_counts[peer]);
    call.digest +=
        term(team.me, peer, send_counts[peer]) - term(peer, team.me, receive_counts[peer]);
  }
  return call;
}

[[gnu::flatten]] Signature broadcast_signature(const void* buffer, size_t count,
                                               ringrun_dtype dtype, int root, uint32_t group_size) {
  checked_size("broadcast", count, dtype);
  require_buffer("broadcast", "buffer", buffer, count);
  if (static_cast<uint32_t>(root) >= group_size) {
    refuse("broadcast: the root is {}, but the ranks are 0 to {}", root, group_size - 1);
  }
  return {.collective = Collective::kBroadcast,
          .dtype = static_cast<uint8_t>(dtype),
          .root = static_cast<uint32_t>(root),
          .count = count};
}

std::string_view name_of(Collective collective) {
  static constexpr std::array<std::string_view, 9> kNames{
      "a refused call",  "barrier",       "allreduce", "broadcast", "allgather",
      "GPU synchronize", "reducescatter", "alltoall",  "adasum"};
  return kNames.at(static_cast<size_t>(collective));
}

}  // namespace ringrun::runtime
