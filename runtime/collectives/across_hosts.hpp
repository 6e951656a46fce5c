#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/bytes.hpp"
#include "runtime/collectives/within_host.hpp"
#include "runtime/group.hpp"
#include "runtime/reduce/reduction.hpp"
#include "runtime/transport/transport.hpp"

namespace ringrun::runtime {

// Large collectives of a group that spans hosts, after their opening. The hosts form a ring with
// several lanes. Work within a host goes on while the previous piece is on the network. Pieces too
// small to cover the network's latency skip ahead instead, in a logarithmic number of steps.
class Ring {
 public:
  // `host` is null for a host's only member.
  Ring(const Group& group, Transport& transport, HostSteps* host);

  void allreduce(Bytes in, std::byte* out, const Reduction& reduction);
  // `parts` has each member's extent of the larger buffer.
  void reducescatter(const std::byte* in, std::span<const Extent> parts, std::byte* out,
                     const Reduction& reduction);
  void allgather(const std::byte* in, std::byte* out, std::span<const Extent> parts);

 private:
  // What one turn of the ring carries for a host in a lane. At most kPieceSize bytes.
  using Pieces = std::function<Extent(uint32_t host, uint32_t lane)>;
  // `first` is the member of each host that the first lane serves.
  using Turn = std::function<void(const Pieces& pieces, uint32_t first)>;

  void for_each_turn(std::span<const Extent> parts, const Turn& turn);
  // None if the turn does not serve this member.
  std::optional<Extent> own_piece(const Pieces& pieces, uint32_t first) const;
  // Leaves the reduction of this host's piece at `result`, or if that is null, where it returns.
  std::byte* reduce(const std::byte* in, const Pieces& pieces, std::byte* result,
                    const Reduction& reduction);
  std::byte* reduce_by_skips(const std::byte* in, const Pieces& pieces, std::byte* result,
                             const Reduction& reduction);
  // Leaves this host's contribution to a host's piece at `room`, unless it can stay in `in`.
  Bytes contribute(const std::byte* in, const Pieces& pieces, uint32_t host, std::byte* room,
                   const Reduction& reduction);
  void hand_over(const std::byte* result, const Pieces& pieces, uint32_t first, std::byte* to);
  // Takes the pieces that the members from `first` on hold to everyone.
  void spread(std::byte* buffer, const Pieces& pieces, uint32_t first);
  void spread_by_skips(std::byte* buffer, const Pieces& pieces, uint32_t first);
  void share_on_host(std::byte* buffer);
  bool should_skip(const Pieces& pieces) const;
  // Lays the pieces of this member's lane end to end, from this host's on.
  void line_up(const Pieces& pieces);
  MutableBytes lined_up(uint32_t from, uint32_t to) const;
  void trade(uint32_t distance, Bytes sent, MutableBytes received);
  void assign(const Pieces& pieces, uint32_t host, uint32_t first);
  void post(Bytes bytes);
  void end_step();
  uint32_t host_before(uint32_t distance) const;

  const Group& group_;
  Transport& transport_;
  HostSteps* host_;
  std::vector<Extent> parts_;  // The current step's piece for each member of this host.
  size_t posted_in_step_ = 0;
  std::vector<size_t> starts_;  // Of the lined-up pieces, and their end.
  // Two pieces and a chunk, or a line and as much again.
  std::unique_ptr<std::byte[]> memory_;
};

// Streams the buffer of the team's member `root` down a tree.
void tree_broadcast(Transport& transport, const Team& team, MutableBytes buffer, uint32_t root);

}  // namespace ringrun::runtime
