// Repeats a collective and checks its results until it is stopped:
//
//     collective_loop COLLECTIVE BYTES [shared]
//     collective_loop barrier
#include <csignal>
#include <cstdio>

#include "cmd/bench/cpu_backend.hpp"

int main(int argc, char** argv) try {
  namespace bench = ringrun::bench;
  // It outlives the launcher's TERM, to show what the runtime reports.
  std::signal(SIGTERM, SIG_IGN);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  ringrun::Communicator world;
  while (argv[1] == std::string_view("barrier")) {
    for (int call = 0; call < 1000; ++call) world.barrier();
    std::puts("right");
  }
  bench::CpuBackend backend(world, argc > 3);
  const bench::Collective collective = bench::collective_named(argv[1]);
  const size_t count =
      bench::count_for(collective, RINGRUN_FLOAT32, std::stoul(argv[2]), world.size());
  const bool in_place = collective == bench::Collective::kBroadcast;
  while (measure(backend, {collective, RINGRUN_FLOAT32, count, in_place}).wrong == 0)
    std::puts("right");
  return 1;
} catch (const ringrun::Exception& error) {
  std::puts(error.what());
  return error.status();
}
