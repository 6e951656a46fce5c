// The floor under a collective of two ranks on one host. They meet through one cache line each, and
// memcpy what must reach the other core, once, between buffers that both map. Nothing is added or
// compared, and neither waits for the other to finish. It forks its second rank.
//
//     bare_copy ARGUMENT...    with the arguments that peer.hpp describes
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "bench/peers/peer.hpp"

namespace ringrun::bench {
namespace {

constexpr size_t kLargestBuffer = size_t{1} << 30;
constexpr size_t kBlock = 8192;

// One for each rank, in shared memory.
struct Side {
  alignas(128) std::atomic<uint64_t> meetings;
  alignas(128) std::array<double, 8> figures;
  alignas(4096) std::array<std::array<std::byte, kLargestBuffer>, 2> buffers;
};

void bind_to_core(int rank) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  cpu_set_t own{};
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && seen++ == rank) CPU_SET(cpu, &own);
  }
  sched_setaffinity(0, sizeof(own), &own);
}

// In an allreduce each side poses as a lone rank, so that the other's input is the right output.
class CopyBackend : public Backend {
 public:
  CopyBackend(Side* sides, int side, bool poses_alone)
      : own_(sides[side]), other_(sides[1 - side]), side_(side), poses_alone_(poses_alone) {}

  int rank() const override { return poses_alone_ ? 0 : side_; }
  int size() const override { return poses_alone_ ? 1 : 2; }

  void take_maximum(std::span<double> figures) override {
    std::copy(figures.begin(), figures.end(), own_.figures.begin());
    meet();
    for (size_t i = 0; i < figures.size(); ++i)
      figures[i] = std::max(figures[i], other_.figures[i]);
    meet();
  }

  std::shared_ptr<void> allocate(size_t /*size*/) override {
    return {own_.buffers[allocations_++ % 2].data(), [](void*) {}};
  }

  void upload(const Call& /*call*/) override { meet(); }
  void download(const Call& /*call*/) override { meet(); }

  void run(const Call& call) override {
    std::byte* const in = call.in.data();
    std::byte* const out = call.out.data();
    const size_t half = call.out.size() / 2;
    const size_t own = side_ * half;
    const size_t other = half - own;
    meet();
    if (call.collective == Collective::kAllgather) {
      std::memcpy(out + own, in, half);
      std::memcpy(out + other, theirs(in - own + other), half);
    } else if (call.collective == Collective::kAlltoall) {
      std::memcpy(out + own, in + own, half);
      std::memcpy(out + other, theirs(in + own), half);
    } else if (call.collective == Collective::kAllreduce && call.in_place) {
      // Half comes over and goes back, a block at a time so that it is still in the cache.
      for (size_t at = own; at < own + half; at += kBlock) {
        std::memcpy(out + at, theirs(in + at), std::min(kBlock, own + half - at));
        std::memcpy(theirs(out + at), out + at, std::min(kBlock, own + half - at));
      }
    } else if (call.collective == Collective::kAllreduce || side_ == 1) {
      std::memcpy(out, theirs(in), call.out.size());
    }
  }

 private:
  void meet() {
    own_.meetings.store(++meetings_, std::memory_order_release);
    while (other_.meetings.load(std::memory_order_acquire) < meetings_) {
    }
  }

  // The same place on the other side.
  std::byte* theirs(const std::byte* place) const {
    return other_.buffers[0].data() + (place - own_.buffers[0].data());
  }

  Side& own_;
  Side& other_;
  int side_;
  bool poses_alone_;
  uint64_t meetings_ = 0;
  size_t allocations_ = 0;
};

}  // namespace
}  // namespace ringrun::bench

int main(int argc, char** argv) {
  namespace bench = ringrun::bench;
  void* sides = mmap(nullptr, 2 * sizeof(bench::Side), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (argc < 5 || sides == MAP_FAILED) return 2;
  const pid_t child = fork();
  if (child < 0) return 1;
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int side = child == 0 ? 1 : 0;
  bench::bind_to_core(side);
  bench::CopyBackend backend(static_cast<bench::Side*>(sides), side,
                             bench::collective_named(argv[1]) == bench::Collective::kAllreduce);
  const std::string json = bench::measure_peer(backend, {argv + 1, argv + argc});
  if (side == 0) std::puts(json.c_str());
}
