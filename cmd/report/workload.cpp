#include "cmd/report/workload.hpp"

#include <cctype>
#include <cmath>

#include "common/error.hpp"
#include "common/text.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::report {
namespace {

constexpr double kMostParameters = 1e14;

// What a suffix such as the M of 25.6M multiplies by, or 1.
double factor_of(char suffix) {
  switch (std::toupper(static_cast<unsigned char>(suffix))) {
    case 'K':
      return 1e3;
    case 'M':
      return 1e6;
    case 'B':
    case 'G':
      return 1e9;
    case 'T':
      return 1e12;
    default:
      return 1;
  }
}

// Frameworks print counts as 25,557,032. Any other comma may be a decimal one, and stays to fail.
std::string without_grouping(std::string text) {
  std::erase(text, '_');
  for (size_t end = text.size(); end > 4 && text[end - 4] == ','; end -= 4) text.erase(end - 4, 1);
  return text;
}

uint64_t parameter_count(const std::string& text) {
  if (text.empty()) throw UsageError("--estimate needs --parameters, such as --parameters 25.6M");
  const double factor = factor_of(text.back());
  const std::string digits = factor > 1 ? text.substr(0, text.size() - 1) : without_grouping(text);
  const double count = parse_number<double>(digits).value_or(0) * factor;
  const bool is_whole = std::abs(count - std::round(count)) <= 1e-15 * count;
  if (!is_whole || count < 1 || count > kMostParameters) {
    throw UsageError("--parameters must be a count from 1 to 100T, such as 25.6M or 7B, not {}",
                     in_quotes(text));
  }
  return std::llround(count);
}

size_t element_size(const std::string& dtype) {
  std::vector<std::string> names;
  for (const runtime::TypeInfo& type : runtime::kTypes) {
    if (type.name == dtype) return type.size;
    names.emplace_back(type.name);
  }
  throw UsageError("--dtype must be one of {}, not {}", joined(names, ", "), in_quotes(dtype));
}

launcher::Roster listed_hosts(const std::string& list) {
  if (list.find_first_not_of("0123456789") != std::string::npos) {
    return launcher::reading("--hosts", [&] { return launcher::read_host_list(list); });
  }
  const uint32_t count = parse_number<uint32_t>(list).value_or(0);
  if (count < 1 || count > launcher::kMaxHosts) {
    throw UsageError("--estimate needs --hostfile, or --hosts with a list or a count from 1 to {}",
                     launcher::kMaxHosts);
  }
  return launcher::read_host_list(formatted("host[1-{}]", count));
}

std::vector<Workload::Host> hosts_of(const Options& options) {
  const bool in_file = !options.hostfile.empty();
  launcher::Roster roster =
      in_file ? launcher::read_hostfile(options.hostfile) : listed_hosts(options.hosts);
  std::optional<launcher::Slots> slots;
  if (options.slots > 0) slots = {.count = options.slots};
  const launcher::HostList list = std::move(roster).finish(
      in_file ? launcher::HostSource::kFile : launcher::HostSource::kFlag, slots);

  std::vector<Workload::Host> hosts;
  for (const launcher::Host& host : list.hosts) {
    if (host.slots.per_gpu && !slots) {
      throw UsageError("the GPUs of {} cannot be counted from here; add --slots", host.name);
    }
    hosts.push_back({host.name, host.slots.per_gpu ? options.slots : host.slots.count});
  }
  return hosts;
}

}  // namespace

Workload workload_of(const Options& options) {
  Workload workload{.parameters = parameter_count(options.parameters),
                    .dtype = options.dtype,
                    .element_size = element_size(options.dtype),
                    .calls = options.calls,
                    .mtu = options.mtu,
                    .hosts = hosts_of(options)};
  if (workload.calls > workload.parameters) throw UsageError("--calls is above --parameters");
  return workload;
}

}  // namespace ringrun::report
