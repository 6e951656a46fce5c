#include "common/io/loop.hpp"

#include <pthread.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace ringrun::io {

namespace asio = boost::asio;
using boost::system::error_code;

Loop::Loop() : context_(std::make_unique<asio::io_context>(1)) {}

Loop::~Loop() = default;

void Loop::run() {
  auto keep_running = asio::make_work_guard(*context_);
  context_->run();
  keep_running.reset();  // First, since the end of all work stops the context again.
  context_->restart();
}

void Loop::stop() { context_->stop(); }

void Loop::post(Callback callback) { asio::post(*context_, std::move(callback)); }

struct Timer::State {
  explicit State(Loop& loop) : timer(loop.context()) {}

  asio::steady_timer timer;
  Callback callback;
  // A wait that has already expired cannot be cancelled, so each one checks that it is the latest.
  uint64_t latest_wait = 0;
};

Timer::Timer(Loop& loop) : state_(std::make_shared<State>(loop)) {}

Timer::~Timer() { cancel(); }

void Timer::start(Clock::duration delay, Callback callback) {
  state_->callback = std::move(callback);
  state_->timer.expires_after(delay);
  state_->timer.async_wait([state = state_, wait = ++state_->latest_wait](error_code) {
    if (wait == state->latest_wait) std::exchange(state->callback, nullptr)();
  });
}

void Timer::cancel() {
  ++state_->latest_wait;
  state_->callback = nullptr;
  state_->timer.cancel();
}

bool Timer::pending() const { return state_->callback != nullptr; }

struct SignalWatch::State : std::enable_shared_from_this<State> {
  State(Loop& loop, std::function<void(int)> callback)
      : signals(loop.context()), on_signal(std::move(callback)) {}

  void wait() {
    signals.async_wait([self = shared_from_this()](error_code error, int signal) {
      if (error || self->closed) return;
      self->wait();
      self->on_signal(signal);
    });
  }

  asio::signal_set signals;
  std::function<void(int)> on_signal;
  bool closed = false;
};

SignalWatch::SignalWatch(Loop& loop, const std::vector<int>& signals,
                         std::function<void(int)> on_signal)
    : state_(std::make_shared<State>(loop, std::move(on_signal))) {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : signals) {
    state_->signals.add(signal);
    sigaddset(&watched, signal);
  }
  // A process inherits its parent's mask.
  pthread_sigmask(SIG_UNBLOCK, &watched, nullptr);
  state_->wait();
}

SignalWatch::~SignalWatch() {
  state_->closed = true;
  error_code ignored;
  state_->signals.cancel(ignored);
}

}  // namespace ringrun::io
