#include "launcher/agent/workers.hpp"

#include <algorithm>
#include <csignal>

#include "launcher/agent/process_tree.hpp"
#include "launcher/agent/program.hpp"

namespace ringrun::launcher {

Workers::Workers(io::Loop& loop, Children& children, size_t output_window, Report report)
    : loop_(loop), children_(children), report_(std::move(report)), window_(output_window) {}

void Workers::start(uint32_t rank, SpawnRequest request, bool pipe_stdin) {
  Pipe in = pipe_stdin ? make_pipe() : Pipe{};
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  request.in = in.read_end.get();
  request.out = out.write_end.get();
  request.err = err.write_end.get();
  request.isolation = Isolation::kProcessGroup;
  // The last resort, for when the agent and its keeper are killed together.
  request.parent_death_signal = SIGKILL;

  Worker& worker =
      workers_.emplace_back(Worker{rank, io::Stream(loop_, std::move(out.read_end)),
                                   io::Stream(loop_, std::move(err.read_end)), Clock::now()});
  worker.process =
      start_program(children_, std::move(request),
                    [this, &worker](const Reaped& reaped) { on_exit(worker, reaped); });
  running_.insert(worker.process);
  // A pipe's end says nothing about the worker: a child may hold it open, or the worker close it.
  worker.out.read([this, &worker](auto bytes) { relay(worker, StreamName::kStdout, bytes); },
                  [&worker] { --worker.open_pipes; });
  worker.err.read([this, &worker](auto bytes) { relay(worker, StreamName::kStderr, bytes); },
                  [&worker] { --worker.open_pipes; });
  if (paused_) {
    worker.out.pause_reading();
    worker.err.pause_reading();
  }
  worker.has_stdin = pipe_stdin;
  if (pipe_stdin) stdin_.emplace(loop_, std::move(in.write_end));
}

ProcessReport Workers::describe() const {
  const std::map<pid_t, std::string> trees = describe_trees(running_);
  ProcessReport report;
  for (const Worker& worker : workers_) {
    const auto found = trees.find(worker.process);
    if (found != trees.end()) report.by_rank.emplace(worker.rank, found->second);
  }
  return report;
}

void Workers::signal(int signal) {
  for (const pid_t process : running_) ::kill(process, signal);
}

void Workers::signal_group(uint32_t rank, int signal) {
  for (const Worker& worker : workers_) {
    if (worker.rank == rank && worker.process != 0) ::kill(-worker.process, signal);
  }
}

void Workers::forget_the_dead() {
  workers_.remove_if(
      [](const Worker& worker) { return worker.process == 0 && worker.open_pipes == 0; });
}

void Workers::feed_stdin(const std::string& bytes) {
  if (bytes.empty()) stdin_.reset();
  if (!stdin_) return;
  stdin_->write(bytes);
  stdin_->when_flushed([this] { report_(InputTaken{}); });
}

void Workers::return_credit(size_t cost) {
  unwritten_ -= std::min(cost, unwritten_);
  apply_window();
}

void Workers::drain() {
  for (Worker& worker : workers_) {
    worker.out.drain();
    worker.err.drain();
  }
}

void Workers::relay(Worker& worker, StreamName stream, std::string_view bytes) {
  if (stream == StreamName::kStderr) worker.errors.append(bytes);
  Output output{worker.rank, stream, std::string(bytes)};
  unwritten_ += output.cost();
  report_(std::move(output));
  apply_window();
}

void Workers::on_exit(Worker& worker, const Reaped& reaped) {
  const pid_t process = std::exchange(worker.process, 0);
  running_.erase(process);
  if (worker.has_stdin) stdin_.reset();  // The rest of the input is for its successor.
  worker.out.drain();
  worker.err.drain();
  const int status = reaped.termination.shell_status();
  // Its helpers may hold the GPU or the memory that its replacement needs.
  if (cleans_up_ && status != 0) ::kill(-process, SIGKILL);
  report_(Exited{
      .rank = worker.rank,
      .termination = reaped.termination,
      .run_time = std::chrono::duration_cast<Duration>(Clock::now() - worker.started),
      .peak_memory = reaped.peak_memory,
      // A wrapper script passes its child's death on as a status.
      .out_of_memory = status == status_of_signal(SIGKILL) && oom_.killed_recently(),
      .last_errors = status != 0 ? worker.errors.lines() : std::vector<std::string>{},
  });
}

// When the launcher's reader lags, the pipes fill and the workers wait, as they would in a shell.
void Workers::apply_window() {
  const bool full = unwritten_ >= window_;
  if (std::exchange(paused_, full) == full) return;
  for (Worker& worker : workers_) {
    for (io::Stream* pipe : {&worker.out, &worker.err}) {
      if (full) {
        pipe->pause_reading();
      } else {
        pipe->resume_reading();
      }
    }
  }
}

}  // namespace ringrun::launcher
