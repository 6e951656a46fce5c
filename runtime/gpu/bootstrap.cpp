#include "runtime/gpu/bootstrap.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "common/environment.hpp"
#include "common/nccl_library.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"
#include "common/wire.hpp"

namespace ringrun::gpu {
namespace {

constexpr std::chrono::seconds kDefaultStartTimeout{300};
constexpr std::chrono::seconds kDefaultFinalizeTimeout{60};

std::chrono::seconds seconds_in(const char* name, std::chrono::seconds otherwise) {
  const auto text = variable(name);
  if (!text) return otherwise;
  const auto seconds = parse_number<uint32_t>(trimmed(*text));
  if (!seconds || *seconds == 0) {
    throw Error("{} is {}; give a whole number of seconds, 1 or more", name, in_quotes(*text));
  }
  return std::chrono::seconds(*seconds);
}

struct Choice {
  Uuid gpu{};
  int32_t ordinal = 0;
  int32_t nccl_version = 0;
  bool may_share = false;
};

void require_one_version(const std::vector<Choice>& choices) {
  for (size_t rank = 1; rank < choices.size(); ++rank) {
    if (choices[rank].nccl_version == choices[0].nccl_version) continue;
    throw runtime::Mismatch(
        "rank 0 has NCCL {}, but rank {} has {}; install one version on every host, or choose it "
        "with RINGRUN_NCCL_LIBRARY",
        nccl_version_text(choices[0].nccl_version), rank,
        nccl_version_text(choices[rank].nccl_version));
  }
}

// The ranks of the first GPU that has several, if there is one.
std::vector<uint32_t> find_sharers(const runtime::Group& group,
                                   const std::vector<Choice>& choices) {
  std::map<std::pair<uint32_t, Uuid>, std::vector<uint32_t>> users;
  for (uint32_t rank = 0; rank < choices.size(); ++rank) {
    users[{group.host_of_member[rank], choices[rank].gpu}].push_back(rank);
  }
  for (const auto& [gpu, ranks] : users) {
    if (ranks.size() > 1) return ranks;
  }
  return {};
}

// "0 and 1" or "0, 1 and 2".
std::string listed(const runtime::Team& team, const std::vector<uint32_t>& members) {
  std::vector<std::string> leading;
  for (size_t i = 0; i + 1 < members.size(); ++i) {
    leading.push_back(std::to_string(team.ranks[members[i]]));
  }
  return formatted("{} and {}", joined(leading, ", "), team.ranks[members.back()]);
}

// Process sets start from threads of their own.
std::mutex environment_mutex;

void set_default(const char* name, const char* value) {
  if (!variable(name)) setenv(name, value, 1);
}

}  // namespace

Placement check_placement(runtime::Communicator& peers, const Device& device) {
  const Choice own{.gpu = device.uuid(),
                   .ordinal = device.ordinal(),
                   .nccl_version = nccl_version(),
                   .may_share = is_enabled(current_environment(), "RINGRUN_SHARE_GPU")};
  std::vector<Choice> choices;
  for (const std::string& bytes : peers.allgather(wire::encode(own))) {
    choices.push_back(wire::decode<Choice>(bytes));
  }
  require_one_version(choices);

  const std::vector<uint32_t> sharers = find_sharers(peers.group(), choices);
  // NCCL reads a rank's identity once, and a process set cannot see who else has its GPUs.
  const bool sees_all = peers.size() == peers.job()->machine_of_rank().size();
  if (sharers.empty() && sees_all) return Placement::kOwnGpus;
  if (std::ranges::all_of(choices, &Choice::may_share)) return Placement::kSharedGpus;
  if (sharers.empty()) return Placement::kOwnGpus;
  throw runtime::InvalidArgument(
      "ranks {} have chosen GPU {} of {}, but NCCL needs a GPU for each rank; give each rank its "
      "own, as with cudaSetDevice(local rank), or for a test, start the job with ringrun "
      "--share-gpu",
      listed(peers.group().all, sharers), choices[sharers[0]].ordinal,
      peers.job()->client().locate(peers.group().all.ranks[sharers[0]]).name);
}

void configure_nccl(const runtime::Job& job) {
  const std::lock_guard lock(environment_mutex);
  // These would override the relayed ID, and the non-blocking mode that aborting depends on.
  unsetenv("NCCL_COMM_ID");
  unsetenv("NCCL_COMM_BLOCKING");
  if (std::ranges::max(job.machine_of_rank()) == 0) set_default("NCCL_SOCKET_IFNAME", "=lo");
}

void share_gpu_through_nccl(const runtime::Job& job) {
  const std::lock_guard lock(environment_mutex);
  // NCCL refuses to share a GPU within a host, so each rank poses as a host of its own. They then
  // talk through sockets, with few thread blocks, since their kernels take turns on the GPU.
  setenv("NCCL_HOSTID", formatted("ringrun-rank-{}", job.rank()).c_str(), 1);
  set_default("NCCL_NET", "Socket");
  set_default("NCCL_MAX_CTAS", "2");
  for (const char* name : {"NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", "NCCL_IB_DISABLE"}) {
    set_default(name, "1");
  }
  for (const char* name : {"NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE", "NCCL_RAS_ENABLE"}) {
    set_default(name, "0");
  }
}

ncclUniqueId share_unique_id(runtime::Communicator& peers) {
  // An ID serves once. The store is new in every round, and a group starts NCCL once in a round.
  const std::string key = formatted("nccl-id/{}", peers.group().id);
  ncclUniqueId id{};
  if (peers.rank() == 0) {
    check(nccl().ncclGetUniqueId(&id), "create an NCCL ID");
    if (peers.size() > 1) peers.job()->client().put(key, {id.internal, sizeof id.internal});
  } else {
    const std::string bytes = peers.job()->client().get(peers.group().all.ranks[0], key);
    bytes.copy(id.internal, sizeof id.internal);
  }
  return id;
}

std::chrono::seconds start_timeout() {
  return seconds_in("RINGRUN_NCCL_START_TIMEOUT", kDefaultStartTimeout);
}

std::chrono::seconds finalize_timeout() {
  return seconds_in("RINGRUN_NCCL_FINALIZE_TIMEOUT", kDefaultFinalizeTimeout);
}

}  // namespace ringrun::gpu
