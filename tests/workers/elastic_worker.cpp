// Counts samples, a batch a step, until the file "go" exists, and rejoins whenever it must.
//
//     elastic_worker [stuck | abandon | sets]
//
// "stuck" never raises its commit number, "abandon" has rank 1 give up, and "sets" keeps a process
// set of every generation.
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <ringrun/elastic.hpp>
#include <string_view>
#include <vector>

namespace {

constexpr int64_t kBatchSize = 12;

using State = std::array<int64_t, 2>;  // The step, and the sum of all samples so far.

// Returns when its first collective had ended.
double synchronize(ringrun::Communicator& world, State& state) {
  std::array best{(state[0] * world.size()) + world.rank()};
  world.allreduce(best, RINGRUN_MAX);
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  State received = state;
  world.broadcast(received, static_cast<int>(best[0] % world.size()));
  state = received;
  return now.count();
}

// Returns false if the ranks have to rejoin first.
bool train(ringrun::Communicator& world, State& state, bool is_stuck) {
  const double joined_at = synchronize(world, state);
  ringrun::committed(world, is_stuck ? 0 : state[0]);
  for (const int64_t first = state[0];; ::usleep(2000)) {
    std::array<int64_t, 3> sums{0, ringrun::resize_pending(world) ? 1 : 0,
                                ::access("go", F_OK) == 0 ? 1 : 0};
    for (int64_t sample = world.rank(); sample < kBatchSize; sample += world.size()) {
      sums[0] += (state[0] * kBatchSize) + sample;
    }
    world.allreduce(sums);
    state = {state[0] + 1, state[1] + sums[0]};
    ringrun::committed(world, is_stuck ? 0 : state[0]);
    // Whoever reads the line knows that this generation has made progress.
    if (state[0] == first + 1) {
      std::printf("joined rank=%d size=%d local=%d step=%jd pid=%d time=%.6f\n", world.rank(),
                  world.size(), world.local_rank(), intmax_t{first}, ::getpid(), joined_at);
    }
    if (sums[1] + sums[2] > 0) return sums[2] > 0;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  ringrun::Communicator world;
  if (mode == "abandon" && world.rank() == 1) {
    ringrun::abandon(world, "the shapes differ");
    std::fputs("my last words\n", stderr);
    return 9;
  }
  std::vector<std::optional<ringrun::Communicator>> sets;
  State state{};
  for (;;) {
    try {
      if (mode == "sets") sets.push_back(world.add_process_set(std::array{0}));
      if (train(world, state, mode == "stuck")) break;
    } catch (const ringrun::Exception& error) {
      if (error.status() != RINGRUN_ABORTED || !ringrun::is_elastic(world)) throw;
    }
    if (!ringrun::rejoin(world)) {
      std::puts("dismissed");
      return 0;
    }
  }
  const int64_t samples = state[0] * kBatchSize;
  std::puts(state[1] == samples * (samples - 1) / 2 ? "counted each once" : "miscounted");
  return 0;
} catch (const ringrun::Exception& error) {
  std::fprintf(stderr, "status %d: %s\n", error.status(), error.what());
  return 1;
}
