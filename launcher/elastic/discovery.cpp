#include "launcher/elastic/discovery.hpp"

#include <csignal>

#include "common/phrases.hpp"
#include "launcher/hosts/hostfile.hpp"

namespace ringrun::launcher {
namespace {

HostList read_listing(std::string_view output, const Options& options) {
  Roster roster = read_host_lines(output, "its output");
  if (!roster.has_slots()) return {.source = HostSource::kScript};
  return std::move(roster).finish(HostSource::kScript, options.slots_per_host);
}

}  // namespace

Discovery::Discovery(io::Loop& loop, Children& children, const Options& options,
                     std::chrono::milliseconds first_delay, Callbacks callbacks)
    : loop_(loop),
      children_(children),
      options_(options),
      callbacks_(std::move(callbacks)),
      timer_(loop) {
  timer_.start(first_delay, [this] { run(); });
}

void Discovery::run() try {
  output_.clear();
  errors_ = {};
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  child_ = children_.start({.path = "/bin/sh",
                            .arguments = {"sh", "-c", options_.discovery_script.value_or("")},
                            .out = out.write_end.get(),
                            .err = err.write_end.get(),
                            .parent_death_signal = SIGKILL},
                           [this](const Reaped& reaped) { on_exit(reaped.termination); });
  out_.emplace(loop_, std::move(out.read_end));
  err_.emplace(loop_, std::move(err.read_end));
  out_->read(
      [this](std::string_view bytes) {
        output_ += bytes;
        if (output_.size() <= kMaxHostfileBytes) return;
        fail(formatted("printed more than {} MiB", kMaxHostfileBytes >> 20));
      },
      [] {});
  err_->read([this](std::string_view bytes) { errors_.append(bytes); }, [] {});
  timer_.start(options_.start_timeout, [this] {
    fail(formatted("did not end within the --start-timeout of {}",
                   in_seconds(options_.start_timeout)));
  });
} catch (const Error& error) {
  fail(formatted("could not be started: {}", error.what()));
}

void Discovery::on_exit(Termination termination) {
  child_ = 0;
  err_.value().drain();
  out_.value().drain();
  if (!out_) return;  // It has printed too much.
  if (termination.shell_status() != 0) {
    const std::vector<std::string> lines = errors_.lines();
    return fail(describe(termination) + (lines.empty() ? "" : ": " + in_quotes(lines.back())));
  }
  HostList list;
  try {
    list = read_listing(output_, options_);
  } catch (const UsageError& error) {
    return fail(formatted("did not print lines of HOST or HOST:SLOTS: {}", error.what()));
  }
  last_fault_.clear();
  rest();
  callbacks_.on_hosts(std::move(list));
}

void Discovery::fail(const std::string& fault) {
  rest();
  if (std::exchange(last_fault_, fault) == fault) return;
  callbacks_.on_fault("--host-discovery-script " + fault);
}

void Discovery::rest() {
  children_.discard(std::exchange(child_, 0));
  out_.reset();
  err_.reset();
  timer_.start(kInterval, [this] { run(); });
}

HostList discover_hosts(const Options& options) {
  io::Loop loop;
  Children children(loop);
  std::optional<HostList> found;
  std::string fault;
  const Discovery discovery(loop, children, options, {},
                            {[&](HostList list) {
                               found = std::move(list);
                               loop.stop();
                             },
                             [&](const std::string& text) {
                               fault = text;
                               loop.stop();
                             }});
  loop.run();
  if (!found) throw UsageError("{}", fault);
  if (found->hosts.empty() && options.mode != Mode::kRun) {
    throw UsageError("--host-discovery-script lists no host at the moment");
  }
  return *found;
}

}  // namespace ringrun::launcher
