// Times many small named tensors beside one allreduce of their total size:
//
//     ringrun -np 2 engine_bench TENSORS
//
// The contenders take turns. Every step writes new inputs and checks every output. Each line has a
// contender's median microseconds, a tab and its title.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <ringrun/engine.hpp>
#include <string>
#include <vector>

namespace {

using ringrun::Communicator;
using Arrays = std::vector<std::vector<float>>;

constexpr size_t kElements = 1024;
constexpr int kRounds = 9;
constexpr int kStepsPerRound = 15;
constexpr int kCallsPerStep = 1000;

struct Contender {
  const char* title;
  Arrays& arrays;
  std::function<void()> run;
  std::vector<double> microseconds{};
};

// The mean time of a step on the slowest rank.
double time_round(Communicator& world, const Contender& contender) {
  std::chrono::duration<double, std::micro> total{};
  for (int step = 0; step < kStepsPerRound; ++step) {
    const auto value_of = [&](size_t array) { return static_cast<float>(array + step); };
    Arrays& arrays = contender.arrays;
    for (size_t index = 0; index < arrays.size(); ++index) {
      std::fill(arrays[index].begin(), arrays[index].end(), value_of(index) + 2 * world.rank());
    }
    world.barrier();
    const auto start = std::chrono::steady_clock::now();
    contender.run();
    total += std::chrono::steady_clock::now() - start;
    for (size_t index = 0; index < arrays.size(); ++index) {
      const auto right = std::count(arrays[index].begin(), arrays[index].end(),
                                    value_of(index) + world.size() - 1);
      if (right != std::ssize(arrays[index])) throw std::runtime_error("a result is wrong");
    }
  }
  std::vector<double> mean{total.count() / kStepsPerRound};
  world.allreduce(mean, RINGRUN_MAX);
  return mean[0];
}

void compare(Communicator& world, std::vector<Contender> contenders) {
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& each : contenders) each.microseconds.push_back(time_round(world, each));
  }
  if (world.rank() != 0) return;
  for (Contender& each : contenders) {
    std::sort(each.microseconds.begin(), each.microseconds.end());
    std::printf("%f\t%s\n", each.microseconds[kRounds / 2], each.title);
  }
}

ringrun_tensor in_place(std::vector<float>& values, const size_t& count) {
  return {values.data(), values.data(), RINGRUN_FLOAT32, 1, &count};
}

void compare_fusion(Communicator& world, size_t count) {
  Arrays whole(1, std::vector<float>(count * kElements));
  Arrays parts(count, std::vector<float>(kElements));
  std::vector<ringrun::Request> requests;
  std::vector<ringrun_tensor> tensors;
  for (std::vector<float>& part : parts) {
    requests.push_back({.name = "encoder.layers." + std::to_string(requests.size()) + ".weight",
                        .op = RINGRUN_AVERAGE});
    tensors.push_back(in_place(part, kElements));
  }
  std::vector<size_t> common_order(count);
  std::iota(common_order.begin(), common_order.end(), 0);
  std::vector<size_t> own_order = common_order;
  std::shuffle(own_order.begin(), own_order.end(), std::mt19937(world.rank()));

  std::vector<ringrun::Handle> handles;
  const auto submit_in = [&](const std::vector<size_t>& order) {
    for (const size_t index : order) {
      handles.push_back(submit(world, requests[index], {&tensors[index], 1}));
    }
    for (ringrun::Handle& handle : handles) handle.wait();
    handles.clear();
  };
  compare(world, {{"whole", whole, [&] { world.allreduce(whole[0], RINGRUN_AVERAGE); }},
                  {"one order", parts, [&] { submit_in(common_order); }},
                  {"own order", parts, [&] { submit_in(own_order); }},
                  {"group", parts, [&] { submit(world, requests[0], tensors).wait(); }}});
}

void compare_latency(Communicator& world) {
  static constexpr size_t kCount = 2;
  Arrays tiny(kCallsPerStep, std::vector<float>(kCount));
  const auto run_named = [&](std::vector<float>& values) {
    const ringrun_tensor tensor = in_place(values, kCount);
    const ringrun_request request{
        .name = "loss", .tensors = &tensor, .tensor_count = 1, .op = RINGRUN_AVERAGE};
    ringrun::check(ringrun_run(world.handle(), &request, nullptr));
  };
  compare(world, {{"C", tiny,
                   [&] {
                     for (auto& each : tiny) {
                       ringrun::check(ringrun_allreduce(world.handle(), each.data(), each.data(),
                                                        kCount, RINGRUN_FLOAT32, RINGRUN_AVERAGE));
                     }
                   }},
                  {"C++", tiny,
                   [&] {
                     for (auto& each : tiny) world.allreduce(each, RINGRUN_AVERAGE);
                   }},
                  {"C, named", tiny, [&] {
                     for (auto& each : tiny) run_named(each);
                   }}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: engine_bench TENSORS");
  Communicator world;
  compare_fusion(world, std::stoul(argv[1]));
  compare_latency(world);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "engine_bench: %s\n", error.what());
  return 1;
}
