#include "runtime/collectives/collectives.hpp"

#include <algorithm>

#include "runtime/transport/tcp.hpp"

namespace ringrun::runtime {
namespace {

// On one host, a payload saves a step but has every member read all of every other's data.
constexpr size_t kLargestPayloadOnOneHost = kKiB;

size_t element_size(const Signature& call) {
  return size_of(static_cast<ringrun_dtype>(call.dtype));
}

size_t size_in_bytes(const Signature& call) { return call.count * element_size(call); }

Reduction reduction_for(const Signature& call, uint32_t ranks, Scaling scaling) {
  return {static_cast<ringrun_dtype>(call.dtype), static_cast<ringrun_op>(call.op), ranks, scaling};
}

void lay_out(const Signature& call, Counts counts, std::vector<Extent>& parts) {
  size_t offset = 0;
  for (size_t member = 0; member < counts.size(); ++member) {
    parts[member] = {offset, counts[member] * element_size(call)};
    offset += parts[member].size;
  }
}

std::vector<Extent> select(std::span<const Extent> parts, std::span<const uint32_t> members) {
  std::vector<Extent> selected;
  selected.reserve(members.size());
  for (const uint32_t member : members) selected.push_back(parts[member]);
  return selected;
}

}  // namespace

Collectives::Collectives(Job& job, const Group& group)
    : group_(group),
      arena_(group.host.size() > 1 ? std::make_unique<Arena>(job, group) : nullptr),
      transport_(group.spans_hosts() ? std::make_unique<TcpTransport>(job, group.id) : nullptr),
      opening_(group, arena_.get(), transport_.get()),
      host_(arena_ ? std::make_unique<HostSteps>(job, group, *arena_) : nullptr),
      ring_(transport_ ? std::make_unique<Ring>(group, *transport_, host_.get()) : nullptr),
      parts_(group.all.size()),
      received_(group.all.size()) {}

HostSteps::Open Collectives::opener(const Signature& call) {
  return [this, &call] { return agree(call); };
}

bool Collectives::allreduce(const Signature& call, const std::byte* in, std::byte* out,
                            Scaling scaling) {
  const Extent whole{0, size_in_bytes(call)};
  const auto reduction = [&] { return reduction_for(call, members().size(), scaling); };
  if (members().size() == 1) {
    reduction().apply_alone(whole.of(in), out);
    return true;
  }
  if (whole.size <= (ring_ ? kLargestPayload : kLargestPayloadOnOneHost)) {
    return opening_.reduce(call, whole.of(in), reduction(), whole, out);
  }
  std::optional<SharedBuffers::Offer> offer;
  if (host_) offer.emplace(host_->shared_buffers(), whole.of(in), out);
  if (!ring_) {
    const Segment only{in, out, whole.size};
    return allreduce_on_one_host(call, {&only, 1}, scaling);
  }
  if (!agree(call)) return false;
  ring_->allreduce(whole.of(in), out, reduction());
  return true;
}

bool Collectives::allreduce_on_one_host(const Signature& call, Segments segments, Scaling scaling) {
  const Extent whole{0, segments.back().end};
  for (size_t k = 0; k < parts_.size(); ++k) parts_[k] = whole.part(k, parts_.size());
  return host_->allreduce(segments, parts_, reduction_for(call, members().size(), scaling),
                          opener(call));
}

bool Collectives::reducescatter(const Signature& call, const std::byte* in, std::byte* out,
                                Counts counts, Scaling scaling) {
  if (members().size() == 1) return allreduce(call, in, out, scaling);
  const Bytes input(in, size_in_bytes(call));
  const Reduction reduction = reduction_for(call, members().size(), scaling);
  lay_out(call, counts, parts_);
  if (input.size() <= (ring_ ? kLargestPayload : kInlinePayload)) {
    return opening_.reduce(call, input, reduction, parts_[members().me], out);
  }
  if (!ring_) {
    return host_->reduce(in, parts_, out, reduction, Reduction::Stage::kWhole, opener(call));
  }
  if (!agree(call)) return false;
  ring_->reducescatter(in, parts_, out, reduction);
  return true;
}

bool Collectives::broadcast(const Signature& call, std::byte* buffer) {
  if (members().size() == 1) return true;
  const MutableBytes bytes(buffer, size_in_bytes(call));
  if (ring_ ? Opening::can_gather(bytes.size(), 1) : bytes.size() <= kInlinePayload) {
    const bool is_root = members().me == call.root;
    if (!opening_.gather(call, is_root ? bytes : Bytes())) return false;
    if (!is_root && !bytes.empty()) copy(opening_.gathered(call.root), buffer);
    return true;
  }
  if (!ring_) {
    std::fill(parts_.begin(), parts_.end(), Extent{});
    parts_[call.root].size = bytes.size();
    return host_->share(buffer, parts_, buffer, opener(call));
  }
  if (!agree(call)) return false;
  broadcast_across_hosts(bytes, call.root);
  return true;
}

// The root carries the data for its own host, and the leader for each other one.
void Collectives::broadcast_across_hosts(MutableBytes buffer, uint32_t root) {
  const auto& neighbours = group_.neighbours();
  const auto found = std::find(neighbours.begin(), neighbours.end(), root);
  const auto carrier = found == neighbours.end() ? 0 : found - neighbours.begin();
  if (group_.host.me == carrier) {
    const uint32_t root_host = group_.host_of_member[root];
    Team carriers = group_.leaders;
    carriers.ranks[root_host] = members().ranks[root];
    tree_broadcast(*transport_, carriers, buffer, root_host);
  }
  if (host_) {
    std::vector<Extent> parts(group_.host.size());
    parts[carrier].size = buffer.size();
    host_->share(buffer.data(), parts, buffer.data());
  }
}

bool Collectives::allgather(const Signature& call, const std::byte* in, std::byte* out,
                            Counts counts) {
  lay_out(call, counts, parts_);
  const Extent own = parts_[members().me];
  if (ring_ ? Opening::can_gather(size_in_bytes(call), members().size())
            : host_ && largest_of(parts_) <= kInlinePayload) {
    if (!opening_.gather(call, {in, own.size})) return false;
    for (uint32_t member = 0; member < members().size(); ++member) {
      if (parts_[member].size > 0) copy(opening_.gathered(member), out + parts_[member].offset);
    }
    return true;
  }
  if (host_ && !ring_) return host_->share(in, parts_, out, opener(call));
  if (!agree(call)) return false;
  ring_ ? ring_->allgather(in, out, parts_) : copy({in, own.size}, out);
  return true;
}

bool Collectives::alltoall(const Signature& call, const std::byte* in, Counts send_counts,
                           std::byte* out, Counts receive_counts) {
  lay_out(call, send_counts, parts_);
  lay_out(call, receive_counts, received_);
  if (ring_) {
    if (!alltoall_across_hosts(call, in, out)) return false;
  } else if (host_) {
    if (!alltoall_on_one_host(call, in, out)) return false;
  }
  copy(parts_[members().me].of(in), out + received_[members().me].offset);
  return true;
}

// A member whose parts fit its letter sends them there, and the others through their cells.
bool Collectives::alltoall_on_one_host(const Signature& call, const std::byte* in, std::byte* out) {
  const auto fits = [&](size_t largest) { return packed_size(largest) <= kInlinePayload; };
  const auto drop_others = [&](std::vector<Extent>& parts, auto is_carried) {
    for (uint32_t member = 0; member < parts.size(); ++member) {
      if (member != members().me && is_carried(member)) parts[member].size = 0;
    }
  };
  const Bytes payload = fits(size_in_bytes(call)) ? pack_parts(in) : Bytes();
  if (!payload.empty()) drop_others(parts_, [](uint32_t) { return true; });
  size_t largest = 0;
  const auto open = [&] {
    if (!opening_.gather(call, payload)) return false;
    unpack_parts(out);
    drop_others(received_, [&](uint32_t member) { return !opening_.gathered(member).empty(); });
    largest = size_in_bytes(opening_.merged_signature());
    if (fits(largest)) largest = 0;
    return true;
  };
  return host_->exchange(in, parts_, out, received_, largest, std::ref(open));
}

// Small parts are all gathered through the leaders. Large ones go straight to their ranks.
bool Collectives::alltoall_across_hosts(const Signature& call, const std::byte* in,
                                        std::byte* out) {
  const size_t size = members().size();
  const auto is_small = [&](size_t largest) {
    return Opening::can_gather(size * packed_size(largest), size);
  };
  if (!opening_.gather(call, is_small(size_in_bytes(call)) ? pack_parts(in) : Bytes()))
    return false;
  const size_t largest = size_in_bytes(opening_.merged_signature());
  if (is_small(largest)) {
    unpack_parts(out);
    return true;
  }
  const auto is_remote = [&](size_t member) {
    return group_.host_of_member[member] != group_.leaders.me;
  };
  for (size_t distance = 1; distance < size; ++distance) {
    const size_t to = (members().me + distance) % size;
    const size_t from = (members().me + size - distance) % size;
    if (is_remote(to)) transport_->post(members().ranks[to], parts_[to].of(in));
    if (is_remote(from)) transport_->receive(members().ranks[from], received_[from].of(out));
  }
  transport_->flush();
  if (host_) {
    host_->exchange(in, select(parts_, group_.neighbours()), out,
                    select(received_, group_.neighbours()), largest);
  }
  return true;
}

// At most, if no part exceeds `largest`.
size_t Collectives::packed_size(size_t largest) const {
  const size_t size = members().size();
  return size * sizeof(uint32_t) + (size - 1) * std::min(largest, kLargestPayload);
}

// The offset of each member's part, and then the parts for other members.
Bytes Collectives::pack_parts(const std::byte* in) {
  packed_.resize(ring_ ? kLargestPayload : kInlinePayload);
  uint32_t offset = members().size() * sizeof(offset);
  for (uint32_t member = 0; member < members().size(); ++member) {
    std::memcpy(&packed_[member * sizeof(offset)], &offset, sizeof(offset));
    if (member == members().me) continue;
    copy(parts_[member].of(in), packed_.data() + offset);
    offset += parts_[member].size;
  }
  return {packed_.data(), offset};
}

void Collectives::unpack_parts(std::byte* out) {
  for (uint32_t member = 0; member < members().size(); ++member) {
    const Bytes packed = opening_.gathered(member);
    if (member == members().me || packed.empty()) continue;
    uint32_t offset = 0;
    std::memcpy(&offset, &packed[members().me * sizeof(offset)], sizeof(offset));
    copy(packed.subspan(offset, received_[member].size), out + received_[member].offset);
  }
}

}  // namespace ringrun::runtime
