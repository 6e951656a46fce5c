#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ringrun::report {

// Text from a trace, as valid UTF-8: each byte that is not becomes \xNN.
std::string valid_utf8(std::string_view text);

// The same, safe to show to a person: control characters, and those that turn the direction of
// writing, are escaped too, and what follows the first `most` characters becomes "...".
std::string printable(std::string_view text, size_t most = 120);

}  // namespace ringrun::report
