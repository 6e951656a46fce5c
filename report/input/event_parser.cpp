#include "report/input/event_parser.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "report/limits.hpp"

namespace ringrun::report {
namespace {

// Puts each value that it knows into an Event, and passes over the others.
class Collector : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Collector> {
 public:
  void reset() {
    event.ph = event.name = event.cat = lone_string = {};
    event.pid = event.tid = event.ts = event.dur = {};
    event.args = {};
    event.sent.clear();
    depth_ = 0;
    in_args_ = false;
    list_ = List::kOther;
    text_ = &lone_string;
    number_ = nullptr;
  }

  // NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)
  bool Int(int value) { return Double(value); }
  bool Uint(unsigned value) { return Double(value); }
  bool Int64(int64_t value) { return Double(static_cast<double>(value)); }
  bool Uint64(uint64_t value) { return Double(static_cast<double>(value)); }
  bool Double(double value) {
    if (number_ != nullptr) *number_ = Number(value);
    return true;
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (text_ != nullptr) *text_ = {text, size};
    return true;
  }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    expect_nothing();
    const std::string_view key(text, size);
    if (depth_ == kEventDepth) {
      expect_field(key);
    } else if (depth_ == kArgsDepth && in_args_) {
      expect_argument(key);
    } else if (depth_ == kEntryDepth && list_ == List::kSent && !event.sent.empty()) {
      expect_sent(key, event.sent.back());
    }
    return true;
  }
  bool StartObject() {
    if (depth_ + 1 == kEntryDepth && list_ == List::kSent) event.sent.emplace_back();
    return StartArray();
  }
  bool StartArray() {
    expect_nothing();
    return ++depth_ <= kMaxNesting;
  }
  bool EndObject(rapidjson::SizeType /*members*/) {
    expect_nothing();
    --depth_;
    return true;
  }
  bool EndArray(rapidjson::SizeType elements) {
    if (--depth_ == kArgsDepth && list_ == List::kRanks) event.args.members = elements;
    return true;
  }
  // NOLINTEND(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)

  Event event;
  std::string_view lone_string;

 private:
  enum class List : uint8_t { kOther, kRanks, kSent };
  static constexpr size_t kEventDepth = 1;
  static constexpr size_t kArgsDepth = 2;
  static constexpr size_t kEntryDepth = 4;

  void expect_nothing() {
    text_ = nullptr;
    number_ = nullptr;
  }
  void expect(std::string_view& text) { text_ = &text; }
  void expect(Number& number) { number_ = &number; }

  void expect_field(std::string_view key) {
    in_args_ = key == "args";
    list_ = List::kOther;
    if (key == "ph") return expect(event.ph);
    if (key == "pid") return expect(event.pid);
    if (key == "tid") return expect(event.tid);
    if (key == "ts") return expect(event.ts);
    if (key == "dur") return expect(event.dur);
    if (key == "cat") return expect(event.cat);
    if (key == "name") return expect(event.name);
  }

  void expect_argument(std::string_view key) {
    Event::Args& args = event.args;
    list_ = List::kOther;
    if (key == "name") return expect(args.name);
    if (key == "bytes") return expect(args.bytes);
    if (key == "dtype") return expect(args.dtype);
    if (key == "shape") return expect(args.shape);
    if (key == "set") return expect(args.set);
    if (key == "id") return expect(args.id);
    if (key == "fused") return expect(args.fused);
    if (key == "error") return expect(args.error);
    if (key == "rank") return expect(args.rank);
    if (key == "host") return expect(args.host);
    if (key == "attempt") return expect(args.attempt);
    if (key == "events") return expect(args.events);
    if (key == "reason") return expect(args.reason);
    if (key == "version") return expect(args.version);
    if (key == "start_time_since_epoch_in_micros") return expect(args.start_time);
    if (key == "ranks") list_ = List::kRanks;
    if (key == "sent") list_ = List::kSent;
  }

  void expect_sent(std::string_view key, Event::Sent& sent) {
    if (key == "to") return expect(sent.to);
    if (key == "via") return expect(sent.via);
    if (key == "payload") return expect(sent.payload);
    if (key == "protocol") return expect(sent.protocol);
  }

  size_t depth_ = 0;
  bool in_args_ = false;
  List list_ = List::kOther;
  // Where the next value goes, if it has that type.
  std::string_view* text_ = nullptr;
  Number* number_ = nullptr;
};

}  // namespace

struct EventParser::State {
  rapidjson::Reader reader;
  Collector collector;
};

EventParser::EventParser() : state_(std::make_unique<State>()) {}
EventParser::~EventParser() = default;

bool EventParser::parse(char*& text) {
  constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseStopWhenDoneFlag;
  state_->collector.reset();
  rapidjson::InsituStringStream stream(text);
  const bool parsed = !state_->reader.Parse<kFlags>(stream, state_->collector).IsError();
  text += stream.Tell();
  return parsed;
}

const Event& EventParser::event() const { return state_->collector.event; }

std::string_view EventParser::string() const { return state_->collector.lone_string; }

std::string EventParser::fault() const {
  const rapidjson::ParseErrorCode code = state_->reader.GetParseErrorCode();
  if (code == rapidjson::kParseErrorTermination) {
    return formatted("it is over the limit of {} levels of nesting", kMaxNesting);
  }
  std::string_view reason = rapidjson::GetParseError_En(code);
  if (reason.ends_with('.')) reason.remove_suffix(1);
  // Horovod copies a tensor's name into its timeline as it is.
  const bool in_row_name = event().name == "process_name";
  return formatted("it is not JSON ({}){}", reason,
                   in_row_name ? "; if a tensor's name has a \" or \\, put a \\ before it" : "");
}

}  // namespace ringrun::report
