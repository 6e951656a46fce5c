#include "launcher/login/agent_link.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>

#include "common/format.hpp"
#include "tests/unit/catch.hpp"

namespace ringrun::launcher {

// As at the end of a large job: one child's signal has the launcher reap them all, while the last
// messages of some wait behind hundreds of other events.
TEST_CASE("a busy launcher reads an agent's last message before it counts the host as lost") {
  io::Loop loop;
  Children children(loop);
  const Plan plan;
  const PlannedHost host{.carrier = Carrier::kLocal};
  auto [near_end, far_end] = make_socket_pair();
  const pid_t carrier = spawn({.path = "/bin/sleep", .arguments = {"sleep", "60"}});
  std::vector<PipedChild> agents;
  agents.push_back({carrier, std::move(near_end), make_pipe().read_end});
  const int agent = far_end.get();
  write_all(agent, formatted("{}agent ringrun\n", kMarker));

  std::deque<io::Stream> others;
  const auto make_crowd = [&](int events) {
    Pipe pipe = make_pipe();
    while (events-- > 0) {
      others.emplace_back(loop, duplicate(pipe.read_end.get())).read(nullptr, [] { usleep(4000); });
    }
    return std::move(pipe.write_end);
  };
  Fd first_crowd = make_crowd(600);
  Fd second_crowd = make_crowd(130);
  io::Timer timer(loop);
  const auto end_job = [&] {
    kill(carrier, SIGKILL);
    siginfo_t ignored{};
    waitid(P_PID, carrier, &ignored, WEXITED | WNOWAIT);
    first_crowd.reset();
    // When the loop gets to this timer, it runs all that have expired since.
    timer.start(Duration(0), [] {});
    usleep(10'000);
    second_crowd.reset();
    write_all(agent, encode_frame(FromAgent(Finished{})));
  };

  bool has_finished = false;
  const LoginContext context{loop, children, plan, agents};
  const AgentLink link(
      context, host, "",
      {[&](const std::string&) { timer.start(Duration(20), [&] { loop.post(end_job); }); },
       [&](const FromAgent& message) { has_finished = std::holds_alternative<Finished>(message); },
       [&](const std::string&) { loop.stop(); }});
  loop.run();
  CHECK(has_finished);
}

}  // namespace ringrun::launcher
