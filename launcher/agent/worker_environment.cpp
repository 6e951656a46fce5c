#include "launcher/agent/worker_environment.hpp"

#include "common/fd.hpp"
#include "common/format.hpp"
#include "common/text.hpp"
#include "launcher/adapters/guards.hpp"
#include "launcher/variables.hpp"

namespace ringrun::launcher {
namespace {

constexpr const char* kNcclInterface = "NCCL_SOCKET_IFNAME";
// Lists the defaults that ringrun has set, so that a ringrun inside it can choose its own.
constexpr const char* kDefaults = "RINGRUN_DEFAULTS";

bool file_chooses_nccl_interface(const std::string& path) {
  const std::string content = read_file(path, 1 << 16).value_or("");
  for (const std::string_view line : split(content, "\n")) {
    if (line.substr(0, line.find('=')) == kNcclInterface) return true;
  }
  return false;
}

// NCCL reads these files only for the variables that the environment leaves unset.
bool nccl_conf_chooses_interface(const Environment& environment) {
  const std::string in_home = variable(environment, "HOME").value_or("") + "/.nccl.conf";
  return file_chooses_nccl_interface(variable(environment, "NCCL_CONF_FILE").value_or(in_home)) ||
         file_chooses_nccl_interface("/etc/nccl.conf");
}

std::string mark_of(const std::string& name, const std::string& value) {
  return formatted("{}:{:.8}", name, digest(value));
}

void add_defaults(Environment& environment, const Environment& defaults) {
  for (const auto& [name, value] : defaults) {
    if (environment.emplace(name, value).second)
      environment[kDefaults] += mark_of(name, value) + " ";
  }
}

// Unless something has changed them since.
void drop_outer_defaults(Environment& environment) {
  const std::string marks = variable(environment, kDefaults).value_or("");
  environment.erase(kDefaults);
  for (const std::string_view mark : split(marks, " ")) {
    const auto found = environment.find(mark.substr(0, mark.find(':')));
    if (found != environment.end() && mark == mark_of(found->first, found->second)) {
      environment.erase(found);
    }
  }
}

void apply_explicit_settings(Environment& environment, const Setup& setup) {
  for (const std::string& name : setup.unsets) environment.erase(name);
  overlay(environment, setup.exports);
}

}  // namespace

void overlay(Environment& base, const Environment& top) {
  for (const auto& [name, value] : top) base.insert_or_assign(name, value);
}

Environment inherited_environment(Environment own, const Setup& setup) {
  overlay(own, setup.forwarded);
  drop_outer_defaults(own);
  std::erase_if(own, [](const auto& entry) { return is_outer_job_variable(entry.first); });
  apply_explicit_settings(own, setup);
  return own;
}

Environment host_environment(Environment inherited, const Setup& setup, const Start& start) {
  add_defaults(inherited, start.defaults);
  if (!start.cpu_defaults.empty() && !has_accelerator(inherited))
    add_defaults(inherited, start.cpu_defaults);
  if (!start.interface.empty()) {
    // Without the leading "=", NCCL would take eth1 to mean eth10 as well.
    if (!nccl_conf_chooses_interface(inherited)) {
      inherited.emplace(kNcclInterface, formatted("={}", start.interface));
    }
    inherited.emplace("GLOO_SOCKET_IFNAME", start.interface);
  }
  overlay(inherited, start.shared);
  apply_explicit_settings(inherited, setup);
  return inherited;
}

}  // namespace ringrun::launcher
