#include "common/phrases.hpp"

#include "common/format.hpp"
#include "common/units.hpp"

namespace ringrun {

std::string counted(uint64_t count, std::string_view noun) {
  return formatted("{} {}{}", readable_count(count), noun, count == 1 ? "" : "s");
}

std::string abridged(const std::vector<std::string>& names) {
  constexpr size_t kShown = 5;
  if (names.size() <= kShown) return joined(names, ", ");
  return formatted("{} and {} more", joined({names.begin(), names.begin() + kShown}, ", "),
                   names.size() - kShown);
}

std::string in_seconds(std::chrono::milliseconds duration) {
  return formatted("{} s", std::chrono::duration<double>(duration).count());
}

}  // namespace ringrun
