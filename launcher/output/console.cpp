#include "launcher/output/console.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/error.hpp"

namespace ringrun::launcher {
namespace {

// The report waits this long at most for a slow reader of stdout.
constexpr Duration kWaitForStdout{500};

bool is_same_file(int first, int second) {
  struct stat a{};
  struct stat b{};
  return ::fstat(first, &a) == 0 && ::fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

Fd create_log(const std::string& directory, const char* name) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  const std::string path = formatted("{}/{}", directory, name);
  Fd file(error ? -1 : ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) {
    throw Error("cannot create {} for --output-filename: {}", in_quotes(path),
                error ? error.message() : errno_text());
  }
  return file;
}

}  // namespace

Console::Console(io::Loop& loop, const Options& options, const Environment& environment,
                 ErrorCallback on_errors)
    : loop_(loop),
      options_(options),
      environment_(environment),
      on_errors_(std::move(on_errors)),
      has_one_destination_(is_same_file(STDOUT_FILENO, STDERR_FILENO)),
      patience_(loop) {}

void Console::open_logs(size_t rank_count, uint32_t attempt) {
  if (options_.output_directory.empty()) return;
  if (logs_.ranks == 0 || logs_.attempt != attempt) {
    logs_ = {attempt, 0, std::to_string(rank_count - 1).size()};
  }
  const std::string root =
      options_.output_directory + (attempt == 0 ? "" : formatted("/restart.{}", attempt));
  for (; logs_.ranks < rank_count; ++logs_.ranks) {
    const uint32_t rank = logs_.ranks;
    const std::string directory = formatted("{}/rank.{:0{}}", root, rank, logs_.digits);
    for (const StreamName stream : {StreamName::kStdout, StreamName::kStderr}) {
      auto file = std::make_shared<Fd>(
          create_log(directory, stream == StreamName::kStdout ? "stdout" : "stderr"));
      sink(stream).submit(
          [=](Printer& printer) { printer.log_to(rank, stream, std::move(*file)); });
    }
  }
}

void Console::print(Output output, io::Callback on_written) {
  Sink& destination = sink(output.stream);
  destination.submit([output = std::move(output),
                      time = std::time(nullptr)](Printer& printer) { printer.print(output, time); },
                     std::move(on_written));
}

void Console::finish_lines(std::optional<uint32_t> rank) {
  for_open_sinks([rank](Printer& printer) { printer.finish_lines(rank); });
}

void Console::say(const std::string& message) {
  sink(StreamName::kStderr).submit([message](Printer& printer) {
    printer.say("ringrun: " + message);
  });
}

void Console::show_status(const std::string& text) {
  if (text.empty() && !sinks_[1]) return;
  sink(StreamName::kStderr).submit([text](Printer& printer) { printer.show_status(text); });
}

void Console::cursor_moved() {
  for_open_sinks([](Printer& printer) { printer.cursor_moved(); });
}

void Console::finish(std::string report, io::Callback on_done) {
  show_status("");
  finish_lines(std::nullopt);

  const auto write_report = [this, report = std::move(report)] {
    if (report.empty()) return;
    sink(StreamName::kStderr).submit([report](Printer& printer) { printer.say(report); });
  };
  const auto after = [this](size_t index, const io::Callback& next) {
    if (!sinks_[index]) return next();
    sinks_[index]->submit([](Printer&) {}, next);
  };
  patience_.start(kWaitForStdout, write_report);
  after(0, [this, after, write_report, on_done = std::move(on_done)] {
    if (patience_.pending()) write_report();
    patience_.cancel();
    after(1, on_done);
  });
}

Sink& Console::sink(StreamName stream) {
  const bool is_stderr = stream == StreamName::kStderr || has_one_destination_;
  std::unique_ptr<Sink>& slot = sinks_[is_stderr ? 1 : 0];
  if (!slot) {
    const int descriptor = is_stderr && !has_one_destination_ ? STDERR_FILENO : STDOUT_FILENO;
    slot = std::make_unique<Sink>(loop_, Printer(descriptor, options_, environment_, writes_),
                                  on_errors_);
  }
  return *slot;
}

void Console::for_open_sinks(const Sink::Task& task) {
  for (const std::unique_ptr<Sink>& open : sinks_) {
    if (open) open->submit(task);
  }
}

}  // namespace ringrun::launcher
