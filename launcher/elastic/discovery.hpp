#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/io/stream.hpp"
#include "launcher/hosts/host.hpp"
#include "launcher/options/options.hpp"
#include "launcher/process/children.hpp"
#include "launcher/process/tail.hpp"

namespace ringrun::launcher {

// Runs --host-discovery-script again and again, a second after each run has ended.
class Discovery {
 public:
  struct Callbacks {
    std::function<void(HostList)> on_hosts;
    // Not called again for the same fault, until a run has succeeded.
    std::function<void(const std::string& fault)> on_fault;
  };

  static constexpr std::chrono::milliseconds kInterval{1000};

  Discovery(io::Loop& loop, Children& children, const Options& options,
            std::chrono::milliseconds first_delay, Callbacks callbacks);
  ~Discovery() { children_.discard(child_); }
  Discovery(const Discovery&) = delete;
  Discovery& operator=(const Discovery&) = delete;

 private:
  void run();
  void on_exit(Termination termination);
  void fail(const std::string& fault);
  void rest();

  io::Loop& loop_;
  Children& children_;
  const Options& options_;
  Callbacks callbacks_;
  io::Timer timer_;
  std::string last_fault_;

  pid_t child_ = 0;
  std::optional<io::Stream> out_;
  std::optional<io::Stream> err_;
  std::string output_;
  Tail errors_;
};

// One run, blocking. There is no job yet that a fault could spare, so it throws UsageError.
HostList discover_hosts(const Options& options);

}  // namespace ringrun::launcher
