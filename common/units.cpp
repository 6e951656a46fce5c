#include "common/units.hpp"

#include <initializer_list>

#include "common/format.hpp"

namespace ringrun {
namespace {

// Each unit is a thousand of the one before, and the first has no fractions.
std::string scaled(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  if (unit == units.begin() || value >= 99.95) return formatted("{:.0f} {}", value, *unit);
  return formatted("{:.{}f} {}", value, value >= 9.995 ? 1 : 2, *unit);
}

}  // namespace

std::string readable_bytes(double bytes) {
  return scaled(bytes, {"B", "kB", "MB", "GB", "TB", "PB", "EB"});
}

std::string readable_nanoseconds(double nanoseconds) {
  return scaled(nanoseconds, {"ns", "us", "ms", "s"});
}

std::string readable_count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

}  // namespace ringrun
