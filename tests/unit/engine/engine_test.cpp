#include <algorithm>
#include <deque>
#include <future>
#include <latch>
#include <numeric>
#include <thread>

#include "tests/unit/engine/harness.hpp"
#include "tests/unit/engine/random_operation.hpp"

namespace ringrun::engine {
namespace {

// One thread's share of a step. Waiting for each in turn is safe only in the common order, so a
// thread either does that, or submits all in any order first.
void run_share(Communicator& comm, std::vector<RandomOperation*> share, uint32_t seed) {
  std::mt19937 random(seed);
  if (random() % 4 == 0) {
    for (const RandomOperation* each : share) {
      ringrun_handle* handle = nullptr;
      const ringrun_status status = ringrun_run(comm.handle(), &each->request(), &handle);
      each->verify(status, handle);
    }
    return;
  }
  if (random() % 3 != 0) std::shuffle(share.begin(), share.end(), random);
  std::vector<std::pair<const RandomOperation*, ringrun_handle*>> submitted;
  for (const RandomOperation* each : share) {
    check(ringrun_submit(comm.handle(), &each->request(),
                         &submitted.emplace_back(each, nullptr).second));
    if (random() % 4 == 0) std::this_thread::sleep_for(50us);
  }
  std::shuffle(submitted.begin(), submitted.end(), random);
  for (const auto& [each, handle] : submitted) each->verify(ringrun_wait(handle), handle);
}

// Random operations from up to three threads, while this one makes blocking calls.
void run_step(Communicator& comm, const Ints& ranks, uint32_t seed) {
  std::mt19937 random(seed * 16 + comm.rank());
  std::deque<RandomOperation> operations;
  std::vector<std::vector<RandomOperation*>> shares(1 + random() % 3);
  for (uint32_t index = 0; index < 24; ++index) {
    shares[random() % shares.size()].push_back(
        &operations.emplace_back(seed * 100 + index, ranks, comm.rank()));
  }
  std::vector<std::future<void>> threads;
  threads.reserve(shares.size());
  for (const auto& share : shares) {
    threads.push_back(std::async(std::launch::async, run_share, std::ref(comm), share, random()));
  }
  for (int call = 1; call <= 3; ++call) {
    Ints values(3, call);
    comm.allreduce(values);
    expect(values == Ints(3, call * comm.size()), "the blocking call's sum");
  }
  for (auto& thread : threads) thread.get();
}

TEST_CASE("random operations from random threads in random orders give the right results") {
  const uint32_t seed = GENERATE(range(0U, 36U));
  CAPTURE(seed);
  std::mt19937 random(seed);
  Machines machines{0};
  const uint32_t most_machines = 1 + random() % 4;
  Ints everyone{0};
  Ints some;
  for (uint32_t rank = 1; rank <= seed % 9; ++rank) {
    const uint32_t unused = *std::max_element(machines.begin(), machines.end()) + 1;
    machines.push_back(std::min<uint32_t>(unused, random() % most_machines));
    everyone.push_back(static_cast<int>(rank));
  }
  std::sample(everyone.begin(), everyone.end(), std::back_inserter(some),
              1 + random() % everyone.size(), random);

  const auto body = [&](Communicator& world) {
    std::optional<Communicator> set = world.add_process_set(some);
    auto beside = std::async(std::launch::async, [&] {
      if (set) run_step(*set, some, seed + 1000);
    });
    for (int step = 0; step < 3; ++step) run_step(world, everyone, seed);
    beside.get();
  };
  // Ranks with different thresholds must still fuse alike.
  check_ranks(machines, body,
              [&](uint32_t rank) { return seed % 4 == 0 ? 300 * rank : runtime::kMiB + rank; });
}

TEST_CASE("ranks that hold only different operations go on when any of them has news") {
  const int waker = GENERATE(0, 1, 4);
  check_ranks({0, 1, 0, 1, 2}, [&](Communicator& world) {
    for (int step = 0; step < 3; ++step) {
      Sum first(world, world.rank() == waker ? "b" : "a");
      // All but one wait for "a" before they submit "b".
      world.rank() == waker ? std::this_thread::sleep_for(20ms) : first.handle.wait();
      Sum second(world, world.rank() == waker ? "a" : "b");
      expect(first.get() == 5 && second.get() == 5, "both sums");
    }
  });
}

TEST_CASE("an operation ends while nobody waits for it") {
  check_ranks(kThreeOnTwoHosts, [](Communicator& world) {
    const Sum sum(world, "a");
    while (!sum.handle.poll()) std::this_thread::sleep_for(1ms);
  });
}

TEST_CASE(
    "blocking calls do not pair with operations of the same size, nor those with each other") {
  check_ranks(GENERATE(kThreeOnOneHost, kThreeOnTwoHosts), [](Communicator& world) {
    std::optional<Sum> early;
    if (world.rank() == 0) early.emplace(world, "early", 7);
    std::vector<uint64_t> like_a_vote(3, 5);
    world.allreduce(like_a_vote, RINGRUN_MIN);
    expect(like_a_vote == std::vector<uint64_t>(3, 5), "the blocking call's result");
    if (!early) early.emplace(world, "early", 7);
    expect(early->get() == 21, "the early sum");

    const auto run = [&](const char* name, int value) {
      const ringrun_tensor scalar{.in = &value, .out = &value, .dtype = RINGRUN_INT32};
      const ringrun_request request{.name = name, .tensors = &scalar, .tensor_count = 1};
      check(ringrun_run(world.handle(), &request, nullptr));
      return value;
    };
    auto other = std::async(std::launch::async, [&] {
      std::this_thread::sleep_for(world.rank() == 0 ? 0ms : 20ms);
      return run("b", 100);
    });
    std::this_thread::sleep_for(world.rank() == 0 ? 20ms : 0ms);
    expect(run("a", 1) == 3 && other.get() == 300, "each name's own sum");
  });
}

TEST_CASE("a mismatch gives every rank's shape and type, and spares the other operations") {
  check_ranks(GENERATE(kThreeOnOneHost, kThreeOnTwoHosts), [](Communicator& world) {
    std::vector<float> floats(6, 1);
    std::vector<double> doubles(6, 1);
    const auto fails = [&](std::string_view text, const Request& request, const auto& tensors) {
      Sum before(world, "before");
      expect_failure(RINGRUN_MISMATCH, text, [&] { submit(world, request, tensors).wait(); });
      expect(before.get() == 3 && Sum(world, request.name).get() == 3, "other sums to work");
    };
    const bool odd = world.rank() == 0;
    fails(
        "the ranks disagree on allreduce 'w': rank 0: allreduce of float64[3, 2] (sum); "
        "ranks 1-2: allreduce of float32[2, 3] (sum)",
        {.name = "w"},
        odd ? UserTensor(doubles).shaped({3, 2}) : UserTensor(floats).shaped({2, 3}));
    fails("(sum) with factors 1 and 0.5;", {.name = "w", .factors = {1, odd ? 0.5 : 1}},
          UserTensor(floats));
    fails("from rank 2; ranks 1-2: broadcast of float32[6] from rank 0",
          {.collective = RINGRUN_BROADCAST, .name = "w", .root = odd ? 2 : 0}, UserTensor(floats));
    fails("rank 0: allreduce of float64[6] as tensor 1 in a group of 2", {.name = "w"},
          std::vector{UserTensor(floats, floats), odd ? UserTensor(doubles) : UserTensor(floats)});
    expect(floats == std::vector<float>(6, 1), "a failed group to leave all its outputs alone");

    std::optional<Sum> pending;
    if (odd) pending.emplace(world, "pending");
    expect_failure(RINGRUN_MISMATCH, "rank 0: allreduce of 6 float64",
                   [&] { odd ? world.allreduce(doubles) : world.allreduce(floats); });
    expect((odd ? pending->get() : Sum(world, "pending").get()) == 3, "the pending sum");
  });
}

TEST_CASE("bad requests are refused at once") {
  check_ranks({0, 0}, [](Communicator& world) {
    Ints values(5);
    const auto refused = [&](std::string_view text, const Request& request, const auto& tensors) {
      expect_failure(RINGRUN_INVALID_ARGUMENT, text,
                     [&] { (void)submit(world, request, tensors); });
    };
    const UserTensor five(values);
    refused("the root is 2, which is not among ranks 0-1",
            {.collective = RINGRUN_BROADCAST, .root = 2}, five);
    refused("5 rows do not divide among 2 ranks", {RINGRUN_ALLTOALL}, five);
    refused("more than the 5 rows", {RINGRUN_ALLTOALL}, UserTensor(values).split({3, 3}));
    refused("one is negative", {RINGRUN_ALLTOALL}, UserTensor(values).split({3, SIZE_MAX}));
    refused("one split for each rank", {RINGRUN_ALLTOALL}, UserTensor(values).split({3}));
    refused("allgather 'a': the output must be null", {RINGRUN_ALLGATHER, "a"},
            UserTensor(values, values));
    refused("Adasum needs a floating-point type", {.op = RINGRUN_ADASUM}, five);
    refused("9 is not a ringrun_collective", {static_cast<ringrun_collective>(9)}, five);
    refused("must be finite", {.factors = {1, HUGE_VAL}}, five);
    refused("no tensors", {}, std::vector<UserTensor>());
    const size_t four = 4;
    const size_t negative = SIZE_MAX;
    int* data = values.data();
    const auto raw = [](ringrun_tensor tensor) { return std::array{tensor}; };
    refused("a scalar", {RINGRUN_ALLGATHER}, raw({data, nullptr, RINGRUN_INT32}));
    refused("overlap", {}, raw({data, data + 1, RINGRUN_INT32, 1, &four}));
    refused("the input is null", {}, raw({nullptr, data, RINGRUN_INT32, 1, &four}));
    refused("negative", {}, raw({data, data, RINGRUN_INT32, 1, &negative}));

    std::optional<Sum> first;
    if (world.rank() == 0) {
      first.emplace(world, "a");
      refused("allreduce 'a': an operation of that name is still pending", {.name = "a"}, five);
    }
    world.barrier();
    expect((first ? first->get() : Sum(world, "a").get()) == 2 && Sum(world, "").get() == 2,
           "later sums");
  });
}

TEST_CASE("of two threads in blocking calls on one communicator, one is refused") {
  std::latch refused(1);
  check_ranks({0, 0}, [&](Communicator& world) {
    const auto enter = [&] {
      if (ringrun_barrier(world.handle()) == RINGRUN_INVALID_ARGUMENT) refused.count_down();
    };
    if (world.rank() == 0) {
      const std::jthread other(enter);
      enter();
    } else {
      refused.wait();
      world.barrier();
    }
    expect(Sum(world, "later").get() == 2, "the communicator to work");
  });
}

TEST_CASE("a group of any sizes is reduced right where it lies") {
  const uint32_t ranks = GENERATE(2, 3, 5);
  check_ranks(Machines(ranks, 0), [&](Communicator& world) {
    std::mt19937 random(ranks);
    for (const int tensors : {2, 9, 300}) {
      std::deque<Ints> values;
      std::vector<UserTensor> group;
      for (int index = 0; index < tensors; ++index) {
        Ints& own = values.emplace_back(index % 7 == 3 ? 0 : 300 + random() % 7'000);
        std::iota(own.begin(), own.end(), index + world.rank());
        group.push_back(index % 2 == 0 ? UserTensor(own, own) : UserTensor(own));
      }
      Handle maxima = submit(world, {.op = RINGRUN_MAX}, group);
      for (int index = 0; index < tensors; ++index) {
        Ints expected(values[index].size());
        std::iota(expected.begin(), expected.end(), index + world.size() - 1);
        expect(std::ranges::equal(maxima.output<int>(index), expected), "the last rank's values");
      }
    }
  });
}

TEST_CASE("fused Adasum weighs each tensor by itself") {
  check_ranks({0, 1}, [](Communicator& world) {
    std::vector<float> parallel{2, 4};
    std::vector<float> orthogonal{0, 0};
    orthogonal[world.rank()] = 8;
    submit(world, {.op = RINGRUN_ADASUM},
           std::vector{UserTensor(parallel, parallel), UserTensor(orthogonal, orthogonal)})
        .wait();
    expect(parallel == std::vector<float>{2, 4} && orthogonal == std::vector<float>{8, 8},
           "a mean and a sum");
  });
}

TEST_CASE("ranks that have joined add zeros, and learn which rank was last") {
  const Machines machines = GENERATE(Machines{0}, Machines{0, 0, 0, 0}, Machines{0, 1, 1, 2, 0});
  check_ranks(machines, [](Communicator& world) {
    const int size = world.size();
    for (int epoch = 0; epoch < 2; ++epoch) {
      // Rank 0 has the most batches.
      for (int batch = 0; batch < size - world.rank() - (size > 1 ? 1 : 0); ++batch) {
        const int active = std::max(1, size - 1 - batch);
        Sum named(world, "named");
        Sum unnamed(world, "", 10);
        Ints large(100'000, size);
        world.allreduce(large, RINGRUN_AVERAGE);
        world.barrier();
        expect(
            named.get() == active && unnamed.get() == 10 * active && large == Ints(100'000, active),
            "the active ranks' sums");
        if (size == 1) continue;
        expect_failure(RINGRUN_MISMATCH, "broadcast cannot run, since rank",
                       [&] { world.broadcast(large, 0); });
        expect_failure(RINGRUN_MISMATCH, formatted("{} called join", size - 1),
                       [&] { submit(world, {RINGRUN_ALLGATHER, "g"}, UserTensor(large)).wait(); });
      }
      expect(world.join() == 0, "rank 0 to be last");
      expect(Sum(world, "").get() == size, "unnamed operations to be in step again");
    }
    Sum left_pending(world, formatted("only on {}", world.rank()));
    if (world.rank() == size / 2) std::this_thread::sleep_for(200ms);
    expect(world.join() == size / 2 && left_pending.handle.poll() && left_pending.get() == 1,
           "the late rank to be last");
  });
}

TEST_CASE("beside a rank that has joined, large tensors add up and bad calls say why") {
  check_ranks(GENERATE(kThreeOnOneHost, kThreeOnTwoHosts), [](Communicator& world) {
    if (world.rank() != 1) {
      Ints large(2'500'001);
      std::iota(large.begin(), large.end(), 0);
      world.allreduce(large);
      expect(large[1'500'000] == 3'000'000 && large.back() == 5'000'000, "the sum of two");
      const auto reduce = [&](int* out) {
        check(ringrun_allreduce(world.handle(), large.data(), out, 4, RINGRUN_INT32, RINGRUN_SUM));
      };
      expect_failure(RINGRUN_INVALID_ARGUMENT, "the output is null", [&] { reduce(nullptr); });
      if (world.rank() == 0) {
        expect_failure(RINGRUN_INVALID_ARGUMENT, "overlap", [&] { reduce(&large[1]); });
      } else {
        expect_failure(RINGRUN_MISMATCH, "rank 0: allreduce that was refused there",
                       [&] { reduce(large.data()); });
      }
    }
    world.join();
  });
}

TEST_CASE("a steady loop takes no vote, and may still change at any time") {
  check_ranks(GENERATE(kThreeOnOneHost, kThreeOnTwoHosts), [](Communicator& world) {
    std::vector<float> first(3);
    Ints second(70'000);
    const auto step = [&](const char* name) {
      std::fill(first.begin(), first.end(), 1);
      std::fill(second.begin(), second.end(), 2);
      submit(world, {.name = name},
             std::vector{UserTensor(first, first), UserTensor(second, second)})
          .wait();
      expect(first == std::vector<float>(3, 3) && second == Ints(70'000, 6), "the group's sums");
    };
    const auto settle = [&] {
      for (int count = 0; count < 10; ++count) step("steady");
    };
    settle();
    const uint64_t votes = world.handle()->engine.votes();
    settle();
    expect(world.handle()->engine.votes() == votes, "no further vote");

    std::optional<Sum> extra;
    if (world.rank() == 0) extra.emplace(world, "extra");
    step("steady");
    expect((extra ? extra->get() : Sum(world, "extra").get()) == 3, "the extra sum");
    settle();
    if (world.rank() == 2) second.pop_back();
    expect_failure(RINGRUN_MISMATCH, "int32[69999]", [&] { step("steady"); });
    expect(first == std::vector<float>(3, 1), "an untouched output");
  });
}

TEST_CASE("process sets come and go, and speak of the job's ranks") {
  check_ranks({0, 1, 0, 1}, [](Communicator& world) {
    expect_failure(RINGRUN_INVALID_ARGUMENT, "rank 1 is listed twice",
                   [&] { world.add_process_set(Ints{1, 1}); });
    expect_failure(RINGRUN_INVALID_ARGUMENT, "no rank 4", [&] { world.add_process_set(Ints{4}); });
    expect_failure(RINGRUN_MISMATCH, "different lists",
                   [&] { world.add_process_set(Ints{world.rank()}); });
    for (int time = 0; time < 3; ++time) {
      std::optional<Communicator> set = world.add_process_set(Ints{3, 1, 2});
      expect(set.has_value() == (world.rank() != 0), "only members to get the set");
      if (!set) continue;
      expect(set->rank() == world.rank() - 1 && set->size() == 3, "ranks in ascending order");
      Ints value{world.rank()};
      set->broadcast(value, 2);
      expect(value == Ints{2}, "the root's value");
      expect_failure(RINGRUN_INVALID_ARGUMENT, "not among ranks 1-3",
                     [&] { set->broadcast(value, 0); });
      expect_failure(
          RINGRUN_MISMATCH,
          "ranks 1-2: broadcast of 1 int32 from rank 1; rank 3: broadcast of 1 int32 from rank 3",
          [&] { set->broadcast(value, world.rank() == 3 ? 3 : 1); });
    }
  });
}

TEST_CASE("an allocator provides outputs, and aborts the job if it cannot") {
  check_ranks({0, 0}, [](Communicator& world) {
    Ints in(world.rank() + 1, world.rank());
    Ints out;
    const UserTensor tensor(in);
    const ringrun_tensor view = tensor.view(world);
    ringrun_request request{
        .collective = RINGRUN_ALLGATHER, .tensors = &view, .tensor_count = 1, .context = &out};
    request.allocate = [](void* context, size_t, size_t rows, size_t) -> void* {
      static_cast<Ints*>(context)->resize(rows);
      return static_cast<Ints*>(context)->data();
    };
    Handle(world, request).wait();
    expect(out == Ints{0, 1, 1}, "the gathered rows");
    if (world.rank() == 1)
      request.allocate = [](void*, size_t, size_t, size_t) -> void* { return nullptr; };
    expect_failure(world.rank() == 1 ? RINGRUN_FAILED : RINGRUN_ABORTED, "cannot allocate 12 bytes",
                   [&] { Handle(world, request).wait(); });
  });
}

TEST_CASE("tensors are fused up to the threshold, and only with their like") {
  struct Recorder : Executor {
    std::vector<size_t> sizes;
    void run(const Batch& batch) override { sizes.push_back(batch.transfers.size()); }
  };
  const auto batches = [](size_t threshold) {
    Ints values(25);
    const size_t count = values.size();
    const ringrun_tensor tensor{values.data(), values.data(), RINGRUN_INT32, 1, &count};
    std::deque<Operation> operations(7);
    std::vector<Operation*> ready;
    for (Operation& each : operations) {
      each.adopt({.tensors = &tensor,
                  .tensor_count = 1,
                  .op = ready.size() == 1 ? RINGRUN_MAX : RINGRUN_SUM},
                 {{0}});
      ready.push_back(&each);
    }
    Recorder recorder;
    Dispatcher(recorder, recorder).run(ready, threshold);
    return recorder.sizes;
  };
  CHECK(batches(0) == std::vector<size_t>(7, 1));
  CHECK(batches(400) == std::vector<size_t>{4, 2, 1});
  CHECK(batches(1000) == std::vector<size_t>{6, 1});
}

TEST_CASE("Horovod's variables are read, and nonsense in them is named") {
  const Settings given = read_settings({{"HOROVOD_FUSION_THRESHOLD", " 0\r"},
                                        {"HOROVOD_STALL_CHECK_TIME_SECONDS", "2.5"},
                                        {"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", "9"}});
  CHECK((given.fusion_threshold == 0 && given.stall_warning == 2.5s && given.stall_shutdown == 9s));
  CHECK(read_settings({{"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", "59"}}).stall_shutdown == kNever);
  for (const char* word : {"1", "True", "yes\r"}) {
    CHECK(read_settings({{"HOROVOD_STALL_CHECK_DISABLE", word}}).stall_warning == kNever);
  }
  CHECK(read_settings({{"HOROVOD_STALL_CHECK_DISABLE", "false"}}).stall_warning != kNever);
  CHECK_THROWS(read_settings({{"HOROVOD_STALL_CHECK_DISABLE", "maybe"}}));
  CHECK_THROWS_WITH(read_settings({{"HOROVOD_FUSION_THRESHOLD", "64M"}}),
                    "HOROVOD_FUSION_THRESHOLD is '64M', but must be a number of bytes");
  CHECK_THROWS(read_settings({{"HOROVOD_STALL_CHECK_TIME_SECONDS", "-1"}}));
}

}  // namespace
}  // namespace ringrun::engine
