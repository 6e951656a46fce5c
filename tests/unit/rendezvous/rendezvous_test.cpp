#include <future>
#include <random>

#include "common/frame.hpp"
#include "rendezvous/client.hpp"
#include "rendezvous/meeting/meeting.hpp"
#include "rendezvous/meeting/task.hpp"
#include "rendezvous/registry.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/rendezvous/test_job.hpp"

namespace ringrun::rendezvous {
namespace {

Clock::time_point soon() { return Clock::now() + std::chrono::seconds(20); }

TEST_CASE("positions follow Horovod's example") {
  std::string text;
  for (const Position& position : positions({0, 1, 1})) {
    text += formatted("({} {} {} {})", position.local_rank, position.local_size,
                      position.cross_rank, position.cross_size);
  }
  CHECK(text == "(0 1 0 2)(0 2 1 2)(1 2 0 1)");
}

TEST_CASE("any layout survives compression, and a regular one is a single run") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<uint32_t> machine_of_rank;
    for (auto blocks = random() % 9; blocks > 0; --blocks) {
      machine_of_rank.insert(machine_of_rank.end(), 1 + (random() % 2), random() % 4);
    }
    CHECK(expand(compress(machine_of_rank)) == machine_of_rank);
  }
  CHECK(compress({0, 0, 1, 1, 2, 2}).size() == 1);
}

TEST_CASE("a ticket passes through the environment") {
  Environment environment;
  CHECK_FALSE(import_ticket(environment));
  export_ticket({{"::1", 5}, random_secret(), 2, 3, {7, 9}}, environment);
  Environment again;
  export_ticket(import_ticket(environment).value_or(Ticket{}), again);
  CHECK(again == environment);
  environment.erase("RINGRUN_SECRET");
  CHECK_THROWS_WITH(import_ticket(environment), ContainsSubstring("RINGRUN_SECRET"));
}

TEST_CASE("a value reaches those who wait for it and those who come after its owner has left") {
  const TestJob job({0, 1, 1});
  const std::string id("\0binary\xff", 8);
  Client early(job.ticket(1), {});
  CHECK(early.machine_of_rank() == std::vector<uint32_t>{0, 1, 1});
  CHECK(early.locate(0).name == "host0");
  auto waiting = std::async(std::launch::async, [&] { return early.get(0, "id"); });
  Client(job.ticket(0), {}).put("id", id);
  CHECK(waiting.get() == id);
  CHECK(Client(job.ticket(2), {}).get(0, "id") == id);
}

TEST_CASE("watchers hear of their group's first departure alone, and surveyors of the rest") {
  constexpr uint32_t kRanks = 100;
  Layout layout{.machines = std::vector<Machine>(kRanks)};
  for (uint32_t rank = 0; rank < kRanks; ++rank) layout.machine_of_rank.push_back(rank);
  std::map<ConnectionId, std::vector<uint32_t>> heard;
  const auto send = [&](ConnectionId to, const ToWorker& message) {
    if (const auto* departed = std::get_if<Departed>(&message)) heard[to].push_back(departed->rank);
  };
  Registry registry(layout, 0, send, {});
  for (uint32_t rank = 0; rank < kRanks; ++rank) registry.receive(rank, Join{0, rank});
  registry.receive(0, WatchGroup{1, {0, 1, 50, 60}});
  registry.receive(2, WatchGroup{});
  for (uint32_t rank = 10; rank < kRanks; ++rank) registry.disconnect(rank);
  registry.receive(1, WatchGroup{1, {0, 1, 50, 60}});
  registry.receive(3, WatchGroup{2, {3, 70, 80}});
  registry.receive(4, Survey{0, {4, 5, 20, 30}, ""});
  registry.disconnect(5);
  CHECK(heard == decltype(heard){{0, {50}}, {1, {50}}, {2, {10}}, {3, {70}}, {4, {20, 30, 5}}});
}

TEST_CASE("a survey gathers the answers that come in time, and only one is open at once") {
  using namespace std::chrono_literals;
  const TestJob job({0, 0, 1, 1});
  Client asker(job.ticket(0), {});
  Client prompt(job.ticket(1), {});
  Client slow(job.ticket(2), {});
  prompt.answer_with([](const std::string& question) { return question + "!"; });
  CHECK(asker.survey({0, 1, 3}, "a", 1h) == Client::Answers{{0, ""}, {1, "a!"}});

  std::promise<void> asked;
  std::promise<void> released;
  slow.answer_with([&](const std::string&) {
    asked.set_value();
    released.get_future().wait();
    return "late";
  });
  auto first = std::async(std::launch::async, [&] { return asker.survey({1, 2}, "b", 500ms); });
  asked.get_future().wait();
  CHECK_FALSE(prompt.survey({0}, "c", 1h));
  CHECK(first.get() == Client::Answers{{1, "b!"}});
  released.set_value();
  slow.answer_with({});
  CHECK(asker.survey({2}, "d", 1h) == Client::Answers{{2, ""}});
}

TEST_CASE("waiting for a rank that exits aborts everyone, naming it") {
  TestJob job({0, 1, 2});
  std::promise<std::string> reason;
  const Client bystander(job.ticket(2),
                         {.on_abort = [&](const std::string& text) { reason.set_value(text); }});
  Client waiter(job.ticket(0), {});
  job.rank_exited(1);
  CHECK_THROWS_WITH(waiter.get(1, "port"), ContainsSubstring("rank 1 on host1"));
  CHECK_THAT(reason.get_future().get(), ContainsSubstring("rank 1 on host1"));
}

TEST_CASE("a neighbour's departure is reported and aborts nothing") {
  const TestJob job({0, 0});
  std::promise<uint32_t> departed;
  Client staying(job.ticket(0), {.on_departure = [&](uint32_t rank) { departed.set_value(rank); }});
  {
    const Client leaving(job.ticket(1), {});
  }
  CHECK(departed.get_future().get() == 1);
  CHECK_NOTHROW(staying.put("still", "here"));
}

TEST_CASE("a failure reaches ranks that join later, and so does the launcher's end") {
  auto job = std::make_unique<TestJob>(std::vector<uint32_t>{0, 0});
  SECTION("failure") {
    job->abort("rank 1 crashed");
    CHECK_THROWS_WITH(Client(job->ticket(0), {}).get(1, "port"), "rank 1 crashed");
  }
  SECTION("no launcher") {
    Client client(job->ticket(0), {});
    job.reset();
    CHECK_THROWS_WITH(client.get(1, "port"), ContainsSubstring("launcher"));
  }
}

TEST_CASE("each round has a store and credentials of its own") {
  const TestJob job({0, 0});
  for (const char* value : {"first", "second"}) Client(job.ticket(0), {}).put("key", value);
  std::vector<std::string> services;
  for (const char* value : {"first", "second"}) {
    Client client(job.ticket(1), {});
    CHECK(client.get(0, "key") == value);
    services.push_back(client.credentials_of(0).service);
  }
  CHECK(services[0] != services[1]);
}

TEST_CASE("wrong tickets are refused") {
  const TestJob job({0, 0});
  const Client first(job.ticket(0), {});
  CHECK_THROWS_WITH(Client(job.ticket(0), {}), ContainsSubstring("already joined"));
  CHECK_THROWS_WITH(Client(job.ticket(2), {}), ContainsSubstring("no rank 2"));
  Ticket ticket = job.ticket(1);
  ticket.generation = 1;
  CHECK_THROWS_WITH(Client(ticket, {}), ContainsSubstring("generation"));
  ticket.secret = random_secret();
  CHECK_THROWS_WITH(Client(ticket, {}), ContainsSubstring("something else answered"));
}

TEST_CASE("strangers and oversized frames are dropped while the job goes on") {
  const TestJob job({0});
  const Ticket ticket = job.ticket(0);
  const Fd silent = connect_tcp(ticket.server, soon());
  const Fd browser = connect_tcp(ticket.server, soon());
  send_all(browser.get(), "GET /\r\n\r\n");
  CHECK_THROWS_WITH(receive_exactly(browser.get(), 1, soon()), !ContainsSubstring("in time"));

  const Fd greedy = connect_tcp(ticket.server, soon());
  authenticate(greedy.get(), {Handshake::Role::kCaller, server_credentials(ticket.secret)}, soon());
  send_all(greedy.get(), make_frame(0, std::string(kFrameLimit + 1, 'x')).substr(0, 8));
  CHECK_THROWS_WITH(receive_exactly(greedy.get(), 1000, soon()), !ContainsSubstring("in time"));

  CHECK(Client(ticket, {}).machine_of_rank().size() == 1);
}

TEST_CASE("the innermost of several launchers counts") {
  Environment environment{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}};
  const auto found = [&] {
    const auto task = find_task(environment);
    return task ? formatted("{} {}/{}", task->launcher, task->rank, task->size) : "alone";
  };
  CHECK(found() == "alone");
  environment["SLURM_STEP_NUM_TASKS"] = "1";
  CHECK(found() == "alone");
  environment["SLURM_STEP_NUM_TASKS"] = "4";
  CHECK(found() == "srun 0/4");
  environment.insert({{"TORCHELASTIC_RUN_ID", "none"}, {"RANK", "5"}, {"WORLD_SIZE", "8"}});
  CHECK(found() == "torchrun 5/8");
  environment["WORLD_SIZE"] = "1";
  CHECK(found() == "alone");
  environment["WORLD_SIZE"] = environment["RANK"] = "8";
  CHECK_THROWS_WITH(found(), ContainsSubstring("RANK must be"));
}

TEST_CASE("a task that cannot find the others says what to set") {
  Environment environment{{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}};
  CHECK_THROWS_WITH(find_ticket(environment), ContainsSubstring("RINGRUN_MASTER=HOST:PORT"));
  environment["RINGRUN_MASTER"] = "localhost";
  CHECK_THROWS_WITH(find_ticket(environment), ContainsSubstring("not HOST:PORT"));
  environment["RINGRUN_MASTER"] = "localhost:1";
  CHECK_THROWS_WITH(find_ticket(environment), ContainsSubstring("RINGRUN_SECRET is not"));
}

}  // namespace
}  // namespace ringrun::rendezvous
