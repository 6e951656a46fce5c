#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringrun {

// fmt's engine is compiled once, behind this function, because the programs cannot depend on a
// shared libfmt and the header-only form costs seconds in every file.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string formatted(fmt::format_string<Args...> pattern, Args&&... arguments) {
#if FMT_VERSION >= 100000
  return format_arguments(pattern.get(), fmt::make_format_args(arguments...));
#else
  return format_arguments(pattern, fmt::make_format_args(arguments...));
#endif
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator);

// "rank 1" or "ranks 0, 2-5".
std::string describe_ranks(std::span<const uint32_t> ranks);

// Text from outside, safe to show: in single quotes, with control characters escaped.
std::string in_quotes(std::string_view text);

}  // namespace ringrun
