// Named operations on GPU memory: fusion, process sets and join.
#include <unistd.h>

#include <atomic>
#include <deque>
#include <ringrun/cuda.hpp>
#include <ringrun/engine.hpp>
#include <thread>

#include "tests/gpu/fake/fake.hpp"
#include "tests/gpu/harness.hpp"
#include "tests/gpu/requests.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/engine/random_operation.hpp"
#include "tests/unit/runtime/reference.hpp"

namespace ringrun::gpu::test {
namespace {

using runtime::reference::Buffer;

// A request on host memory, done again on the GPU.
class Twin {
 public:
  Twin(const Rank& self, const ringrun_request& original)
      : self_(self), tensors_(original.tensors, original.tensors + original.tensor_count) {
    for (ringrun_tensor& tensor : tensors_) {
      const auto* in = static_cast<const std::byte*>(tensor.in);
      const size_t bytes = tensor.shape[0] * tensor.shape[1] * runtime::size_of(tensor.dtype);
      const auto place = [&] { return arrays_.emplace_back(self, Buffer(in, in + bytes)).data(); };
      std::byte* placed = place();
      if (tensor.out != nullptr) tensor.out = tensor.out == tensor.in ? placed : place();
      tensor.in = placed;
    }
    request_ = original;
    request_.tensors = tensors_.data();
    request_.memory = RINGRUN_CUDA;
    request_.stream = self.stream.get();
    request_.context = this;
    request_.allocate = [](void* context, size_t, size_t, size_t bytes) -> void* {
      auto& twin = *static_cast<Twin*>(context);
      const Device::Current current(twin.self_.device);
      return twin.outputs_.emplace_back(allocate(bytes + 1)).get();
    };
  }
  ~Twin() { ringrun_release(handle_); }

  void submit(ringrun_comm* comm) { REQUIRE_OK(ringrun_submit(comm, &request_, &handle_)); }
  ringrun_status wait() const { return ringrun_wait(handle_); }

  void check_equals(ringrun_handle* original) const {
    REQUIRE(wait() == ringrun_wait(original));
    for (size_t index = 0; index < tensors_.size() && wait() == RINGRUN_OK; ++index) {
      ringrun_output expected{};
      ringrun_output actual{};
      REQUIRE_OK(ringrun_get_output(original, index, &expected));
      REQUIRE_OK(ringrun_get_output(handle_, index, &actual));
      REQUIRE(actual.count == expected.count);
      Buffer bytes(actual.count * runtime::size_of(tensors_[index].dtype));
      copy_now(bytes.data(), actual.data, bytes.size(), self_.stream.get());
      CHECK(std::equal(bytes.begin(), bytes.end(), static_cast<const std::byte*>(expected.data)));
    }
  }

 private:
  const Rank& self_;
  std::vector<ringrun_tensor> tensors_;
  std::vector<DeviceArray<std::byte>> arrays_;
  std::vector<Memory> outputs_;
  ringrun_request request_{};
  ringrun_handle* handle_ = nullptr;
};

// Each rank submits them in an order of its own.
void check_random_operations(const Rank& self, Communicator& comm, const std::vector<int>& ranks) {
  std::deque<engine::RandomOperation> operations;
  std::deque<Twin> twins;
  std::vector<Twin*> order;
  for (uint32_t seed = 0; seed < 120; ++seed) {
    const auto& operation = operations.emplace_back(1000 * ranks.size() + seed, ranks, comm.rank());
    order.push_back(&twins.emplace_back(self, operation.request()));
  }
  std::shuffle(order.begin(), order.end(), std::mt19937(self.rank));
  for (Twin* twin : order) twin->submit(comm.handle());
  for (const Twin& twin : twins) twin.wait();
  cuda::synchronize(comm);

  for (size_t index = 0; index < twins.size(); ++index) {
    CAPTURE(index, operations[index].request().collective);
    ringrun_handle* handle = nullptr;
    REQUIRE_OK(ringrun_submit(comm.handle(), &operations[index].request(), &handle));
    twins[index].check_equals(handle);
    operations[index].verify(ringrun_wait(handle), handle);
  }
}

Floats input_of(int rank, const std::vector<size_t>& counts) {
  Floats values(std::reduce(counts.begin(), counts.end()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % (61 + rank));
  return values;
}

Buffer bytes_of(const Floats& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

// Ranks for which `joins` holds add zeros.
void check_group(Rank& self, ringrun_op op, const std::vector<size_t>& counts,
                 const std::function<bool(int)>& joins) {
  CAPTURE(op, counts.size());
  const DeviceArray array(self, input_of(self.rank, counts));
  Request request = on_gpu(self, "group", op);
  request.factors = {0.5, 4};
  if (!joins(self.rank)) submit(self.world, request, cut(array, counts)).wait();
  self.world.join();
  cuda::synchronize(self.world);
  if (joins(self.rank)) return;

  std::vector<Buffer> inputs(self.size);
  for (int rank = 0; rank < self.size; ++rank) {
    inputs[rank] = bytes_of(joins(rank) ? Floats(array.size()) : input_of(rank, counts));
  }
  const Buffer result = bytes_of(array.values());
  if (op == RINGRUN_ADASUM) {
    check_adasum(result, inputs, RINGRUN_FLOAT32, counts, {0.5, 4});
  } else {
    CHECK((result == runtime::reference::allreduce(inputs, RINGRUN_FLOAT32, op, {0.5, 4})));
  }
}

}  // namespace

TEST_CASE("random named operations give the results that they do on the CPU", "[gpu]") {
  run_ranks(on_one_host(GENERATE(1, 2, 3)), [] {
    Rank self;
    std::vector<int> ranks(self.size);
    std::iota(ranks.begin(), ranks.end(), 0);
    check_random_operations(self, self.world, ranks);
  });
}

TEST_CASE("a process set runs them among its members alone", "[gpu]") {
  run_ranks(on_one_host(3), [] {
    Rank self;
    const std::vector ranks{0, 2};
    auto set = self.world.add_process_set(ranks);
    if (set) check_random_operations(self, *set, ranks);
    require_working(self);
  });
}

TEST_CASE("process sets that overlap launch in one order from their own threads", "[gpu]") {
  run_ranks(on_one_host(3), [] {
    Rank self;
    std::vector<Communicator> sets;
    for (const std::vector<int>& ranks : {std::vector{0, 1}, {1, 2}, {2, 0}, {0, 1, 2}}) {
      if (auto set = self.world.add_process_set(ranks)) sets.push_back(std::move(*set));
    }
    constexpr size_t kCalls = 40;
    const DeviceArray array(self, Floats(sets.size() * kCalls, 1));
    std::atomic<int> failures = 0;
    std::vector<std::jthread> threads;
    Floats expected;
    for (Communicator& set : sets) {
      threads.emplace_back([&, first = array.data() + expected.size()] {
        for (float* value = first; value < first + kCalls; ++value) {
          failures += ringrun_cuda_allreduce(set.handle(), value, value, 1, RINGRUN_FLOAT32,
                                             RINGRUN_SUM, CU_STREAM_PER_THREAD) != RINGRUN_OK;
        }
      });
      expected.resize(expected.size() + kCalls, static_cast<float>(set.size()));
    }
    threads.clear();
    CHECK(failures == 0);
    // The whole job has used no GPU, but answers for its sets.
    cuda::synchronize(self.world);
    CHECK(array.values() == expected);
  });
}

TEST_CASE("groups of small and large tensors are right and a rank that has joined adds zeros",
          "[gpu]") {
  run_ranks(on_one_host(3), [] {
    Rank self;
    // More tensors than one launch takes, and one that outgrows the scratch buffer.
    std::vector<size_t> many(1100);
    for (size_t i = 0; i < many.size(); ++i) many[i] = i % 50;
    const std::vector<size_t> mixed{3, 4'000'001, 0, 70'000};
    // This first, so that rank 0 has to find its GPU without a buffer.
    check_group(self, RINGRUN_AVERAGE, mixed, [](int rank) { return rank == 0; });
    check_group(self, RINGRUN_SUM, mixed, [](int) { return false; });
    check_group(self, RINGRUN_SUM, many, [](int rank) { return rank != 1; });
    check_group(self, RINGRUN_ADASUM, many, [](int) { return false; });
    check_group(self, RINGRUN_ADASUM, mixed, [](int) { return false; });
    for (int absent = 0; absent < self.size; ++absent) {
      check_group(self, RINGRUN_ADASUM, {5, 0, 9000}, [=](int rank) { return rank == absent; });
    }
  });
}

TEST_CASE("a thousand tensors take one kernel each way and one collective", "[fake]") {
  run_ranks({}, [] {
    Rank self;
    require_working(self);
    const auto launches = [] {
      struct {
        SharedLibrary library{"libnccl.so.2", ""};
        RINGRUN_IMPORT(fake_kernel_launches);
        RINGRUN_IMPORT(fake_nccl_launches);
      } const counters;
      return std::pair(counters.fake_kernel_launches(), counters.fake_nccl_launches());
    };
    // A lone tensor with nothing to convert needs no kernel at all.
    CHECK(launches() == std::pair<size_t, size_t>(0, 1));
    const DeviceArray array(self, Floats(1000 * 1024, 3));
    submit(self.world, on_gpu(self, "all", RINGRUN_AVERAGE),
           cut(array, std::vector<size_t>(1000, 1024)))
        .wait();
    CHECK(launches() == std::pair<size_t, size_t>(2, 2));
    CHECK(array.values() == Floats(array.size(), 3));
  });
}

TEST_CASE("the engine's own thread starts NCCL without changing the environment", "[gpu]") {
  run_ranks({.environment = {{"NCCL_COMM_ID", "127.0.0.1:1"}}}, [] {
    Rank self;
    const DeviceArray array(self, Floats(8, 1));
    if (self.rank == 1) self.world.barrier();
    Handle handle = submit(self.world, on_gpu(self, "first"), cut(array, {8}));
    CHECK_FALSE(variable("NCCL_COMM_ID"));
    if (self.rank == 0) self.world.barrier();
    while (!handle.poll()) usleep(1000);
    handle.wait();
    cuda::synchronize(self.world);
    CHECK(array.values() == Floats(8, 2));
  });
}

}  // namespace ringrun::gpu::test
