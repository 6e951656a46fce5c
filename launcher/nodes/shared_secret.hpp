#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/auth.hpp"
#include "common/environment.hpp"

namespace ringrun::launcher {

inline constexpr std::string_view kSecretAdvice =
    "Make it with `openssl rand -hex 32`, and give it to every node in --secret-file FILE or in "
    "RINGRUN_SECRET";

// The secret that the nodes of a job have in common: from the file, unless its path is empty, or
// else from RINGRUN_SECRET. Throws UsageError, which never quotes it.
std::optional<Secret> read_shared_secret(const std::string& path, const Environment& environment);

// A job's own secret, which its workers get. The salt may travel in the clear.
inline Secret job_secret(const Secret& shared, const Secret& salt) {
  return secret_from(to_hex(shared) + to_hex(salt));
}

}  // namespace ringrun::launcher
