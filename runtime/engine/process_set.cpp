#include "runtime/engine/process_set.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/engine/operation.hpp"

namespace ringrun::engine {
namespace {

using runtime::InvalidArgument;

constexpr uint64_t kProcessSetTag = 0x736574;

std::vector<uint32_t> members_of(const int* ranks, size_t count, uint32_t job_size) {
  if (ranks == nullptr || count == 0)
    throw InvalidArgument("a process set needs at least one rank");
  std::vector<uint32_t> members;
  for (const int rank : std::span(ranks, count)) {
    if (static_cast<uint32_t>(rank) >= job_size) {
      throw InvalidArgument("process set: a job of {} has no rank {}", job_size, rank);
    }
    members.push_back(static_cast<uint32_t>(rank));
  }
  std::sort(members.begin(), members.end());
  if (const auto twice = std::adjacent_find(members.begin(), members.end());
      twice != members.end()) {
    throw InvalidArgument("process set: rank {} is listed twice", *twice);
  }
  return members;
}

}  // namespace

std::vector<uint32_t> agree_on_members(runtime::Communicator& world, const int* ranks,
                                       size_t count) {
  std::vector<uint32_t> members;
  world.validate([&] {
    members = members_of(ranks, count, world.size());
    return runtime::Signature{};
  });
  const runtime::Communicator::Purpose purpose(world, kProcessSetTag,
                                               [] { return "add_process_set"; });
  const trace::Ledger::Overhead overhead(world.track().ledger());
  const uint64_t digest = std::accumulate(members.begin(), members.end(), kProcessSetTag, mixed);
  std::array<uint64_t, 2> least{digest, ~digest};
  world.allreduce(least.data(), least.data(), least.size(), RINGRUN_UINT64, RINGRUN_MIN);
  if (least[0] != ~least[1]) {
    throw runtime::Mismatch("process set: the ranks passed different lists; this one has {}",
                            describe_ranks(members));
  }
  return members;
}

}  // namespace ringrun::engine
