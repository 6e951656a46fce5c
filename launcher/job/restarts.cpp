#include "launcher/job/restarts.hpp"

#include <algorithm>
#include <numeric>

#include "common/format.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestDelay = 60s;
// After an attempt this long, a failure is a new one and not the last one again.
constexpr Duration kHealthyRunTime = 10min;

}  // namespace

Restarts::Restarts(const Plan& plan, Fleet& fleet)
    : plan_(plan), fleet_(fleet), lineup_(plan.hosts.size()) {
  std::iota(lineup_.begin(), lineup_.end(), 0);
}

std::optional<std::string> Restarts::objection_to(const Cause& cause) const {
  const Options& options = plan_.options;
  const bool is_rank = cause.kind == Cause::Kind::kRank;
  if (!is_rank && cause.kind != Cause::Kind::kLostHost) return "";
  if (is_rank && options.fatal_statuses.contains(cause.status)) {
    return formatted("status {} is listed in --fatal-statuses", cause.status);
  }
  if (is_rank && (cause.status == kNotExecutableStatus || cause.status == kNotFoundStatus)) {
    return formatted("status {} means that a program could not be run", cause.status);
  }
  if (count_ < options.max_restarts) return std::nullopt;
  return formatted("--max-restarts {} is used up", options.max_restarts);
}

Duration Restarts::back_off(Duration run_time) {
  const Duration first = plan_.options.restart_delay;
  ++count_;
  delay_ =
      run_time >= kHealthyRunTime ? first : std::max(first, std::min(2 * delay_, kLongestDelay));
  return delay_;
}

uint32_t Restarts::slots_of(HostIndex host) const {
  const Slots& slots = plan_.hosts[host].slots;
  return slots.per_gpu && gpus_.contains(host) ? gpus_.at(host) : slots.count;
}

bool Restarts::replace(HostIndex host, size_t rank_count) {
  size_t slots = 0;
  for (const HostIndex other : lineup_) slots += other == host ? 0 : slots_of(other);
  size_t spares = used_spares_;
  for (; slots < rank_count && spares < plan_.spares.size(); ++spares) {
    // Until it has counted its GPUs, a spare is presumed to be like the host that it replaces.
    const Slots& more = plan_.spares[spares].slots;
    slots += more.per_gpu ? slots_of(host) : more.count;
  }
  if (slots < rank_count) return false;

  auto place = lineup_.erase(std::find(lineup_.begin(), lineup_.end(), host));
  for (; used_spares_ < spares; ++used_spares_) {
    const HostIndex spare = fleet_.enlist(plan_.spares[used_spares_]);
    gpus_[spare] = slots_of(host);
    place = std::next(lineup_.insert(place, spare));
  }
  return true;
}

}  // namespace ringrun::launcher
