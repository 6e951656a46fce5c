// Runs a seeded mix of all collectives and checks their results:
//
//     soak_worker STAGES COLLECTIVES [leak]
//
// After each stage of that many collectives it prints "stage", and its heap's bytes in use, and
// waits for the file "go1", "go2" and so on. "leak" loses memory and descriptors on purpose.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <forward_list>
#include <random>
#include <ringrun/engine.hpp>
#include <ringrun/trace.hpp>

#include "tests/workers/report.hpp"

namespace {

using ringrun::Communicator;
using ringrun::Tensor;
using Floats = std::vector<float>;

constexpr size_t kLargest = size_t{1} << 18;
constexpr size_t kSetInterval = 250;
constexpr size_t kTimelineInterval = 2500;

size_t heap_in_use() {
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // mallinfo2 needs glibc 2.33.
  ::malloc_trim(0);  // So that resident memory is what is in use, too.
  const auto heap = ::mallinfo();
  return heap.uordblks + heap.hblkhd;
}

void expect(std::span<const float> values, size_t count, size_t value) {
  const auto is_right = [&](size_t index) { return values[index] == static_cast<float>(value); };
  if (values.size() != count || !is_right(0) || !is_right(count / 2) || !is_right(count - 1)) {
    throw std::runtime_error("a result is wrong");
  }
}

// All members of a communicator draw the same numbers.
class Mix {
 public:
  explicit Mix(uint32_t seed) : dice_(seed) {}

  // At least `count` collectives.
  void run(Communicator& comm, size_t count) {
    size_t done = 0;
    while (done < count) done += below(4) == 0 ? run_named(comm) : run_blocking(comm);
  }

 private:
  size_t below(size_t limit) { return dice_() % limit; }
  size_t some_size() {
    return 1 + below(kLargest >> (below(100) == 0 ? below(18) : 8 + below(10)));
  }
  float some_value() { return static_cast<float>(1 + below(100)); }

  size_t run_blocking(Communicator& comm) {
    const auto ranks = static_cast<size_t>(comm.size());
    const size_t size = some_size();
    const float value = some_value();
    const std::vector<size_t> counts(ranks, size);
    Floats part(size, value);
    Floats whole(size * ranks, value);
    Floats out(size * ranks);
    switch (below(9)) {
      case 0:
        comm.allreduce(part);
        return expect(part, size, value * ranks), 1;
      case 1: {
        std::vector<float, ringrun::SharedAllocator<float>> shared(size, value);
        comm.allreduce(shared, RINGRUN_MAX);
        return expect(shared, size, value), 1;
      }
      case 2:
        comm.broadcast(part, 0);
        return expect(part, size, value), 1;
      case 3:
        comm.allgather(part, out, counts);
        return expect(out, size * ranks, value), 1;
      case 4:
        comm.reducescatter(whole, part, counts);
        return expect(part, size, value * ranks), 1;
      case 5:
        comm.alltoall(whole, counts, out, counts);
        return expect(out, size * ranks, value), 1;
      case 6:
        comm.allreduce(part, RINGRUN_ADASUM);
        return expect(part, size, value), 1;
      case 7:
        return disagree(comm), 1;
      default:
        below(8) == 0 ? static_cast<void>(comm.join()) : comm.barrier();
        return 1;
    }
  }

  static void disagree(Communicator& comm) {
    try {
      comm.allreduce(Floats(1 + comm.rank()));
    } catch (const ringrun::Exception& error) {
      if (error.status() == RINGRUN_MISMATCH) return;
    }
    throw std::runtime_error("a mismatch was not reported");
  }

  // A burst under names that are never used again, which odd ranks submit in reverse.
  size_t run_named(Communicator& comm) {
    struct Named {
      ringrun::Request request;
      Floats in;
      std::optional<ringrun::Handle> handle;
    };
    const auto ranks = static_cast<size_t>(comm.size());
    std::deque<Named> burst(1 + below(8));
    for (Named& each : burst) {
      each.request = {static_cast<ringrun_collective>(below(RINGRUN_BARRIER)),
                      std::to_string(dice_()) + std::string(below(60), 'x')};
      each.in.resize(some_size() * ranks);
      std::fill(each.in.begin(), each.in.end(), some_value());
    }
    if (comm.rank() % 2 == 1) std::reverse(burst.begin(), burst.end());
    for (Named& each : burst) each.handle = submit(comm, each.request, Tensor(each.in));
    for (Named& each : burst) {
      const ringrun_collective kind = each.request.collective;
      size_t count = each.in.size();
      if (kind == RINGRUN_ALLGATHER) count *= ranks;
      if (kind == RINGRUN_REDUCESCATTER) count /= ranks;
      const bool is_sum = kind == RINGRUN_ALLREDUCE || kind == RINGRUN_REDUCESCATTER;
      expect(each.handle->output<float>(), count, each.in[0] * (is_sum ? ranks : 1));
    }
    return burst.size();
  }

  std::mt19937_64 dice_;
};

// Some collectives on the job, and some on a new set of rank 0 and one other.
void run_interval(Communicator& world, uint32_t number) {
  const bool records = number % (kTimelineInterval / kSetInterval) == 0;
  if (records) start_timeline(world, "timeline" + std::to_string(number));
  const int other = 1 + static_cast<int>(number % (world.size() - 1));
  if (auto set = world.add_process_set(std::array{0, other})) Mix(~number).run(*set, 20);
  if (records) stop_timeline(world);
  Mix(number).run(world, kSetInterval);
}

// The engine opens some sockets only when every rank first waits for another, which in the mix is
// a matter of chance.
void wait_for_each_other(Communicator& world) {
  std::vector<ringrun::Handle> handles;
  for (int step = 0; step < world.size(); ++step) {
    const std::string name = std::to_string((world.rank() + step) % world.size());
    handles.push_back(submit(world, {RINGRUN_BARRIER, name}));
    if (step == 0) ::usleep(200'000);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Communicator world;
  wait_for_each_other(world);
  // Shared memory keeps the pages of its largest buffer, which in the mix may come late.
  world.allreduce(std::vector<float, ringrun::SharedAllocator<float>>(kLargest));
  std::forward_list<std::string> leaked;
  uint32_t intervals = 0;
  for (size_t stage = 1; stage <= std::stoul(argv[1]); ++stage) {
    for (size_t done = 0; done < std::stoul(argv[2]); done += kSetInterval) {
      run_interval(world, intervals++);
      if (argc > 3) leaked.emplace_front(8 * kSetInterval, 'x');
    }
    if (argc > 3) ringrun::workers::say("lost descriptor " + std::to_string(::dup(0)));
    world.barrier();
    ringrun::workers::say("stage " + std::to_string(heap_in_use()));
    while (::access(("go" + std::to_string(stage)).c_str(), F_OK) != 0) ::usleep(2000);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
