// Mistakes that are caught before NCCL sees them. The communicator survives each.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "tests/gpu/harness.hpp"
#include "tests/gpu/requests.hpp"
#include "tests/unit/catch.hpp"

namespace ringrun::gpu::test {

TEST_CASE("different calls are an error on every rank", "[gpu]") {
  run_ranks({}, [] {
    const Rank self;
    const bool first = self.rank == 0;
    const DeviceArray array(self, Floats(first ? 8 : 4, 1));
    CHECK_FAILS(sum(self, array), RINGRUN_MISMATCH,
                "rank 0: allreduce of 8 float32 (sum) on the GPU; rank 1: allreduce of 4 float32");
    require_working(self);

    Floats host(8);
    CHECK_FAILS(first ? sum(self, array)
                      : ringrun_allreduce(self.comm(), host.data(), host.data(), 8, RINGRUN_FLOAT32,
                                          RINGRUN_SUM),
                RINGRUN_MISMATCH, "on the GPU; rank 1: allreduce of 8 float32 (sum)");
    CHECK_FAILS(ringrun_cuda_broadcast(self.comm(), array.data(), 4, RINGRUN_FLOAT32, self.rank,
                                       self.stream.get()),
                RINGRUN_MISMATCH, "from rank 1 on the GPU");
    const std::vector<size_t> sent{1, first ? 2U : 1U};
    const std::vector<size_t> expected{1, 1};
    const DeviceArray received(self, Floats(2));
    CHECK_FAILS(ringrun_cuda_alltoall(self.comm(), array.data(), sent.data(), received.data(),
                                      expected.data(), RINGRUN_FLOAT32, self.stream.get()),
                RINGRUN_MISMATCH, "alltoall: ");
    CHECK_FAILS(
        ringrun_cuda_allreduce_scaled(self.comm(), array.data(), array.data(), 4, RINGRUN_FLOAT32,
                                      RINGRUN_SUM, 1 + self.rank, 1, self.stream.get()),
        RINGRUN_MISMATCH, "scale factors");
    CHECK_FAILS(first ? ringrun_cuda_synchronize(self.comm()) : ringrun_barrier(self.comm()),
                RINGRUN_MISMATCH, "rank 0: GPU synchronize; rank 1: barrier");
    require_working(self);
    CHECK(array.values() == Floats(array.size(), 1));
  });
}

TEST_CASE("a bad buffer is refused on its rank and the others hear of it", "[gpu]") {
  run_ranks({}, [] {
    const Rank self;
    const DeviceArray array(self, Floats(8, 1));
    const auto refuse = [&](const void* in, void* out, size_t count, const char* complaint) {
      if (self.rank == 0) {
        CHECK_FAILS(sum(self, array), RINGRUN_MISMATCH, "rank 1: a call that was refused");
      } else {
        CHECK_FAILS(ringrun_cuda_allreduce(self.comm(), in, out, count, RINGRUN_FLOAT32,
                                           RINGRUN_SUM, self.stream.get()),
                    RINGRUN_INVALID_ARGUMENT, complaint);
      }
    };
    Floats host(8);
    auto* odd = reinterpret_cast<char*>(array.data()) + 1;
    refuse(host.data(), array.data(), 8, "the input is not in GPU memory");
    refuse(array.data(), host.data(), 8, "the output is not in GPU memory");
    refuse(odd, odd, 4, "not aligned to 4 bytes");
    refuse(array.data(), array.data(), size_t{1} << 40, "has no room for");
    refuse(array.data(), array.data() + 1, 4, "overlap");
    refuse(nullptr, array.data(), 4, "null");
    REQUIRE_OK(ringrun_cuda_broadcast(self.comm(), odd, 4, RINGRUN_FLOAT32, 0, self.stream.get()));
    require_working(self);
  });
}

TEST_CASE("a graph capture is refused and goes on unharmed", "[gpu]") {
  run_ranks({}, [] {
    const Rank self;
    require_working(self);
    const DeviceArray array(self, Floats(8, 1));
    const Stream captured = make_stream();
    const TestDriver cuda;
    // Unfinished work keeps the watchdog asking CUDA about it throughout the capture.
    Gate gate(self.stream.get());
    REQUIRE_OK(sum(self, array));

    REQUIRE(cuda.cuStreamBeginCapture(captured.get(), CU_STREAM_CAPTURE_MODE_GLOBAL) == 0);
    CHECK_FAILS(
        ringrun_cuda_broadcast(self.comm(), array.data(), 8, RINGRUN_FLOAT32, 0, captured.get()),
        RINGRUN_INVALID_ARGUMENT, "CUDA graph");
    usleep(50'000);
    CUgraph graph = nullptr;
    CHECK(cuda.cuStreamEndCapture(captured.get(), &graph) == CUDA_SUCCESS);

    gate.open();
    require_working(self);
  });
}

TEST_CASE("two ranks on one GPU are refused before NCCL starts", "[gpu]") {
  run_ranks({.environment = {{"RINGRUN_SHARE_GPU", ""}}}, [] {
    const Rank self(0);
    CHECK_FAILS(sum(self, DeviceArray(self, Floats(8))), RINGRUN_INVALID_ARGUMENT,
                "ranks 0 and 1 have chosen GPU 0 of host0");
    CHECK_THAT(ringrun_last_error(), ContainsSubstring("ringrun --share-gpu"));
    REQUIRE_OK(ringrun_barrier(self.comm()));
  });
}

TEST_CASE("ranks share a GPU when they are allowed to", "[gpu]") {
  run_ranks({.environment = {{"RINGRUN_SHARE_GPU", "1"}}}, [] { require_working(Rank(0)); });
}

TEST_CASE("permission to share changes nothing where each rank has a GPU", "[fake]") {
  run_ranks({.environment = {{"RINGRUN_SHARE_GPU", "1"}}}, [] {
    require_working(Rank());
    CHECK_FALSE(variable("NCCL_HOSTID"));
    CHECK_FALSE(variable("NCCL_P2P_DISABLE"));
    CHECK(variable("NCCL_SOCKET_IFNAME") == "=lo");
  });
}

TEST_CASE("GPUs are told apart by identity and not by number", "[fake]") {
  run_ranks({}, [] {
    setenv("CUDA_VISIBLE_DEVICES", getenv("RINGRUN_RANK"), 1);
    require_working(Rank(0));
  });
  run_ranks({}, [] {
    setenv("CUDA_VISIBLE_DEVICES", variable("RINGRUN_RANK") == "0" ? "1,0" : "0,1", 1);
    const Rank self;
    CHECK_FAILS(sum(self, DeviceArray(self, Floats(8))), RINGRUN_INVALID_ARGUMENT, "ranks 0 and 1");
  });
}

TEST_CASE("a rank may change its GPU until NCCL has started", "[fake]") {
  run_ranks({}, [] {
    const Rank self;
    const Device other(1 - self.rank);
    const auto [foreign_array, foreign_stream] = [&] {
      const Device::Current current(other);
      return std::pair(DeviceArray(self, Floats(8)), make_stream());
    }();
    const DeviceArray array(self, Floats(8));
    const auto share = [&](const DeviceArray<float>& buffer, const Stream& stream) {
      return ringrun_cuda_broadcast(self.comm(), buffer.data(), 8, RINGRUN_FLOAT32, 0,
                                    stream.get());
    };

    CHECK_FAILS(self.rank == 0 ? share(array, self.stream) : share(foreign_array, foreign_stream),
                RINGRUN_INVALID_ARGUMENT, "have chosen GPU 0");
    require_working(self);
    CHECK_FAILS(share(foreign_array, foreign_stream), RINGRUN_INVALID_ARGUMENT,
                "but this rank uses GPU");
    CHECK_FAILS(share(array, foreign_stream), RINGRUN_INVALID_ARGUMENT,
                "the stream, which must belong to the buffer's GPU");
    require_working(self);
  });
}

TEST_CASE("different versions of NCCL are an error on every rank", "[fake]") {
  run_ranks({}, [] {
    const Rank self;
    setenv("FAKE_NCCL_VERSION", self.rank == 0 ? "22105" : "22809", 1);
    CHECK_FAILS(sum(self, DeviceArray(self, Floats(8))), RINGRUN_MISMATCH,
                "rank 0 has NCCL 2.21.5, but rank 1 has 2.28.9");
  });
}

TEST_CASE("an unusable library or setting is refused with the fix", "[fake]") {
  const auto refused = [](const char* name, const char* value, const char* complaint) {
    run_ranks({.environment = {{name, value}}}, [=] {
      const Rank self;
      CHECK_FAILS(sum(self, DeviceArray(self, Floats(8))), RINGRUN_INVALID_ARGUMENT, complaint);
      REQUIRE_OK(ringrun_barrier(self.comm()));
    });
  };
  refused("FAKE_NCCL_VERSION", "21210", "is NCCL 2.12.10; install NCCL 2.14.3 or later");
  refused("RINGRUN_NCCL_LIBRARY", "/nowhere/libnccl.so.2", "cannot load /nowhere/libnccl.so.2");
  refused("RINGRUN_NCCL_LIBRARY", "libc.so.6", "libc.so.6 has no function ncclGetVersion");
  refused("RINGRUN_NCCL_START_TIMEOUT", "5m", "is '5m'; give a whole number of seconds");
}

TEST_CASE("the NCCL that a framework has loaded wins over the setting", "[fake]") {
  run_ranks({.environment = {{"RINGRUN_NCCL_LIBRARY", "/nowhere/libnccl.so.2"}}}, [] {
    const SharedLibrary frameworks_copy("libnccl.so.2", "");
    require_working(Rank());
  });
}

TEST_CASE("without a driver or a GPU only the GPU calls fail", "[fake]") {
  run_ranks(
      {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}, .fake_libraries = GENERATE(false, true)}, [] {
        const Communicator world;
        CHECK_FALSE(SharedLibrary::is_loaded("libcuda.so.1"));
        float value = 1;
        const ringrun_status status =
            ringrun_cuda_broadcast(world.handle(), &value, 1, RINGRUN_FLOAT32, 0, nullptr);
        CHECK_FAILS(status, RINGRUN_INVALID_ARGUMENT,
                    SharedLibrary::is_loaded("libcuda.so.1") ? "CUDA_VISIBLE_DEVICES"
                                                             : "need the NVIDIA driver");
        CHECK_FALSE(SharedLibrary::is_loaded("libnccl.so.2"));
        REQUIRE_OK(ringrun_barrier(world.handle()));
      });
}

TEST_CASE("a forked child cannot use or harm its parent's GPU work", "[fake]") {
  run_ranks({}, [] {
    const Rank self;
    const DeviceArray array(self, Floats(8));
    REQUIRE_OK(sum(self, array));
    const pid_t child = fork();
    if (child == 0) {
      const bool refused = sum(self, array) == RINGRUN_INVALID_ARGUMENT &&
                           ringrun_cuda_synchronize(self.comm()) == RINGRUN_INVALID_ARGUMENT;
      ringrun_finalize(self.comm());
      _exit(refused ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
    require_working(self);
  });
}

TEST_CASE("no thread wakes while the GPU has no work", "[fake]") {
  run_ranks({.machine_of_rank = {0}}, [] {
    const auto wakeups = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_nvcsw;
    };
    const Rank self;
    require_working(self);
    const auto before = wakeups();
    usleep(400'000);
    // A watchdog that kept looking would wake 40 times.
    CHECK(wakeups() - before < 20);
  });
}

TEST_CASE("a submission of host memory as the GPU's is refused at once", "[gpu]") {
  run_ranks({}, [] {
    Rank self;
    Floats host(8);
    CHECK_THROWS_WITH(submit(self.world, on_gpu(self, "host"), Tensor(host, host)),
                      ContainsSubstring("the input is not in GPU memory"));
    require_working(self);
  });
}

}  // namespace ringrun::gpu::test
