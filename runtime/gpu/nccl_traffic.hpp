#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>

#include "runtime/group.hpp"
#include "runtime/trace/meter.hpp"

namespace ringrun::gpu {

// NCCL does not say what it sends. This books what its ring would, if that ran in the members'
// order; see docs/traffic.md.
class NcclTraffic {
 public:
  NcclTraffic(trace::Ledger& ledger, const runtime::Team& team) : ledger_(ledger), team_(team) {}

  void allreduce(size_t count, ncclDataType_t type) {
    pass_on(2 * (team_.size() - 1) * (count * size_of(type)) / team_.size());
  }
  // For an allgather or reducescatter, with the count of one member's part.
  void circulate(size_t count, ncclDataType_t type) {
    pass_on((team_.size() - 1) * count * size_of(type));
  }
  void broadcast(size_t bytes, uint32_t root) {
    if (next() != root) pass_on(bytes);
  }
  void send(size_t bytes, uint32_t member) {
    ledger_.counter(team_.ranks[member], trace::Via::kNccl).add_payload(bytes);
  }

 private:
  static size_t size_of(ncclDataType_t type) {
    if (type == ncclInt8 || type == ncclUint8) return 1;
    if (type == ncclFloat16 || type == ncclBfloat16) return 2;
    return type == ncclInt32 || type == ncclUint32 || type == ncclFloat32 ? 4 : 8;
  }

  uint32_t next() const { return (team_.me + 1) % team_.size(); }
  void pass_on(size_t bytes) { send(bytes, next()); }

  trace::Ledger& ledger_;
  const runtime::Team& team_;
};

}  // namespace ringrun::gpu
