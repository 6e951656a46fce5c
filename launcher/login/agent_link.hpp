#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/io/channel.hpp"
#include "launcher/login/login.hpp"
#include "launcher/protocol.hpp"

namespace ringrun::launcher {

// The launcher's connection to one agent, from the login to the carrier's exit. Destroying it cuts
// the connection, on which the agent ends its workers.
class AgentLink {
 public:
  // Each may destroy the link.
  struct Callbacks {
    std::function<void(const std::string& agent_path)> on_connected;
    std::function<void(FromAgent)> on_message;
    std::function<void(const std::string& reason)> on_closed;
  };

  AgentLink(const LoginContext& context, const PlannedHost& host, std::string agent_hint,
            Callbacks callbacks);
  ~AgentLink();

  // Dropped unless the agent is connected.
  void send(const ToAgent& message);
  // What the carrier has written to its stderr.
  std::vector<std::string> messages() const;

 private:
  void open(std::unique_ptr<CarrierProcess> process, const std::string& agent_path);
  void open_channel(io::Stream stream, const std::string& agent_path);
  void on_half_closed();
  void report_closed();

  const PlannedHost& host_;
  Callbacks callbacks_;
  std::optional<Login> login_;
  std::unique_ptr<CarrierProcess> process_;
  std::optional<io::Channel<FromAgent, ToAgent>> channel_;
  std::string fault_;
  bool has_finished_ = false;
  io::Timer timer_;
};

}  // namespace ringrun::launcher
