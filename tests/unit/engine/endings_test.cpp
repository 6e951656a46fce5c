// Waits that end early: a rank leaves, finalizes or is interrupted.
#include <atomic>
#include <csignal>
#include <deque>
#include <latch>
#include <thread>

#include "tests/unit/engine/harness.hpp"

namespace ringrun::engine {
namespace {

TEST_CASE("a rank that leaves fails every pending handle") {
  const Machines machines = GENERATE(kThreeOnOneHost, kThreeOnTwoHosts);
  const bool leaves_work_pending = GENERATE(false, true);
  std::latch submitted(3);
  check_ranks(machines, [&](Communicator& world) {
    world.barrier();
    std::deque<Sum> sums;
    for (int index = 0; index < 10 && (world.rank() != 1 || leaves_work_pending); ++index) {
      sums.emplace_back(world, formatted("{} of {}", index, world.rank()));
    }
    submitted.arrive_and_wait();
    if (world.rank() == 1) {
      std::this_thread::sleep_for(20ms);
      world = Communicator(nullptr);
    }
    for (Sum& sum : sums) expect_failure(RINGRUN_ABORTED, "rank 1 on host", [&] { sum.get(); });
    if (world.handle() != nullptr)
      expect_failure(RINGRUN_ABORTED, "rank 1", [&] { Sum(world, "later"); });
  });
}

TEST_CASE("a departure is noticed behind a busy rank on another host") {
  std::latch noticed(1);
  check_ranks({0, 1, 1}, [&](Communicator& world) {
    world.barrier();
    if (world.rank() == 1) noticed.wait();
    if (world.rank() != 0) return;
    expect_failure(RINGRUN_ABORTED,
                   "rank 2 on host1 has left the job, and rank 0 needed it for allreduce 'a'",
                   [&] { Sum(world, "a").get(); });
    noticed.count_down();
  });
}

TEST_CASE("a wait may race with finalize") {
  for (int attempt = 0; attempt < 20; ++attempt) {
    std::latch over(1);
    check_ranks({0, 0}, [&](Communicator& world) {
      if (world.rank() == 1) return over.wait();
      Sum sum(world, "a");
      auto waiter = std::async(std::launch::async, [&] {
        sum.handle.poll();
        expect_failure(RINGRUN_ABORTED, "pending at finalize", [&] { sum.get(); });
      });
      std::this_thread::sleep_for(attempt * 20us);
      world = Communicator(nullptr);
      over.count_down();
      waiter.get();
    });
  }
}

// The interrupt check of the tests below. It picks one thread, since the ranks share a process.
thread_local int checks_until_interrupt = -1;
std::atomic<bool> checked_on_background_thread = false;

struct InterruptCheck {
  InterruptCheck() {
    ringrun_set_interrupt_check([]() -> int {
      sigset_t blocked;
      pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
      if (sigismember(&blocked, SIGINT) == 1) checked_on_background_thread = true;
      if (checks_until_interrupt <= 0) return 0;
      return --checks_until_interrupt == 0 ? 1 : 0;
    });
  }
  ~InterruptCheck() { ringrun_set_interrupt_check(nullptr); }
  InterruptCheck(const InterruptCheck&) = delete;
  InterruptCheck& operator=(const InterruptCheck&) = delete;
};

TEST_CASE("the interrupt check ends every kind of wait, and aborts the job") {
  const InterruptCheck installed;
  const std::array<std::function<void(Communicator&)>, 4> waits{
      [](Communicator& world) { world.barrier(); }, [](Communicator& world) { world.join(); },
      [](Communicator& world) { Sum(world, "driven by its waiter").get(); },
      [](Communicator& world) {
        Sum sum(world, "driven by the engine's thread");
        std::this_thread::sleep_for(5ms);
        sum.get();
      }};
  const Machines machines = GENERATE(Machines{0, 0}, Machines{0, 1});
  const int waiter = GENERATE(0, 1);
  const bool connected = GENERATE(false, true);
  const size_t kind = GENERATE(range(0, 4));
  CAPTURE(waiter, connected, kind);
  std::latch interrupted(1);
  const std::string reason = formatted("rank {} on host{} failed in", waiter, machines[waiter]);
  check_ranks(machines, [&](Communicator& world) {
    if (connected) world.barrier();
    if (world.rank() == waiter) {
      checks_until_interrupt = 1;
      const std::shared_ptr<void> at_exit(nullptr, [&](void*) { interrupted.count_down(); });
      expect_failure(RINGRUN_ABORTED, "(it was interrupted)", [&] { waits.at(kind)(world); });
    }
    interrupted.wait();
    expect_failure(RINGRUN_ABORTED, reason, [&] {
      while (true) world.barrier();
    });
  });
  CHECK_FALSE(checked_on_background_thread);
}

TEST_CASE("the interrupt check runs after every signal") {
  const InterruptCheck installed;
  const auto previous = std::signal(SIGUSR1, [](int) {});
  std::atomic<pthread_t> waiter;
  std::atomic<bool> ended = false;
  std::latch last_signal(1);
  check_ranks(GENERATE(Machines{0, 0}, Machines{0, 1}), [&](Communicator& world) {
    if (world.rank() == 0) waiter = pthread_self();
    world.barrier();
    for (; world.rank() == 1 && !ended; std::this_thread::sleep_for(100us)) {
      pthread_kill(waiter, SIGUSR1);
    }
    if (world.rank() == 1) return last_signal.count_down();
    checks_until_interrupt = 1000;
    const auto start = Clock::now();
    const ringrun_status status = ringrun_barrier(world.handle());
    ended = true;
    last_signal.wait();
    expect(status == RINGRUN_ABORTED && Clock::now() - start < 90s,
           "more checks than the timer makes");
  });
  std::signal(SIGUSR1, previous);
}

}  // namespace
}  // namespace ringrun::engine
