#include "launcher/login/login.hpp"

#include <unistd.h>

#include "launcher/login/commands.hpp"
#include "launcher/login/diagnosis.hpp"
#include "launcher/login/shared_connections.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {
namespace {

// A shared connection whose network has gone hangs, whatever ConnectTimeout says.
constexpr auto kStaleConnectionTime = std::chrono::seconds(2);
constexpr int kMaxRetries = 12;
constexpr size_t kUploadPiece = 64 << 10;

// Random, so that those who were turned away together do not come back together.
Duration retry_delay(int retry) {
  const Duration longest = std::min(Duration(200) * (1 << retry), Duration(2000));
  return longest * (256 + random_secret().bytes[0]) / 512;
}

}  // namespace

Login::Login(const LoginContext& context, const PlannedHost& host, std::string agent_hint,
             Callbacks callbacks)
    : context_(context),
      host_(host),
      agent_hint_(std::move(agent_hint)),
      callbacks_(std::move(callbacks)),
      timer_(context.loop) {
  try {
    begin();
  } catch (const Error& error) {
    fail(error.what());
  }
}

std::vector<std::string> Login::messages() const {
  std::vector<std::string> current;
  if (!tries_.empty()) current = tries_.back().process->messages();
  return current.empty() ? last_messages_ : current;
}

void Login::begin() {
  if (host_.carrier == Carrier::kSsh && context_.socket_directory) {
    settings_query_.emplace(context_.loop, context_.children,
                            carrier_command(context_.plan, host_, {"-G"}),
                            [this](const auto& settings) { choose_sharing(settings); });
    return;
  }
  // This still uses a connection that the user has opened, but leaves no new one behind.
  if (context_.plan.options.disable_cache) ssh_options_ = {"-oControlMaster=no"};
  start_try(false);
}

void Login::choose_sharing(const std::optional<std::string>& ssh_settings) {
  if (ssh_settings && context_.socket_directory) {
    socket_ = shared_socket(*context_.socket_directory, *ssh_settings, context_.plan.machine,
                            context_.plan.environment);
  }
  if (socket_) ssh_options_ = sharing_options(*socket_);
  const bool is_open = socket_ && ::access(socket_->c_str(), F_OK) == 0;
  if (is_open) {
    context_.verbose(formatted("{}: cache hit, reusing its SSH connection", host_.name));
    timer_.start(kStaleConnectionTime, [this] { start_fresh_connection(); });
  }
  start_try(is_open);
}

std::unique_ptr<CarrierProcess> Login::start_carrier() {
  if (host_.carrier == Carrier::kLocal) {
    std::vector<PipedChild>& forked = context_.local_agents;
    if (forked.empty()) forked.push_back(spawn_piped({kOwnImage, {"ringrun", "--agent"}}));
    PipedChild agent = std::move(forked.back());
    forked.pop_back();
    return std::make_unique<CarrierProcess>(context_.loop, context_.children, std::move(agent),
                                            "its agent");
  }
  const SpawnRequest request = carrier_command(context_.plan, host_, ssh_options_);
  context_.verbose(formatted("{}: running {}", host_.name, joined(request.arguments, " ")));
  auto process = std::make_unique<CarrierProcess>(context_.loop, context_.children,
                                                  spawn_piped(request), request.arguments[0]);
  process->stream().write(bootstrap_script(agent_hint_, !context_.plan.options.disable_cache));
  return process;
}

void Login::start_try(bool reuses_connection) {
  std::unique_ptr<CarrierProcess> process;
  try {
    process = start_carrier();
  } catch (const Error& error) {
    return fail(error.what());
  }
  Try& current = tries_.emplace_back(Try{std::move(process), reuses_connection});
  current.process->stream().read(
      [this, &current](std::string_view bytes) { on_data(current, bytes); }, [] {});
  current.process->when_exited([this, &current] { on_exit(current); });
}

void Login::start_fresh_connection() {
  context_.verbose(formatted("{}: the shared connection is stale; opening another", host_.name));
  if (socket_) ::unlink(socket_->c_str());
  start_try(false);
}

void Login::on_data(Try& current, std::string_view bytes) {
  current.scanner.feed(bytes);
  while (const auto announcement = current.scanner.next()) {
    // The first to answer wins.
    timer_.cancel();
    tries_.remove_if([&](const Try& other) { return &other != &current; });
    current.reuses_connection = false;

    if (announcement->verb == Announcement::Verb::kSend) {
      context_.verbose(formatted("{}: lacks this build of ringrun; sending the agent", host_.name));
      upload(current, own_image());
    } else if (announcement->verb == Announcement::Verb::kError) {
      current.refusal = announcement->rest;
    } else if (!current.process->has_exited()) {
      // The callback may destroy this object.
      const auto on_agent = callbacks_.on_agent;
      std::unique_ptr<CarrierProcess> process = std::move(current.process);
      tries_.clear();
      return on_agent(std::move(process), announcement->rest);
    }
  }
}

void Login::upload(Try& current, std::string_view rest) {
  io::Stream& stream = current.process->stream();
  stream.write(rest.substr(0, kUploadPiece));
  if (rest.size() <= kUploadPiece) return;
  stream.when_flushed([this, &current, rest] { upload(current, rest.substr(kUploadPiece)); });
}

void Login::on_exit(Try& current) {
  current.process->stream().drain();
  last_messages_ = current.process->messages();
  const std::string ending = current.process->describe_end();
  const std::optional<std::string> refusal = current.refusal;
  const bool reused_connection = current.reuses_connection;
  tries_.remove_if([&](const Try& other) { return &other == &current; });

  if (refusal) return fail(*refusal);
  if (reused_connection) {
    if (timer_.pending() && tries_.empty() && retries_ == 0) {
      timer_.cancel();
      start_fresh_connection();
    }
    return;
  }
  if (host_.carrier != Carrier::kSsh) return fail(ending);

  const Diagnosis diagnosis = diagnose_ssh(last_messages_, host_);
  if (!diagnosis.worth_retrying || retries_ == kMaxRetries) {
    return fail(formatted("{}. {}", ending, diagnosis.advice));
  }
  context_.verbose(formatted("{}: sshd turned the login away; trying again", host_.name));
  timer_.start(retry_delay(retries_++), [this] { start_try(false); });
}

void Login::fail(const std::string& reason) {
  tries_.clear();
  timer_.start(Duration(0), [on_failure = callbacks_.on_failure, reason] { on_failure(reason); });
}

}  // namespace ringrun::launcher
