#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/error.hpp"
#include "runtime/collectives/across_hosts.hpp"
#include "runtime/collectives/opening.hpp"
#include "runtime/collectives/within_host.hpp"
#include "runtime/group.hpp"
#include "runtime/job.hpp"
#include "runtime/signature.hpp"

namespace ringrun::runtime {

// A group's transports, and the choice of steps for each collective by its size and the layout.
// Arguments are taken as valid. Each returns false, with its output untouched, on every rank if the
// ranks' calls differ.
class Collectives {
 public:
  // Every member must call this, since a host's members meet to share memory.
  Collectives(Job& job, const Group& group);

  const Team& members() const { return group_.all; }

  [[nodiscard]] bool agree(const Signature& call) { return opening_.agree(call); }
  [[nodiscard]] bool allreduce(const Signature& call, const std::byte* in, std::byte* out,
                               Scaling scaling);
  [[nodiscard]] bool allreduce_on_one_host(const Signature& call, Segments segments,
                                           Scaling scaling);
  [[nodiscard]] bool reducescatter(const Signature& call, const std::byte* in, std::byte* out,
                                   Counts counts, Scaling scaling);
  [[nodiscard]] bool broadcast(const Signature& call, std::byte* buffer);
  [[nodiscard]] bool allgather(const Signature& call, const std::byte* in, std::byte* out,
                               Counts counts);
  [[nodiscard]] bool alltoall(const Signature& call, const std::byte* in, Counts send_counts,
                              std::byte* out, Counts receive_counts);

 private:
  HostSteps::Open opener(const Signature& call);
  void broadcast_across_hosts(MutableBytes buffer, uint32_t root);
  bool alltoall_on_one_host(const Signature& call, const std::byte* in, std::byte* out);
  bool alltoall_across_hosts(const Signature& call, const std::byte* in, std::byte* out);
  size_t packed_size(size_t largest) const;
  Bytes pack_parts(const std::byte* in);
  void unpack_parts(std::byte* out);

  const Group& group_;
  std::unique_ptr<Arena> arena_;
  std::unique_ptr<Transport> transport_;
  Opening opening_;
  std::unique_ptr<HostSteps> host_;
  std::unique_ptr<Ring> ring_;
  // The current call's extents, by member.
  std::vector<Extent> parts_;
  std::vector<Extent> received_;
  std::vector<std::byte> packed_;
};

// For calls that the runtime makes on all ranks alike. `count` is in bytes.
inline Signature internal_call(Collective collective, size_t count) {
  return {.collective = collective, .dtype = RINGRUN_UINT8, .count = count};
}

inline void require_in_step(bool agreed) {
  if (!agreed) throw Error("the ranks fell out of step");
}

}  // namespace ringrun::runtime
