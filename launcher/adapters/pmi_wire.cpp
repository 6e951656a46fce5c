#include "launcher/adapters/pmi_wire.hpp"

#include "common/format.hpp"
#include "common/text.hpp"
#include "rendezvous/layout.hpp"

namespace ringrun::launcher {

PmiRequest::PmiRequest(std::string_view line) {
  for (const std::string_view word : split(line, " \t")) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view name = word.substr(0, equals);
    if (name == "value") {
      // It may have spaces, so it takes the rest of the line.
      fields_.emplace(name, line.substr(word.data() - line.data() + equals + 1));
      return;
    }
    fields_.emplace(name, word.substr(equals + 1));
  }
}

std::string_view PmiRequest::operator[](std::string_view name) const {
  const auto found = fields_.find(name);
  return found == fields_.end() ? std::string_view() : found->second;
}

std::string pmi_process_mapping(const std::vector<uint32_t>& machine_of_rank) {
  std::string mapping = "(vector";
  for (const rendezvous::Run& run : rendezvous::compress(machine_of_rank)) {
    mapping += formatted(",({},{},{})", run.first_machine, run.machines, run.ranks_each);
  }
  mapping += ')';
  return mapping.size() < kPmiValueLimit ? mapping : "";
}

}  // namespace ringrun::launcher
