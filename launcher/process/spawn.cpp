#include "launcher/process/spawn.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/exit_status.hpp"
#include "common/fd.hpp"
#include "common/text.hpp"
#include "common/thread.hpp"

namespace ringrun::launcher {
namespace {

std::optional<rlimit> users_descriptor_limit;

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Runs on the parent's memory, so it makes system calls and nothing else. Returns only on failure.
void become(const SpawnRequest& request, pid_t parent, char** arguments, char** environment) {
  for (int signal = 1; signal < SIGRTMIN; ++signal) ::signal(signal, SIG_DFL);
  if (request.isolation == Isolation::kSession) {
    ::setsid();
  } else {
    ::setpgid(0, 0);
  }
  ::prctl(PR_SET_PDEATHSIG, request.parent_death_signal);
  if (::getppid() != parent) return;

  const std::array<int, 3> sources{request.in, request.out, request.err};
  for (int target = 0; target < 3; ++target) {
    const int source =
        sources[target] >= 0 ? sources[target] : ::open("/dev/null", O_RDWR | O_CLOEXEC);
    if (::dup2(source, target) < 0) return;
  }
  if (const auto [source, target] = request.extra; source >= 0) {
    // dup2 leaves close-on-exec set if the two are the same.
    if (::dup2(source, target) < 0 || ::fcntl(target, F_SETFD, 0) < 0) return;
  }
  if (users_descriptor_limit) ::setrlimit(RLIMIT_NOFILE, &*users_descriptor_limit);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execve(request.path.c_str(), arguments, environment);
}

}  // namespace

pid_t spawn(const SpawnRequest& request) {
  std::vector<std::string> assignments;
  if (request.environment != nullptr) {
    for (const auto& [name, value] : *request.environment) {
      assignments.emplace_back(name).append("=").append(value);
    }
  }
  std::vector<char*> arguments = pointers_to(request.arguments);
  std::vector<char*> environment = pointers_to(assignments);
  const pid_t parent = ::getpid();

  // posix_spawn can set neither a parent-death signal nor a limit, and fork copies page tables.
  const SignalBlock no_handler_runs_in_the_child;
  volatile int failure = 0;
  // NOLINTBEGIN(*.vfork,*.Vfork,*-unsafe-functions)
  const pid_t child = ::vfork();
  if (child == 0) {
    become(request, parent, arguments.data(),
           request.environment != nullptr ? environment.data() : environ);
    failure = errno;
    ::_exit(kNotFoundStatus);
  }
  // NOLINTEND(*.vfork,*.Vfork,*-unsafe-functions)
  if (child < 0) throw SpawnError(request.path, errno);
  if (failure != 0) {
    ::waitpid(child, nullptr, 0);
    throw SpawnError(request.path, failure);
  }
  return child;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (users_descriptor_limit || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  users_descriptor_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool is_executable_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         ::access(path.c_str(), X_OK) == 0;
}

std::optional<std::string> find_on_path(std::string_view name, std::string_view directories) {
  for (const std::string_view directory : split(directories, ":")) {
    std::string path = formatted("{}/{}", directory, name);
    if (is_executable_file(path)) return path;
  }
  return std::nullopt;
}

}  // namespace ringrun::launcher
