// What a timeline costs each operation, and whether its spans agree with a timer around the call.
// Run by scripts/bench: timeline_bench FILE
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <ringrun/engine.hpp>
#include <ringrun/trace.hpp>
#include <string>
#include <vector>

namespace {

using ringrun::Communicator;
using Call = std::function<void()>;

double microseconds(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Off and on take turns. The bursts are short enough for the collector to take every event.
void compare(Communicator& world, const char* title, int repeats, const Call& call) {
  constexpr int kTurns = 21;
  const auto burst = [&] {
    world.barrier();
    const double total = microseconds([&] {
      for (int repeat = 0; repeat < repeats; ++repeat) call();
    });
    return total / repeats;
  };
  std::vector<double> off;
  std::vector<double> on;
  for (int turn = 0; turn < kTurns; ++turn) {
    off.push_back(burst());
    start_timeline(world, "/dev/null");
    on.push_back(burst());
    stop_timeline(world);
  }
  if (world.rank() == 0) std::printf("cost\t%s\t%f\t%f\n", title, median(off), median(on));
}

void measure_costs(Communicator& world) {
  std::vector<float> one(2);
  compare(world, "a blocking allreduce of 8 B", 2000, [&] { world.allreduce(one); });

  std::vector<std::vector<float>> tensors(400, std::vector<float>(256));
  std::vector<std::string> names(tensors.size());
  for (size_t index = 0; index < names.size(); ++index) names[index] = std::to_string(index);
  compare(world, "400 named allreduces of 1 KiB", 10, [&] {
    std::vector<ringrun::Handle> handles;
    handles.reserve(tensors.size());
    for (size_t index = 0; index < tensors.size(); ++index) {
      handles.push_back(
          submit(world, {.name = names[index]}, ringrun::Tensor(tensors[index], tensors[index])));
    }
    for (ringrun::Handle& handle : handles) handle.wait();
  });
}

// The timeline's operations are these calls, in this order.
void time_calls(Communicator& world, const char* path) {
  constexpr int kRepeats = 50;
  std::vector<std::pair<const char*, double>> times;
  start_timeline(world, path);
  for (const size_t count : {size_t{2} << 20, size_t{8} << 20}) {
    std::vector<float> values(count);
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      times.emplace_back("blocking", microseconds([&] { world.allreduce(values); }));
      times.emplace_back("submit and wait", microseconds([&] {
                           submit(world, {.name = "w"}, ringrun::Tensor(values, values)).wait();
                         }));
    }
  }
  stop_timeline(world);
  for (const auto& [way, time] : times) std::printf("timer\t%s\t%f\n", way, time);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: timeline_bench FILE");
  Communicator world;
  measure_costs(world);
  time_calls(world, argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
