#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "runtime/bytes.hpp"
#include "runtime/group.hpp"
#include "runtime/job.hpp"
#include "runtime/transport/bell.hpp"
#include "runtime/transport/envelope.hpp"
#include "runtime/transport/processors.hpp"
#include "runtime/transport/shared_memory.hpp"

namespace ringrun::runtime {

// The transport within a host: memory in which the members work on each other's data.
//
// Each member has mail for the exchange that opens a call, slots for bulk data, and counters that
// tell the others how far it has come. Bulk data moves in rounds, numbered alike on all members.
// Waits throw PeerLost or rendezvous::Aborted.
class Arena {
 public:
  // A member's slots are used in turn, so that this many rounds can be under way.
  static constexpr uint64_t kSlots = 3;
  static constexpr size_t kBoardSize = 128 * kKiB;

  enum class Counter : uint8_t {
    kFilled,    // The member has written its own slot.
    kFinished,  // The member is done with the others' slots.
  };

  struct Letter {
    Envelope envelope;
    const std::byte* payload;
  };

  // Where a call's buffers lie in their member's shared heap.
  struct Offsets {
    std::optional<uint64_t> in;
    std::optional<uint64_t> out;

    bool operator==(const Offsets&) const = default;
  };

  // Every member of the group's host must call this.
  Arena(Job& job, const Group& group);
  ~Arena();

  uint32_t size() const { return host_.size(); }
  uint32_t me() const { return host_.me; }
  // Letters are counted here, and bulk data by whoever moves it.
  trace::HostCounters& sent() { return sent_; }

  // Every member calls next_call() and post() once per call. A letter stays readable until its
  // reader posts again.
  void next_call() { ++call_; }
  void post(const Letter& letter);
  void await_letter(uint32_t member);
  void await_letters();
  Letter letter(uint32_t member) const;

  // A member announces before next_call(), and the others may read it after the call's opening.
  void announce(const Offsets& offsets);
  const Offsets& announced(uint32_t member) const { return desks_[member].offsets[call_ % 2]; }

  // A slot has a cell for each other member, and a board for all. `round` counts from the last
  // end_rounds().
  size_t cell_size() const { return cell_size_; }
  std::byte* cell(uint32_t member, uint64_t round, uint32_t index) const {
    if (swapped_[slot_of(round)]) std::swap(member, index);
    return cells_ + ((member * kSlots + slot_of(round)) * size() + index) * cell_size_;
  }
  std::byte* board(uint32_t member, uint64_t round) const {
    return boards_ + (member * kSlots + slot_of(round)) * kBoardSize;
  }
  // Every member calls this once it has read its cells of a round. Each pair then trades cells, so
  // that a cache line is next written by the member that has it.
  void swap_cells(uint64_t round) { swapped_[slot_of(round)] ^= true; }
  // Waits until nobody uses this member's slot for the round any longer.
  void claim_slot(uint64_t round);
  void publish(Counter counter, uint64_t round);
  // Waits until all other members have published the round.
  void await(Counter counter, uint64_t round);
  // With `all_finished`, every member has awaited the last round's end. The next rounds can then
  // start again from the first slot, which is still in the cache.
  void end_rounds(uint64_t count, bool all_finished);

 private:
  // Processors fetch lines in pairs, so words with different writers or timing lie two apart.
  static constexpr size_t kApart = 2 * kCacheLine;

  struct alignas(kApart) Mail {
    std::atomic<uint64_t> call;
    Envelope envelope;
    std::array<std::byte, kInlinePayload> payload;
  };
  struct alignas(kApart) Progress {
    std::atomic<uint64_t> rounds;
  };
  struct Desk {
    // Alternate calls use alternate mail: nobody gets two calls ahead of a reader.
    std::array<Mail, 2> mail;
    std::array<Progress, 2> progress;
    alignas(kApart) std::array<Offsets, 2> offsets;
    alignas(kApart) Bell bell;
    std::atomic<bool> closed;  // The member has finalized this group, though maybe not the job.
  };

  static size_t control_size(uint32_t members);
  uint64_t slot_of(uint64_t round) const { return (first_slot_ + round) % kSlots; }
  bool has_posted(uint32_t member) const;
  std::byte* payload_of(uint32_t member, size_t size) const;

  template <class HasArrived>
  void await_members(uint32_t first, uint32_t end, HasArrived has_arrived);
  void await_total(Counter counter, uint64_t rounds);
  void sleep_until(uint32_t member, uint32_t end, const std::function<bool(uint32_t)>& has_arrived);

  Monitor& monitor_;
  const Team& host_;
  trace::HostCounters sent_;
  bool spans_hosts_;
  size_t cell_size_;
  Mapping memory_;
  Processors* processors_;
  Desk* desks_;
  std::byte* payloads_;
  std::byte* boards_;
  std::byte* cells_;
  int last_processor_ = -1;
  uint64_t call_ = 0;
  uint64_t past_rounds_ = 0;
  uint64_t finished_rounds_ = 0;  // All members are known to have finished this many.
  uint64_t first_slot_ = 0;
  std::array<bool, kSlots> swapped_{};
  std::atomic<Bell*> sleeping_on_ = nullptr;
  Monitor::Subscription subscription_;
};

}  // namespace ringrun::runtime
