// Fits a line as fit_line does, but outlives its workers. Kill one, and the others go on from the
// last step while it is replaced.
//
//     ringrun -np 4 --min-np 2 build/bin/elastic_fit 3000
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <random>
#include <ringrun/elastic.hpp>
#include <string>
#include <thread>

namespace {

constexpr int kBatchSize = 64;

struct State {
  std::int64_t step = 0;
  std::array<double, 2> line{};  // Slope and intercept.
};

// A failure can leave some ranks a step ahead of others, and newcomers have nothing. So the state
// comes from a rank that has got furthest.
void synchronize(ringrun::Communicator& world, State& state) {
  std::array best{(state.step * world.size()) + world.rank()};
  world.allreduce(best, RINGRUN_MAX);
  State received = state;
  world.broadcast(&received, sizeof received, RINGRUN_UINT8,
                  static_cast<int>(best[0] % world.size()));
  state = received;
  ringrun::committed(world, state.step);
}

// The batch depends only on the step, so the result does not depend on who shares it. Returns
// whether any rank has been asked to rejoin.
bool take_step(ringrun::Communicator& world, State& state) {
  std::mt19937 random(state.step);
  std::normal_distribution<double> normal;
  std::array<double, 3> sums{0, 0, ringrun::resize_pending(world) ? 1.0 : 0.0};
  for (int sample = 0; sample < kBatchSize; ++sample) {
    const double x = normal(random);
    if (sample % world.size() != world.rank()) continue;
    const double error = (state.line[0] * x) + state.line[1] - ((3 * x) - 2);
    sums[0] += error * x;
    sums[1] += error;
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(10));  // A real model takes its time.
  world.allreduce(sums);

  state.line[0] -= 0.5 * sums[0] / kBatchSize;
  state.line[1] -= 0.5 * sums[1] / kBatchSize;
  ringrun::committed(world, ++state.step);
  return sums[2] > 0;
}

// Returns false if the ranks have to rejoin first.
bool train(ringrun::Communicator& world, State& state, std::int64_t steps) try {
  synchronize(world, state);
  std::printf("rank %d of %d at step %jd\n", world.rank(), world.size(), std::intmax_t{state.step});
  std::fflush(stdout);
  while (state.step < steps) {
    if (take_step(world, state)) return false;
  }
  return true;
} catch (const ringrun::Exception& error) {
  if (error.status() == RINGRUN_ABORTED && ringrun::is_elastic(world)) return false;
  ringrun::abandon(world, error.what());
  throw;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::int64_t steps = argc > 1 ? std::stoll(argv[1]) : 100;
  ringrun::Communicator world;
  State state;
  while (!train(world, state, steps)) {
    if (!ringrun::rejoin(world)) return 0;
  }
  if (world.rank() == 0) std::printf("y = %.2f x %+.2f\n", state.line[0], state.line[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "elastic_fit: %s\n", error.what());
  return 1;
}
