#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rendezvous/client.hpp"

// What a rank whose operations linger asks the others, and what follows from their answers.
namespace ringrun::engine {

struct Question {
  uint32_t group = 0;
  bool for_report = false;
  std::vector<uint64_t> keys;  // Oldest first.
  bool from_joined = false;
};

struct Answer {
  uint64_t turns = 0;
  bool stuck = false;
  std::vector<uint8_t> has;  // By key of the question.
};

// What a survey showed.
struct Findings {
  std::vector<uint32_t> silent;
  bool one_is_behind = false;
  bool one_lacks_the_group = false;  // It has not added the process set yet, or has removed it.
  std::vector<std::vector<uint32_t>> missing;  // By key of the question.
};

Findings findings_of(const rendezvous::Client::Answers& answers, std::span<const uint32_t> ranks,
                     size_t keys, uint64_t own_turns);

// One line for each set of missing ranks.
std::vector<std::string> report_of(const Findings& findings, std::span<const std::string> labels);

}  // namespace ringrun::engine
