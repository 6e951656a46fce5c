#include <algorithm>
#include <numeric>
#include <random>

#include "launcher/adapters/pmi_wire.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/launcher/simulation.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kHosts = 5;
constexpr uint32_t kSlots = 3;

void enter(Simulation& simulation, uint32_t rank, rendezvous::Entries entries = {}) {
  simulation.job.on_message(rank / kSlots, Fence{rank, std::move(entries)});
}

std::string cause_of(const Simulation& simulation) {
  return simulation.job.outcome().cause.value_or(Cause{}).message;
}

TEST_CASE("a fence ends with its last rank, and gives every host all that was brought") {
  std::mt19937 random(GENERATE(range(0, 8)));
  Simulation simulation(kHosts, kSlots);
  simulation.start();
  std::vector<uint32_t> ranks(size_t{kHosts} * kSlots);
  std::iota(ranks.begin(), ranks.end(), 0);

  size_t seen = 0;
  for (int turn = 0; turn < 3; ++turn) {
    std::shuffle(ranks.begin(), ranks.end(), random);
    rendezvous::Entries brought;
    for (const uint32_t rank : ranks) {
      CHECK(simulation.sent_to<Fenced>(0).size() == seen);
      rendezvous::Entries own;
      if (random() % 3 != 0) own[std::to_string(random())].resize(random() % 300'000);
      brought.insert(own.begin(), own.end());
      enter(simulation, rank, own);
    }
    const std::vector<Fenced> parts = simulation.sent_to<Fenced>(random() % kHosts);
    rendezvous::Entries received;
    for (; seen < parts.size(); ++seen) {
      CHECK(parts[seen].is_last == (seen + 1 == parts.size()));
      received.insert(parts[seen].entries.begin(), parts[seen].entries.end());
    }
    CHECK((received == brought));
  }
}

TEST_CASE("a rank that exits before or during a fence is the root cause") {
  Simulation simulation(kHosts, kSlots);
  simulation.start();
  const bool exits_first = GENERATE(false, true);
  if (exits_first) simulation.exit(7, {});
  enter(simulation, 0);
  if (!exits_first) simulation.exit(7, {});
  CHECK(cause_of(simulation).starts_with("rank 7 on h2 exited with status 0 while others wait"));
  CHECK(simulation.job.outcome().status() == 1);
}

TEST_CASE("a rank without MPI_Finalize fails the job only if the others run on") {
  Simulation simulation(1, 2);
  simulation.start();
  simulation.job.on_message(0, Exited{.rank = 1, .skipped_mpi_finalize = true});
  simulation.advance(4s);
  CHECK(cause_of(simulation).empty());
  const bool other_ends = GENERATE(false, true);
  if (other_ends) simulation.exit(0, {});
  simulation.advance(2s);
  CHECK(cause_of(simulation).empty() == other_ends);
}

TEST_CASE("the user hears which ranks MPI has long waited for") {
  Simulation simulation(1, kSlots);
  simulation.start();
  enter(simulation, 1);
  simulation.advance(61s);
  REQUIRE(simulation.notices.size() == 1);
  CHECK(simulation.notices[0].find("for rank 0, 2 to call MPI_Init") != std::string::npos);
  CHECK(cause_of(simulation).empty());
}

TEST_CASE("the process mapping follows the machines, and is empty if it cannot") {
  CHECK(pmi_process_mapping({0, 0, 1, 1, 2}) == "(vector,(0,2,2),(2,1,1))");
  CHECK(pmi_process_mapping({0, 1, 0, 1}) == "(vector,(0,2,1),(0,2,1))");
  std::vector<uint32_t> uneven;
  for (uint32_t machine = 0; machine < 200; ++machine) {
    uneven.insert(uneven.end(), 1 + (machine % 2), machine);
  }
  CHECK(pmi_process_mapping(uneven).empty());
}

}  // namespace
}  // namespace ringrun::launcher
