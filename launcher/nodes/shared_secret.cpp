#include "launcher/nodes/shared_secret.hpp"

#include "common/error.hpp"
#include "common/text.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

// Whoever calls the rendezvous address gets a proof, and can try guesses on it at leisure.
constexpr size_t kShortest = 16;
constexpr size_t kFileLimit = 4 << 10;

// Editors and shells differ in how they wrap a secret, so the copies on two nodes may too.
Secret parse(std::string_view text, const std::string& origin) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw UsageError("{} is UTF-16; save it as UTF-8", origin);
  }
  std::string secret;
  for (const std::string_view word : split(text, " \t\r\n")) secret += word;
  if (secret.size() < kShortest) {
    throw UsageError("{} has {} characters, and a secret needs {} or more. {}", origin,
                     secret.size(), kShortest, kSecretAdvice);
  }
  return secret_from(secret);
}

}  // namespace

std::optional<Secret> read_shared_secret(const std::string& path, const Environment& environment) {
  if (!path.empty()) {
    return parse(read_input_file("the secret file", path, kFileLimit),
                 "the secret file " + in_quotes(path));
  }
  const auto text = variable(environment, "RINGRUN_SECRET");
  return text ? std::optional(parse(*text, "RINGRUN_SECRET")) : std::nullopt;
}

}  // namespace ringrun::launcher
