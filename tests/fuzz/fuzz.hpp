#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.hpp"
#include "common/fd.hpp"
#include "common/io/loop.hpp"

// See docs/security.md. A target fails by crashing, by breaking a property, or by letting an
// exception escape that the product's callers would not catch.
namespace ringrun::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  // Inputs that are made by the product's own encoders, and so follow its protocols as they change.
  // Those in text are files in corpus/NAME/.
  Inputs (*seeds)() = [] { return Inputs(); };
};

std::vector<Target> text_targets();
std::vector<Target> launcher_targets();
std::vector<Target> server_targets();

// Aborts unless the property holds.
void require(bool holds, std::string_view property);

// What `read` returns, or nothing if it throws a `Refusal`.
template <class Refusal = Error, class Read>
auto accepted(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Refusal& refusal) {
    require(*refusal.what() != '\0', "a refusal gives a reason");
    return std::nullopt;
  }
}

bool is_strict_json(std::string_view text);

// A path in a folder that goes with the process. No target may use a path from its input.
std::string scratch_path(std::string_view name);
std::string scratch_file(std::string_view name, std::string_view content);

// Runs what is ready, and what that makes ready in turn.
void settle(io::Loop& loop);
// What has arrived on a socket so far.
std::string arrived_on(const Fd& socket);

}  // namespace ringrun::fuzz
