#include "report/input/trace_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "report/limits.hpp"
#include "report/printable.hpp"

namespace ringrun::report {
namespace {

// The parser overwrites its input and cannot start again, so the buffer always has room for the
// largest event ahead of it.
constexpr size_t kBufferSize = 3 * kMaxEventBytes;
constexpr size_t kQuotedBytes = 24;

}  // namespace

TraceFile::TraceFile(const std::string& path)
    : file_(path == "-" ? gzdopen(STDIN_FILENO, "r") : gzopen(path.c_str(), "re"), gzclose),
      buffer_(std::make_unique_for_overwrite<char[]>(kBufferSize + 1)),
      next_(buffer_.get()),
      end_(next_) {
  if (!file_) throw Error("{}", errno_text());
  find_array();
}

void TraceFile::find_array() {
  refill();
  const std::string_view start(next_, std::min<size_t>(end_ - next_, kQuotedBytes));
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff") ||
      start.starts_with(std::string_view("[\0", 2))) {
    throw Error("it is in UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
  }
  if (constexpr std::string_view kMark = "\xef\xbb\xbf"; start.starts_with(kMark)) {
    next_ += kMark.size();
  }
  const std::string quoted = printable(start);
  const std::optional<char> first = peek();
  if (!first) throw Error("it is empty");
  in_object_ = first == '{';
  if (in_object_) find_array_in_object();
  if (peek() != '[') {
    throw Error(
        "it is no timeline, which is a JSON array of events, plain or gzipped. It starts: {}",
        quoted);
  }
  ++next_;
}

void TraceFile::find_array_in_object() {
  ++next_;
  while (peek(',') == '"' && parse_value()) {
    const bool found = parser_.string() == "traceEvents";
    if (peek(':') == '[' && found) return;
    if (!parse_value()) break;
  }
  throw Error("it is no timeline: it is a JSON object without the array \"traceEvents\"");
}

const Event* TraceFile::next() {
  const std::optional<char> first = peek(',');
  if (!first) return nullptr;
  ++events_;
  event_offset_ = discarded_ + (next_ - buffer_.get());
  if (first == '{') return parse_value() ? &parser_.event() : nullptr;
  if (first != ']') {
    throw Error(
        "it is no JSON object, so this is no timeline; record one with --timeline-filename");
  }
  ++next_;
  const std::optional<char> more = in_object_ ? std::nullopt : peek();
  if (more == '[') throw Error("more follows the array's end; give one timeline a file");
  closed_ = !more;  // A writer that extends the file leaves its old end there for a moment.
  return nullptr;
}

std::string TraceFile::place() const {
  return formatted("event {}, at byte {}", events_, event_offset_);
}

std::optional<char> TraceFile::peek(char separator) {
  for (;; ++next_) {
    if (!exhausted_ && static_cast<size_t>(end_ - next_) <= kMaxEventBytes) refill();
    if (next_ == end_) return std::nullopt;
    const char each = *next_;
    if (each != separator && each != '\n' && each != ' ' && each != '\r' && each != '\t') {
      return each;
    }
  }
}

void TraceFile::refill() {
  const size_t kept = end_ - next_;
  discarded_ += next_ - buffer_.get();
  next_ = static_cast<char*>(std::memmove(buffer_.get(), next_, kept));
  const int size = gzread(file_.get(), next_ + kept, kBufferSize - kept);
  int code = Z_OK;
  gzerror(file_.get(), &code);
  // Newer zlib returns what it has read before a fault. Z_BUF_ERROR only means a file cut short.
  if (size < 0 || (code != Z_OK && code != Z_BUF_ERROR)) {
    throw Error("{}", code == Z_ERRNO ? errno_text() : "its gzip data is damaged");
  }
  end_ = next_ + kept + size;
  *end_ = '\0';
  exhausted_ = kept + size < kBufferSize;
}

bool TraceFile::parse_value() {
  const char* const start = next_;
  const bool parsed = parser_.parse(next_);
  check_limit(next_ - start, kMaxEventBytes, "bytes in one event");
  if (!parsed && next_ < end_) throw Error("{}", parser_.fault());
  return parsed;
}

}  // namespace ringrun::report
