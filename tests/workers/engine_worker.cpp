// One rank of the engine's end-to-end tests: engine_worker SCENARIO [MILLISECONDS]
//
// It prints what it saw, and exits with the status of a call that failed.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <map>
#include <ringrun/engine.hpp>
#include <string>
#include <vector>

#include "tests/workers/report.hpp"

namespace {

using ringrun::Communicator;
using ringrun::workers::say;
using ringrun::workers::say_failure;
using ringrun::workers::usage;

// Named sums of ones.
class Sums {
  std::vector<float> expected_;
  std::deque<std::vector<float>> values_;

 public:
  Sums(Communicator& world, const std::string& prefix, size_t sums, size_t elements = 100)
      : expected_(elements, static_cast<float>(world.size())) {
    for (size_t index = 0; index < sums; ++index) {
      std::vector<float>& values = values_.emplace_back(elements, 1);
      handles.push_back(
          submit(world, {.name = prefix + std::to_string(index)}, ringrun::Tensor(values, values)));
    }
  }

  void verify() {
    for (ringrun::Handle& handle : handles) handle.wait();
    for (const std::vector<float>& values : values_) {
      if (values != expected_) std::abort();
    }
  }

  std::vector<ringrun::Handle> handles;  // Last, so that they end before the values do.
};

void pause_rank_1(const Communicator& world, unsigned milliseconds) {
  if (world.rank() == 1) usleep(milliseconds * 1000);
}

// Rank 1 has not made a single call yet.
void late_for_call(Communicator& world, unsigned milliseconds) {
  pause_rank_1(world, milliseconds);
  world.barrier();
  say("done");
}

void late_for_names(Communicator& world, unsigned milliseconds) {
  Sums(world, "grad", 3).verify();
  say("running");
  pause_rank_1(world, milliseconds);
  Sums(world, "grad", 3).verify();
  say("done");
}

void crossed_names(Communicator& world, unsigned /*unused*/) {
  Sums(world, world.rank() == 1 ? "typo" : "grad", 1).verify();
}

void join_early(Communicator& world, unsigned milliseconds) {
  pause_rank_1(world, milliseconds);
  say(std::to_string(world.join()));
}

// Rank 1 trains on, with a step every 100 ms.
void join_beside_training(Communicator& world, unsigned milliseconds) {
  for (unsigned step = 0; world.rank() == 1 && step < milliseconds / 100; ++step) {
    pause_rank_1(world, 100);
    world.barrier();
  }
  world.join();
}

// Prints how often the process woke, and its milliseconds of processor time, while it was idle,
// while it waited for rank 1, and while all ranks waited for different operations.
void sleepy(Communicator& world, unsigned milliseconds) {
  const auto measure = [&](const auto& action) {
    world.barrier();
    const clock_t start = clock();
    const long wakes = usage().ru_nvcsw;
    action();
    say(std::to_string(usage().ru_nvcsw - wakes) + " " +
        std::to_string((clock() - start) * 1000 / CLOCKS_PER_SEC));
  };
  const auto cross = [&](unsigned pause) {
    Sums first(world, world.rank() == 1 ? "a" : "b", 1);
    usleep(pause * 1000);
    Sums(world, world.rank() == 1 ? "b" : "a", 1).verify();
  };
  cross(20);
  measure([&] { usleep(milliseconds * 1000); });
  measure([&] {
    pause_rank_1(world, milliseconds);
    Sums(world, "a", 1).verify();
  });
  measure([&] { cross(milliseconds); });
}

// Nothing that is submitted can match. It outlives the launcher's TERM, to show each status.
void pending(Communicator& world, unsigned /*unused*/) {
  std::signal(SIGTERM, SIG_IGN);
  world.barrier();
  Sums sums(world, "of rank " + std::to_string(world.rank()) + ": ", 3);
  say("pending");
  for (ringrun::Handle& handle : sums.handles) say_failure([&] { handle.wait(); });
}

// A child, such as a data loader, inherits a pending operation, and exits through every destructor.
void fork_child(Communicator& world, unsigned /*unused*/) {
  Sums own(world, "of rank " + std::to_string(world.rank()), 1);
  if (fork() == 0) {
    say_failure([&] { Sums(world, "child", 1); });
    say_failure([&] { own.verify(); });
    return;
  }
  int status = 0;
  wait(&status);
  world.barrier();
  for (int rank = 0; rank < world.size(); ++rank) {
    if (rank != world.rank()) Sums(world, "of rank " + std::to_string(rank), 1).verify();
  }
  own.verify();
  say("child's status " + std::to_string(status));
}

// A child that has left its parent's job fuses on a communicator of its own.
void child_alone(Communicator& world, unsigned /*unused*/) {
  const auto fuse = [](Communicator& comm) {
    std::vector<float> values{1};
    const ringrun::Tensor tensor(values);
    ringrun::Handle sums = submit(comm, {}, std::vector{tensor, tensor});
    say(std::to_string(sums.output<float>(1)[0]));
  };
  fuse(world);
  if (fork() == 0) {
    clearenv();
    Communicator own;
    return fuse(own);
  }
  wait(nullptr);
}

// Averages the largest float16 in a blocking call and in a fused group, and prints the bits.
void largest_halves(Communicator& world, unsigned /*unused*/) {
  std::array<uint16_t, 3> halves{0x7bff, 0x7bff, 0x7bff};
  world.allreduce(halves.data(), halves.data(), 1, RINGRUN_FLOAT16, RINGRUN_AVERAGE);
  const std::array<ringrun_tensor, 2> group{
      {{&halves[1], &halves[1], RINGRUN_FLOAT16}, {&halves[2], &halves[2], RINGRUN_FLOAT16}}};
  submit(world, {.op = RINGRUN_AVERAGE}, group).wait();
  for (const uint16_t half : halves) say(std::to_string(half));
}

// Prints by how many KiB fusing 64 MiB of small tensors grew the process, beyond the tensors.
void memory(Communicator& world, unsigned /*unused*/) {
  constexpr long kKiB = 64 << 10;
  const long before = usage().ru_maxrss;
  Sums(world, "grad", kKiB / 16, 4096).verify();
  say(std::to_string(usage().ru_maxrss - before - kKiB));
}

// Prints by how many KiB standing in for a tensor of 64 MiB grew the process.
void joined_memory(Communicator& world, unsigned /*unused*/) {
  const long before = usage().ru_maxrss;
  std::vector<float> tensor(world.rank() == 0 ? 16 << 20 : 0);
  if (world.rank() == 0) world.allreduce(tensor);
  world.join();
  if (world.rank() != 0) say(std::to_string(usage().ru_maxrss - before));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Communicator&, unsigned)> scenarios{
      {"late-for-call", late_for_call},
      {"late-for-names", late_for_names},
      {"crossed-names", crossed_names},
      {"join-early", join_early},
      {"join-beside-training", join_beside_training},
      {"child-alone", child_alone},
      {"joined-memory", joined_memory},
      {"sleepy", sleepy},
      {"pending", pending},
      {"fork", fork_child},
      {"memory", memory},
      {"largest-halves", largest_halves}};
  Communicator world;
  scenarios.at(argc > 1 ? argv[1] : "")(world, argc > 2 ? std::stoul(argv[2]) : 0);
  return 0;
} catch (const ringrun::Exception& error) {
  say(error.what());
  return error.status();
}
