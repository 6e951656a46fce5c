// The fault campaign's program. It checks every sum, and notes what it does in the file "journal",
// which no fault cuts off as it may the output. It ends once the file "go" exists and the job has
// at least as many ranks as that file says.
//
//     campaign_worker [daemon]
//
// With "daemon", it leaves a child in a session of its own, which ignores SIGTERM.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <ringrun/elastic.hpp>
#include <string_view>
#include <vector>

namespace {

constexpr useconds_t kStepMicroseconds = 15'000;
constexpr useconds_t kSaveMicroseconds = 50'000;
constexpr int64_t kBatchSize = 12;

using State = std::array<int64_t, 2>;  // The step, and the sum of all samples so far.

void note(const char* event, const ringrun::Communicator* world = nullptr, int64_t step = 0) {
  static const int journal = ::open("journal", O_WRONLY | O_APPEND | O_CLOEXEC);
  std::array<char, 64> host{};
  ::gethostname(host.data(), host.size() - 1);
  ::dprintf(journal, "%s %d %s %d %d %jd\n", event, ::getpid(), host.data(),
            world != nullptr ? world->rank() : 0, world != nullptr ? world->size() : 0,
            intmax_t{step});
}

void leave_daemon() {
  if (::fork() != 0) return;
  ::setsid();
  std::signal(SIGTERM, SIG_IGN);
  ::execlp("sleep", "sleep", "1000", nullptr);
  ::_exit(1);
}

bool may_end(int size) {
  int least = 0;
  return std::ifstream("go") >> least && size >= least;
}

void synchronize(ringrun::Communicator& world, State& state) {
  std::array best{(state[0] * world.size()) + world.rank()};
  world.allreduce(best, RINGRUN_MAX);
  State received = state;
  world.broadcast(received, static_cast<int>(best[0] % world.size()));
  state = received;
}

// Most are tiny, but some take the algorithms for long messages.
void check_a_sum(ringrun::Communicator& world, int64_t step) {
  std::vector<int64_t> values(step % 8 == 1 ? 40'000 : 5);
  const int64_t size = world.size();
  int64_t factor = step;
  for (int64_t& value : values) value = ++factor * (world.rank() + 1);
  world.allreduce(values);
  factor = step;
  for (const int64_t value : values) {
    if (value != ++factor * size * (size + 1) / 2) return note("wrong", &world, step);
  }
}

// Returns false if the ranks have to rejoin first.
bool train(ringrun::Communicator& world, State& state) {
  synchronize(world, state);
  ringrun::committed(world, state[0]);
  note("joined", &world, state[0]);
  for (;;) {
    // One rank is late, so that a fault finds the others inside a collective.
    if (state[0] % world.size() == world.rank()) ::usleep(kStepMicroseconds);
    check_a_sum(world, state[0]);
    std::array<int64_t, 3> sums{0, ringrun::resize_pending(world) ? 1 : 0,
                                may_end(world.size()) ? 1 : 0};
    for (int64_t sample = world.rank(); sample < kBatchSize; sample += world.size()) {
      sums[0] += (state[0] * kBatchSize) + sample;
    }
    world.allreduce(sums);
    state = {state[0] + 1, state[1] + sums[0]};
    ringrun::committed(world, state[0]);
    const int64_t samples = state[0] * kBatchSize;
    note(state[1] == samples * (samples - 1) / 2 ? "commit" : "wrong", &world, state[0]);
    // Long, so that the logs soon need another block of their disk.
    std::printf("step %500jd\n", intmax_t{state[0]});
    if (sums[1] + sums[2] > 0) return sums[2] > 0;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  note("start");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (argc > 1 && std::string_view(argv[1]) == "daemon") leave_daemon();
  ringrun::Communicator world;
  State state{};
  for (;;) {
    try {
      if (train(world, state)) break;
    } catch (const ringrun::Exception& error) {
      if (error.status() != RINGRUN_ABORTED || !ringrun::is_elastic(world)) throw;
    }
    if (!ringrun::rejoin(world)) return 0;
  }
  note("done", &world, state[0]);
  ::usleep(kSaveMicroseconds);
  note("saved", &world, state[0]);
  return 0;
} catch (const ringrun::Exception& error) {
  std::fprintf(stderr, "status %d: %s\n", error.status(), error.what());
  return 1;
}
