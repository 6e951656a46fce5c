#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "launcher/protocol.hpp"

namespace ringrun::launcher {

// An agent's way to the job's store, which is in the launcher.
class StoreClient {
 public:
  using Report = std::function<void(FromAgent)>;
  using ValueCallback = std::function<void(const std::optional<std::string>& previous)>;

  explicit StoreClient(Report report) : report_(std::move(report)) {}

  void ask(StoreRequest request, ValueCallback on_reply) {
    request.id = next_id_++;
    pending_.emplace(request.id, std::move(on_reply));
    report_(std::move(request));
  }

  void receive(const StoreReply& reply) {
    if (const auto entry = pending_.extract(reply.id)) entry.mapped()(reply.value);
  }

 private:
  Report report_;
  uint32_t next_id_ = 0;
  std::map<uint32_t, ValueCallback> pending_;
};

}  // namespace ringrun::launcher
