#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cmath>
#include <future>
#include <latch>
#include <thread>

#include "common/net.hpp"
#include "runtime/transport/listener.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/runtime/ranks.hpp"

namespace ringrun::runtime {
namespace {

using Layout = std::vector<uint32_t>;
using rendezvous::Aborted;

auto four_ranks() {
  return Catch::Generators::values<Layout>(
      {{0, 0, 0, 0}, {0, 1, 2, 3}, {0, 1, 0, 1}, {0, 0, 1, 2}});
}

bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

void sum_ones(Communicator& world, size_t count) {
  std::vector<float> data(count, 1);
  world.allreduce(data.data(), data.data(), count, RINGRUN_FLOAT32, RINGRUN_SUM);
  expect(data == std::vector<float>(count, static_cast<float>(world.size())), "the sum of ones");
}

void expect_usable(Communicator& world) {
  sum_ones(world, 3);
  sum_ones(world, 70'000);
}

void expect_mismatch(const std::string& calls, const std::function<void()>& action) {
  const std::string message = message_of<Mismatch>(action);
  expect(message == "the ranks made different calls: " + calls, calls + ", not " + message);
}

}  // namespace

TEST_CASE("different counts fail on every rank with both shapes, and touch no output") {
  const Layout layout = GENERATE(four_ranks());
  check_ranks(layout, [&](Communicator& world) {
    constexpr std::array<size_t, 5> kCounts{0, 4, 8, 16'000, 300'000};
    for (const size_t usual : kCounts) {
      for (const size_t odd : kCounts) {
        if (odd == usual) continue;
        std::vector<float> data(world.rank() == 1 ? odd : usual, 1);
        const std::vector<float> before = data;
        expect_mismatch(formatted("ranks 0, 2-3: allreduce of {} float32 (sum); "
                                  "rank 1: allreduce of {} float32 (sum)",
                                  usual, odd),
                        [&] {
                          world.allreduce(data.data(), data.data(), data.size(), RINGRUN_FLOAT32,
                                          RINGRUN_SUM);
                        });
        expect(data == before, "an untouched buffer");
      }
      expect_usable(world);
    }
  });
}

TEST_CASE("the collective, type, operation, root and memory must all agree") {
  check_ranks(GENERATE(four_ranks()), [&](Communicator& world) {
    const bool last = world.rank() == 3;
    int32_t value = 0;
    const auto reduce = [&](ringrun_dtype dtype, ringrun_op op) {
      world.allreduce(&value, &value, 1, dtype, op);
    };
    const std::string usual = "ranks 0-2: allreduce of 1 int32 (min); rank 3: ";
    expect_mismatch(usual + "barrier",
                    [&] { last ? world.barrier() : reduce(RINGRUN_INT32, RINGRUN_MIN); });
    expect_mismatch(usual + "allreduce of 1 uint32 (min)",
                    [&] { reduce(last ? RINGRUN_UINT32 : RINGRUN_INT32, RINGRUN_MIN); });
    expect_mismatch(usual + "allreduce of 1 int32 (max)",
                    [&] { reduce(RINGRUN_INT32, last ? RINGRUN_MAX : RINGRUN_MIN); });
    expect_mismatch(usual + "allreduce of 1 int32 (min) on the GPU", [&] {
      Signature call = allreduce_signature(&value, &value, 1, RINGRUN_INT32, RINGRUN_MIN);
      if (last) call.memory = Memory::kDevice;
      world.agree(call);
    });
    expect_mismatch(
        "ranks 0-2: broadcast of 1 int32 from rank 0; rank 3: broadcast of 1 int32 from rank 3",
        [&] { world.broadcast(&value, 1, RINGRUN_INT32, last ? 3 : 0); });
    expect_usable(world);
  });
}

TEST_CASE("factors, counts by rank and splits must all agree") {
  const size_t unit = GENERATE(1, 40'000);
  check_ranks(GENERATE(four_ranks()), [&](Communicator& world) {
    const bool last = world.rank() == 3;
    const std::vector<size_t> even(4, unit);
    const std::vector<size_t> odd{0, 2 * unit, unit, unit};
    const Counts counts = last ? odd : even;
    const std::vector<float> in(4 * unit, 1);
    std::vector<float> out(4 * unit);
    const auto alike = [&](std::string_view name, std::string_view op, std::string_view part) {
      return formatted(
          "ranks 0-2: {0} of {1} float32{2}; rank 3: {0} of {1} float32{2} with other {3}", name,
          in.size(), op, part);
    };
    expect_mismatch(alike("allreduce", " (sum)", "scale factors"), [&] {
      world.allreduce(in.data(), out.data(), in.size(), RINGRUN_FLOAT32, RINGRUN_SUM,
                      last ? Scaling{2, 3} : Scaling{3, 2});
    });
    expect_mismatch(alike("allgather", "", "counts"),
                    [&] { world.allgather(in.data(), out.data(), counts, RINGRUN_FLOAT32); });
    expect_mismatch(alike("reducescatter", " (max)", "counts or scale factors"), [&] {
      world.reducescatter(in.data(), out.data(), counts, RINGRUN_FLOAT32, RINGRUN_MAX);
    });
    expect_mismatch(alike("adasum", "", "counts or scale factors"),
                    [&] { world.adasum(in.data(), out.data(), counts, RINGRUN_FLOAT32); });
    expect_mismatch("ranks 0-2: alltoall of float32; rank 3: alltoall of int32", [&] {
      world.alltoall(in.data(), even, out.data(), even, last ? RINGRUN_INT32 : RINGRUN_FLOAT32);
    });
    const std::string message = message_of<Mismatch>(
        [&] { world.alltoall(in.data(), counts, out.data(), even, RINGRUN_FLOAT32); });
    expect(
        message == formatted("alltoall: rank 3 sends 0 elements to rank 0, which expects {}", unit),
        message);
    expect(out == std::vector<float>(out.size()), "an untouched output");
    expect_usable(world);
  });
}

TEST_CASE("bad counts, factors and overlaps are refused") {
  Communicator alone(std::nullopt);
  std::array<float, 8> data{};
  float* const first = data.data();
  const std::array<size_t, 1> four{4};
  const auto refuses = [](std::string_view part, const std::function<void()>& action) {
    return contains(message_of<InvalidArgument>(action), part);
  };
  CHECK(refuses("a count for each", [&] { alone.allgather(first, first, {}, RINGRUN_INT8); }));
  CHECK(refuses("overlap", [&] { alone.allgather(first + 1, first, four, RINGRUN_FLOAT32); }));
  CHECK(refuses("overlap", [&] { alone.alltoall(first, four, first, four, RINGRUN_INT8); }));
  CHECK(refuses("sends itself 4", [&] {
    alone.alltoall(first, four, first + 4, std::array<size_t, 1>{3}, RINGRUN_INT8);
  }));
  CHECK(refuses("not a ringrun_op",
                [&] { alone.reducescatter(first, first, four, RINGRUN_FLOAT32, RINGRUN_ADASUM); }));
  CHECK(refuses("floating-point",
                [&] { alone.allreduce(first, first, 1, RINGRUN_INT32, RINGRUN_ADASUM); }));
  CHECK(refuses("cannot fit", [&] {
    alone.adasum(first, first, std::array<size_t, 2>{SIZE_MAX, 2}, RINGRUN_FLOAT32);
  }));
  CHECK(refuses("finite", [&] {
    alone.allreduce(first, first, 1, RINGRUN_FLOAT32, RINGRUN_SUM, {.post = INFINITY});
  }));
}

TEST_CASE("bad arguments are refused") {
  Communicator alone(std::nullopt);
  std::array<float, 8> data{};
  const auto refusal = [&](const void* in, void* out, size_t count, int dtype, int op) {
    return message_of<InvalidArgument>([&] {
      alone.allreduce(in, out, count, static_cast<ringrun_dtype>(dtype),
                      static_cast<ringrun_op>(op));
    });
  };
  CHECK(contains(refusal(nullptr, data.data(), 1, RINGRUN_FLOAT32, 0), "the input is null"));
  CHECK(contains(refusal(data.data(), nullptr, 1, RINGRUN_FLOAT32, 0), "the output is null"));
  CHECK(contains(refusal(data.data(), &data[3], 4, RINGRUN_FLOAT32, 0), "overlap"));
  CHECK(contains(refusal(&data[3], data.data(), 4, RINGRUN_FLOAT32, 0), "overlap"));
  CHECK(contains(refusal(data.data(), data.data(), SIZE_MAX, RINGRUN_INT8, 0), "cannot fit"));
  CHECK(contains(refusal(data.data(), data.data(), 1, 12, 0), "12 is not a ringrun_dtype"));
  CHECK(contains(refusal(data.data(), data.data(), 1, 0, -1), "-1 is not a ringrun_op"));
  CHECK_THROWS_AS(alone.broadcast(data.data(), 1, RINGRUN_FLOAT32, 1), InvalidArgument);
  CHECK_THROWS_AS(alone.broadcast(data.data(), 1, RINGRUN_FLOAT32, -1), InvalidArgument);
  CHECK_NOTHROW(alone.allreduce(data.data(), &data[4], 4, RINGRUN_FLOAT32, RINGRUN_SUM));
  CHECK_NOTHROW(alone.allreduce(nullptr, nullptr, 0, RINGRUN_FLOAT32, RINGRUN_SUM));
}

TEST_CASE("a call that one rank refuses fails on the others, and they stay in step") {
  check_ranks(GENERATE(four_ranks()), [&](Communicator& world) {
    if (world.rank() == 0) {
      message_of<InvalidArgument>(
          [&] { world.allreduce(nullptr, nullptr, 3, RINGRUN_FLOAT32, RINGRUN_SUM); });
    } else {
      expect_mismatch(
          "rank 0: a call that was refused there; ranks 1-3: allreduce of 3 float32 (sum)",
          [&] { sum_ones(world, 3); });
    }
    expect_usable(world);
  });
}

TEST_CASE("a rank that leaves early is named to all who wait for it, for good") {
  const Layout layout = GENERATE(four_ranks());
  const uint32_t leaver = GENERATE(0, 1, 3);
  const int calls_before = GENERATE(0, 1);
  CAPTURE(leaver, calls_before);
  // Without it, the abort could overtake a rank that is still in the call before.
  std::latch done(4);
  check_ranks(layout, [&](Communicator& world) {
    if (calls_before > 0) expect_usable(world);
    done.arrive_and_wait();
    if (world.rank() == leaver) return;
    const std::string message = message_of<Aborted>([&] { sum_ones(world, 3); });
    expect(message.starts_with(formatted("rank {} on host{} ", leaver, layout[leaver])), message);
    expect(message_of<Aborted>([&] { world.barrier(); }) == message, "the same reason again");
  });
}

TEST_CASE("a rank that leaves after doing its part harms nobody") {
  const Layout layout = GENERATE(four_ranks());
  for (int root = 0; root < 12; ++root) {
    check_ranks(layout, [&](Communicator& world) {
      std::vector<char> data(root < 4 ? 8 : 700'000, static_cast<char>(world.rank()));
      world.broadcast(data.data(), data.size(), RINGRUN_INT8, root % 4);
      expect(data.back() == root % 4, "the root's data");
    });
  }
}

TEST_CASE("an abort wakes every wait with its reason") {
  rendezvous::TestJob job(GENERATE(four_ranks()));
  const bool connected = GENERATE(false, true);
  std::latch ready(4);
  std::latch woken(3);
  const auto errors = run_ranks(job, 4, [&](Communicator& world) {
    if (connected) world.barrier();
    ready.arrive_and_wait();
    if (world.rank() == 2) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      job.abort("the reason");
      woken.wait();
      return;
    }
    const std::string message = message_of<Aborted>([&] { world.barrier(); });
    woken.count_down();
    throw Error("{}", message);
  });
  CHECK(errors == std::vector<std::string>{"the reason", "the reason", "", "the reason"});
}

TEST_CASE("a listener admits a rank while strangers babble, guess or say nothing") {
  Fd socket = listen_tcp(Reach::kThisHost, {});
  const Endpoint endpoint = local_endpoint(socket.get());
  const Credentials credentials{random_secret(), "rank 0"};
  Monitor monitor;
  // The listener keeps an eighth of the limit that it finds.
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit low{1024, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  Listener listener(std::move(socket), credentials, 4, monitor);
  setrlimit(RLIMIT_NOFILE, &usual);
  const auto deadline = Clock::now() + std::chrono::seconds(30);
  const auto call = [&] { return connect_tcp(endpoint, deadline); };

  std::vector<Fd> silent(150);
  for (Fd& stranger : silent) stranger = call();
  const Fd babbler = call();
  send_all(babbler.get(), "GET / HTTP/1.0\r\n\r\n");
  CHECK_THROWS_AS(introduce(call().get(), {random_secret(), "rank 0"}, {0, 2}, monitor), Error);
  CHECK_THROWS_AS(introduce(call().get(), {credentials.secret, "rank 3"}, {0, 2}, monitor), Error);
  introduce(call().get(), credentials, {0, 1}, monitor);

  CHECK(listener.take({0, 1}));
  CHECK_FALSE(listener.take({0, 2}));
  char byte = 0;
  CHECK(recv(babbler.get(), &byte, 1, 0) <= 0);
  CHECK(recv(silent.front().get(), &byte, 1, 0) <= 0);
}

TEST_CASE("an abort ends the introduction to a rank that is frozen") {
  const Fd unattended = listen_tcp(Reach::kThisHost, {});
  const Fd socket = connect_tcp(local_endpoint(unattended.get()), kNoDeadline);
  Monitor monitor;
  auto call = std::async(std::launch::async, [&] {
    introduce(socket.get(), {random_secret(), "rank 0"}, {0, 1}, monitor);
  });
  CHECK(call.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout);
  monitor.record_abort("rank 0 stalled the job");
  CHECK(call.wait_for(std::chrono::seconds(30)) == std::future_status::ready);
  CHECK_THROWS_AS(call.get(), Error);
}

}  // namespace ringrun::runtime
