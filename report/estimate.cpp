#include "report/estimate.hpp"

#include <bit>
#include <cmath>

#include "common/format.hpp"
#include "common/least_traffic.hpp"
#include "common/phrases.hpp"
#include "common/units.hpp"
#include "report/output/table.hpp"
#include "runtime/transport/envelope.hpp"

namespace ringrun::report {
namespace {

constexpr double kEnvelopeBytes = sizeof(runtime::Envelope);
constexpr double kVoteBytes = kEnvelopeBytes + 24;
// IPv4, and TCP with timestamps. The MTU holds these, but not Ethernet's.
constexpr double kTcpIpBytes = 20 + 32;
constexpr double kHeaderBytes = 14 + kTcpIpBytes;
// A receiver acknowledges every second packet, or far fewer if it takes them in batches. The middle
// of that range is off by at most 1.1% of the total.
constexpr double kPacketsPerAcknowledgement = 4;

double share_of_least(uint64_t bytes, uint64_t parties) {
  return static_cast<double>(least_allreduce_bytes(1, parties)) / static_cast<double>(parties) *
         static_cast<double>(bytes);
}

// The messages that a host sends in an opening, which doubles among a power of two of hosts.
double opening_messages(size_t host, size_t hosts) {
  const size_t core = std::bit_floor(hosts);
  if (host >= core) return 1;
  return std::countr_zero(core) + (host + core < hosts ? 1 : 0);
}

// `count` messages of `size` bytes each start a packet of their own.
double packets(double count, double size, const Workload& workload) {
  return count * std::ceil(size / (workload.mtu - kTcpIpBytes));
}

void add_headers(LinkLoad& load, double packet_count) {
  load.headers = packet_count * kHeaderBytes;
  load.acknowledgements = std::round(load.headers / kPacketsPerAcknowledgement);
}

LinkLoad load_of(size_t host, const Workload& workload) {
  const auto calls = static_cast<double>(workload.calls);
  const double call_size = static_cast<double>(workload.bytes()) / calls;
  const double messages = calls * opening_messages(host, workload.hosts.size());
  LinkLoad load{.framing = messages * (kVoteBytes + kEnvelopeBytes)};
  if (call_size <= runtime::kLargestPayload) {
    load.payload = std::round(messages * call_size);
    add_headers(load, messages + packets(messages, kEnvelopeBytes + call_size, workload));
  } else {
    load.payload = std::round(share_of_least(workload.bytes(), workload.hosts.size()));
    add_headers(load, 2 * messages + packets(1, load.payload, workload));
  }
  return load;
}

// Neighbours with the same load share a row.
Table load_table(const Estimate& estimate) {
  Table table{"Each host sends in a step, and receives as much:",
              {"payload", "framing", "TCP/IP headers", "acknowledgements", "total", "for"}};
  const auto add_row = [&](const LinkLoad& load, const std::string& who) {
    const auto part = [&](double bytes) {
      return formatted("{} ({:.2f}%)", readable_bytes(bytes), 100 * bytes / load.total());
    };
    table.rows.push_back({readable_bytes(load.payload), load.framing > 0 ? part(load.framing) : "",
                          part(load.headers), part(load.acknowledgements),
                          readable_bytes(load.total()), who});
  };
  const std::vector<Workload::Host>& hosts = estimate.workload.hosts;
  for (size_t first = 0, last = 0; first < hosts.size(); first = ++last) {
    while (last + 1 < hosts.size() && estimate.hosts[last + 1] == estimate.hosts[first]) ++last;
    add_row(estimate.hosts[first], formatted("CPUs: {}{}", hosts[first].name,
                                             first == last ? "" : " to " + hosts[last].name));
  }
  add_row(estimate.nccl, "GPUs: any host, computed for NCCL's ring");
  return table;
}

}  // namespace

uint64_t Workload::ranks() const {
  uint64_t count = 0;
  for (const Host& host : hosts) count += host.slots;
  return count;
}

Estimate estimate(Workload workload) {
  Estimate result;
  const size_t hosts = workload.hosts.size();
  result.minimum = std::round(share_of_least(workload.bytes(), hosts));
  for (size_t host = 0; host < hosts; ++host) {
    result.hosts.push_back(hosts > 1 ? load_of(host, workload) : LinkLoad{});
  }
  if (hosts > 1) {
    result.nccl.payload = std::round(share_of_least(workload.bytes(), workload.ranks()));
    add_headers(result.nccl, packets(1, result.nccl.payload, workload));
  }
  result.workload = std::move(workload);
  return result;
}

std::string as_text(const Estimate& estimate) {
  const Workload& workload = estimate.workload;
  const auto bytes = static_cast<double>(workload.bytes());
  const std::string head =
      formatted("{} of {} are {}, summed by {} on {}.\n", counted(workload.parameters, "gradient"),
                workload.dtype, readable_bytes(bytes), counted(workload.ranks(), "rank"),
                counted(workload.hosts.size(), "host"));
  if (workload.hosts.size() == 1) return head + "On one host, nothing crosses a link.\n";
  return head +
         formatted("The least payload of any algorithm is {} a host, {:.2f} times the model.\n\n",
                   readable_bytes(estimate.minimum), estimate.minimum / bytes) +
         as_text(load_table(estimate)) +
         formatted(
             "\nHeaders are for an MTU of {}. NCCL over InfiniBand or RoCE has none of these.\n",
             workload.mtu);
}

}  // namespace ringrun::report
