// Times the pack kernel beside a device copy, and a large allreduce beside bare NCCL.
//
//   ringrun -np 2 build/bin/gpu_bench [MiB]
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <ringrun/cuda.hpp>
#include <vector>

#include "common/error.hpp"
#include "common/text.hpp"
#include "runtime/gpu/nccl.hpp"
#include "runtime/gpu/packer.hpp"
#include "runtime/gpu/plan.hpp"

namespace ringrun::gpu {
namespace {

// Far more than any GPU's L2 cache.
constexpr uint32_t kDefaultMebibytes = 512;
constexpr size_t kRepeats = 5;
constexpr size_t kCallsInRepeat = 10;
constexpr size_t kTensors = 1000;

using Work = std::function<void()>;

// What a program that uses NCCL directly calls: the blocking start, as in nccl-tests.
struct BareNccl {
  SharedLibrary library = nccl().library;

  RINGRUN_IMPORT(ncclCommInitRank);
};

class Bench {
 public:
  Bench(Communicator& world, size_t bytes)
      : world_(world), device_(world.local_rank() % device_count()), count_(bytes / sizeof(float)) {
    const std::vector<float> ones(count_, 1);
    copy(in_.get(), ones.data(), bytes, stream_.get());
    wait_for(stream_.get());
  }

  // A fused batch as the library lays it out: one tensor with half the bytes, and many small ones.
  void time_packing(const char* label, double factor) const {
    const Packer packer;
    const Task task = plan_reduction(RINGRUN_FLOAT32, RINGRUN_SUM, 1, {.pre = factor}).pack;
    const Run whole{in_.get(), out_.get(), count_};
    const size_t small = count_ / 2 / (kTensors - 1) / kVectorBytes * kVectorBytes;
    std::vector<Run> runs;
    for (size_t index = 0; index < kTensors; ++index) {
      const size_t length = index + 1 < kTensors ? small : count_ - index * small;
      runs.push_back(whole.part(index * small, length, sizeof(float), sizeof(float)));
    }
    compare(
        label, [&] { packer.launch(task, runs, stream_.get()); }, factor, "device copy",
        [&] { copy(out_.get(), in_.get(), bytes(), stream_.get()); }, 1);
  }

  void time_allreduce() const {
    const auto ours = [&] {
      cuda::allreduce(world_, in_.get(), out_.get(), count_, RINGRUN_FLOAT32, RINGRUN_SUM,
                      stream_.get());
    };
    // This also settles NCCL's environment, so that both run with the same.
    ours();
    cuda::synchronize(world_);

    ncclUniqueId id{};
    if (world_.rank() == 0) check(nccl().ncclGetUniqueId(&id), "create an NCCL ID");
    world_.broadcast(&id, sizeof id, RINGRUN_UINT8, 0);
    ncclComm_t bare = nullptr;
    check(BareNccl().ncclCommInitRank(&bare, world_.size(), id, world_.rank()), "start NCCL");
    const auto theirs = [&] {
      check(nccl().ncclAllReduce(in_.get(), out_.get(), count_, ncclFloat32, ncclSum, bare,
                                 stream_.get()),
            "allreduce with NCCL");
    };
    compare("allreduce", ours, world_.size(), "bare NCCL", theirs, world_.size());
    cuda::synchronize(world_);
    nccl().ncclCommDestroy(bare);
  }

 private:
  size_t bytes() const { return count_ * sizeof(float); }

  // Also warms up.
  void require_result(const char* label, const Work& work, double expected) const {
    std::vector<float> result(count_);
    clear(out_.get(), bytes(), stream_.get());
    work();
    copy(result.data(), out_.get(), bytes(), stream_.get());
    wait_for(stream_.get());
    if (std::ranges::any_of(result, [&](float value) { return value != expected; })) {
      throw Error("the result of the {} is wrong", label);
    }
  }

  // For calls that are queued back to back, on the slowest rank.
  double seconds_per_call(const Work& work) const {
    world_.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (size_t call = 0; call < kCallsInRepeat; ++call) work();
    wait_for(stream_.get());
    std::array seconds{
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
    world_.allreduce(seconds, RINGRUN_MAX);
    return seconds[0] / kCallsInRepeat;
  }

  void compare(const char* label, const Work& ours, double our_result, const char* peer,
               const Work& theirs, double their_result) const {
    require_result(label, ours, our_result);
    require_result(peer, theirs, their_result);
    std::array<std::array<double, kRepeats>, 2> times{};
    for (size_t repeat = 0; repeat < kRepeats; ++repeat) {
      times[0][repeat] = seconds_per_call(ours);
      times[1][repeat] = seconds_per_call(theirs);
    }
    const auto rate = [&](std::array<double, kRepeats> seconds) {
      std::ranges::sort(seconds);
      return static_cast<double>(bytes()) / seconds[kRepeats / 2] / 1e9;
    };
    if (world_.rank() != 0) return;
    std::printf("%-14s %9.2f GB/s   %-11s %9.2f GB/s   %5.1f%%\n", label, rate(times[0]), peer,
                rate(times[1]), 100 * rate(times[0]) / rate(times[1]));
  }

  Communicator& world_;
  Device device_;
  Device::Current current_{device_};
  size_t count_;
  Stream stream_ = make_stream();
  Memory in_ = allocate(bytes());
  Memory out_ = allocate(bytes());
};

}  // namespace
}  // namespace ringrun::gpu

int main(int argc, char** argv) try {
  const uint32_t mebibytes = argc > 1 ? ringrun::parse_number<uint32_t>(argv[1]).value_or(0)
                                      : ringrun::gpu::kDefaultMebibytes;
  if (argc > 2 || mebibytes == 0) throw ringrun::Error("give the size in MiB, such as 512");
  ringrun::Communicator world;
  const ringrun::gpu::Bench bench(world, size_t{mebibytes} << 20);
  bench.time_packing("pack", 1);
  bench.time_packing("pack and scale", 0.5);
  // One rank would time only a copy.
  if (world.size() > 1) bench.time_allreduce();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_bench: %s\n", error.what());
  return 1;
}
