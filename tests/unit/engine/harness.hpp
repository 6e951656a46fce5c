#pragma once

#include <functional>
#include <future>
#include <ringrun/engine.hpp>

#include "runtime/api/boundary.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/runtime/ranks.hpp"

// Runs the engine through the public API, with ranks as threads.
namespace ringrun::engine {

using namespace std::chrono_literals;
using ringrun::Communicator;
using ringrun::Handle;
using runtime::expect;
using Ints = std::vector<int>;
using Machines = std::vector<uint32_t>;
using UserTensor = ringrun::Tensor;

inline const Machines kThreeOnOneHost{0, 0, 0};
inline const Machines kThreeOnTwoHosts{0, 1, 0};

// Checks that no rank throws. `threshold_of` gives a rank's fusion threshold.
inline void check_ranks(const Machines& machines, const std::function<void(Communicator&)>& body,
                        const std::function<size_t(uint32_t)>& threshold_of = {}) {
  const rendezvous::TestJob job(machines);
  std::vector<std::future<void>> ranks;
  ranks.reserve(machines.size());
  for (uint32_t rank = 0; rank < machines.size(); ++rank) {
    ranks.push_back(std::async(std::launch::async, [&, rank] {
      Settings settings;
      if (threshold_of) settings.fusion_threshold = threshold_of(rank);
      Communicator world(new ringrun_comm(job.ticket(rank), settings));
      body(world);
    }));
  }
  CAPTURE(machines);
  for (auto& rank : ranks) CHECK_NOTHROW(rank.get());
}

inline void expect_failure(ringrun_status status, std::string_view text,
                           const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    if (error.status() == status && std::string_view(error.what()).find(text) != std::string::npos)
      return;
    throw Error("expected '{}', but got {}: {}", text, static_cast<int>(error.status()),
                error.what());
  }
  throw Error("expected a failure with '{}'", text);
}

// A named sum of one number.
class Sum {
  Ints value_;

 public:
  Sum(Communicator& comm, const std::string& name, int value = 1)
      : value_{value}, handle(submit(comm, {.name = name}, UserTensor(value_, value_))) {}

  int get() { return handle.output<int>()[0]; }

  Handle handle;
};

}  // namespace ringrun::engine
