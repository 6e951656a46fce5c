#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rendezvous/layout.hpp"

// Messages between a worker and the rendezvous server; see docs/protocol.md.
namespace ringrun::rendezvous {

// An empty one stands for the whole job, which every rank may ask about at once.
using RankList = std::vector<uint32_t>;

inline constexpr size_t kFrameLimit = 1 << 20;

struct Join {
  uint32_t generation = 0;
  uint32_t rank = 0;
};

// Each of these three is answered by the Reply with its id.
struct Put {
  uint32_t id = 0;
  std::string key;
  std::string value;
};
struct Get {
  uint32_t id = 0;
  uint32_t owner = 0;
  std::string key;
};
struct Locate {
  uint32_t id = 0;
  uint32_t rank = 0;
};

// Answered by the round's Abort.
struct Blame {
  uint32_t culprit = 0;
  std::string activity;
};

// Like Blame, for a rank that is alive but late.
struct Stall {
  uint32_t culprit = 0;
  std::string detail;
};

// Puts a Question to some ranks. The Reply comes once all that are connected have sent an Answer,
// or after CloseSurvey. A round has one survey at a time.
struct Survey {
  uint32_t id = 0;
  RankList ranks;
  std::string question;
};
struct Answer {
  uint32_t survey = 0;
  std::string text;
};
struct CloseSurvey {};

// Asks for Departed about the first of a group to leave. To hear of each would take a number of
// messages that is the square of the job's size.
struct WatchGroup {
  uint32_t group = 0;
  RankList ranks;
};

// Opens a connection that is for the collector, whose protocol follows.
struct Divert {
  uint32_t generation = 0;
};

// Ends the job for good. Answered by the Reply with its id, after the round's Abort.
struct Abandon {
  uint32_t id = 0;
  std::string reason;
};

// In an elastic job, opens a connection that waits for Admit or Dismiss. The worker has left its
// generation, if it had one.
struct Apply {
  uint32_t worker = 0;
  std::optional<uint64_t> commit;
  bool is_rejoining = false;
};
struct Committed {
  uint32_t worker = 0;
  uint64_t commit = 0;
};

using FromWorker = std::variant<Join, Put, Get, Locate, Blame, Stall, Survey, Answer, CloseSurvey,
                                WatchGroup, Divert, Abandon, Apply, Committed>;

struct Welcome {
  uint32_t round = 0;
  std::vector<Run> layout;
};
struct Reply {
  uint32_t id = 0;
  // For Get, the value, or nothing if the owner departed first. For Locate, an encoded Machine.
  // For Survey, the encoded Answers, or nothing if another survey was open.
  std::optional<std::string> value;
};
struct Departed {
  uint32_t rank = 0;
};
// Also refuses a Join or any other message that breaks the protocol.
struct Abort {
  std::string reason;
};

struct Question {
  uint32_t survey = 0;
  std::string text;
};

// Asks for a link to the collector.
struct Summon {};

struct Admit {
  uint32_t generation = 0;
  uint32_t rank = 0;
  Position position;
};
struct Dismiss {};
// Asks the ranks to apply for the next generation, when it suits them.
struct Resize {};

using ToWorker =
    std::variant<Welcome, Reply, Departed, Abort, Question, Summon, Admit, Dismiss, Resize>;

}  // namespace ringrun::rendezvous
