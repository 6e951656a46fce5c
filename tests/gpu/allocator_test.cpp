// Named operations whose outputs come from the caller's allocator.
#include <unistd.h>

#include <ringrun/cuda.hpp>

#include "tests/gpu/requests.hpp"
#include "tests/unit/catch.hpp"

namespace ringrun::gpu::test {

TEST_CASE("an allocator may hand out memory that the stream is still using", "[gpu]") {
  run_ranks({}, [] {
    Rank self;
    require_working(self);
    const DeviceArray input(self, Floats(8, 1));
    const DeviceArray scribble(self, Floats(8, -1));
    const DeviceArray reused(self, Floats(8));
    Request request = on_gpu(self, "allocated");
    request.allocate = [](void* context, size_t, size_t, size_t) { return context; };
    request.context = reused.data();
    // Rank 0 queues work on that memory after its submission, and before rank 1 submits.
    std::optional<Gate> gate;
    if (self.rank == 1) self.world.barrier();
    const std::span values(input.data(), 8);
    Handle handle = submit(self.world, request, Tensor(values));
    if (self.rank == 0) {
      gate.emplace(self.stream.get());
      copy(reused.data(), scribble.data(), 32, self.stream.get());
      self.world.barrier();
    }
    handle.wait();
    usleep(20'000);
    if (gate) gate->open();
    cuda::synchronize(self.world);
    CHECK(reused.values() == Floats(8, 2));
  });
}

TEST_CASE("so it may for the last tensor of a group that takes several batches", "[gpu]") {
  run_ranks({.environment = {{"HOROVOD_FUSION_THRESHOLD", "1"}}}, [] {
    Rank self;
    require_working(self);
    struct Cache {
      const Device& device;
      CUstream stream;
      DeviceArray<float> scribble;
      DeviceArray<float> memory;
      std::optional<Gate> gate;
    } cache{self.device, self.stream.get(), {self, Floats(8, -1)}, {self, Floats(24)}};
    Request request = on_gpu(self, "allocated");
    request.context = &cache;
    request.allocate = [](void* context, size_t index, size_t, size_t) -> void* {
      Cache& cache = *static_cast<Cache*>(context);
      const Device::Current current(cache.device);
      float* block = cache.memory.data() + 8 * index;
      if (index == 2) cache.gate.emplace(cache.stream);
      if (index == 2) copy(block, cache.scribble.data(), 32, cache.stream);
      return block;
    };
    const DeviceArray input(self, Floats(8, 1));
    const std::span values(input.data(), 8);
    submit(self.world, request, std::vector(3, Tensor(values))).wait();
    usleep(20'000);
    cache.gate->open();
    cuda::synchronize(self.world);
    CHECK(cache.memory.values() == Floats(24, 2));
  });
}

TEST_CASE("an allocator is refused on the per-thread stream only if it is needed", "[gpu]") {
  run_ranks({}, [] {
    Rank self;
    const DeviceArray array(self, Floats(8, 1));
    const std::span values(array.data(), 8);
    Request request = on_gpu(self, "allocated");
    request.stream = CU_STREAM_PER_THREAD;
    request.allocate = [](void* context, size_t, size_t, size_t) { return context; };
    CHECK_THROWS_WITH(submit(self.world, request, Tensor(values)),
                      ContainsSubstring("cannot reach the per-thread stream"));
    submit(self.world, request, Tensor(values, values)).wait();
    cuda::synchronize(self.world);
    CHECK(array.values() == Floats(8, 2));
  });
}

TEST_CASE("an allocator that returns host memory is named before a kernel faults", "[gpu]") {
  run_ranks({}, [] {
    Rank self;
    const DeviceArray array(self, Floats(8));
    const std::span input(array.data(), 8);
    Floats host(8);
    Request request = on_gpu(self, "allocated");
    request.allocate = [](void* context, size_t, size_t, size_t) { return context; };
    request.context = host.data();
    CHECK_THROWS_WITH(submit(self.world, request, Tensor(input)).wait(),
                      ContainsSubstring("the allocator must return memory of GPU"));
  });
}

}  // namespace ringrun::gpu::test
