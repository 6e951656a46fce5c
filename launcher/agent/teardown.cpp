#include "launcher/agent/teardown.hpp"

#include <csignal>

#include "common/format.hpp"
#include "common/phrases.hpp"
#include "launcher/agent/process_tree.hpp"

namespace ringrun::launcher {
namespace {

// After a clean end, a helper such as `tee` gets this long to finish by itself.
constexpr Clock::duration kLingerTime = std::chrono::seconds(1);
// A process can fork between being listed and being killed.
constexpr Duration kKillRepeatTime{50};

}  // namespace

Teardown::Teardown(io::Loop& loop, const std::set<pid_t>& running_workers, Duration grace_period,
                   std::function<void(FromAgent)> report)
    : running_workers_(running_workers),
      grace_period_(grace_period),
      report_(std::move(report)),
      sweep_timer_(loop),
      kill_timer_(loop) {}

void Teardown::stop(int signal) {
  const bool is_first = !stop_signal_;
  if (is_first) stop_signal_ = signal;
  if (signal == SIGKILL) return kill_in(Duration(0));
  if (!is_first) return;
  // The ID of a worker that has been reaped may belong to a stranger by now.
  signalled_groups_ = running_workers_;
  for (const pid_t group : signalled_groups_) {
    ::kill(-group, signal);
    ::kill(-group, SIGCONT);
  }
  kill_in(grace_period_);
  if (sweep_timer_.pending()) sweep();
}

// The workers' own groups have had their signal. The rest get theirs only now, since a worker may
// need them while it saves.
void Teardown::sweep() {
  const auto patience = std::max(kLingerTime, patient_until_ - Clock::now());
  sweep_timer_.start(stop_signal_ ? Duration(0) : patience, [this] {
    if (stop_signal_ == 0) return;
    const bool was_stopping = stop_signal_.has_value();
    stop(SIGTERM);
    const std::vector<std::string> names = signal_descendants(SIGTERM, signalled_groups_);
    if (!was_stopping && !names.empty()) {
      report_(Notice{formatted("ending what the ranks left running: {}", abridged(names))});
    }
  });
}

void Teardown::pause(bool paused) {
  if (paused && kill_timer_.pending()) {
    grace_left_ = kill_at_ - Clock::now();
    kill_timer_.cancel();
  } else if (!paused && grace_left_) {
    kill_in(*std::exchange(grace_left_, std::nullopt));
  }
}

void Teardown::kill_in(Clock::duration delay) {
  kill_at_ = Clock::now() + delay;
  kill_timer_.start(delay, [this] {
    signal_descendants(SIGKILL);
    kill_in(kKillRepeatTime);
  });
}

}  // namespace ringrun::launcher
