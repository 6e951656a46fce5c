// Takes a whole job, from the first login to the teardown after a failure, through the launcher's
// state machine and rendezvous registry, with simulated hosts of eight ranks and no I/O:
//
//     scale_bench HOSTS
#include <csignal>
#include <string>

#include "tests/unit/launcher/simulation.hpp"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto hosts = static_cast<uint32_t>(std::stoul(argv[1]));
  ringrun::launcher::Simulation simulation(hosts, 8);
  simulation.start();
  simulation.meet();
  simulation.advance(std::chrono::minutes(1));
  simulation.exit(hosts, {.code = 7});
  simulation.finish({.signal = SIGTERM});
  return simulation.job.is_over() && simulation.job.outcome().status() == 7 ? 0 : 1;
}
