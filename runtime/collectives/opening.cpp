#include "runtime/collectives/opening.hpp"

#include <bit>

#include "runtime/errors.hpp"
#include "runtime/trace/track.hpp"

namespace ringrun::runtime {
namespace {

using Stage = Reduction::Stage;

size_t frame_size(const Envelope& envelope) { return sizeof(Envelope) + envelope.payload_size; }

void merge(Envelope& into, const Envelope& other) {
  if (into.unanimous == 0 || other.unanimous == 0 || !merge(into.signature, other.signature)) {
    into = {.unanimous = 0};
  }
}

}  // namespace

Opening::Opening(const Group& group, Arena* arena, Transport* transport)
    : group_(group),
      arena_(arena),
      transport_(transport),
      letters_(group.host.size()),
      inputs_(group.host.size()),
      gathered_(group.all.size()) {
  if (transport == nullptr || group.host.me != 0) return;
  ours_ = std::make_unique_for_overwrite<Frame>();
  theirs_ = std::make_unique_for_overwrite<Frame>();
}

bool Opening::reduce(const Signature& signature, Bytes in, const Reduction& reduction,
                     Extent wanted, std::byte* out) {
  if (!run(signature, in, &reduction)) return false;
  if (transport_ != nullptr) {
    reduction.apply(Stage::kLast, outcome_.payload + wanted.offset, out, wanted.size);
    return true;
  }
  for (const std::byte*& input : inputs_) input += wanted.offset;
  reduction.apply(Stage::kWhole, inputs_, {&out, 1}, wanted.size);
  return true;
}

bool Opening::gather(const Signature& signature, Bytes own) {
  if (!run(signature, own, nullptr)) return false;
  if (transport_ == nullptr) {
    gathered_.swap(letters_);
    return true;
  }
  for (Bytes rest(outcome_.payload, outcome_.envelope.payload_size); !rest.empty();) {
    Label label{};
    std::memcpy(&label, rest.data(), sizeof(label));
    gathered_.at(label.member) = rest.subspan(sizeof(label), label.size);
    rest = rest.subspan(sizeof(label) + label.size);
  }
  return true;
}

bool Opening::run(const Signature& signature, Bytes own, const Reduction* reduction) {
  const Arena::Letter letter{{signature, static_cast<uint32_t>(own.size())}, own.data()};
  if (arena_ != nullptr) arena_->next_call();
  if (transport_ == nullptr) {
    if (arena_ != nullptr) arena_->post(letter);
    outcome_.envelope = read_letters(letter);
  } else if (group_.host.me == 0) {
    lead(letter, reduction);
  } else {
    arena_->post(letter);
    arena_->await_letter(0);
    outcome_ = arena_->letter(0);
  }
  const bool agreed = outcome_.envelope.unanimous != 0 && is_balanced(outcome_.envelope.signature);
  trace::Focus::end_opening(agreed, transport_ != nullptr && outcome_.envelope.payload_size > 0);
  return agreed;
}

Envelope Opening::read_letters(const Arena::Letter& own) {
  if (arena_ != nullptr) arena_->await_letters();
  Envelope merged = own.envelope;
  for (uint32_t member = 0; member < letters_.size(); ++member) {
    const Arena::Letter letter = member == group_.host.me ? own : arena_->letter(member);
    if (member != group_.host.me) merge(merged, letter.envelope);
    letters_[member] = {letter.payload, letter.envelope.payload_size};
    inputs_[member] = letter.payload;
  }
  return merged;
}

void Opening::lead(const Arena::Letter& own, const Reduction* reduction) {
  std::byte* data = ours_->payload.data();
  Envelope& envelope = ours_->envelope = read_letters(own);
  if (reduction != nullptr) {
    reduction->apply(Stage::kFirst, inputs_, {&data, 1}, envelope.payload_size);
  } else if (envelope.unanimous != 0) {
    envelope.payload_size = 0;
    for (uint32_t neighbour = 0; neighbour < letters_.size(); ++neighbour) {
      if (letters_[neighbour].empty()) continue;
      const Label label{group_.neighbours()[neighbour],
                        static_cast<uint32_t>(letters_[neighbour].size())};
      append(std::as_bytes(std::span(&label, 1)));
      append(letters_[neighbour]);
    }
  }
  settle_among_leaders(reduction);
  outcome_ = {envelope, data};
  if (arena_ != nullptr) arena_->post(outcome_);
}

void Opening::append(Bytes bytes) {
  uint32_t& size = ours_->envelope.payload_size;
  if (size + bytes.size() > kLargestPayload) throw Error("the ranks fell out of step");
  copy(bytes, ours_->payload.data() + size);
  size += bytes.size();
}

void Opening::settle_among_leaders(const Reduction* reduction) {
  const uint32_t me = group_.leaders.me;
  // Doubling needs a power of two. Each leader beyond it is stood in for by one within.
  const uint32_t core = std::bit_floor(group_.leaders.size());
  if (me >= core) {
    post_frame(me - core);
    transport_->flush();
    receive_frame(me - core, *ours_);
    return;
  }
  const bool stands_in = me + core < group_.leaders.size();
  if (stands_in) {
    receive_frame(me + core, *theirs_);
    merge_frames(reduction, false);
  }
  for (uint32_t distance = 1; distance < core; distance *= 2) {
    const uint32_t partner = me ^ distance;
    post_frame(partner);
    receive_frame(partner, *theirs_);
    transport_->flush();
    merge_frames(reduction, partner < me);
  }
  if (stands_in) {
    post_frame(me + core);
    transport_->flush();
  }
}

void Opening::post_frame(uint32_t leader) {
  const Bytes frame = std::as_bytes(std::span(ours_.get(), 1)).first(frame_size(ours_->envelope));
  transport_->post_framed(group_.leaders.ranks[leader], frame, sizeof(Envelope));
}

void Opening::receive_frame(uint32_t leader, Frame& frame) {
  const uint32_t rank = group_.leaders.ranks[leader];
  const MutableBytes bytes = std::as_writable_bytes(std::span(&frame, 1));
  // One read usually gets it all. A second would cost another acknowledgement.
  const size_t received = transport_->receive_at_least(rank, bytes, sizeof(Envelope));
  if (frame.envelope.payload_size > kLargestPayload)
    throw PeerLost(rank, "it sent a damaged frame");
  const size_t size = frame_size(frame.envelope);
  if (received < size) transport_->receive(rank, bytes.first(size).subspan(received));
  if (received > size) transport_->put_back(rank, bytes.first(received).subspan(size));
}

// Both partners put the lower one's data first, and so compute the same bits.
void Opening::merge_frames(const Reduction* reduction, bool theirs_first) {
  merge(ours_->envelope, theirs_->envelope);
  if (ours_->envelope.unanimous == 0) return;
  std::byte* ours = ours_->payload.data();
  const std::byte* theirs = theirs_->payload.data();
  if (reduction == nullptr) {
    append({theirs, theirs_->envelope.payload_size});
  } else {
    reduction->apply(Stage::kMiddle, theirs_first ? theirs : ours, theirs_first ? ours : theirs,
                     ours, ours_->envelope.payload_size);
  }
}

}  // namespace ringrun::runtime
