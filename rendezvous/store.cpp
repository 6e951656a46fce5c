#include "rendezvous/store.hpp"

#include <utility>

namespace ringrun::rendezvous {
namespace {

// Far below the limit of a frame, however large the job.
constexpr size_t kPartSize = 1 << 20;

std::vector<Fenced> in_parts(Entries entries) {
  std::vector<Fenced> parts(1);
  for (size_t size = 0; !entries.empty();) {
    if (size >= kPartSize) {
      parts.emplace_back();
      size = 0;
    }
    auto entry = entries.extract(entries.begin());
    size += entry.key().size() + entry.mapped().size();
    parts.back().entries.insert(std::move(entry));
  }
  parts.back().is_last = true;
  return parts;
}

}  // namespace

StoreReply Store::serve(const StoreRequest& request) {
  Scope& scope = scopes_[request.scope];
  StoreReply reply{.id = request.id};
  if (const auto found = scope.entries.find(request.key); found != scope.entries.end()) {
    reply.value = found->second;
  }
  switch (request.verb) {
    case StoreRequest::Verb::kPut:
      scope.entries[request.key] = request.value;
      break;
    case StoreRequest::Verb::kGet:
      break;
    case StoreRequest::Verb::kErase:
      scope.entries.erase(request.key);
      break;
    case StoreRequest::Verb::kLeave:
      scope.departed.insert(request.key);
      if (scope.departed.size() >= request.members) scope = {};
      break;
  }
  if (scope.entries.empty() && scope.departed.empty()) scopes_.erase(request.scope);
  return reply;
}

std::vector<Fenced> Store::enter(const Fence& fence) {
  for (const auto& [key, value] : fence.entries) brought_[key] = value;
  if (!is_waiting_[fence.rank]) ++waiting_;
  is_waiting_[fence.rank] = true;
  if (waiting_ < is_waiting_.size()) return {};
  is_waiting_.assign(std::exchange(waiting_, 0), false);
  return in_parts(std::exchange(brought_, {}));
}

}  // namespace ringrun::rendezvous
