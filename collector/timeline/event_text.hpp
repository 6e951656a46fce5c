#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringrun::collector {

// Eighths of a microsecond. As microseconds they are exact in a double, so a reader finds that
// phases which adjoin here adjoin there too.
struct Ticks {
  static constexpr int64_t kNanoseconds = 125;
  int64_t count;
};

// Any bytes, to be written as a JSON string. What is not UTF-8 becomes U+FFFD.
struct Quoted {
  std::string_view text;
};

struct Place {
  uint32_t pid;
  uint32_t tid;
};

// Lines of trace events, in the form that ArrayFile takes. There may be millions a second, which is
// beyond a JSON library's documents.
class EventText {
 public:
  // Each of these leaves the event open, for its arguments and the closing brace.
  EventText& span(Place place, int64_t start, int64_t end, std::string_view category,
                  std::string_view name_prefix, std::string_view name = {});
  EventText& instant(Place place, int64_t time, std::string_view category, std::string_view name);
  EventText& metadata(Place place, std::string_view name);

  EventText& operator<<(std::string_view json) {
    text_ += json;
    return *this;
  }
  EventText& operator<<(std::integral auto number) {
    std::array<char, 20> digits;
    text_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
    return *this;
  }
  template <std::integral Number>
  EventText& operator<<(const std::vector<Number>& numbers) {
    *this << "[";
    for (const Number& number : numbers) *this << (&number == numbers.data() ? "" : ",") << number;
    return *this << "]";
  }
  EventText& operator<<(Ticks ticks);
  EventText& operator<<(Quoted quoted);

  std::string_view view() const { return text_; }
  void clear() { text_.clear(); }

 private:
  EventText& begin(std::string_view type, Place place);

  std::string text_;
};

}  // namespace ringrun::collector
