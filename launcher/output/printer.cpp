#include "launcher/output/printer.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "common/format.hpp"

namespace ringrun::launcher {
namespace {

constexpr uint64_t kStatusRow = UINT64_MAX;
constexpr size_t kMaxLiveText = 4096;

std::string asctime_of(std::time_t time) {
  std::array<char, 32> text{};
  std::tm parts{};
  std::strftime(text.data(), text.size(), "%a %b %e %H:%M:%S %Y", ::localtime_r(&time, &parts));
  return text.data();
}

std::string in_colour(const std::string& text, uint32_t rank) {
  // Red comes last, since it reads as an error.
  constexpr std::array kColours{36, 32, 33, 35, 34, 96, 92, 93, 95, 94, 31, 91};
  return formatted("\033[{}m{}\033[0m", kColours[rank % kColours.size()], text);
}

size_t half_the_height(int terminal) {
  winsize size{};
  ::ioctl(terminal, TIOCGWINSZ, &size);
  return size.ws_row >= 2 ? size.ws_row / 2 : 12;
}

}  // namespace

Printer::Printer(int descriptor, const Options& options, const Environment& environment,
                 std::atomic<uint64_t>& writes)
    : descriptor_(descriptor),
      options_(options),
      is_terminal_(::isatty(descriptor) == 1 && variable(environment, "TERM") != "dumb"),
      has_colour_(is_terminal_ && !variable(environment, "NO_COLOR")),
      out_(writes),
      log_(writes) {
  out_.select(descriptor);
}

void Printer::log_to(uint32_t rank, StreamName stream, Fd file) {
  log_.flush();  // It may hold lines for the file that this one replaces.
  sources_[{rank, stream}].log = std::move(file);
}

bool Printer::shows(uint32_t rank) const {
  return !options_.output_ranks || options_.output_ranks->contains(rank);
}

std::string Printer::plain_prefix(Key key) const {
  if (!options_.prefix) return timestamp_ + (options_.timestamps ? " " : "");
  return formatted("{}[{}]<{}>:", timestamp_, key.first,
                   key.second == StreamName::kStdout ? "stdout" : "stderr");
}

void Printer::update_live_row(Key key, const std::string& prefix, bool is_shown) {
  const Source& source = sources_[key];
  std::string_view text = source.splitter.partial();
  if (text.empty()) text = source.overwritten;
  text = whole_characters(text.substr(0, kMaxLiveText));
  const std::string row = is_shown && !text.empty() ? prefix + without_cursor_movement(text) : "";
  const bool reads_keyboard = key == Key(0, StreamName::kStdout);
  const bool is_prompt = reads_keyboard && text.ends_with(' ') && !source.splitter.is_overwriting();
  if (reads_keyboard) live_.set_prompt(is_prompt ? row : "");
  live_.set((uint64_t{key.first} * 2) + static_cast<uint64_t>(key.second), is_prompt ? "" : row);
}

void Printer::add_to_terminal(std::string_view prefix, std::string_view line) {
  out_.write(live_.erase());
  out_.add(prefix, without_cursor_movement(line));
}

template <class Split>
void Printer::render(Key key, bool is_shown, Split split) {
  Source& source = sources_[key];
  const std::string log_prefix = plain_prefix(key);
  const std::string prefix =
      has_colour_ && !log_prefix.empty() ? in_colour(log_prefix, key.first) : log_prefix;
  if (source.log) log_.select(source.log.get());

  split(source.splitter, [&](std::string_view line, LineEnd end) {
    const bool is_new = end != LineEnd::kNewlineAfterReturn;
    if (source.log && is_new) log_.add(log_prefix, line);
    if (!is_terminal_) {
      if (is_shown && is_new) out_.add(prefix, line);
    } else if (end == LineEnd::kReturn) {
      source.overwritten = line;
    } else {
      if (is_shown) add_to_terminal(prefix, is_new ? line : std::string_view(source.overwritten));
      source.overwritten.clear();
    }
  });

  if (is_terminal_) update_live_row(key, prefix, is_shown);
}

void Printer::print(const Output& output, std::time_t time) {
  if (options_.timestamps) timestamp_ = asctime_of(time);
  render({output.rank, output.stream}, shows(output.rank),
         [&](LineSplitter& splitter, auto emit) { splitter.feed(output.bytes, emit); });
}

void Printer::finish_lines(std::optional<uint32_t> rank) {
  for (auto entry = sources_.lower_bound({rank.value_or(0), StreamName::kStdout});
       entry != sources_.end() && (!rank || entry->first.first == rank); ++entry) {
    render(entry->first, shows(entry->first.first),
           [](LineSplitter& splitter, auto emit) { splitter.finish(emit); });
  }
}

void Printer::say(std::string_view line) {
  if (is_terminal_) return add_to_terminal("", line);
  out_.add("", line);
}

void Printer::show_status(const std::string& text) {
  if (is_terminal_) live_.set(kStatusRow, text.empty() ? "" : "ringrun: " + text);
}

void Printer::cursor_moved() {
  if (!is_terminal_) return;
  live_.leave_on_screen();
  // Rank 0's prompt has been answered, and must not be drawn again.
  for (const StreamName stream : {StreamName::kStdout, StreamName::kStderr}) {
    render({0, stream}, false, [](LineSplitter& splitter, auto emit) { splitter.finish(emit); });
  }
}

void Printer::flush() {
  log_.flush();
  out_.flush();
  if (is_terminal_) out_.write(live_.refresh(half_the_height(descriptor_)));
}

}  // namespace ringrun::launcher
