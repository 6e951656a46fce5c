#pragma once

#include <functional>
#include <list>
#include <optional>
#include <set>

#include "common/io/stream.hpp"
#include "launcher/agent/oom_watch.hpp"
#include "launcher/process/children.hpp"
#include "launcher/process/tail.hpp"
#include "launcher/protocol.hpp"

namespace ringrun::launcher {

// One host's worker processes and their pipes.
class Workers {
 public:
  // Gets Output, InputTaken and Exited.
  using Report = std::function<void(FromAgent)>;

  Workers(io::Loop& loop, Children& children, size_t output_window, Report report);

  // Throws HostProblem.
  void start(uint32_t rank, SpawnRequest request, bool pipe_stdin);
  bool all_exited() const { return running_.empty(); }
  // The process IDs of those still running, which are also the IDs of their groups.
  const std::set<pid_t>& running() const { return running_; }

  ProcessReport describe() const;

  // Reaches the workers alone: a helper process would die of a signal that it does not expect.
  void signal(int signal);
  void signal_group(uint32_t rank, int signal);
  // From now on, a worker that fails takes its process group with it.
  void clean_up_after_failures() { cleans_up_ = true; }
  void feed_stdin(const std::string& bytes);
  void return_credit(size_t cost);
  // Reports what the pipes hold, whatever the window.
  void drain();
  // Closes the pipes of workers that are long gone.
  void forget_the_dead();
  void forget_old_oom_kills() { oom_.forget_old_kills(); }

 private:
  struct Worker {
    uint32_t rank;
    io::Stream out;
    io::Stream err;
    Clock::time_point started;
    Tail errors;
    pid_t process = 0;  // While it runs.
    int open_pipes = 2;
    bool has_stdin = false;
  };

  void relay(Worker& worker, StreamName stream, std::string_view bytes);
  void on_exit(Worker& worker, const Reaped& reaped);
  void apply_window();

  io::Loop& loop_;
  Children& children_;
  Report report_;
  std::list<Worker> workers_;
  std::set<pid_t> running_;
  std::optional<io::Stream> stdin_;
  OomWatch oom_;

  size_t window_;
  size_t unwritten_ = 0;
  bool paused_ = false;
  bool cleans_up_ = false;
};

}  // namespace ringrun::launcher
