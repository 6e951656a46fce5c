#include "runtime/trace/tracer.hpp"

#include <unistd.h>

#include <cstdlib>

#include "common/environment.hpp"
#include "common/interrupt.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"

namespace ringrun::trace {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kTickWhileRecording = 100ms;
constexpr Clock::duration kTickOtherwise = 1s;
// A rank that leaves may be failing, and its exit is what the launcher waits for.
constexpr auto kTimeToSend = 2s;
constexpr auto kTimeToConfirm = 250ms;
// Without a launcher, the exit also ends the collector.
constexpr auto kTimeToConfirmAlone = 5s;

constexpr double kMebibyte = 1 << 20;
constexpr double kDefaultLimitInMebibytes = 1024;
constexpr size_t kLongestStacks = 64 << 10;

std::atomic<const char* (*)()> stack_provider = nullptr;

// The tracers that have a link, with the process that opened it. Never destroyed.
struct OpenTracers {
  std::mutex mutex;
  std::map<Tracer*, pid_t> all;
  std::atomic<pid_t> latest_process = 0;
};

OpenTracers& open_tracers() {
  static auto* tracers = new OpenTracers;
  return *tracers;
}

uint64_t size_limit() {
  const double limit =
      number_setting<double>(current_environment(), "RINGRUN_TIMELINE_MAX_MB",
                             kDefaultLimitInMebibytes, "a number of MiB, or 0 for no limit");
  const double bytes = limit * kMebibyte;
  return limit == 0 || bytes >= 0x1p63 ? UINT64_MAX : static_cast<uint64_t>(bytes);
}

}  // namespace

void set_stack_provider(const char* (*provider)()) { stack_provider = provider; }

Tracer::~Tracer() {
  if (!is_open_) return;
  {
    const std::scoped_lock lock(open_tracers().mutex);
    open_tracers().all.erase(this);
  }
  say_goodbye();
  uplink_.close();
}

void Tracer::on_joined(uint32_t round) {
  std::unique_lock lock(mutex_);
  round_ = round;
  if (!is_summoned_) return;
  lock.unlock();
  on_summon();
}

// A rank that cannot start a thread is reported as silent, rather than made to fail.
void Tracer::on_summon() try { open_link(); } catch (const std::exception& error) {
  on_end(error.what());
}

void Tracer::start_timeline(const std::string& path, bool mark_cycles) {
  const collector::StartTimeline start{0, path, size_limit(), mark_cycles};
  open_link();
  const std::string error = await(post(start));
  if (!error.empty()) throw Error("{}", error);
}

void Tracer::stop_timeline() {
  {
    const std::scoped_lock lock(mutex_);
    if (!is_open_) return;
  }
  await(post(collector::StopTimeline{}));  // With the collector gone, it has stopped as well.
}

void Tracer::start_configured_timeline() {
  const std::optional<std::string> path = variable(collector::kTimelineVariable);
  if (!path || *path == collector::kDynamicTimeline) return;
  start_timeline(*path, is_enabled(current_environment(), "HOROVOD_TIMELINE_MARK_CYCLES"));
}

void Tracer::set_witness(Witness witness) {
  const std::scoped_lock lock(witness_mutex_);
  witness_ = std::move(witness);
}

void Tracer::report_stall(Clock::duration patience) {
  on_summon();
  await(post(collector::Stalled{}), Clock::now() + patience);
}

void Tracer::say_goodbye_at_exit() {
  OpenTracers& tracers = open_tracers();
  // In a forked child, the lock may be held for good.
  if (tracers.latest_process != ::getpid()) return;
  const std::scoped_lock lock(tracers.mutex);
  for (const auto& [tracer, process] : tracers.all) {
    if (process == ::getpid()) tracer->say_goodbye();
  }
}

void Tracer::open_link() {
  {
    const std::scoped_lock lock(mutex_);
    is_summoned_ = true;
    if (is_open_ || (ticket_ && !round_)) return;
    uplink_.open(ticket_, round_.value_or(0));
    is_open_ = true;
  }
  OpenTracers& tracers = open_tracers();
  [[maybe_unused]] static const int registered = std::atexit(say_goodbye_at_exit);
  const std::scoped_lock lock(tracers.mutex);
  tracers.latest_process = tracers.all[this] = ::getpid();
}

template <class Request>
uint32_t Tracer::post(Request request) {
  const std::scoped_lock lock(mutex_);
  request.request = ++requests_;
  errors_[request.request];
  uplink_.send(request);
  return request.request;
}

// Returns the collector's error, or "".
std::string Tracer::await(uint32_t request, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  const auto is_settled = [&] { return errors_.at(request) || end_reason_; };
  if (deadline == kNoDeadline) {
    wait_interruptibly(answered_, lock, is_settled);
  } else {
    answered_.wait_until(lock, deadline, is_settled);
  }
  return errors_.extract(request).mapped().value_or(
      formatted("the launcher or rank 0, which writes the timeline, cannot be reached: {}",
                end_reason_.value_or("no answer")));
}

void Tracer::say_goodbye() {
  // A static communicator may be destroyed after the exit handler has run.
  if (has_said_goodbye_.exchange(true)) return;
  recorder_.catch_up();
  send_traffic();
  const uint32_t request = post(collector::Goodbye{});
  uplink_.wait_until_sent(Clock::now() + kTimeToSend);
  await(request, Clock::now() + (ticket_ ? kTimeToConfirm : kTimeToConfirmAlone));
}

void Tracer::send_traffic() {
  const std::scoped_lock lock(mutex_);
  collector::Traffic traffic = meter_.read();
  if (traffic == reported_) return;
  uplink_.send(traffic);
  reported_ = std::move(traffic);
}

void Tracer::on_message(const collector::ToRank& message) {
  if (const auto* order = std::get_if<collector::Record>(&message)) return follow(*order);
  if (const auto* inquire = std::get_if<collector::Inquire>(&message)) return answer(*inquire);
  const auto& done = std::get<collector::Done>(message);
  const std::scoped_lock lock(mutex_);
  if (const auto found = errors_.find(done.request); found != errors_.end()) {
    found->second = done.error;
  }
  answered_.notify_all();
}

Clock::duration Tracer::on_tick() {
  recorder_.catch_up();
  send_traffic();
  return recorder_.is_recording() ? kTickWhileRecording : kTickOtherwise;
}

void Tracer::on_end(const std::string& reason) {
  recorder_.stop();
  const std::scoped_lock lock(mutex_);
  end_reason_ = reason;
  answered_.notify_all();
}

void Tracer::follow(collector::Record order) {
  recorder_.stop();
  send_traffic();
  recorder_.follow(order);
}

void Tracer::answer(collector::Inquire inquire) {
  collector::State state{inquire.inquiry};
  {
    const std::scoped_lock lock(witness_mutex_);
    if (witness_) state.sets = witness_();
  }
  if (const auto provider = stack_provider.load()) {
    const char* stacks = provider();
    state.stacks = std::string_view(stacks == nullptr ? "" : stacks).substr(0, kLongestStacks);
  }
  uplink_.send(state);
}

}  // namespace ringrun::trace
