#include "report/printable.hpp"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <cstdint>

#include "common/format.hpp"

namespace ringrun::report {
namespace {

bool disturbs_display(unsigned code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escaped(std::string_view text, size_t most, bool for_display) {
  std::string result;
  for (size_t taken = 0; !text.empty(); ++taken) {
    if (taken == most) return result + "...";
    rapidjson::MemoryStream stream(text.data(), text.size());
    unsigned code = 0;
    const bool valid = rapidjson::UTF8<>::Decode(stream, &code);
    const size_t size = valid ? stream.Tell() : 1;
    if (valid && !(for_display && disturbs_display(code))) {
      result += text.substr(0, size);
    } else if (size == 1) {
      result += formatted("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else {
      result += formatted("\\u{:04x}", code);
    }
    text.remove_prefix(size);
  }
  return result;
}

}  // namespace

std::string valid_utf8(std::string_view text) { return escaped(text, SIZE_MAX, false); }

std::string printable(std::string_view text, size_t most) { return escaped(text, most, true); }

}  // namespace ringrun::report
