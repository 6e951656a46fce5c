#include "launcher/login/local_agents.hpp"

#include <unistd.h>

#include "common/error.hpp"
#include "launcher/agent/keeper.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {

std::vector<PipedChild> fork_local_agents(const Plan& plan) {
  std::vector<PipedChild> agents;
  for (const PlannedHost& host : plan.hosts) {
    if (host.carrier != Carrier::kLocal) continue;
    auto [near_end, far_end] = make_socket_pair();
    Pipe errors = make_pipe();
    const pid_t child = checked(::fork(), "cannot start the agent");
    agents.push_back({child, std::move(near_end), std::move(errors.read_end)});
    if (child != 0) continue;

    agents.clear();
    // The other nodes must see it at once if the launcher is killed.
    for (const PlannedHost& node : plan.hosts) Fd(node.socket).reset();
    ::dup2(far_end.get(), STDIN_FILENO);
    ::dup2(far_end.get(), STDOUT_FILENO);
    ::dup2(errors.write_end.get(), STDERR_FILENO);
    far_end.reset();
    errors.write_end.reset();
    // Or `pkill -f train.py` would also kill those who have to clean up after it.
    rewrite_command_line(std::string_view("ringrun\0--agent", 15));
    run_kept_agent();
  }
  return agents;
}

}  // namespace ringrun::launcher
