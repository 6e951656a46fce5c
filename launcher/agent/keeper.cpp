#include "launcher/agent/keeper.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/error.hpp"
#include "common/fd.hpp"
#include "launcher/agent/agent.hpp"
#include "launcher/agent/process_tree.hpp"
#include "launcher/output/say.hpp"

namespace ringrun::launcher {
namespace {

void become_subreaper(const char* name) {
  ::prctl(PR_SET_NAME, name);
  checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot become a subreaper");
}

// Returns the agent's wait status.
int watch(pid_t agent, const sigset_t& signals, const Fd& lifeline) {
  for (;;) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    // Not by kill(): the agent must know that the workers have not had it.
    if (std::find(kOutsideSignals.begin(), kOutsideSignals.end(), signal) !=
        kOutsideSignals.end()) {
      write_all(lifeline.get(), std::string(1, static_cast<char>(signal)));
    }
    int status = 0;
    if (::waitpid(agent, &status, WNOHANG) == agent) return status;
  }
}

void kill_orphans() {
  // Each round ends with a death, and a survivor's children are adopted before the next.
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    signal_descendants(SIGKILL);
    ::waitpid(-1, nullptr, 0);
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

int keep_agent() {
  ::setsid();
  ::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigfillset(&signals);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  // Not "ringrun-...", so that `pkill -9 ringrun` leaves one process to clean up.
  become_subreaper("rr-keeper");

  Pipe lifeline = make_pipe();
  const pid_t agent = checked(::fork(), "cannot start the agent");
  if (agent == 0) {
    lifeline.write_end.reset();
    become_subreaper("ringrun-agent");
    run_agent(std::move(lifeline.read_end));
    return 0;
  }
  const int status = watch(agent, signals, lifeline.write_end);
  kill_orphans();
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  throw Error("the agent {}", describe({.signal = WTERMSIG(status)}));
}

}  // namespace

void run_kept_agent() {
  try {
    ::_exit(keep_agent());
  } catch (const std::exception& error) {
    say(error.what());
    ::_exit(kLaunchFailureStatus);
  }
}

}  // namespace ringrun::launcher
