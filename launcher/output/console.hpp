#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>

#include "launcher/output/sink.hpp"

namespace ringrun::launcher {

// All that the launcher writes while a job runs: its stdout and stderr, and the ranks' log files.
// No method blocks.
class Console {
 public:
  using ErrorCallback = std::function<void(Sink::Errors)>;

  Console(io::Loop& loop, const Options& options, const Environment& environment,
          ErrorCallback on_errors);

  // Creates those files of --output-filename that this attempt lacks. Throws Error.
  void open_logs(size_t rank_count, uint32_t attempt);

  void print(Output output, io::Callback on_written);
  // Of one rank, or of all.
  void finish_lines(std::optional<uint32_t> rank);
  void say(const std::string& message);
  void show_status(const std::string& text);
  void cursor_moved();

  // Writes the report after all other output, and calls back when everything has been written.
  void finish(std::string report, io::Callback on_done);
  // Changes for as long as a reader takes output.
  uint64_t progress() const { return writes_; }

 private:
  Sink& sink(StreamName stream);
  void for_open_sinks(const Sink::Task& task);

  io::Loop& loop_;
  const Options& options_;
  const Environment& environment_;
  ErrorCallback on_errors_;
  // When both streams lead to one place they share a sink, or their lines could tear each other.
  bool has_one_destination_;
  std::atomic<uint64_t> writes_ = 0;
  // Opened on first use: a silent job needs no thread.
  std::array<std::unique_ptr<Sink>, 2> sinks_;
  io::Timer patience_;
  struct {
    uint32_t attempt = 0;
    uint32_t ranks = 0;
    size_t digits = 0;
  } logs_;
};

}  // namespace ringrun::launcher
