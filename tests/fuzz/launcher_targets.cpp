// What the launcher and its agents hear from each other, and an agent from MPI.
#include <algorithm>

#include "common/text.hpp"
#include "launcher/adapters/pmi_server.hpp"
#include "launcher/elastic/elastic.hpp"
#include "launcher/login/bootstrap.hpp"
#include "launcher/nodes/arrival.hpp"
#include "tests/fuzz/script.hpp"
#include "tests/unit/launcher/simulation.hpp"

namespace ringrun::fuzz {
namespace {

using namespace launcher;
using namespace std::chrono_literals;

Inputs announcements(std::string_view stream, size_t piece) {
  Inputs found;
  AnnouncementScanner scanner;
  for (size_t at = 0; at < stream.size(); at += piece) {
    scanner.feed(stream.substr(at, piece));
    while (const auto line = scanner.next()) found.push_back(wire::encode(*line));
  }
  return found;
}

void agent_frames(std::string_view input) {
  const std::string_view greeting = input.substr(0, 4096);  // A longer line may be cut.
  require(announcements(greeting, greeting.size()) == announcements(greeting, 5),
          "it does not matter how a shell's lines arrive");
  check_frames<ToAgent>(input, kToAgentFrameLimit);
  check_frames<FromAgent>(input, kFromAgentFrameLimit);
  check_frames<FromNode>(input, kFromAgentFrameLimit);
}

Inputs agent_frames_seeds() {
  Simulation simulation(2, 1);
  simulation.start();
  std::string start_up;
  for (const ToAgent& message : simulation.all_sent_to(0)) start_up += encode_frame(message);
  return {start_up, frame_of_each(ToAgent()), frame_of_each(FromAgent()), frame_of_each(FromNode()),
          formatted("Welcome\n{0}send\nno newline{0}error full\n{0}agent /bin/ringrun\n", kMarker)};
}

// A Job on three hosts of two slots. The first byte chooses the kind of job. In the script that
// follows, a Heartbeat lets time pass, InputTaken closes the channel, and TunnelData stands for the
// application of the worker that it numbers, with a commit.
enum JobKind : uint8_t { kPlain, kTensorFlow, kRestarting, kElastic, kJobKinds };

Options options_for(uint8_t kind) {
  Options options{.tf_config = kind == kTensorFlow, .max_restarts = kind == kRestarting ? 2U : 0U};
  if (kind == kRestarting) options.rank_count = 4;
  if (kind == kElastic) options.min_ranks = 2;
  return options;
}

void job(std::string_view input) {
  if (input.empty()) return;
  Simulation simulation(3, 2, options_for(static_cast<uint8_t>(input[0]) % kJobKinds));
  Job& job = simulation.job;
  const auto hosts = [&] { return static_cast<HostIndex>(simulation.plan().hosts.size()); };
  HostIndex connected = 0;
  const auto pass = [&](Duration time) {
    for (const auto end = simulation.now() + time; !job.is_over();) {
      for (; connected < hosts(); ++connected) {
        if (!simulation.disconnected.contains(connected)) job.on_connected(connected);
      }
      if (job.next_alarm() > end) break;
      simulation.advance(std::chrono::ceil<Duration>(job.next_alarm() - simulation.now()));
    }
  };

  for (const auto& [actor, message] : steps_of<FromAgent>(input.substr(1))) {
    pass(std::holds_alternative<Heartbeat>(message) ? actor * 100ms : 0ms);
    if (job.is_over()) break;
    const HostIndex host = actor % hosts();
    if (simulation.disconnected.contains(host)) continue;
    const auto* application = std::get_if<TunnelData>(&message);
    if (std::holds_alternative<InputTaken>(message)) {
      job.on_closed(host, "ssh exited with status 255");
    } else if (application != nullptr && job.elastic() != nullptr) {
      job.elastic()->on_commit(application->connection, application->bytes.size());
      job.elastic()->on_application(application->connection);
    } else {
      job.on_message(host, message);
      if (const auto* output = std::get_if<Output>(&message)) job.label_of(output->rank);
    }
  }

  if (!job.is_over()) job.on_signal(SIGTERM);
  pass(10min);
  require(job.is_over(), "whatever the agents have said, SIGTERM ends the job");
  const Outcome& outcome = job.outcome();
  const auto has_succeeded = [](const RankRecord& rank) {
    return rank.exit && rank.exit->termination.shell_status() == 0;
  };
  require(outcome.cause || job.elastic() != nullptr ||
              std::all_of(outcome.ranks.begin(), outcome.ranks.end(), has_succeeded),
          "a job succeeds only if every rank has");
  final_report(outcome);
}

using AgentSteps = std::vector<Step<FromAgent>>;

AgentSteps start_up(uint8_t hosts) {
  const auto address = [](int host) { return formatted("fd00::{}", host + 1); };
  AgentSteps steps;
  for (uint8_t host = 0; host < hosts; ++host) {
    const Interface link{"eth0", address(host), "fd00::"};
    steps.push_back({host, Survey{formatted("h{}", host), {link}, 1, 2, 0, {3, 4}}});
  }
  steps.push_back({5, Heartbeat{}});
  for (uint8_t host = 0; host < hosts; ++host) {
    steps.push_back({host, Routes{{{"fd00::f"}}, {{address((host + 1) % hosts)}}, {"fd00::f", 9}}});
  }
  return steps;
}

std::string job_script(JobKind kind, std::initializer_list<AgentSteps> parts) {
  std::string bytes(1, static_cast<char>(kind));
  for (const AgentSteps& part : parts) bytes += script(part);
  return bytes;
}

Inputs job_seeds() {
  AgentSteps applications;
  AgentSteps fences;
  AgentSteps ending;
  for (uint32_t rank = 0; rank < 6; ++rank) {
    const auto host = static_cast<uint8_t>(rank / 2);
    applications.push_back({host, TunnelData{rank, "commit"}});
    fences.push_back({host, Fence{rank, {{"key", "value"}}}});
    ending.push_back({host, Exited{rank}});
    if (rank % 2 == 1) ending.insert(ending.end(), {{host, Finished{}}, {host, InputTaken{}}});
  }
  const AgentSteps store{{0, StoreRequest{StoreRequest::Verb::kPut, "scope", "key", "value"}},
                         {1, StoreRequest{StoreRequest::Verb::kLeave, "scope", "0", "", 1}}};
  const AgentSteps crash{{0, Output{0, StreamName::kStderr, "oops"}},
                         {0, Exited{.rank = 1, .termination = {7}, .last_errors = {"oops"}}},
                         {30, Heartbeat{}}};
  const AgentSteps drained{{0, Drained{}}, {1, Drained{}}, {2, Drained{}}};
  return {
      job_script(kPlain, {start_up(3), store, fences, ending}),
      job_script(kPlain, {start_up(3), {{1, Signalled{SIGUSR1}}, {2, Aborted{4, 3, "aborted"}}}}),
      job_script(kTensorFlow, {start_up(3), {{1, Notice{"note"}}, {2, Problem{127, "missing"}}}}),
      job_script(kRestarting, {start_up(2), crash, start_up(2), {{1, InputTaken{}}}, start_up(3)}),
      job_script(kElastic, {start_up(3), applications, crash, applications, drained, ending}),
  };
}

// Two ranks write in turn, with a null byte between their turns.
void pmi(std::string_view input) {
  io::Loop loop;
  rendezvous::Store store(2);
  std::vector<FromAgent> reports;
  const auto report = [&](FromAgent message) { reports.push_back(std::move(message)); };
  StoreClient client(report);
  PmiServer server(loop, {"job", 2, pmi_process_mapping({0, 0})}, client, report);
  const std::array ranks{server.connect(0), server.connect(1)};
  size_t turn = 0;
  for (const std::string_view text : split(input.substr(0, 1 << 17), std::string_view("\0", 1))) {
    write_all(ranks[turn++ % 2].get(), text);
    settle(loop);
    for (const FromAgent& message : std::exchange(reports, {})) {
      require(encode_frame(message).size() <= kFromAgentFrameLimit, "a report fits a frame");
      if (const auto* request = std::get_if<StoreRequest>(&message)) {
        client.receive(store.serve(*request));
      } else if (const auto* fence = std::get_if<Fence>(&message)) {
        for (const Fenced& part : store.enter(*fence)) server.receive(part);
      } else {
        const int status = std::get<Aborted>(message).status;
        require(status > 0 && status < 256, "an abort is a failure");
      }
    }
    for (const Fd& rank : ranks) {
      const std::string replies = arrived_on(rank);
      for (const std::string_view line : split(replies, "\n")) {
        require(line.starts_with("cmd=") && line.find(" rc=") != std::string::npos,
                "every line of a reply is PMI");
      }
    }
  }
  server.disconnect(0);
}

Inputs pmi_seeds() {
  const std::string next(1, '\0');
  const std::string start =
      "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=get_appnum\n"
      "cmd=get_my_kvsname\ncmd=get_universe_size\ncmd=put kvsname=job key=a value=b c\n"
      "cmd=barrier_in\n";
  return {start + next + start + next + "cmd=get key=PMI_process_mapping\ncmd=finalize\n",
          "cmd=publish_name service=s port=p\n" + next + "cmd=lookup_name service=s\n" + next +
              "cmd=unpublish_name service=s\ncmd=abort exitcode=256\n",
          "mcmd=spawn\n" + next + "cmd=init pmi_version=2\n"};
}

}  // namespace

std::vector<Target> launcher_targets() {
  return {{"agent_frames", agent_frames, agent_frames_seeds},
          {"job", job, job_seeds},
          {"pmi", pmi, pmi_seeds}};
}

}  // namespace ringrun::fuzz
