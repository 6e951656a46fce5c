#include "runtime/engine/stall_survey.hpp"

#include <algorithm>

#include "common/format.hpp"
#include "common/wire.hpp"

namespace ringrun::engine {

Findings findings_of(const rendezvous::Client::Answers& answers, std::span<const uint32_t> ranks,
                     size_t keys, uint64_t own_turns) {
  Findings findings{.missing = std::vector<std::vector<uint32_t>>(keys)};
  for (const uint32_t rank : ranks) {
    const auto found = answers.find(rank);
    Answer answer;
    if (found == answers.end()) {
      findings.silent.push_back(rank);
    } else if (found->second.empty()) {
      findings.one_lacks_the_group = true;
    } else {
      answer = wire::decode<Answer>(found->second);
      findings.one_is_behind |= answer.turns < own_turns || answer.stuck;
    }
    answer.has.resize(keys);
    for (size_t key = 0; key < keys; ++key) {
      if (answer.has[key] == 0) findings.missing[key].push_back(rank);
    }
  }
  return findings;
}

std::vector<std::string> report_of(const Findings& findings, std::span<const std::string> labels) {
  std::vector<std::string> lines;
  const auto& missing = findings.missing;
  for (auto ranks = missing.begin(); ranks != missing.end(); ++ranks) {
    if (ranks->empty() || std::find(missing.begin(), ranks, *ranks) != ranks) continue;
    const auto others = std::count(ranks + 1, missing.end(), *ranks);
    lines.push_back(formatted("{}{} waits for {}", labels[ranks - missing.begin()],
                              others == 0 ? "" : formatted(", like at least {} more,", others),
                              describe_ranks(*ranks)));
  }
  if (!findings.silent.empty()) {
    lines.push_back(formatted("no answer from {}: stopped, cut off or not yet in ringrun_init",
                              describe_ranks(findings.silent)));
  }
  return lines;
}

}  // namespace ringrun::engine
