#include "launcher/agent/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/error.hpp"
#include "common/fd.hpp"
#include "common/say.hpp"
#include "launcher/agent/agent.hpp"
#include "launcher/agent/process_tree.hpp"

namespace ringrun::launcher {
namespace {

void become_subreaper(const char* name) {
  ::prctl(PR_SET_NAME, name);
  checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot become a subreaper");
}

// The counterpart of a parent-death signal: a keeper that somebody has stopped goes on when the
// agent's end of the pipe closes.
void continue_when_closed(const Fd& pipe) {
  ::fcntl(pipe.get(), F_SETOWN, ::getpid());
  ::fcntl(pipe.get(), F_SETSIG, SIGCONT);
  ::fcntl(pipe.get(), F_SETFL, O_ASYNC);
}

// Returns the agent's wait status.
int watch(pid_t agent, const sigset_t& signals, const Fd& lifeline) {
  const Fd pending(checked(::signalfd(-1, &signals, 0), "cannot watch for signals"));
  std::array<pollfd, 2> watched{{{pending.get(), POLLIN}, {STDIN_FILENO, POLLRDHUP}}};
  pollfd& channel = watched[1];
  for (;;) {
    ::poll(watched.data(), watched.size(), -1);
    if (channel.revents != 0) channel.fd = -1;
    // Once the launcher has let go, an agent that is stopped would keep its workers for ever.
    if (channel.fd < 0) ::kill(agent, SIGCONT);
    const timespec no_wait{};
    const int signal = ::sigtimedwait(&signals, nullptr, &no_wait);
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
  continue_when_closed(lifeline.write_end);
  const pid_t agent = checked(::fork(), "cannot start the agent");
  if (agent == 0) {
    lifeline.write_end.reset();
    ::prctl(PR_SET_PDEATHSIG, SIGCONT);
    become_subreaper("ringrun-agent");
    run_agent(std::move(lifeline.read_end));
    return 0;
  }
  lifeline.read_end.reset();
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
