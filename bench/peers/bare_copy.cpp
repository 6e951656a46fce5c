// The floor under a collective of two ranks on one host. They meet through one cache line each, and
// memcpy what must reach the other core. Nothing is added or compared. It forks its second rank.
//
//     bare_copy direct|staged ARGUMENT...    with the arguments that peer.hpp describes
//
// A direct copy goes between buffers that both ranks map. Ordinary buffers are private to their
// process, so a staged copy goes into shared memory and out again.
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
constexpr size_t kCell = 128 << 10;

// One for each rank, in shared memory.
struct Side {
  alignas(128) std::atomic<uint64_t> meetings;
  alignas(128) std::array<double, 8> figures;
  alignas(2048) std::array<std::byte, kCell> cell;  // In the middle of a page, as ringrun's are.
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
  CopyBackend(Side* sides, int side, bool poses_alone, bool is_staged)
      : own_(sides[side]),
        other_(sides[1 - side]),
        side_(side),
        poses_alone_(poses_alone),
        is_staged_(is_staged) {}

  int rank() const override { return poses_alone_ ? 0 : side_; }
  int size() const override { return poses_alone_ ? 1 : 2; }

  void take_maximum(std::span<double> figures) override {
    std::copy(figures.begin(), figures.end(), own_.figures.begin());
    meet();
    for (size_t i = 0; i < figures.size(); ++i)
      figures[i] = std::max(figures[i], other_.figures[i]);
    meet();
  }

  std::shared_ptr<void> allocate(size_t size) override {
    if (is_staged_) return Backend::allocate(size);
    return {own_.buffers[allocations_++ % 2].data(), [](void*) {}};
  }

  void run(const Call& call) override { is_staged_ ? copy_staged(call) : copy_directly(call); }

 private:
  void copy_directly(const Call& call) {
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
    meet();  // A call cannot return while the other side still uses its buffers.
  }

  void copy_staged(const Call& call) {
    std::byte* const in = call.in.data();
    std::byte* const out = call.out.data();
    const bool is_broadcast = call.collective == Collective::kBroadcast;
    const size_t part = call.out.size() / (is_broadcast ? 1 : 2);
    const size_t own = side_ * part;
    const size_t other = part - own;
    for (size_t at = 0; at < part; at += kCell) {
      const size_t size = std::min(kCell, part - at);
      if (is_broadcast) {
        side_ == 0 ? trade(out + at, nullptr, size) : trade(nullptr, out + at, size);
      } else if (call.collective == Collective::kAllreduce) {
        trade(in + other + at, out + own + at, size);
        trade(out + own + at, out + other + at, size);
      } else {
        const bool gathers = call.collective == Collective::kAllgather;
        trade(in + (gathers ? 0 : other) + at, out + other + at, size);
        std::memcpy(out + own + at, in + (gathers ? 0 : own) + at, size);
      }
    }
  }

  // Each side next writes the cell that it has just read, whose lines are then in its cache.
  void trade(const std::byte* sent, std::byte* received, size_t size) {
    if (sent != nullptr) std::memcpy(cells_[0], sent, size);
    meet();
    std::swap(cells_[0], cells_[1]);
    if (received != nullptr) std::memcpy(received, cells_[0], size);
  }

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
  bool is_staged_;
  std::array<std::byte*, 2> cells_{own_.cell.data(), other_.cell.data()};
  uint64_t meetings_ = 0;
  size_t allocations_ = 0;
};

}  // namespace
}  // namespace ringrun::bench

int main(int argc, char** argv) {
  namespace bench = ringrun::bench;
  void* sides = mmap(nullptr, 2 * sizeof(bench::Side), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (argc < 6 || sides == MAP_FAILED) return 2;
  const pid_t child = fork();
  if (child < 0) return 1;
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int side = child == 0 ? 1 : 0;
  bench::bind_to_core(side);
  bench::CopyBackend backend(static_cast<bench::Side*>(sides), side,
                             bench::collective_named(argv[2]) == bench::Collective::kAllreduce,
                             argv[1] == std::string_view("staged"));
  const std::string json = bench::measure_peer(backend, {argv + 2, argv + argc});
  if (side == 0) std::puts(json.c_str());
}
