#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// The part of the rendezvous that serves programs which do not link libringrun. Their agents
// translate what they say into these messages; see docs/protocol.md.
namespace ringrun::rendezvous {

struct StoreRequest {
  enum class Verb : uint8_t {
    kPut,
    kGet,
    kErase,
    kLeave,  // The member that `key` names is done. The last of `members` empties the scope.
  };

  Verb verb = Verb::kGet;
  std::string scope;
  std::string key;
  std::string value;
  uint32_t members = 0;
  uint32_t id = 0;
};

struct StoreReply {
  uint32_t id = 0;
  std::optional<std::string> value;  // What the key held before the request.
};

using Entries = std::map<std::string, std::string, std::less<>>;

// A rank waits for all others, and brings what they should know afterwards.
struct Fence {
  uint32_t rank = 0;
  Entries entries;
};

// A part of what all ranks have brought. The last part lets them go on.
struct Fenced {
  Entries entries;
  bool is_last = false;
};

// Opaque values under scoped keys, and a barrier, for one generation of a job. It does no I/O.
class Store {
 public:
  explicit Store(size_t rank_count) : is_waiting_(rank_count) {}

  StoreReply serve(const StoreRequest& request);

  // Returns what to tell every host, which is nothing until the last rank comes.
  std::vector<Fenced> enter(const Fence& fence);
  size_t waiting() const { return waiting_; }
  bool is_waiting(uint32_t rank) const { return is_waiting_[rank]; }

 private:
  struct Scope {
    Entries entries;
    std::set<std::string> departed;
  };

  std::map<std::string, Scope> scopes_;
  std::vector<bool> is_waiting_;
  size_t waiting_ = 0;
  Entries brought_;
};

}  // namespace ringrun::rendezvous
