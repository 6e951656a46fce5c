#include "launcher/hosts/hostfile.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "common/text.hpp"
#include "launcher/hosts/ranges.hpp"
#include "launcher/options/suggest.hpp"
#include "launcher/options/value.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

enum class Key : uint8_t { kSlots, kMaxSlots, kUser, kPort, kIdentity, kDirectory, kMpiOnly };

constexpr auto kKeys = std::to_array<std::pair<const char*, Key>>({
    {"slots", Key::kSlots},
    {"count", Key::kSlots},
    {"cpu", Key::kSlots},
    {"max_slots", Key::kMaxSlots},
    {"max-slots", Key::kMaxSlots},
    {"user", Key::kUser},
    {"username", Key::kUser},
    {"port", Key::kPort},
    {"key", Key::kIdentity},
    {"identity_file", Key::kIdentity},
    {"dir", Key::kDirectory},
    {"directory", Key::kDirectory},
    {"wdir", Key::kDirectory},
    {"binding", Key::kMpiOnly},
    {"ifhn", Key::kMpiOnly},
});

// Undoes the blanks that people type around "=" and ":", and after ",".
std::vector<std::string> rejoined(std::vector<std::string> words) {
  std::vector<std::string> result;
  for (std::string& word : words) {
    const bool continues =
        !result.empty() && (word.starts_with('=') || word.starts_with(':') ||
                            (result.size() == 1 && result[0].ends_with(',')) ||
                            ((result.back().ends_with('=') || result.back().ends_with(':')) &&
                             word.find('=') == std::string::npos));
    if (continues) {
      result.back() += word;
    } else {
      result.push_back(std::move(word));
    }
  }
  return result;
}

std::string unknown_word(std::string_view word) {
  const size_t equals = word.find('=');
  if (is_digits(word)) return formatted("stray {0}; did you mean slots={0}?", word);
  if (equals == std::string_view::npos) {
    return formatted("stray {}; a line holds one host, then KEY=VALUE words", excerpt(word));
  }
  std::vector<std::string_view> names;
  names.reserve(kKeys.size());
  for (const auto& [name, key] : kKeys) names.emplace_back(name);
  const auto suggestion = closest(word.substr(0, equals), names);
  return formatted("unknown key {}{}", excerpt(word.substr(0, equals)),
                   suggestion ? did_you_mean(suggestion) : "; use slots, user, port, key or dir");
}

std::string path_in(const Value& value) {
  if (value.text.size() >= PATH_MAX) value.reject(formatted("a path under {} bytes", PATH_MAX));
  return value.nonempty();
}

// The KEY=VALUE words of one line.
class Attributes {
 public:
  void add(std::string_view word) {
    const size_t equals = word.find('=');
    const std::string name(word.substr(0, equals));
    const auto* const key = std::find_if(kKeys.begin(), kKeys.end(), [&](const auto& each) {
      return strcasecmp(each.first, name.c_str()) == 0;
    });
    const bool ends_in_path = last_ == Key::kIdentity || last_ == Key::kDirectory;
    if (key != kKeys.end() && equals != std::string_view::npos) {
      const Value value{name, std::string(word.substr(equals + 1))};
      if (!values_.emplace(key->second, value).second) throw UsageError("{} is given twice", name);
      last_ = key->second;
    } else if (equals == std::string_view::npos && ends_in_path) {
      throw UsageError("stray {}; a path with spaces needs quotes", excerpt(word));
    } else if (find(Key::kSlots) == nullptr) {
      throw UsageError("{}", unknown_word(word));
    } else if (ignored_.empty()) {
      ignored_ = unknown_word(word);  // DeepSpeed lets anything follow slots=N.
    }
  }

  const std::string& ignored() const { return ignored_; }

  void apply_to(HostSettings& settings) const {
    if (const Value* slots = find(Key::kSlots)) {
      if (settings.slots) throw UsageError("slots are given twice, by ':' and {}=", slots->origin);
      settings.slots = slots->slots(0);
    }
    if (const Value* limit = find(Key::kMaxSlots)) {
      const uint32_t most = limit->integer(0, kMaxRanks);
      if (!settings.slots) settings.slots = Slots{.count = most};
      if (settings.slots->count > most) throw UsageError("slots exceed {}", limit->origin);
    }
    if (const Value* user = find(Key::kUser)) {
      check_user(user->text);
      if (!settings.user.empty() && settings.user != user->text) {
        throw UsageError("two users are given, by '@' and {}=", user->origin);
      }
      settings.user = user->text;
    }
    if (const Value* port = find(Key::kPort)) settings.port = port->port();
    if (const Value* key = find(Key::kIdentity)) settings.identity_file = path_in(*key);
    if (const Value* directory = find(Key::kDirectory)) settings.directory = path_in(*directory);
  }

 private:
  const Value* find(Key key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : &found->second;
  }

  std::map<Key, Value> values_;
  std::optional<Key> last_;
  std::string ignored_;
};

// Returns what it had to ignore, if anything.
std::string read_line(std::string_view line, size_t number, Roster& roster) {
  if (line.size() > kMaxHostfileLine) {
    throw UsageError("the line is over the limit of {} KiB", kMaxHostfileLine / 1024);
  }
  // Files that were joined with cat have a byte order mark in the middle too.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const std::vector<std::string> words = rejoined(shell_words(line, Comments::kAnywhere));
  if (words.empty()) return "";

  Attributes attributes;
  for (size_t i = 1; i < words.size(); ++i) attributes.add(words[i]);
  for (const std::string_view item : list_items(words.front())) {
    HostEntry entry = parse_host_entry(item);
    attributes.apply_to(entry.settings);
    roster.add(entry.names, entry.settings, number);
  }
  return attributes.ignored();
}

}  // namespace

Roster read_hostfile(const std::string& path) {
  return read_host_lines(read_input_file("hostfile", path, kMaxHostfileBytes), path);
}

Roster read_host_lines(std::string_view content, std::string_view name) {
  if (content.find('\0') != std::string::npos) {
    throw UsageError("{}: the file is UTF-16 or not text; save it as UTF-8", name);
  }
  constexpr size_t kMaxWarnings = 5;
  size_t warnings = 0;
  Roster roster;
  std::string_view rest = content;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    if (line.empty()) continue;
    const std::string place = formatted("{}:{}", name, number);
    const std::string ignored = reading(place, [&] { return read_line(line, number, roster); });
    if (!ignored.empty() && ++warnings <= kMaxWarnings) {
      roster.warn(formatted("{}: ignored: {}", place, ignored));
    }
  }
  return roster;
}

}  // namespace ringrun::launcher
