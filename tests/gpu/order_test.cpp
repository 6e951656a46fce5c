// The order of named operations and of the work on their callers' streams.
#include <unistd.h>

#include <ringrun/cuda.hpp>

#include "tests/gpu/requests.hpp"
#include "tests/unit/catch.hpp"

namespace ringrun::gpu::test {

TEST_CASE("a submission waits for neither the GPU nor a peer and keeps stream order", "[gpu]") {
  run_ranks({}, [] {
    Rank self;
    require_working(self);
    const DeviceArray source(self, Floats(1000, 5));
    const DeviceArray work(self, Floats(1000));
    const DeviceArray result(self, Floats(1000));
    Gate gate(self.stream.get());
    copy(work.data(), source.data(), 4000, self.stream.get());
    // Rank 1 submits only after rank 0's submission has returned.
    if (self.rank == 1) self.world.barrier();
    Handle handle = submit(self.world, on_gpu(self, "late"), cut(work, {400, 600}));
    if (self.rank == 0) self.world.barrier();
    handle.wait();
    copy(result.data(), work.data(), 4000, self.stream.get());
    // A collective that ignored the stream would now run, on zeros.
    usleep(20'000);
    gate.open();
    cuda::synchronize(self.world);
    CHECK(result.values() == Floats(1000, 10));
  });
}

TEST_CASE("the stream waits for the result however the operation was ended", "[gpu]") {
  run_ranks({}, [] {
    Rank self;
    require_working(self);
    const Stream other = make_stream();
    const auto check_order = [&](const std::function<void(const DeviceArray<float>&)>& reduce) {
      const DeviceArray earlier(self, Floats(8));
      const DeviceArray array(self, Floats(8, 1));
      const DeviceArray result(self, Floats(8));
      // Collectives run in order, so this one holds up the next, but not the next one's stream.
      Gate gate(other.get());
      cuda::allreduce(self.world, std::span(earlier.data(), 8), RINGRUN_SUM, other.get());
      reduce(array);
      copy(result.data(), array.data(), 32, self.stream.get());
      usleep(20'000);
      gate.open();
      cuda::synchronize(self.world);
      CHECK(result.values() == array.values());
      if (self.rank == 0) CHECK(array.values() != Floats(8, 1));
    };
    // A handle that is released without a wait.
    check_order([&](const DeviceArray<float>& array) {
      const Handle unasked = submit(self.world, on_gpu(self, "unasked"), cut(array, {8}));
    });
    // A plain call beside a rank that has joined.
    check_order([&](const DeviceArray<float>& array) {
      const std::span values(array.data(), 8);
      if (self.rank == 0) cuda::allreduce(self.world, values, RINGRUN_AVERAGE, self.stream.get());
      self.world.join();
    });
  });
}

}  // namespace ringrun::gpu::test
