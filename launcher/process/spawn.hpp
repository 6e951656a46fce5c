#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/environment.hpp"
#include "common/error.hpp"

namespace ringrun::launcher {

// Either way, the child is out of reach of the terminal's signals.
enum class Isolation : uint8_t { kProcessGroup, kSession };

struct SpawnRequest {
  std::string path;
  std::vector<std::string> arguments;
  const Environment* environment = nullptr;  // This process's own by default.
  // The child's standard descriptors; /dev/null by default.
  int in = -1;
  int out = -1;
  int err = -1;
  Isolation isolation = Isolation::kSession;
  int parent_death_signal = 0;
  // One more descriptor for the child, and its number there.
  struct {
    int source = -1;
    int target = -1;
  } extra;
};

class SpawnError : public Error {
 public:
  SpawnError(const std::string& path, int errno_value)
      : Error("cannot run {}: {}", in_quotes(path), errno_text(errno_value)), code(errno_value) {}

  int code;
};

// Starts a child with default signal handling and the user's own descriptor limit.
pid_t spawn(const SpawnRequest& request);

// Lifts this process's soft limit on open files to the hard one. Children get the old limit back.
void raise_descriptor_limit();

bool is_executable_file(const std::string& path);

// The first executable file called `name` in the colon-separated `directories`.
std::optional<std::string> find_on_path(std::string_view name, std::string_view directories);

}  // namespace ringrun::launcher
