// Ranks and links that fail. The harness fails a rank that hangs.
#include <arpa/inet.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ringrun/cuda.hpp>

#include "runtime/api/boundary.hpp"
#include "runtime/gpu/bootstrap.hpp"
#include "tests/gpu/harness.hpp"
#include "tests/gpu/requests.hpp"
#include "tests/unit/catch.hpp"

namespace ringrun::gpu::test {
namespace {

void die_soon() {
  signal(SIGALRM, [](int) { raise(SIGKILL); });
  ualarm(400'000, 0);
}

// The last rank queues its part behind a closed gate and ends, so the others' kernels wait for
// ever.
void lose_last_rank(void (*end_process)()) {
  const Rank self;
  const bool doomed = self.rank == self.size - 1;
  const std::string culprit = formatted("rank {} ", self.size - 1);
  require_working(self);
  const DeviceArray array(self, Floats(100'000, 1));
  std::optional<Gate> gate;
  if (doomed) gate.emplace(self.stream.get());
  const ringrun_status queued = sum(self, array);
  ringrun_barrier(self.comm());
  if (doomed) end_process();

  REQUIRE_OK(queued);
  wait_for(self.stream.get());
  CHECK_FAILS(ringrun_cuda_synchronize(self.comm()), RINGRUN_ABORTED, culprit);
  CHECK_FAILS(sum(self, array), RINGRUN_ABORTED, culprit);
  CHECK_FAILS(ringrun_barrier(self.comm()), RINGRUN_ABORTED, culprit);
}

}  // namespace

TEST_CASE("a killed rank frees a peer that is blocked in CUDA", "[gpu]") {
  run_ranks({.casualty = 1}, [] { lose_last_rank([] { raise(SIGKILL); }); });
}

TEST_CASE("a rank that exits with status 0 frees a peer that is blocked in CUDA", "[gpu]") {
  run_ranks({.casualty = 1}, [] { lose_last_rank([] { _exit(0); }); });
}

TEST_CASE("a quiet exit on another host frees every peer", "[fake]") {
  run_ranks({.machine_of_rank = {0, 1, 2, 3}, .casualty = 3},
            [] { lose_last_rank([] { _exit(0); }); });
}

TEST_CASE("a killed rank frees a peer that has filled its launch queue", "[gpu]") {
  run_ranks({.casualty = 1}, [] {
    const Rank self;
    require_working(self);
    const DeviceArray array(self, Floats(8));
    std::optional<Gate> gate;
    if (self.rank == 1) {
      gate.emplace(self.stream.get());
      die_soon();
    }
    while (sum(self, array) == RINGRUN_OK) continue;
    CHECK_FAILS(ringrun_cuda_synchronize(self.comm()), RINGRUN_ABORTED, "rank 1 ");
  });
}

TEST_CASE("a killed rank frees a peer whose wait in cuMemFree holds up other calls", "[gpu]") {
  run_ranks({.casualty = 1}, [] {
    const Rank self;
    require_working(self);
    const DeviceArray array(self, Floats(8));
    Memory spare = allocate(1);
    std::optional<Gate> gate;
    if (self.rank == 1) gate.emplace(self.stream.get());
    REQUIRE_OK(sum(self, array));
    if (self.rank == 1) die_soon();
    spare.reset();
    CHECK_FAILS(ringrun_cuda_synchronize(self.comm()), RINGRUN_ABORTED, "rank 1 ");
  });
}

TEST_CASE("a rank that is killed in any collective frees its peer", "[gpu]") {
  const int collective = GENERATE(range(0, 5));
  run_ranks({.casualty = 1}, [=] {
    Rank self;
    const DeviceArray array(self, Floats(16, 1));
    const std::span in(array.data(), 8);
    const std::span out(array.data() + 8, 8);
    const std::vector<size_t> halves{4, 4};
    CUstream stream = self.stream.get();
    const std::array<std::function<void()>, 5> calls{
        [&] { cuda::broadcast(self.world, in, 1, stream); },
        [&] { cuda::allgather(self.world, in.first(4), out, halves, stream); },
        [&] { cuda::reducescatter(self.world, in, out.first(4), halves, RINGRUN_SUM, stream); },
        [&] { cuda::alltoall(self.world, in, halves, out, halves, stream); },
        [&] { cuda::allreduce(self.world, in, RINGRUN_ADASUM, stream); }};
    // NCCL connects and loads its kernels on first use, which a gate could hold up.
    calls.at(collective)();
    cuda::synchronize(self.world);
    std::optional<Gate> gate;
    if (self.rank == 1) gate.emplace(stream);
    calls.at(collective)();
    ringrun_barrier(self.comm());
    if (self.rank == 1) raise(SIGKILL);
    wait_for(stream);
    CHECK_FAILS(ringrun_cuda_synchronize(self.comm()), RINGRUN_ABORTED, "rank 1 ");
  });
}

TEST_CASE("garbage from a peer that aborted first is not reported as a result", "[gpu]") {
  run_ranks({}, [] {
    const Rank self;
    require_working(self);
    const DeviceArray array(self, Floats(8, 1));
    if (self.rank == 0) {
      REQUIRE_OK(sum(self, array));
      CHECK_FAILS(ringrun_cuda_synchronize(self.comm()), RINGRUN_ABORTED, "rank 1 ");
      return;
    }
    Gate gate(self.stream.get());
    REQUIRE_OK(sum(self, array));
    // Only this rank hears the news. Its kernel then starts aborted, and lets rank 0's finish.
    self.comm()->communicator.job()->monitor().record_abort("early news");
    usleep(100'000);
    gate.open();
    wait_for(self.stream.get());
    usleep(100'000);
    CHECK_FAILS(ringrun_cuda_synchronize(self.comm()), RINGRUN_ABORTED, "early news");
  });
}

TEST_CASE("a rank that is killed while NCCL starts is named", "[fake]") {
  run_ranks({.environment = {{"FAKE_NCCL_FAULT", "init-hangs"}}, .casualty = 1}, [] {
    const Rank self;
    if (self.rank == 1) die_soon();
    CHECK_FAILS(sum(self, DeviceArray(self, Floats(8))), RINGRUN_ABORTED, "rank 1 ");
  });
}

TEST_CASE("a start that hangs ends at the deadline", "[fake]") {
  const Environment settings{{"FAKE_NCCL_FAULT", "init-hangs"},
                             {"RINGRUN_NCCL_START_TIMEOUT", "1"}};
  run_ranks({.environment = settings}, [] {
    const Rank self;
    CHECK_FAILS(sum(self, DeviceArray(self, Floats(8))), RINGRUN_ABORTED,
                "within 1 s; check NCCL_SOCKET_IFNAME");
  });
}

TEST_CASE("finalize does not wait for ever for a rank that is busy elsewhere", "[gpu]") {
  run_ranks({.environment = {{"RINGRUN_NCCL_FINALIZE_TIMEOUT", "1"}}}, [] {
    Rank self;
    const DeviceArray array(self, Floats(8));
    REQUIRE_OK(sum(self, array));
    if (self.rank == 1) {
      const Communicator leaving = std::move(self.world);
      return;
    }
    while (!self.comm()->communicator.job()->monitor().aborted()) usleep(10'000);
    CHECK_FAILS(ringrun_barrier(self.comm()), RINGRUN_ABORTED,
                "rank 1 on host0 failed in finalize");
  });
}

TEST_CASE("an error of NCCL on one rank reaches all with its cause", "[fake]") {
  const auto fails = [](const char* fault, const char* cause) {
    run_ranks({}, [=] {
      const Rank self;
      if (self.rank == 1) setenv("FAKE_NCCL_FAULT", fault, 1);
      const DeviceArray array(self, Floats(8));
      if (sum(self, array) == RINGRUN_OK) wait_for(self.stream.get());
      CHECK_FAILS(ringrun_cuda_synchronize(self.comm()), RINGRUN_ABORTED, cause);
    });
  };
  fails("init-fails", "cannot start NCCL: NCCL failed: no route to the root");
  fails("launch-fails", "cannot allreduce with NCCL: NCCL failed: out of memory");
  fails("link-breaks", "connection reset");
}

TEST_CASE("neither finalize nor a wait after it vouches for an aborted result", "[gpu]") {
  run_ranks({.casualty = 1}, [] {
    Rank self;
    require_working(self);
    const DeviceArray array(self, Floats(8, 1));
    std::optional<Gate> gate;
    if (self.rank == 1) gate.emplace(self.stream.get());
    Handle handle = submit(self.world, on_gpu(self, "last"), cut(array, {8}));
    handle.wait();
    ringrun_barrier(self.comm());
    if (self.rank == 1) raise(SIGKILL);
    CHECK_FAILS(ringrun_finalize(self.world.release()), RINGRUN_ABORTED, "rank 1 ");
    CHECK_THROWS_WITH(handle.wait(), ContainsSubstring("rank 1 "));
  });
}

TEST_CASE("a killed rank frees every process set and no handle shows a result", "[gpu]") {
  run_ranks({.machine_of_rank = {0, 0, 0}, .casualty = 2}, [] {
    Rank self;
    auto pair = self.world.add_process_set(std::vector{0, 1});
    const DeviceArray array(self, Floats(100, 1));
    const auto submit_both = [&] {
      std::vector<Handle> handles;
      handles.push_back(submit(self.world, on_gpu(self, "all"), cut(array, {40, 60})));
      handles.back().wait();
      // The pair's kernels wait behind one that needs rank 2.
      if (pair) handles.push_back(submit(*pair, on_gpu(self, "pair"), cut(array, {40, 60})));
      handles.back().wait();
      return handles;
    };
    submit_both();
    cuda::synchronize(self.world);

    std::optional<Gate> gate;
    if (self.rank == 2) gate.emplace(self.stream.get());
    std::vector<Handle> handles = submit_both();
    ringrun_barrier(self.comm());
    if (self.rank == 2) raise(SIGKILL);
    wait_for(self.stream.get());
    for (Handle& handle : handles) CHECK_THROWS_WITH(handle.wait(), ContainsSubstring("rank 2 "));
    CHECK_FAILS(ringrun_cuda_synchronize(pair->handle()), RINGRUN_ABORTED, "rank 2 ");
  });
}

// The real library, as far as it goes without a GPU. RINGRUN_TEST_NCCL is its path.

TEST_CASE("the real NCCL makes an ID that reaches every rank and points to loopback", "[.][nccl]") {
  const Environment settings{{"RINGRUN_NCCL_LIBRARY", variable("RINGRUN_TEST_NCCL").value()},
                             {"NCCL_SOCKET_IFNAME", ""}};
  run_ranks({.machine_of_rank = {0, 0, 0}, .environment = settings, .fake_libraries = false}, [] {
    const Communicator world;
    runtime::Communicator& peers = world.handle()->communicator;
    CHECK(nccl_version() == NCCL_VERSION_CODE);
    configure_nccl(*peers.job());
    const ncclUniqueId id = share_unique_id(peers);

    const std::string bytes(id.internal, sizeof id.internal);
    CHECK(peers.allgather(bytes) == std::vector(3, bytes));
    const in_addr_t loopback = htonl(INADDR_LOOPBACK);
    CHECK(memmem(bytes.data(), bytes.size(), &loopback, sizeof loopback) != nullptr);
  });
}

TEST_CASE("the real NCCL's failure to find a driver becomes an error on every rank", "[.][nccl]") {
  // The stand-in driver gets ringrun as far as NCCL's start, but lacks what NCCL itself needs.
  const Environment settings{{"RINGRUN_NCCL_LIBRARY", variable("RINGRUN_TEST_NCCL").value()}};
  run_ranks({.environment = settings, .fake_libraries = true}, [] {
    const Rank self;
    CHECK_FAILS(sum(self, DeviceArray(self, Floats(8))), RINGRUN_ABORTED,
                "cannot start NCCL: unhandled cuda error");
  });
}

}  // namespace ringrun::gpu::test
