#include "launcher/options/command_line.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "common/error.hpp"
#include "common/text.hpp"
#include "launcher/options/suggest.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

// What people who know mpirun, torchrun or DeepSpeed type, and ringrun's flag for it.
constexpr auto kForeignFlags = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"-host", "-H"},
    {"-f", "--hostfile"},
    {"-machinefile", "--hostfile"},
    {"--machinefile", "--hostfile"},
    {"-N", "--slots-per-host"},
    {"-ppn", "--slots-per-host"},
    {"-npernode", "--slots-per-host"},
    {"--npernode", "--slots-per-host"},
    {"--nproc-per-node", "--slots-per-host"},
    {"--nproc_per_node", "--slots-per-host"},
    {"--num_gpus", "--slots-per-host"},
    {"--rdzv-endpoint", "--rendezvous"},
    {"--rdzv_endpoint", "--rendezvous"},
    {"--master-addr", "--rendezvous"},
    {"--master_addr", "--rendezvous"},
    {"-iface", "--network-interfaces"},
    {"-genv", "-x"},
    {"--env", "-x"},
});

struct Spelling {
  std::string_view text;
  const Flag* flag;
  bool negates;
};

struct Match {
  Spelling spelling;
  std::optional<std::string_view> attached;  // The value in "-np=2" or "-p22".
};

std::vector<Spelling> all_spellings() {
  std::vector<Spelling> result;
  for (const Flag* flag : all_flags()) {
    for (const auto text : split(flag->spellings, " ")) result.push_back({text, flag, false});
    for (const auto text : split(flag->negations, " ")) result.push_back({text, flag, true});
  }
  return result;
}

// A negative number, or text with a space such as "-x A -x B", is a value.
bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && !parse_number<double>(word) &&
         word.find(' ') == std::string_view::npos;
}

// Word processors and web pages turn "-" and "--" into these.
void refuse_typographic_dash(std::string_view word) {
  for (const std::string_view dash : {"\u2011", "\u2013", "\u2014", "\u2212"}) {
    if (!word.starts_with(dash)) continue;
    throw UsageError("{} starts with a typographic dash; retype it with '-'", in_quotes(word));
  }
}

class Splitter {
 public:
  explicit Splitter(std::span<const std::string> arguments) : rest_(arguments) {}

  CommandLine run() {
    while (!rest_.empty() && rest_.front().starts_with('-') && rest_.front() != "-") {
      const std::string_view word = take();
      line_.separated = word == "--";
      if (line_.separated) break;
      const Match found = match(word);
      Setting setting{found.spelling.flag, {std::string(found.spelling.text), take_value(found)}};
      const std::string_view name = setting.flag->name();
      if (name == "--help" || name == "--version") return {.settings = {setting}};
      check_exclusive(setting);
      warn_if_deprecated(found.spelling);
      line_.settings.push_back(std::move(setting));
    }
    if (!rest_.empty() && !line_.separated) refuse_typographic_dash(rest_.front());
    line_.command.assign(rest_.begin(), rest_.end());
    return std::move(line_);
  }

 private:
  std::string_view take() {
    const std::string_view word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  std::optional<Spelling> exact(std::string_view name) const {
    for (const Spelling& spelling : spellings_) {
      if (spelling.text == name) return spelling;
    }
    return std::nullopt;
  }

  // ringrun's own flags never take away an abbreviation that works in horovodrun.
  std::optional<Spelling> abbreviated(std::string_view name) const {
    // With one dash, a longer word is a short flag and its value.
    if (name.starts_with("--") ? name.size() == 2 : name.size() != 2) return std::nullopt;
    std::vector<Spelling> found;
    std::vector<std::string> names;
    for (const Spelling& spelling : spellings_) {
      if (!spelling.text.starts_with(name)) continue;
      found.push_back(spelling);
      names.emplace_back(spelling.text);
    }
    const auto is_own = [](const Spelling& spelling) { return !spelling.flag->from_horovod; };
    if (!std::all_of(found.begin(), found.end(), is_own)) std::erase_if(found, is_own);
    if (found.empty()) return std::nullopt;
    for (const Spelling& other : found) {
      if (other.flag != found[0].flag || other.negates != found[0].negates) {
        throw UsageError("{} is ambiguous: it could be {}", name, joined(names, ", "));
      }
    }
    return found[0];
  }

  Match match(std::string_view word) const {
    const size_t equals = word.find('=');
    const std::string_view name = word.substr(0, equals);
    auto spelling = exact(name);
    if (!spelling) spelling = abbreviated(name);
    if (spelling && equals == std::string_view::npos) return {*spelling};
    if (spelling) return {*spelling, word.substr(equals + 1)};

    for (const auto& [foreign, ours] : kForeignFlags) {
      if (name == foreign) refuse_unknown(name, ours);
    }
    spelling = exact(word.substr(0, 2));
    // No port starts with a letter, so "-prefix-timestmp" is a mistyped flag.
    const bool attaches = spelling && !spelling->flag->value_name.empty() &&
                          (spelling->text != "-p" || is_digits(word.substr(2)));
    if (attaches) return {*spelling, word.substr(2)};
    refuse_unknown(name, similar(name));
  }

  std::optional<std::string> similar(std::string_view name) const {
    if (name.starts_with("-n")) {
      const std::string_view count = name.substr(name.starts_with("-np") ? 3 : 2);
      if (is_digits(count)) return formatted("-np {}", count);
    }
    std::vector<std::string_view> candidates;
    candidates.reserve(spellings_.size());
    for (const Spelling& spelling : spellings_) candidates.push_back(spelling.text);
    // Of "-hostfile" and "--hostfile", suggest the one with the dashes that were typed.
    std::stable_partition(candidates.begin(), candidates.end(), [&](std::string_view candidate) {
      return candidate.starts_with("--") == name.starts_with("--");
    });
    return std::optional<std::string>(closest(name, candidates));
  }

  [[noreturn]] static void refuse_unknown(std::string_view name,
                                          std::optional<std::string_view> suggestion) {
    throw UsageError("unknown flag {}{}", excerpt(name),
                     suggestion ? did_you_mean(suggestion) : "; ringrun --help lists the flags");
  }

  std::string take_value(const Match& found) {
    const auto& [name, flag, negates] = found.spelling;
    if (flag->value_name.empty()) {
      if (found.attached) throw UsageError("{} takes no value", name);
      return negates ? "false" : "true";
    }
    std::vector<std::string> words;
    if (found.attached) words.emplace_back(*found.attached);
    while (words.size() < split(flag->value_name, " ").size()) {
      if (rest_.empty()) throw UsageError("{0} needs a value: {0} {1}", name, flag->value_name);
      if (looks_like_flag(rest_.front())) {
        throw UsageError("{0} needs a value, but {1} looks like a flag: {0} {2}", name,
                         excerpt(rest_.front()), flag->value_name);
      }
      words.emplace_back(take());
    }
    return joined(words, " ");
  }

  void check_exclusive(const Setting& setting) {
    const Flag& flag = *setting.flag;
    if (flag.group.empty() && flag.negations.empty()) return;
    const std::string_view group = flag.group.empty() ? flag.name() : flag.group;
    const Setting& first = first_of_group_.try_emplace(group, setting).first->second;
    if (first.flag != &flag || (flag.group.empty() && first.value.text != setting.value.text)) {
      throw UsageError("{} and {} exclude each other; give only one", first.value.origin,
                       setting.value.origin);
    }
  }

  void warn_if_deprecated(const Spelling& spelling) {
    const Flag& flag = *spelling.flag;
    const auto deprecated = split(flag.deprecated, " ");
    if (std::find(deprecated.begin(), deprecated.end(), spelling.text) == deprecated.end()) return;
    const auto current = split(spelling.negates ? flag.negations : flag.spellings, " ").back();
    line_.warnings.push_back(formatted("{} is deprecated; use {}", spelling.text, current));
  }

  std::span<const std::string> rest_;
  std::vector<Spelling> spellings_ = all_spellings();
  std::map<std::string_view, Setting> first_of_group_;
  CommandLine line_;
};

}  // namespace

CommandLine split_command_line(const std::vector<std::string>& arguments) {
  return Splitter(arguments).run();
}

}  // namespace ringrun::launcher
