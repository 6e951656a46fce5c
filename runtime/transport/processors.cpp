#include "runtime/transport/processors.hpp"

namespace ringrun::runtime {

void Processors::add_own() {
  cpu_set_t own;
  // This fails only where there are more processors than the set holds.
  const bool known = sched_getaffinity(0, sizeof(own), &own) == 0;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if ((!known || CPU_ISSET(cpu, &own)) && !usable_[cpu].exchange(true)) ++count_;
  }
}

void Processors::spread_out(uint32_t members, int& last_processor) {
  const int current = sched_getcpu();
  if (current == last_processor || current < 0 || current >= CPU_SETSIZE) return;
  const size_t share = divide_up(members, count_);
  const auto rent = [&](int cpu) {
    if (tenants_[cpu]++ < share) return true;
    --tenants_[cpu];
    return false;
  };
  if (last_processor >= 0) --tenants_[last_processor];
  last_processor = current;

  cpu_set_t own;
  if (tenants_[current]++ < share || sched_getaffinity(0, sizeof(own), &own) != 0) return;
  for (int distance = 1; distance < CPU_SETSIZE; ++distance) {
    const int cpu = (current + distance) % CPU_SETSIZE;
    if (!CPU_ISSET(cpu, &own) || !rent(cpu)) continue;
    --tenants_[current];
    cpu_set_t only{};
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof(only), &only);
    sched_setaffinity(0, sizeof(own), &own);
    last_processor = cpu;
    return;
  }
}

}  // namespace ringrun::runtime
