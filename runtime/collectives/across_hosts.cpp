#include "runtime/collectives/across_hosts.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/collectives/extent.hpp"

namespace ringrun::runtime {
namespace {

using Stage = Reduction::Stage;

// A rank passes on each chunk as soon as it has it, while the next one arrives.
constexpr size_t kChunkSize = 256 * kKiB;
// Long enough to cover the network's latency, and short enough to be still in the cache when it is
// passed on.
constexpr size_t kPieceSize = 4 * kChunkSize;
// Skipping takes fewer steps than the ring from this many hosts on. It holds a piece for each.
constexpr uint32_t kFewestHostsToSkip = 4;
constexpr size_t kLargestSkippingPiece = 32 * kKiB;
constexpr size_t kLongestLine = 2 * kMiB;

}  // namespace

Ring::Ring(const Group& group, Transport& transport, HostSteps* host)
    : group_(group),
      transport_(transport),
      host_(host),
      parts_(group.host.size()),
      starts_(group.leaders.size() + 1),
      memory_(std::make_unique_for_overwrite<std::byte[]>(2 * kLongestLine)) {
  static_assert(2 * kPieceSize + kChunkSize <= 2 * kLongestLine);
}

// A piece of `out` is never overwritten while it waits to be sent: what overwrites it has been
// round the ring, and so follows from its sending.
void Ring::allreduce(Bytes in, std::byte* out, const Reduction& reduction) {
  const size_t piece_count = size_t{group_.leaders.size()} * group_.lane_count;
  const Extent whole{0, in.size()};
  for (size_t index = 0; index < whole.chunk_count(piece_count * kPieceSize); ++index) {
    const Extent block = whole.chunk(index, piece_count * kPieceSize);
    const Pieces pieces = [&](uint32_t host, uint32_t lane) {
      return block.part(host * group_.lane_count + lane, piece_count);
    };
    reduce(in.data(), pieces, out + pieces(group_.leaders.me, group_.host.me).offset, reduction);
    spread(out, pieces, 0);
  }
  transport_.flush();
}

void Ring::reducescatter(const std::byte* in, std::span<const Extent> parts, std::byte* out,
                         const Reduction& reduction) {
  for_each_turn(parts, [&](const Pieces& pieces, uint32_t first) {
    const std::optional<Extent> own = own_piece(pieces, first);
    std::byte* to = own ? out + (own->offset - parts[group_.all.me].offset) : nullptr;
    const std::byte* result = reduce(in, pieces, first == 0 ? to : nullptr, reduction);
    if (first > 0 && first < group_.host.size()) hand_over(result, pieces, first, to);
  });
  transport_.flush();
}

void Ring::allgather(const std::byte* in, std::byte* out, std::span<const Extent> parts) {
  for_each_turn(parts, [&](const Pieces& pieces, uint32_t first) {
    // A piece at a time, so that it is sent while it is in the cache.
    if (const auto own = own_piece(pieces, first)) {
      copy({in + (own->offset - parts[group_.all.me].offset), own->size}, out + own->offset);
    }
    spread(out, pieces, first);
  });
  transport_.flush();
}

// A host with more members than there are lanes has them served in several waves.
void Ring::for_each_turn(std::span<const Extent> parts, const Turn& turn) {
  for (uint32_t first = 0;; first += group_.lane_count) {
    std::optional<size_t> largest;
    for (const auto& members : group_.members_of_host) {
      for (size_t k = first; k < std::min<size_t>(members.size(), first + group_.lane_count); ++k) {
        largest = std::max(largest.value_or(0), parts[members[k]].size);
      }
    }
    if (!largest) return;
    for (size_t index = 0; index < divide_up(*largest, kPieceSize); ++index) {
      const Pieces pieces = [&](uint32_t host, uint32_t lane) {
        const auto& members = group_.members_of_host[host];
        if (first + lane >= members.size()) return Extent{};
        return parts[members[first + lane]].chunk(index, kPieceSize);
      };
      turn(pieces, first);
    }
  }
}

std::optional<Extent> Ring::own_piece(const Pieces& pieces, uint32_t first) const {
  const uint32_t me = group_.host.me;
  if (me < first || me - first >= group_.lane_count) return std::nullopt;
  return pieces(group_.leaders.me, me - first);
}

// A piece starts at the host after its own, and each host adds its share on the way round.
std::byte* Ring::reduce(const std::byte* in, const Pieces& pieces, std::byte* result,
                        const Reduction& reduction) {
  if (should_skip(pieces)) return reduce_by_skips(in, pieces, result, reduction);
  const uint32_t steps = group_.leaders.size();
  std::byte* const arrived = &memory_[2 * kPieceSize];
  std::byte* sum = nullptr;
  for (uint32_t step = 1; step <= steps; ++step) {
    const bool last = step == steps;
    sum = last && result != nullptr ? result : &memory_[step % 2 * kPieceSize];
    const Bytes share = contribute(in, pieces, host_before(step), sum, reduction);
    const Extent piece{0, share.size()};
    if (step == 1) post(share);
    for (size_t k = 0; step > 1 && k < piece.chunk_count(kChunkSize); ++k) {
      const Extent chunk = piece.chunk(k, kChunkSize);
      transport_.receive(group_.lane.ranks[host_before(1)], {arrived, chunk.size});
      reduction.apply(last ? Stage::kLast : Stage::kMiddle, arrived, &share[chunk.offset],
                      sum + chunk.offset, chunk.size);
      if (!last) post(chunk.of(sum));
    }
    end_step();
  }
  return sum;
}

// A host holds sums for itself and the hosts after it. Each step halves their number: it sends the
// far half to the first of those hosts, and adds what it gets to the near half.
std::byte* Ring::reduce_by_skips(const std::byte* in, const Pieces& pieces, std::byte* result,
                                 const Reduction& reduction) {
  const uint32_t hosts = group_.leaders.size();
  line_up(pieces);
  for (uint32_t host = 0; host < hosts; ++host) {
    std::byte* room = &memory_[starts_[(host + hosts - group_.leaders.me) % hosts]];
    copy(contribute(in, pieces, host, room, reduction), room);
  }
  if (result == nullptr) result = memory_.get();
  for (uint32_t held = hosts, kept = 0; held > 1; held = kept) {
    kept = divide_up(held, 2);
    const MutableBytes sums = lined_up(0, held - kept);
    const MutableBytes arrived(&memory_[kLongestLine], sums.size());
    trade(kept, lined_up(kept, held), arrived);
    reduction.apply(kept == 1 ? Stage::kLast : Stage::kMiddle, arrived.data(), sums.data(),
                    kept == 1 ? result : sums.data(), sums.size());
  }
  return result;
}

Bytes Ring::contribute(const std::byte* in, const Pieces& pieces, uint32_t host, std::byte* room,
                       const Reduction& reduction) {
  assign(pieces, host, 0);
  const Bytes own = parts_[group_.host.me].of(in);
  if (host_ != nullptr) {
    host_->reduce(in, parts_, room, reduction, Stage::kFirst);
  } else if (reduction.prescales()) {
    reduction.apply(Stage::kFirst, own.data(), room, own.size());
  } else {
    return own;
  }
  return {room, own.size()};
}

// Each lane's member gives its result to the member that it served.
void Ring::hand_over(const std::byte* result, const Pieces& pieces, uint32_t first, std::byte* to) {
  const uint32_t me = group_.host.me;
  assign(pieces, group_.leaders.me, first);
  std::vector<Extent> sent(parts_.size());
  std::vector<Extent> received(parts_.size());
  if (first + me < parts_.size()) sent[first + me].size = parts_[first + me].size;
  if (me >= first) received[me - first].size = parts_[me].size;
  host_->exchange(result, sent, to, received, largest_of(parts_));
}

void Ring::spread(std::byte* buffer, const Pieces& pieces, uint32_t first) {
  if (first > 0) {
    assign(pieces, group_.leaders.me, first);
    share_on_host(buffer);
  }
  if (should_skip(pieces)) return spread_by_skips(buffer, pieces, first);
  const uint32_t steps = group_.leaders.size();
  for (uint32_t step = 0; step < steps; ++step) {
    assign(pieces, host_before(step), 0);
    const Extent piece = parts_[group_.host.me];
    if (step == 0) post(piece.of(buffer));
    for (size_t k = 0; step > 0 && k < piece.chunk_count(kChunkSize); ++k) {
      const MutableBytes chunk = piece.chunk(k, kChunkSize).of(buffer);
      transport_.receive(group_.lane.ranks[host_before(1)], chunk);
      if (step + 1 < steps) post(chunk);
    }
    end_step();
    if (step > 0 || first == 0) share_on_host(buffer);
  }
}

// The steps of reduce_by_skips(), backwards.
void Ring::spread_by_skips(std::byte* buffer, const Pieces& pieces, uint32_t first) {
  const uint32_t hosts = group_.leaders.size();
  line_up(pieces);
  assign(pieces, group_.leaders.me, 0);
  copy(parts_[group_.host.me].of(buffer), memory_.get());
  for (size_t share = std::bit_ceil(hosts); share > 1; share /= 2) {
    const uint32_t held = divide_up(hosts, share);
    const uint32_t next = divide_up(hosts, share / 2);
    trade(hosts - held, lined_up(0, next - held), lined_up(held, next));
  }
  for (uint32_t place = first == 0 ? 0 : 1; place < hosts; ++place) {
    assign(pieces, host_before(hosts - place), 0);
    if (place > 0) copy(lined_up(place, place + 1), buffer + parts_[group_.host.me].offset);
    share_on_host(buffer);
  }
}

void Ring::share_on_host(std::byte* buffer) {
  if (host_ != nullptr) host_->share(buffer + parts_[group_.host.me].offset, parts_, buffer);
}

bool Ring::should_skip(const Pieces& pieces) const {
  const uint32_t hosts = group_.leaders.size();
  if (hosts < kFewestHostsToSkip) return false;
  for (uint32_t lane = 0; lane < group_.lane_count; ++lane) {
    size_t total = 0;
    for (uint32_t host = 0; host < hosts; ++host) total += pieces(host, lane).size;
    if (total > std::min(kLongestLine, hosts * kLargestSkippingPiece)) return false;
  }
  return true;
}

void Ring::line_up(const Pieces& pieces) {
  transport_.flush();  // The ring's last piece may lie in the same memory.
  const uint32_t hosts = group_.leaders.size();
  const uint32_t lane = group_.host.me;
  for (uint32_t place = 0; place < hosts && lane < group_.lane_count; ++place) {
    starts_[place + 1] = starts_[place] + pieces(host_before(hosts - place), lane).size;
  }
}

MutableBytes Ring::lined_up(uint32_t from, uint32_t to) const {
  return {&memory_[starts_[from]], starts_[to] - starts_[from]};
}

// Sends to the host `distance` ahead, and receives from the one as far behind.
void Ring::trade(uint32_t distance, Bytes sent, MutableBytes received) {
  if (group_.host.me >= group_.lane_count) return;
  transport_.post(group_.lane.ranks[host_before(group_.leaders.size() - distance)], sent);
  transport_.receive(group_.lane.ranks[host_before(distance)], received);
  transport_.flush();
}

// Gives a host's pieces to this host's members from `first` on.
void Ring::assign(const Pieces& pieces, uint32_t host, uint32_t first) {
  for (uint32_t member = 0; member < parts_.size(); ++member) {
    const bool has_one = member >= first && member - first < group_.lane_count;
    parts_[member] = has_one ? pieces(host, member - first) : Extent{};
  }
}

void Ring::post(Bytes bytes) {
  if (bytes.empty()) return;
  transport_.post(group_.lane.ranks[(group_.lane.me + 1) % group_.lane.size()], bytes);
  posted_in_step_ += bytes.size();
}

// Nothing is sent while a member waits for its host, so two lanes could each hold back what the
// other's peer waits for. With only this step's piece unsent, they cannot. The memory of the piece
// before it is then free as well.
void Ring::end_step() { transport_.drain_to(std::exchange(posted_in_step_, 0)); }

uint32_t Ring::host_before(uint32_t distance) const {
  return (group_.leaders.me + group_.leaders.size() - distance) % group_.leaders.size();
}

void tree_broadcast(Transport& transport, const Team& team, MutableBytes buffer, uint32_t root) {
  const uint32_t size = team.size();
  const Extent whole{0, buffer.size()};
  const size_t chunks = whole.chunk_count(kChunkSize);
  // A chain sends each byte once per rank, but pays only when there are enough chunks to fill it.
  const uint32_t fan_out = chunks >= size ? 1 : 2;
  const uint32_t place = (team.me + size - root) % size;
  const auto rank_at = [&](uint32_t other) { return team.ranks[(other + root) % size]; };
  const uint32_t first_child = place * fan_out + 1;

  for (size_t index = 0; index < chunks; ++index) {
    const MutableBytes chunk = whole.chunk(index, kChunkSize).of(buffer.data());
    if (place > 0) transport.receive(rank_at((place - 1) / fan_out), chunk);
    for (uint32_t child = first_child; child < std::min(size, first_child + fan_out); ++child) {
      transport.post(rank_at(child), chunk);
    }
  }
  transport.flush();
}

}  // namespace ringrun::runtime
