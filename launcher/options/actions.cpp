#include "launcher/options/actions.hpp"

#include <net/if.h>

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "common/text.hpp"
#include "launcher/hosts/ranges.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

// Horovod's runtime reads its numbers into an int.
constexpr uint32_t kLargestCount = INT32_MAX;

// Wider than what a shell can assign, since programs do read names such as "log.level".
bool is_variable_name(std::string_view name) { return is_word(name, "_.-%"); }

void add_once(std::vector<std::string>& list, std::string_view item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.emplace_back(item);
}

}  // namespace

void set_hosts(Options& options, const Value& value) {
  if (options.hosts && options.hosts != value.text) {
    options.warnings.push_back(formatted("only the last {} counts; to add {}, join them by a comma",
                                         value.origin, excerpt(*options.hosts)));
  }
  options.hosts = value.nonempty();
}

void add_interfaces(Options& options, const Value& value) {
  const auto names = split(value.text, ", ");
  const auto is_interface = [](std::string_view name) {
    return name.size() < IFNAMSIZ && is_word(name, "_.-:@");
  };
  if (names.empty() || !std::all_of(names.begin(), names.end(), is_interface)) {
    value.reject("interface names such as eth0,ib0");
  }
  for (const std::string_view name : names) add_once(options.network_interfaces, name);
}

void add_interface(Options& options, const Value& value) {
  if (value.text.find(',') != std::string::npos) {
    options.warnings.emplace_back(
        "a list after --network-interface is deprecated; use --network-interfaces");
  }
  add_interfaces(options, value);
}

void add_export(Options& options, const Value& value) {
  const size_t equals = value.text.find('=');
  const std::string name = value.text.substr(0, equals);
  // The text may hold a secret, so only the name is ever shown.
  if (!is_variable_name(name)) Value{value.origin, name}.reject("one NAME or NAME=VALUE");
  if (equals != std::string::npos) {
    options.exports[name] = value.text.substr(equals + 1);
  } else {
    options.warnings.push_back(
        formatted("{} {} has no effect: the variable is not set", value.origin, name));
  }
}

void add_unset(Options& options, const Value& value) {
  if (!is_variable_name(value.text)) value.reject("the name of one variable");
  add_once(options.unsets, value.text);
}

void set_node_count(Options& options, const Value& value) {
  options.node_count = value.integer(1, kMaxHosts);
}

void set_node_rank(Options& options, const Value& value) {
  options.node_rank = value.integer(0, kMaxHosts - 1);
}

void set_start_timeout(Options& options, const Value& value) {
  options.start_timeout = options.node_timeout = value.timeout();
}

void add_mpi_arguments(Options& options, const Value& value) {
  if (trimmed(value.text).empty()) return;  // A script's variable that is not set.
  for (std::string& word : value.command_words()) options.mpi_arguments.push_back(std::move(word));
}

void choose_controller(Options& options, const Value& value) {
  const std::string name = value.choice("GLOO MPI JS");
  if (name == "JS") {
    options.warnings.push_back(formatted("{} has no effect: {}", value.origin, kNoJsrun));
  } else {
    options.controller = name == "MPI" ? Controller::kMpi : Controller::kGloo;
  }
}

void set_fatal_statuses(Options& options, const Value& value) {
  const auto ranges = parse_ranges(value.text);
  const auto is_failure = [](const Range& range) { return range.first >= 1 && range.last <= 255; };
  if (!ranges || !std::all_of(ranges->begin(), ranges->end(), is_failure)) {
    value.reject("exit statuses from 1 to 255, such as 2,64-78");
  }
  for (const Range& range : *ranges) {
    for (auto status = range.first; status <= range.last; ++status) {
      options.fatal_statuses.insert(static_cast<int>(status));
    }
  }
}

void set_cooldown(Options& options, const Value& value) {
  constexpr uint32_t kLongest = 3600;
  const auto bounds = split(value.text, " ");
  const auto bound = [&](size_t index) {
    return bounds.size() == 2 ? parse_number<uint32_t>(bounds[index]).value_or(0) : 0;
  };
  if (bound(0) < 1 || bound(0) > bound(1) || bound(1) > kLongest) {
    value.reject(formatted("two numbers of seconds from 1 to {}, the lower first", kLongest));
  }
  options.cooldown = {std::chrono::seconds(bound(0)), std::chrono::seconds(bound(1))};
}

std::string as_text(const Value& value) { return value.nonempty(); }
std::string as_bit(const Value& value) { return value.boolean() ? "1" : "0"; }
std::string as_inverted_bit(const Value& value) { return value.boolean() ? "0" : "1"; }
std::string as_count(const Value& value) { return std::to_string(value.integer(0, kLargestCount)); }
std::string as_real(const Value& value) { return formatted("{}", value.real(kLargestCount)); }
std::string as_fraction(const Value& value) { return formatted("{}", value.real(1)); }

std::string as_seconds(const Value& value) {
  return std::to_string(std::chrono::ceil<std::chrono::seconds>(value.duration()).count());
}

std::string as_bytes_from_mib(const Value& value) {
  return std::to_string(static_cast<int64_t>(value.real(kLargestCount) * 1024 * 1024));
}

std::string as_log_level(const Value& value) { return value.choice(kLogLevels); }

}  // namespace ringrun::launcher
