#pragma once

#include <zlib.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "report/input/event_parser.hpp"

namespace ringrun::report {

// Streams the events of a Chrome trace, plain or gzipped, through a buffer of fixed size. The trace
// is an array, or an object with the array "traceEvents", and may stop at any byte.
class TraceFile {
 public:
  // "-" is the standard input.
  explicit TraceFile(const std::string& path);

  // Returns null after the last whole event.
  const Event* next();

  // Whether the array had its closing bracket.
  bool closed() const { return closed_; }
  // Where the latest event starts, for a message.
  std::string place() const;

 private:
  void find_array();
  void find_array_in_object();
  // Returns the next character that is neither space nor `separator`, or nothing at the end.
  std::optional<char> peek(char separator = ' ');
  void refill();
  // Returns false if the file ends within the value.
  bool parse_value();

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::unique_ptr<char[]> buffer_;
  char* next_;
  char* end_;
  uint64_t discarded_ = 0;  // The bytes before the buffer's first.
  uint64_t event_offset_ = 0;
  uint64_t events_ = 0;
  bool exhausted_ = false;
  bool in_object_ = false;
  bool closed_ = false;
  EventParser parser_;
};

}  // namespace ringrun::report
