#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <random>
#include <thread>

#include "cmd/bench/timing.hpp"
#include "runtime/bytes.hpp"
#include "runtime/reduce/reduction.hpp"
#include "runtime/reduce/types.hpp"
#include "runtime/transport/shared_heap.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/runtime/examples.hpp"
#include "tests/unit/runtime/ranks.hpp"

namespace ringrun::runtime {
namespace {

void check_examples(const Layout& layout, const std::vector<Example>& examples) {
  check_ranks(layout, [&](Communicator& world) {
    std::mt19937 random(world.rank());
    for (const Example& example : examples) run_example(world, example, random);
  });
}

double relative_error(const std::vector<double>& actual, const std::vector<double>& expected) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace

TEST_CASE("every kernel gives the reference's bits for any input") {
  uint64_t seed = 0;
  for (size_t type = 0; type < kTypes.size(); ++type) {
    for (size_t operation = 0; operation < kOpNames.size(); ++operation) {
      const auto dtype = static_cast<ringrun_dtype>(type);
      const auto op = static_cast<ringrun_op>(operation);
      for (const size_t ranks : {1, 2, 3}) {
        const size_t count = size_of(dtype) == 2 ? 65'535 : 4'095;
        std::vector<Buffer> inputs(ranks);
        std::vector<const std::byte*> sources;
        for (Buffer& input : inputs) {
          input = reference::random_bits(dtype, count, ++seed);
          sources.push_back(input.data());
        }
        const Scaling scaling = ranks == 2 ? Scaling{} : Scaling{ranks == 1 ? 1 : 0.375, -1.75};
        const Buffer expected = reference::allreduce(inputs, dtype, op, scaling);
        for (const KernelFinder find_kernel : usable_kernel_finders()) {
          CAPTURE(kTypes[type].name, kOpNames[op], ranks);
          Fenced first(inputs[0], 1);
          Fenced second(inputs[0], 2);
          const std::array outputs{first.data(), second.data()};
          // The kernels only sum these; the communicator's tests cover their average.
          if (op == RINGRUN_AVERAGE && !is_floating_point(dtype)) continue;
          const double divisor = op == RINGRUN_AVERAGE ? static_cast<double>(ranks) : 1;
          find_kernel(dtype, op).reduce({sources.data(), ranks, outputs.data(), 2, expected.size(),
                                         divisor, scaling.pre, scaling.post});
          CHECK((first.holds(expected) && second.holds(expected)));
        }
      }
    }
  }
}

TEST_CASE("every collective matches the reference on any layout") {
  const uint32_t ranks = GENERATE(range(1U, 10U));
  std::mt19937 random(ranks);
  std::vector<Example> examples;
  // On and around the sizes at which the algorithms change, and then anywhere.
  for (const size_t bytes : {0, 1, 88, 89, 1'024, 1'025, 69'624, 69'632, 69'633, 1'100'001}) {
    examples.push_back(make_example(ranks, bytes, random));
  }
  for (int i = 0; i < 30; ++i) {
    examples.push_back(make_example(ranks, random() % (size_t{2} << random() % 18), random));
  }
  std::shuffle(examples.begin(), examples.end(), random);
  for (const Layout& layout : layouts_of(ranks, random)) {
    check_examples(layout, examples);
  }
}

TEST_CASE("buffers that take many rounds and ring blocks match the reference") {
  std::mt19937 random(1);
  const std::vector<Example> examples{make_example(4, 9 * kMiB + 3, random)};
  for (const Layout& layout : layouts_of(4, random)) {
    check_examples(layout, examples);
  }
  check_examples({0, 1, 1, 1}, examples);
}

TEST_CASE("an allreduce is the same bits on shared buffers, which may be reused at once") {
  std::mt19937 random(1);
  for (const Layout& layout : layouts_of(GENERATE(2, 5), random)) {
    check_ranks(layout, [&](Communicator& world) {
      // Growing, so that the peers' mappings become too short.
      for (const size_t count : {257, 20'001, 700'001}) {
        const Buffer input = reference::random_bits(RINGRUN_FLOAT32, count, world.rank());
        Buffer expected(input.size());
        world.allreduce(input.data(), expected.data(), count, RINGRUN_FLOAT32, RINGRUN_AVERAGE);
        Fenced in(input, 0, true);
        Fenced separate(input, 3, true);
        for (Fenced* out : {&separate, &in, &in, &separate}) {
          world.allreduce(in.data(), out->data(), count, RINGRUN_FLOAT32, RINGRUN_AVERAGE);
          expect(out->holds(expected), "the result that ordinary buffers gave");
          copy(input, out->data());
        }
      }
    });
  }
}

TEST_CASE("an output that bypasses the caches is right, however it is aligned") {
  constexpr size_t kCount = 2 * kMiB + 5;
  check_ranks({0, 0}, [&](Communicator& world) {
    Buffer expected = reference::random_bits(RINGRUN_FLOAT32, kCount, world.rank());
    const Buffer input = expected;
    world.allreduce(expected.data(), expected.data(), kCount, RINGRUN_FLOAT32, RINGRUN_SUM);
    for (const size_t shift : {0, 4, 16}) {
      Fenced out(input, shift);
      world.allreduce(input.data(), out.data(), kCount, RINGRUN_FLOAT32, RINGRUN_SUM);
      expect(out.holds(expected), "the result that working in place gave");
    }
  });
}

TEST_CASE("the shared heap gives zeroed buffers that lie apart, and reuses its file") {
  SharedHeap& heap = SharedHeap::of_process();
  std::mt19937 random(1);
  std::array<MutableBytes, 16> buffers{};
  for (int turn = 0; turn < 1'000; ++turn) {
    const size_t index = random() % buffers.size();
    MutableBytes& buffer = buffers[index];
    const auto is_all = [&](size_t value) {
      return buffer.empty() ||
             (buffer.front() == std::byte(value) && buffer.back() == std::byte(value));
    };
    REQUIRE(is_all(index + 1));
    heap.release(buffer.data());
    const size_t size = 1 + random() % 100'000;
    buffer = {static_cast<std::byte*>(heap.allocate(size)), size};
    REQUIRE(is_all(0));
    REQUIRE(heap.offset_of(buffer).value() < 4 * kMiB);
    REQUIRE_FALSE(heap.offset_of({buffer.data(), size + kMiB}));
    std::memset(buffer.data(), static_cast<int>(index + 1), size);
  }
  for (const MutableBytes buffer : buffers) heap.release(buffer.data());
  CHECK_THROWS_AS(heap.release(buffers[0].data()), InvalidArgument);
  CHECK_THROWS_AS(heap.allocate(SIZE_MAX), InvalidArgument);
  CHECK(heap.allocate(0) == nullptr);
}

TEST_CASE("integers are truncated toward zero at each scaling") {
  check_ranks(GENERATE(Layout{0, 0}, Layout{0, 1}), [](Communicator& world) {
    std::array<int32_t, 3> data{7, -7, INT32_MAX};
    world.allreduce(data.data(), data.data(), 3, RINGRUN_INT32, RINGRUN_AVERAGE, {0.5, 2.5});
    expect(data == std::array{7, -7, INT32_MAX}, "(3 + 3) * 2.5 / 2, and the largest int32");
  });
}

TEST_CASE("Adasum is near the reference, and the same bits on every rank") {
  const uint32_t ranks = GENERATE(range(1U, 10U));
  std::mt19937 random(ranks);
  for (const Layout& layout : layouts_of(ranks, random)) {
    for (const size_t count : {size_t{ranks - 1}, 1 + random() % 3'000, size_t{150'001}}) {
      const auto dtype = static_cast<ringrun_dtype>(RINGRUN_FLOAT16 + random() % 4);
      const auto tensors =
          random_split(count, random() % 4 == 0 ? 20'000 : 1 + random() % 5, random);
      const Scaling scaling = random() % 2 == 0 ? Scaling{} : Scaling{0.5, 3};
      std::vector<Buffer> data(ranks);
      // Few seeds, so that some ranks have parallel vectors.
      for (Buffer& input : data) {
        input = reference::random_exact_values(dtype, RINGRUN_SUM, count, random() % 4);
        // Adasum jumps at a zero vector, and in tiny tensors only rounding would decide whether
        // values of opposite sign make one.
        for (size_t i = 1; tensors.size() > 5 && i <= count; ++i) {
          input[i * size_of(dtype) - 1] &= std::byte{0x7f};
        }
      }
      if (ranks % 3 == 0) data[1] = Buffer(data[1].size());
      const std::vector<double> expected = reference::adasum(data, dtype, tensors, scaling);
      check_ranks(layout, [&](Communicator& world) {
        Buffer& out = data[world.rank()];
        Fenced in(out, 1);
        world.adasum(world.rank() % 2 == 0 ? in.data() : out.data(), out.data(), tensors, dtype,
                     scaling);
      });
      CAPTURE(layout, count, kTypes[dtype].name, tensors.size());
      CHECK(std::count(data.begin(), data.end(), data[0]) == ranks);
      constexpr std::array kTolerances{2e-3, 2e-2, 1e-6, 1e-12};
      CHECK(relative_error(reference::decode(data[0], dtype), expected) <=
            kTolerances[dtype - RINGRUN_FLOAT16]);
    }
  }
}

TEST_CASE("Adasum averages parallel vectors and adds orthogonal ones") {
  check_ranks({0, 0}, [](Communicator& world) {
    std::array<float, 4> data{2, 4, 0, 0};
    data[2 + world.rank()] = 5;
    world.adasum(data.data(), data.data(), std::array<size_t, 2>{2, 2}, RINGRUN_FLOAT32);
    expect(data == std::array<float, 4>{2, 4, 5, 5}, "each tensor's own weights");
  });
}

TEST_CASE("results that depend on rounding are the same bits on every rank") {
  const auto dtype = GENERATE(RINGRUN_FLOAT16, RINGRUN_BFLOAT16, RINGRUN_FLOAT32, RINGRUN_FLOAT64);
  std::mt19937 random(dtype);
  for (const Layout& layout : layouts_of(7, random)) {
    std::vector<std::vector<Buffer>> results(layout.size());
    check_ranks(layout, [&](Communicator& world) {
      for (const ringrun_op op : {RINGRUN_AVERAGE, RINGRUN_MIN, RINGRUN_PRODUCT}) {
        for (const size_t count : {31, 40'001}) {
          Buffer data = reference::random_bits(dtype, count, world.rank());
          world.allreduce(data.data(), data.data(), count, dtype, op);
          results[world.rank()].push_back(std::move(data));
        }
      }
    });
    CHECK(std::count(results.begin(), results.end(), results[0]) == 7);
  }
}

TEST_CASE("the mean of halves is right although their sum overflows") {
  constexpr uint16_t k49152 = 0x7a00;
  std::mt19937 random(1);
  for (const Layout& layout : layouts_of(GENERATE(2, 3, 8), random)) {
    check_ranks(layout, [&](Communicator& world) {
      for (const size_t count : {3, 50'000}) {
        std::vector<uint16_t> data(count, k49152);
        world.allreduce(data.data(), data.data(), count, RINGRUN_FLOAT16, RINGRUN_AVERAGE);
        expect(data == std::vector<uint16_t>(count, k49152), "the common value");
      }
    });
  }
}

TEST_CASE("a barrier holds every rank until the last has come") {
  std::mt19937 random(1);
  for (const Layout& layout : layouts_of(5, random)) {
    std::atomic<uint32_t> arrivals = 0;
    check_ranks(layout, [&](Communicator& world) {
      for (uint32_t late = 0; late < world.size(); ++late) {
        if (world.rank() == late) std::this_thread::sleep_for(std::chrono::milliseconds(3));
        ++arrivals;
        world.barrier();
        expect(arrivals >= (late + 1) * world.size(), "all ranks to have arrived");
      }
    });
  }
}

TEST_CASE("a subset of the ranks, in any order, is a communicator beside the whole job") {
  const std::vector<uint32_t> members{4, 1, 3, 2};
  std::mt19937 shared_random(1);
  const std::vector<Example> examples{make_example(4, 20, shared_random),
                                      make_example(4, 200'000, shared_random)};
  check_ranks({0, 0, 1, 0, 1}, [&](Communicator& world) {
    world.barrier();
    if (world.rank() != 0) {
      Communicator subset(world.job(), 1, members);
      expect(members[subset.rank()] == world.rank(), "the order that was given");
      std::mt19937 random(world.rank());
      for (const Example& example : examples) run_example(subset, example, random);
    }
    const std::vector<std::string> everyone{"r0", "r1", "r2", "r3", "r4"};
    expect(world.allgather(everyone[world.rank()]) == everyone, "every rank's bytes");
  });
}

TEST_CASE("the benchmark's loop notices a result that was left from the call before") {
  struct Stale : bench::Backend {
    int rank() const override { return 0; }
    int size() const override { return 1; }
    void take_maximum(std::span<double> /*figures*/) override {}
    void run(const bench::Call& call) override {
      if (++calls != skipped_call) copy(call.in, call.out.data());
    }
    size_t calls = 0;
    size_t skipped_call = 0;
  } backend;
  backend.skipped_call = GENERATE(0, 4);
  const bool noticed = bench::measure(backend, {.count = 5'000, .iterations = 5}).wrong > 0;
  CHECK(noticed == (backend.skipped_call != 0));
}

}  // namespace ringrun::runtime
