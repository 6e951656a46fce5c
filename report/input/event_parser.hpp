#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "report/input/event.hpp"

namespace ringrun::report {

// Parses one JSON value at a time, in place: it overwrites the text, which must end with a zero.
class EventParser {
 public:
  EventParser();
  ~EventParser();

  // Moves `text` past the value. If there is none, returns false with `text` at the fault.
  bool parse(char*& text);

  // What the last call found: the fields of an object, a lone string, or a fault.
  const Event& event() const;
  std::string_view string() const;
  std::string fault() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringrun::report
