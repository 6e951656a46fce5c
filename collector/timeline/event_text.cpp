#include "collector/timeline/event_text.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace ringrun::collector {

EventText& EventText::span(Place place, int64_t start, int64_t end, std::string_view category,
                           std::string_view name_prefix, std::string_view name) {
  return begin("X", place) << R"(,"ts":)" << Ticks{start} << R"(,"dur":)" << Ticks{end - start}
                           << R"(,"cat":")" << category << R"(","name":")" << name_prefix << name
                           << "\"";
}

EventText& EventText::instant(Place place, int64_t time, std::string_view category,
                              std::string_view name) {
  return begin("i", place) << R"(,"ts":)" << Ticks{time} << (place.pid == 0 ? R"(,"s":"g")" : "")
                           << R"(,"cat":")" << category << R"(","name":")" << name << "\"";
}

EventText& EventText::metadata(Place place, std::string_view name) {
  return begin("M", place) << R"(,"name":")" << name << "\"";
}

EventText& EventText::operator<<(Ticks ticks) {
  static constexpr std::array<std::string_view, 8> kFractions{"",   ".125", ".25", ".375",
                                                              ".5", ".625", ".75", ".875"};
  return *this << ticks.count / 8 << kFractions.at(ticks.count % 8);
}

EventText& EventText::operator<<(Quoted quoted) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::all_of(quoted.text.begin(), quoted.text.end(), is_plain)) {
    return *this << "\"" << quoted.text << "\"";
  }
  using nlohmann::json;
  return *this << json(quoted.text).dump(-1, ' ', false, json::error_handler_t::replace);
}

EventText& EventText::begin(std::string_view type, Place place) {
  *this << ",\n"
        << R"({"ph":")" << type << R"(","pid":)" << place.pid;
  return place.tid == 0 ? *this : *this << R"(,"tid":)" << place.tid;
}

}  // namespace ringrun::collector
