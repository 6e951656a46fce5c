#pragma once

#include <ringrun/ringrun.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "runtime/group.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::runtime {

enum class Collective : uint8_t {
  kRefused,
  kBarrier,
  kAllreduce,
  kBroadcast,
  kAllgather,
  kSynchronize,
  kReducescatter,
  kAlltoall,
  kAdasum,
};

enum class Memory : uint8_t { kHost, kDevice };

// What every rank must agree on in one call. It travels as it is; see docs/collectives.md.
struct Signature {
  Collective collective = Collective::kRefused;
  Memory memory = Memory::kHost;
  uint8_t dtype = 0;
  uint8_t op = 0;
  uint32_t root = 0;
  uint64_t count = 0;
  // A hash of the factors and of the counts by member or tensor, or 0 if the call has none.
  uint64_t digest = 0;

  bool operator==(const Signature&) const = default;
};

// Adds another rank's signature to `into`, and returns whether the two calls fit together.
//
// They must be equal, except in an alltoall. There `count` is the largest that a rank sends, and
// `digest` has a term added for each count sent and subtracted for each one expected.
bool merge(Signature& into, const Signature& other);

// Whether, by the merged signatures of all ranks, each is sent what it expects.
inline bool is_balanced(const Signature& merged) {
  return merged.collective != Collective::kAlltoall || merged.digest == 0;
}

// Numbers of elements, by member or by tensor.
using Counts = std::span<const size_t>;

// These check a call's arguments, and throw InvalidArgument.
Signature allreduce_signature(const void* in, const void* out, size_t count, ringrun_dtype dtype,
                              ringrun_op op, Scaling scaling = {});
Signature adasum_signature(const void* in, const void* out, Counts tensor_counts,
                           ringrun_dtype dtype, Scaling scaling);
Signature allgather_signature(const void* in, const void* out, Counts counts, ringrun_dtype dtype,
                              const Team& team);
Signature reducescatter_signature(const void* in, const void* out, Counts counts,
                                  ringrun_dtype dtype, ringrun_op op, Scaling scaling,
                                  const Team& team);
Signature alltoall_signature(const void* in, Counts send_counts, const void* out,
                             Counts receive_counts, ringrun_dtype dtype, const Team& team);
Signature broadcast_signature(const void* buffer, size_t count, ringrun_dtype dtype, int root,
                              uint32_t group_size);

std::string_view name_of(Collective collective);

}  // namespace ringrun::runtime
