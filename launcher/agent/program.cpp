#include "launcher/agent/program.hpp"

#include <unistd.h>

#include <filesystem>

#include "common/fd.hpp"
#include "launcher/agent/host_problem.hpp"

namespace ringrun::launcher {

std::string enter_directory(const std::string& directory, const Environment& environment) {
  std::string path = directory;
  if (path == "~" || path.starts_with("~/")) {
    path.replace(0, 1, variable(environment, "HOME").value_or("~"));
  }
  if (::chdir(path.c_str()) != 0) {
    throw HostProblem(kLaunchFailureStatus,
                      "the working directory {} cannot be entered: {}. Create it there, or choose "
                      "another with --wdir",
                      in_quotes(path), errno_text());
  }
  return path;
}

std::string locate_program(const std::string& program, const Environment& environment) {
  if (program.find(' ') != std::string::npos && ::access(program.c_str(), F_OK) != 0 &&
      !find_on_path(program, variable(environment, "PATH").value_or(""))) {
    throw HostProblem(kNotFoundStatus,
                      "there is no program {}. If that is a whole command, leave out the quotes or "
                      "put `sh -c` first",
                      in_quotes(program));
  }
  if (program.find('/') == std::string::npos) {
    if (auto path = find_on_path(program, variable(environment, "PATH").value_or(""))) return *path;
    if (std::error_code ignored;
        std::filesystem::is_regular_file(program, ignored) && !is_executable_file(program)) {
      throw HostProblem(kNotFoundStatus,
                        "{} is a file here, but no program. Put its interpreter first, as in "
                        "`python {}`",
                        in_quotes(program), program);
    }
    throw HostProblem(
        kNotFoundStatus, "the program {} is not on the PATH. Check its name, or give its path{}",
        in_quotes(program), is_executable_file(program) ? formatted(", as in ./{}", program) : "");
  }
  if (is_executable_file(program)) return program;
  const std::string shown =
      in_quotes(std::filesystem::absolute(program).lexically_normal().string());
  if (::access(program.c_str(), F_OK) != 0 && errno != EACCES) {
    throw HostProblem(kNotFoundStatus,
                      "the program {} does not exist. Every host needs it at that path", shown);
  }
  throw HostProblem(kNotExecutableStatus,
                    "{} is not an executable file. Use chmod +x, or put its interpreter first",
                    shown);
}

pid_t start_program(Children& children, SpawnRequest request,
                    const Children::ExitCallback& on_exit) {
  try {
    return children.start(request, on_exit);
  } catch (const SpawnError& error) {
    if (error.code == EAGAIN || error.code == ENOMEM) throw;
    const std::string head = read_file(request.path, 128).value_or("");
    const std::string shown = in_quotes(request.path);
    if (error.code == ENOENT && head.starts_with("#!") && head.find("\r\n") != std::string::npos) {
      throw HostProblem(kNotFoundStatus, "{} has Windows line ends. Convert it with dos2unix",
                        shown);
    }
    if (error.code == ENOENT && head.starts_with("#!")) {
      throw HostProblem(kNotFoundStatus, "the interpreter that {} names in {} does not exist",
                        shown, in_quotes(head.substr(0, head.find('\n'))));
    }
    if (error.code == ENOENT) {
      throw HostProblem(kNotFoundStatus, "the loader that {} was linked for does not exist", shown);
    }
    if (error.code != ENOEXEC) throw HostProblem(kNotExecutableStatus, "{}", error.what());
    if (head.find('\0') != std::string::npos) {
      throw HostProblem(kNotExecutableStatus,
                        "{} was built for another architecture or system. Build it for this host",
                        shown);
    }
  }
  // A text file with no #! line is a shell script.
  request.arguments.front() = std::exchange(request.path, "/bin/sh");
  request.arguments.insert(request.arguments.begin(), "sh");
  return children.start(request, on_exit);
}

}  // namespace ringrun::launcher
