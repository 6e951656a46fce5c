#include "runtime/transport/arena.hpp"

#include <algorithm>

#include "runtime/errors.hpp"

namespace ringrun::runtime {
namespace {

constexpr size_t kPage = 4 * kKiB;
constexpr size_t kLargestCell = 128 * kKiB;
constexpr size_t kLargestSlot = kMiB;
// Large buffers start at or just after a page's start. AMD's processors copy at half speed when the
// source lies slightly before the target in its page, so bulk data starts in the middle of one.
constexpr size_t kSkew = kPage / 2;

// A wait spins, then offers its processor to others, then sleeps.
struct Patience {
  unsigned spins;
  unsigned yields;
};
constexpr Patience kWithOwnProcessor{.spins = 256, .yields = 2000};  // About a millisecond.
// Beside the network's latency, spinning gains nothing.
constexpr Patience kAcrossHosts{.spins = 0, .yields = 2000};
constexpr Patience kWhenCrowded{.spins = 0, .yields = 128};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

size_t cell_size_for(uint32_t members) {
  return std::clamp(kLargestSlot / members / kPage * kPage, kPage, kLargestCell);
}

size_t payloads_size(uint32_t members) { return size_t{members} * 2 * kLargestPayload; }

}  // namespace

Arena::Arena(Job& job, const Group& group)
    : monitor_(job.monitor()),
      host_(group.host),
      sent_(job.tracer().meter().ledger(group.id), host_),
      spans_hosts_(group.spans_hosts()),
      cell_size_(cell_size_for(size())),
      memory_(map_common_memory(job, group,
                                control_size(size()) + payloads_size(size()) + kSkew +
                                    kSlots * size() * (kBoardSize + size() * cell_size_))),
      processors_(reinterpret_cast<Processors*>(memory_.data())),
      desks_(reinterpret_cast<Desk*>(memory_.data() + sizeof(Processors))),
      payloads_(memory_.data() + control_size(size())),
      boards_(payloads_ + payloads_size(size()) + kSkew),
      cells_(boards_ + kSlots * size() * kBoardSize),
      subscription_(monitor_, [this] {
        if (Bell* bell = sleeping_on_.load()) bell->ring();
      }) {
  processors_->add_own();
}

Arena::~Arena() {
  desks_[me()].closed = true;
  desks_[me()].bell.ring();
}

size_t Arena::control_size(uint32_t members) {
  return round_up(sizeof(Processors) + members * sizeof(Desk), kPage);
}

template <class HasArrived>
void Arena::await_members(uint32_t first, uint32_t end, HasArrived has_arrived) {
  const bool crowded = processors_->are_fewer_than(size());
  Patience left = crowded ? kWhenCrowded : spans_hosts_ ? kAcrossHosts : kWithOwnProcessor;
  for (uint32_t member = first; member < end; ++member) {
    while (member != me() && !has_arrived(member)) {
      if (left.spins > 0) {
        --left.spins;
        relax();
      } else if (left.yields > 0) {
        --left.yields;
        processors_->spread_out(size(), last_processor_);
        sched_yield();
      } else {
        sleep_until(member, end, has_arrived);
      }
    }
  }
}

void Arena::sleep_until(uint32_t member, uint32_t end,
                        const std::function<bool(uint32_t)>& has_arrived) {
  Bell& bell = desks_[member].bell;
  sleeping_on_ = &bell;
  const uint32_t armed = bell.arm();
  if (has_arrived(member)) return;
  monitor_.throw_if_aborted();
  // In this order, since a member may do its part and then depart.
  for (uint32_t other = member; other < end; ++other) {
    const uint32_t rank = host_.ranks[other];
    const bool is_gone = desks_[other].closed || monitor_.has_departed(rank);
    if (is_gone && !has_arrived(other)) throw PeerLost(rank);
  }
  bell.sleep(armed);
}

std::byte* Arena::payload_of(uint32_t member, size_t size) const {
  if (size <= kInlinePayload) return desks_[member].mail[call_ % 2].payload.data();
  return payloads_ + (size_t{member} * 2 + call_ % 2) * kLargestPayload;
}

void Arena::post(const Letter& letter) {
  const auto& [envelope, payload] = letter;
  Desk& desk = desks_[me()];
  Mail& mail = desk.mail[call_ % 2];
  copy({payload, envelope.payload_size}, payload_of(me(), envelope.payload_size));
  mail.envelope = envelope;
  mail.call = call_;
  desk.bell.ring();
  // After the bell, while the others' letters are on their way.
  const size_t bytes = envelope.payload_size;
  if (spans_hosts_ && me() != 0) return sent_.add_for_leader(bytes, sizeof(Envelope));
  sent_.add_for_others([&](uint32_t /*member*/) { return bytes; }, sizeof(Envelope));
}

bool Arena::has_posted(uint32_t member) const {
  const Mail& mail = desks_[member].mail[call_ % 2];
  __builtin_prefetch(&mail.payload.back());  // Or the letter's second line would follow the first.
  return mail.call == call_;
}

void Arena::await_letter(uint32_t member) {
  await_members(member, member + 1, [this](uint32_t other) { return has_posted(other); });
  finished_rounds_ = past_rounds_;
}

void Arena::await_letters() {
  await_members(0, size(), [this](uint32_t other) { return has_posted(other); });
  finished_rounds_ = past_rounds_;
}

Arena::Letter Arena::letter(uint32_t member) const {
  const Envelope& envelope = desks_[member].mail[call_ % 2].envelope;
  return {envelope, payload_of(member, envelope.payload_size)};
}

void Arena::announce(const Offsets& offsets) {
  // Unwritten, the line stays in the others' caches.
  Offsets& announced = desks_[me()].offsets[(call_ + 1) % 2];
  if (announced != offsets) announced = offsets;
}

void Arena::publish(Counter counter, uint64_t round) {
  Desk& desk = desks_[me()];
  desk.progress[static_cast<size_t>(counter)].rounds = past_rounds_ + round + 1;
  desk.bell.ring();
}

void Arena::await(Counter counter, uint64_t round) {
  await_total(counter, past_rounds_ + round + 1);
}

void Arena::claim_slot(uint64_t round) {
  const uint64_t total = past_rounds_ + round + 1;
  if (total > finished_rounds_ + kSlots) await_total(Counter::kFinished, total - kSlots);
}

void Arena::await_total(Counter counter, uint64_t rounds) {
  await_members(0, size(), [&](uint32_t other) {
    return desks_[other].progress[static_cast<size_t>(counter)].rounds >= rounds;
  });
  if (counter == Counter::kFinished) finished_rounds_ = std::max(finished_rounds_, rounds);
}

void Arena::end_rounds(uint64_t count, bool all_finished) {
  past_rounds_ += count;
  first_slot_ = all_finished ? 0 : (first_slot_ + count) % kSlots;
}

}  // namespace ringrun::runtime
