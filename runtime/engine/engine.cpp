#include "runtime/engine/engine.hpp"

#include <sched.h>

#include <algorithm>

#include "common/thread.hpp"
#include "runtime/engine/spans.hpp"

namespace ringrun::engine {
namespace {

using runtime::Failure;
using runtime::InvalidArgument;
using Kind = Operation::Kind;

// A communicator has at most one blocking call and one join at a time.
constexpr uint64_t kCallKey = 1;
constexpr uint64_t kJoinKey = 2;
constexpr uint64_t kUnnamedSeed = 3;
// Keeps the serial numbers of blocking calls and joins apart from those of submissions.
constexpr uint64_t kCallSerials = uint64_t{1} << 63;
constexpr uint64_t kJoinSerials = uint64_t{1} << 62;

// The scheduler then lets a submitting thread run on instead of switching to this one, unless a
// core is free. So a burst of submissions is fused without any timer.
void stop_preempting_others() {
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

}  // namespace

Engine::Engine(runtime::Communicator& peers, Executor& device, Watchdog& watchdog,
               size_t fusion_threshold)
    : peers_(peers),
      device_(device),
      watchdog_(watchdog),
      rounds_(peers, device, fusion_threshold) {
  watchdog_.add(*this);
}

Engine::~Engine() {
  watchdog_.remove(*this);
  Lock lock(mutex_);
  if (!in_flight_.empty() || (state_ & kCalling) != 0) {
    const std::string what =
        in_flight_.empty() ? call_name_.load() : in_flight_.begin()->second->label();
    lock.unlock();
    peers_.job()->abort(peers_.job()->rank(), what + " (it was still pending at finalize)");
    lock.lock();
  }
  progress_.wait(lock, [&] { return in_flight_.empty(); });
  stopping_ = true;
  lock.unlock();
  self_.reset();
  // Other threads' calls end with the abort. They leave without the lock, so they cannot notify.
  while ((state_ & kCalling) != 0 || referenced_) sched_yield();
  summons_.notify_one();
  if (worker_.joinable()) worker_.join();
}

void Engine::submit(Operation& operation, const ringrun_request& request, bool at_once) {
  refuse_forked_child();
  if (request.name != nullptr && *request.name != '\0') {
    const std::string_view name = request.name;
    operation.set_name(name);
    operation.key = std::hash<std::string_view>()(name);
  } else {
    // Taken even if the request is refused, or the next would pair with the others' this one.
    const uint64_t number = unnamed_++;
    operation.kind = Kind::kUnnamed;
    operation.set_name(std::to_string(number));
    operation.key = mixed(mixed(0, kUnnamedSeed), number);
  }
  prepare(operation, request);
  if (peers_.track().recorder().is_active()) open_span(peers_.track(), operation);
  enqueue(operation, at_once);
}

void Engine::prepare(Operation& operation, const ringrun_request& request) {
  operation.adopt(request, peers_.group().all);
  if (operation.recipe.memory == RINGRUN_CUDA) operation.attachment = device_.admit(request);
}

void Engine::wait(Operation& operation) {
  refuse_forked_child();
  Lock lock(mutex_);
  ++waiters_;
  bool interrupted = false;
  try {
    see_through(operation, lock);
  } catch (const Interrupted&) {
    interrupted = true;
    peers_.job()->interrupt(operation.label());
    const Uninterruptible since_the_abort_ends_it;
    lock.lock();
    see_through(operation, lock);
  }
  --waiters_;
  find_driver();
  if (interrupted) peers_.job()->monitor().throw_if_aborted();
}

void Engine::see_through(const Operation& operation, Lock& lock) {
  for (bool first = true; !operation.done; first = false) {
    // Rounds may follow each other without a sleep, as they do for a rank that has joined.
    if (!first) {
      lock.unlock();
      check_interrupt();
      lock.lock();
    }
    wait_interruptibly(progress_, lock, [&] { return operation.done || needs_driver(); });
    if (!operation.done) drive(lock);
  }
}

void Engine::deliver(const Operation& operation) {
  if (operation.attachment) device_.deliver(*operation.attachment);
}

void Engine::throw_interruption(std::string_view activity) {
  peers_.job()->interrupt(activity);
  peers_.job()->monitor().throw_if_aborted();
}

uint32_t Engine::join() {
  const Caller caller(*this, "join");
  release(kDirect);
  rounds_.note_join();
  Operation operation{.kind = Kind::kJoin, .key = kJoinKey};
  operation.set_name("join");
  operation.span = peers_.track().open_call("join");
  enqueue(operation, true);
  wait(operation);
  operation.throw_if_failed();
  return rounds_.last_to_join();
}

Engine::Caller::Caller(Engine& engine, const char* name) : engine(engine) {
  engine.refuse_forked_child();
  uint32_t idle = 0;
  direct = engine.state_.compare_exchange_strong(idle, kCalling | kDirect);
  if (!direct && (engine.state_.fetch_or(kCalling) & kCalling) != 0) {
    throw InvalidArgument(
        "another thread is in a call on this communicator; let them take turns, or submit named "
        "operations");
  }
  engine.call_name_.store(name, std::memory_order_relaxed);
  // Only one thread gets here at a time, which spares a locked instruction.
  engine.calls_.store(engine.calls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  engine.watchdog_.rouse();
}

void Engine::release(uint32_t states) {
  if ((state_.fetch_and(~states) & kPending) == 0) return;
  const Lock lock(mutex_);
  find_driver();
}

void Engine::call_in_turn(const char* name, const ringrun_request* equivalent,
                          const std::function<void()>& call, trace::SpanPtr span) {
  release(kDirect);
  Operation operation{.kind = Kind::kCall, .key = kCallKey, .call = &call};
  operation.set_name(name);
  try {
    if (equivalent != nullptr) prepare(operation, *equivalent);
  } catch (const InvalidArgument&) {
    operation.has_recipe = false;
    operation.refusal = std::current_exception();
  }
  operation.form = 0;  // It compares its arguments with the other ranks' itself, too.
  adopt_span(operation, std::move(span));
  enqueue(operation, true);
  wait(operation);
  // Beside ranks that have joined, the call itself was not made, and so could not say why.
  if (operation.refusal && operation.call == nullptr) std::rethrow_exception(operation.refusal);
  operation.throw_if_failed();
  if (operation.call == nullptr) deliver(operation);
}

void Engine::refuse_forked_child() const {
  if (peers_.job()->inherited_by_fork()) {
    throw InvalidArgument("a forked child cannot use its parent's communicator");
  }
}

void Engine::enqueue(Operation& operation, bool at_once) {
  peers_.job()->monitor().throw_if_aborted();
  {
    const Lock lock(mutex_);
    if (!at_once) start_worker();
    if (!in_flight_.emplace(operation.key, &operation).second) {
      throw InvalidArgument("{}: an operation of that name is still pending; wait for it first",
                            operation.label());
    }
    operation.serial = ++submissions_;
    operation.hurried = at_once && operation.call == nullptr;
    fresh_.push_back(&operation);
    if (in_flight_.size() == 1) state_ |= kPending;
    if (std::exchange(listening_, false)) rounds_.interrupt_sleep();
    if (!at_once) find_driver();
  }
  watchdog_.rouse();
}

void Engine::start_worker() {
  if (worker_.joinable()) return;
  worker_ = background_thread([this] {
    stop_preempting_others();
    Lock lock(mutex_);
    while (!stopping_) {
      if (waiters_ == 0 && needs_driver()) {
        drive(lock);
        continue;
      }
      worker_sleeps_ = true;
      summons_.wait(lock, [&] { return !worker_sleeps_ || stopping_; });
    }
  });
}

bool Engine::needs_driver() const {
  return !driving_ && !in_flight_.empty() && (state_ & kDirect) == 0;
}

void Engine::find_driver() {
  if (!needs_driver()) return;
  if (waiters_ > 0) {
    progress_.notify_all();
  } else if (std::exchange(worker_sleeps_, false)) {
    summons_.notify_one();
  }
}

void Engine::drive(Lock& lock) {
  driving_ = true;
  try {
    await_news(lock);
    rounds_.add(fresh_);
    fresh_.clear();
    lock.unlock();
    const std::vector<Operation*> finished = rounds_.run();
    finish_spans(peers_.track(), finished);
    lock.lock();
    for (Operation* operation : finished) finish(*operation);
  } catch (...) {
    if (lock) lock.unlock();
    const Failure failure = rounds_.give_up();
    lock.lock();
    fresh_.clear();
    for (const auto& [key, operation] : std::exchange(in_flight_, {})) {
      operation->fail(failure);
      finish_spans(peers_.track(), {&operation, 1});
      finish(*operation);
    }
  }
  if (in_flight_.empty()) state_ &= ~kPending;
  driving_ = false;
  progress_.notify_all();
}

void Engine::await_news(Lock& lock) {
  for (bool rung = false; rounds_.stuck() && fresh_.empty() && !rung;) {
    listening_ = true;
    lock.unlock();
    rung = rounds_.sleep();
    lock.lock();
    listening_ = false;
  }
}

void Engine::finish(Operation& operation) {
  in_flight_.erase(operation.key);
  // Ranks that joined early have submitted fewer.
  if (operation.kind == Kind::kJoin) unnamed_ = 0;
  operation.done.store(true, std::memory_order_release);  // Its owner may free it from here on.
}

Activity Engine::activity(size_t most) {
  const Lock lock(mutex_);
  Activity activity{
      .turns = rounds_.turns(), .joined = in_flight_.contains(kJoinKey), .stuck = listening_};
  for (const auto& [key, operation] : in_flight_) {
    if (operation->kind == Kind::kNamed || operation->kind == Kind::kUnnamed) {
      activity.oldest.push_back({operation->serial, key});
    }
  }
  auto& oldest = activity.oldest;
  const auto end = oldest.begin() + static_cast<ptrdiff_t>(std::min(most, oldest.size()));
  std::partial_sort(oldest.begin(), end, oldest.end());
  oldest.erase(end, oldest.end());
  if (activity.joined) {
    // Each round makes it a new wait, since a join rightly lasts for as long as the others train.
    oldest.push_back({kJoinSerials | activity.turns, kCallKey});
  } else if ((state_ & kCalling) != 0) {
    oldest.push_back({kCallSerials | calls_, kCallKey});
  }
  return activity;
}

std::string Engine::label(uint64_t key) {
  if (key == kCallKey) return (state_ & kCalling) != 0 ? call_name_.load() : "";
  const Lock lock(mutex_);
  const auto found = in_flight_.find(key);
  return found == in_flight_.end() ? "" : found->second->label();
}

}  // namespace ringrun::engine
