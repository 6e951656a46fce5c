#include "launcher/check/findings.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <map>

#include "common/format.hpp"
#include "common/nccl_library.hpp"

namespace ringrun::launcher {
namespace {

// An idle GPU holds a few hundred MiB at most.
constexpr uint32_t kBusyMebibytes = 1024;
constexpr uint32_t kBusyPercent = 10;
constexpr uint64_t kEnoughBytes = uint64_t{1} << 30;
constexpr Duration kClockTolerance{1000};

std::string size_text(uint64_t bytes) {
  if (bytes == RLIM_INFINITY) return "unlimited";
  if (bytes >= kEnoughBytes) return formatted("{} GiB", bytes >> 30);
  return bytes >> 20 != 0 ? formatted("{} MiB", bytes >> 20) : formatted("{} KiB", bytes >> 10);
}

// "2 x a, 1 x b".
std::string tally(const std::vector<std::string>& names) {
  std::map<std::string, size_t> counts;
  for (const std::string& name : names) ++counts[name];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(formatted("{} x {}", count, name));
  return parts.empty() ? "none" : joined(parts, ", ");
}

Finding presence(const char* column, const std::string& problem) {
  return {column, problem.empty() ? "ok" : "no", problem};
}

Finding gpus(const Facts& facts, const PlannedHost& host) {
  if (!facts.gpu_problem.empty()) return {"GPUs", "error", facts.gpu_problem};
  std::vector<std::string> names;
  size_t busy = 0;
  for (const Gpu& gpu : facts.gpus) {
    names.push_back(gpu.name);
    if (gpu.used_mebibytes >= kBusyMebibytes || gpu.percent_busy >= kBusyPercent) ++busy;
  }
  if (busy > 0) {
    return {"GPUs", formatted("{}, {} busy", tally(names), busy),
            "a GPU is in use. Find its process with nvidia-smi, or leave it out with "
            "CUDA_VISIBLE_DEVICES"};
  }
  if (names.empty() && host.slots.per_gpu) {
    return {"GPUs", "none", "its slots are `gpu`, but it shows none. Give a number of slots"};
  }
  return {"GPUs", tally(names)};
}

Finding nccl(const Facts& facts, uint32_t usual) {
  if (facts.nccl_version == 0) return {"NCCL", "none"};
  Finding finding{"NCCL", nccl_version_text(facts.nccl_version)};
  if (facts.nccl_version < kOldestNccl && !facts.gpus.empty()) {
    finding.problem =
        formatted("ringrun's library needs NCCL {} or later. Install it there, or set {}",
                  nccl_version_text(kOldestNccl), kNcclLibraryVariable);
  } else if (facts.nccl_version != usual) {
    finding.problem = formatted("NCCL needs one version on all hosts. Install {} there",
                                nccl_version_text(usual));
  }
  return finding;
}

size_t active_ports(const Facts& facts) {
  return std::count_if(facts.rdma_ports.begin(), facts.rdma_ports.end(),
                       [](const RdmaPort& port) { return port.state == "ACTIVE"; });
}

// Many hosts have a port that was never cabled, so one that is down counts only by comparison.
Finding rdma(const Facts& facts, size_t most_active) {
  std::vector<std::string> ports;
  std::vector<std::string> inactive;
  for (const RdmaPort& port : facts.rdma_ports) {
    ports.push_back(port.state == "ACTIVE" ? port.rate : port.state);
    if (port.state != "ACTIVE") inactive.push_back(port.name);
  }
  const bool is_fine = inactive.empty() || (active_ports(facts) == most_active && most_active > 0);
  return {"RDMA", tally(ports),
          is_fine ? ""
                  : formatted("RDMA port {} is not active. Check its cable and the subnet manager "
                              "with ibstat",
                              joined(inactive, ", "))};
}

Finding locked_memory(const Facts& facts) {
  const bool is_short = active_ports(facts) > 0 && facts.lockable_bytes < kEnoughBytes;
  return {"memlock", size_text(facts.lockable_bytes),
          is_short ? "RDMA needs more locked memory. Set memlock to unlimited in "
                     "/etc/security/limits.conf, or use docker run --ulimit memlock=-1"
                   : ""};
}

Finding shared_memory(const Facts& facts) {
  return {"/dev/shm", size_text(facts.free_shm_bytes),
          facts.free_shm_bytes < kEnoughBytes
              ? "/dev/shm has under 1 GiB free, which NCCL and data loaders may exhaust. Clear or "
                "enlarge it, as with docker run --shm-size"
              : "",
          "enough"};
}

Finding clock(Duration offset) {
  return {"clock", formatted("{:+.3f} s", std::chrono::duration<double>(offset).count()),
          std::chrono::abs(offset) > kClockTolerance
              ? "its clock is over a second from this host's. Synchronise both by NTP"
              : "",
          "close"};
}

}  // namespace

std::vector<Row> judge_hosts(const Plan& plan, const std::vector<Examination>& examinations) {
  std::map<uint32_t, size_t> nccl_counts;
  uint32_t usual_nccl = 0;
  size_t most_active = 0;
  for (const Examination& examination : examinations) {
    const Facts facts = examination.facts.value_or(Facts{});
    most_active = std::max(most_active, active_ports(facts));
    const size_t count = facts.nccl_version == 0 ? 0 : ++nccl_counts[facts.nccl_version];
    if (count > nccl_counts[usual_nccl]) usual_nccl = facts.nccl_version;
  }

  std::vector<Row> rows;
  for (size_t index = 0; index < examinations.size(); ++index) {
    const Examination& examination = examinations[index];
    const PlannedHost& host = plan.hosts[index];
    if (!examination.facts) {
      rows.push_back(
          {host.name, {{"login", examination.logged_in ? "fault" : "no", examination.failure}}});
      continue;
    }
    const Facts& facts = *examination.facts;
    rows.push_back({host.name,
                    {{"login", "ok"},
                     presence("directory", facts.directory_problem),
                     plan.program.empty() ? Finding{"program", "-"}
                                          : presence("program", facts.program_problem),
                     gpus(facts, host),
                     {"driver", facts.driver_version.empty() ? "none" : facts.driver_version},
                     nccl(facts, usual_nccl),
                     rdma(facts, most_active),
                     locked_memory(facts),
                     shared_memory(facts),
                     clock(examination.clock_offset)}});
  }
  return rows;
}

}  // namespace ringrun::launcher
