#include "launcher/login/agent_link.hpp"

#include <sys/socket.h>

namespace ringrun::launcher {
namespace {

// After the agent's last message, the channel's end and the carrier's exit come in either order,
// or never.
constexpr Duration kWaitForOtherHalf{1000};

}  // namespace

AgentLink::AgentLink(const LoginContext& context, const PlannedHost& host, std::string agent_hint,
                     Callbacks callbacks)
    : host_(host), callbacks_(std::move(callbacks)), timer_(context.loop) {
  if (host.carrier == Carrier::kNode) {
    timer_.start(Duration(0),
                 [this, &context] { open_channel({context.loop, duplicate(host_.socket)}, ""); });
    return;
  }
  login_.emplace(
      context, host, std::move(agent_hint),
      Login::Callbacks{[this](std::unique_ptr<CarrierProcess> process, const std::string& path) {
                         open(std::move(process), path);
                       },
                       callbacks_.on_closed});
}

AgentLink::~AgentLink() {
  // A node that has finished keeps its connection, to hear how the job ends.
  if (host_.carrier == Carrier::kNode && !has_finished_) ::shutdown(host_.socket, SHUT_RDWR);
}

void AgentLink::send(const ToAgent& message) {
  if (channel_) channel_->send(message);
}

std::vector<std::string> AgentLink::messages() const {
  if (process_) return process_->messages();
  return login_ ? login_->messages() : std::vector<std::string>{};
}

void AgentLink::open(std::unique_ptr<CarrierProcess> process, const std::string& agent_path) {
  process_ = std::move(process);
  process_->when_exited([this] { on_half_closed(); });
  // Killing these would rob the workers of their grace period, or of their keeper.
  if (host_.carrier == Carrier::kLocal || host_.carrier == Carrier::kSrun) process_->release();
  open_channel(std::move(process_->stream()), agent_path);
}

void AgentLink::open_channel(io::Stream stream, const std::string& agent_path) {
  const auto on_message = [this, deliver = std::move(callbacks_.on_message)](FromAgent message) {
    if (std::holds_alternative<Finished>(message)) {
      has_finished_ = true;
      on_half_closed();
    }
    deliver(std::move(message));
  };
  channel_.emplace(std::move(stream), kFromAgentFrameLimit, on_message,
                   [this](const std::string& fault) {
                     fault_ = fault;
                     channel_.reset();
                     on_half_closed();
                   });
  std::exchange(callbacks_.on_connected, nullptr)(agent_path);
}

void AgentLink::on_half_closed() {
  const bool is_closed = !process_ || (!channel_ && process_->has_exited());
  timer_.start(is_closed ? Duration(0) : kWaitForOtherHalf, [this] {
    timer_.start(Duration(0), [this] { report_closed(); });
    // A busy loop can get to a timer before it gets to bytes that came earlier.
    if (channel_) channel_->stream().drain();
  });
}

void AgentLink::report_closed() {
  const std::string ending = process_ ? process_->last_words().value_or(process_->describe_end())
                                      : "its launcher has ended";
  std::exchange(callbacks_.on_closed, nullptr)(fault_.empty() ? ending : std::string(fault_));
}

}  // namespace ringrun::launcher
