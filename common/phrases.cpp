#include "common/phrases.hpp"

#include "common/format.hpp"
#include "common/units.hpp"

namespace ringrun {

std::string counted(uint64_t count, std::string_view noun) {
  return formatted("{} {}{}", readable_count(count), noun, count == 1 ? "" : "s");
}

}  // namespace ringrun
