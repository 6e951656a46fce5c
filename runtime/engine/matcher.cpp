#include "runtime/engine/matcher.hpp"

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>

#include "runtime/engine/negotiation.hpp"

namespace ringrun::engine {
namespace {

using runtime::Communicator;
using Open = std::span<Operation* const>;

// Keeps a vote from pairing with a program's own allreduce of as many words.
constexpr uint64_t kVoteTag = 0x766f7465;

// Votes are settled by a minimum, so these pack what to compare above who says so.
constexpr unsigned kMemberBits = 24;
constexpr uint64_t kMemberMask = (uint64_t{1} << kMemberBits) - 1;
constexpr unsigned kCountBits = 32;

enum class Standing : uint8_t { kActive, kJoinedWithWork, kJoined };

// The member whose list the others go through: an active one with the fewest operations.
struct Lister {
  Standing standing;
  uint32_t count;
  uint32_t member;

  uint64_t packed() const {
    return (static_cast<uint64_t>(standing) << kCountBits | count) << kMemberBits | member;
  }
  static Lister unpack(uint64_t word) {
    return {static_cast<Standing>(word >> kMemberBits >> kCountBits),
            static_cast<uint32_t>(word >> kMemberBits), static_cast<uint32_t>(word & kMemberMask)};
  }
};

// The minima of a hash and of its complement are still complements only if all ranks gave the same.
struct Ballot {
  uint64_t lister = 0;
  uint64_t digest = 0;
  uint64_t complement = 0;

  bool unanimous() const { return digest == ~complement; }
};

Ballot ballot_for(Open operations, bool joined) {
  if (joined) return {};
  const uint64_t digest = digest_of(operations);
  return {.digest = digest, .complement = ~digest};
}

Ballot vote(Communicator& peers, Ballot ballot) {
  peers.allreduce(&ballot, &ballot, sizeof(ballot) / sizeof(uint64_t), RINGRUN_UINT64, RINGRUN_MIN);
  return ballot;
}

enum Holding : uint8_t { kLacks, kDiffers, kSame };

// For lists in different orders, and operations that are not alike on all ranks.
Match compare_with_list(Communicator& peers, Open open, bool joined, const Lister& lister) {
  std::vector<std::array<uint64_t, 2>> list(lister.count);
  if (peers.rank() == lister.member) {
    std::transform(open.begin(), open.end(), list.begin(),
                   [](const Operation* each) { return std::array{each->key, each->form}; });
  }
  peers.broadcast(list.data(), 2 * list.size(), RINGRUN_UINT64, static_cast<int>(lister.member));

  boost::unordered_flat_map<uint64_t, Operation*> by_key(open.size());
  for (Operation* each : open) by_key.emplace(each->key, each);
  std::vector<Holding> holdings(list.size(), joined ? kDiffers : kLacks);
  std::vector<Operation*> own(list.size());
  for (size_t index = 0; index < list.size(); ++index) {
    const auto [key, form] = list[index];
    if (const auto found = by_key.find(key); found != by_key.end()) {
      own[index] = found->second;
      holdings[index] = own[index]->form == form ? kSame : kDiffers;
    }
  }
  peers.allreduce(holdings.data(), holdings.data(), holdings.size(), RINGRUN_UINT8, RINGRUN_MIN);

  Match match;
  std::vector<Operation*> differing;
  for (size_t index = 0; index < list.size(); ++index) {
    if (holdings[index] == kLacks) continue;
    if (own[index] == nullptr) {
      own[index] = match.stand_ins.emplace_back(std::make_unique<Operation>()).get();
      own[index]->kind = Operation::Kind::kStandIn;
    }
    match.ready.push_back(own[index]);
    if (holdings[index] == kDiffers) differing.push_back(own[index]);
  }
  if (!differing.empty()) negotiate(peers, differing);
  match.stuck = match.ready.size() < list.size();
  return match;
}

}  // namespace

uint64_t digest_of(Open operations) {
  uint64_t digest = operations.size();
  for (const Operation* each : operations) digest = mixed(digest, mixed(each->key, each->form));
  return digest;
}

Match match(Communicator& peers, Open open, bool joined) {
  const Communicator::Purpose purpose(
      peers, kVoteTag, [&] { return open.empty() ? "join" : open.front()->label(); });
  const trace::Ledger::Overhead overhead(peers.track().ledger());
  Lister lister{Standing::kActive, static_cast<uint32_t>(open.size()), peers.rank()};
  if (joined) lister.standing = open.empty() ? Standing::kJoined : Standing::kJoinedWithWork;
  Ballot ballot = ballot_for(open, joined);
  ballot.lister = lister.packed();
  ballot = vote(peers, ballot);
  if (ballot.unanimous()) return {.ready = {open.begin(), open.end()}, .unanimous = true};

  lister = Lister::unpack(ballot.lister);
  if (lister.standing == Standing::kJoined) return {.all_joined = true};
  // In a steady loop, some ranks are merely further down the same list.
  const Open start = open.first(joined ? 0 : lister.count);
  if (vote(peers, ballot_for(start, joined)).unanimous()) {
    return {.ready = {start.begin(), start.end()}};
  }
  return compare_with_list(peers, open, joined, lister);
}

uint32_t latest_rank(Communicator& peers, std::chrono::nanoseconds waited) {
  const trace::Ledger::Overhead overhead(peers.track().ledger());
  const auto microseconds = static_cast<uint64_t>(waited.count()) / 1000;
  const uint64_t word = microseconds << kMemberBits | peers.rank();
  return peers.group().all.ranks[vote(peers, {.lister = word}).lister & kMemberMask];
}

}  // namespace ringrun::engine
