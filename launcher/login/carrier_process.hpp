#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/io/stream.hpp"
#include "launcher/login/local_agents.hpp"
#include "launcher/process/children.hpp"
#include "launcher/process/tail.hpp"

namespace ringrun::launcher {

// Throws Error.
PipedChild spawn_piped(SpawnRequest request);

// The local process that carries one agent's channel: ssh, srun, or the agent itself.
class CarrierProcess {
 public:
  // `name` is what messages call it.
  CarrierProcess(io::Loop& loop, Children& children, PipedChild child, std::string name);
  ~CarrierProcess();

  // Its stdin and stdout, to be moved out when frames begin.
  io::Stream& stream() { return stream_; }

  void when_exited(io::Callback callback) { on_exit_ = std::move(callback); }
  bool has_exited() const { return termination_.has_value(); }
  // "ssh exited with status 255".
  std::string describe_end() const;
  // Why the agent has ended, if it or its keeper has said so.
  std::optional<std::string> last_words() const;
  std::vector<std::string> messages() const { return messages_.lines(); }

  // Lets it outlive this object, and end by itself when it sees that its stdin has closed.
  void release() { is_released_ = true; }

 private:
  Children& children_;
  std::string name_;
  io::Stream stream_;
  io::Stream errors_;
  Tail messages_;
  pid_t process_;
  std::optional<Termination> termination_;
  io::Callback on_exit_;
  bool is_released_ = false;
};

}  // namespace ringrun::launcher
