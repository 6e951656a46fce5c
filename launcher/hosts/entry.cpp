#include "launcher/hosts/entry.hpp"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>

#include "common/error.hpp"
#include "launcher/hosts/ranges.hpp"
#include "launcher/options/value.hpp"
#include "launcher/options/words.hpp"

namespace ringrun::launcher {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// With or without a zone, as in "fe80::1%eth0".
bool is_ipv6(std::string_view text) {
  const size_t percent = text.find('%');
  in6_addr address{};
  const std::string digits(text.substr(0, percent));
  const std::string_view zone = text.substr(percent + 1);
  return is_word(digits, ":.") && inet_pton(AF_INET6, digits.c_str(), &address) == 1 &&
         (percent == kNowhere || (is_word(zone, "_.-") && zone.size() < IF_NAMESIZE));
}

void check_name(std::string_view name) {
  if (name.starts_with('-')) {
    throw UsageError("{} cannot be a host: ssh would read it as an option", excerpt(name));
  }
  if (is_digits(name)) {
    throw UsageError("{} is a number, not a host; slots follow a colon, as in node1:4",
                     excerpt(name));
  }
  if (!is_word(name, "_.-") || name.starts_with('.')) {
    throw UsageError("{} is no host name: those have letters, digits, '.', '-' and '_'",
                     excerpt(name));
  }
}

// Removes the host from the start of `text`, which leaves ":SLOTS" or nothing.
std::vector<std::string> take_names(std::string_view& text) {
  const size_t colon = text.find(':');
  if (colon != text.rfind(':')) {
    const size_t close = text.starts_with('[') ? text.find(']') : kNowhere;
    const std::string_view address = close == kNowhere ? text : text.substr(1, close - 1);
    const std::string_view rest = close == kNowhere ? "" : text.substr(close + 1);
    if (!is_ipv6(address) || !(rest.empty() || rest.starts_with(':'))) {
      throw UsageError("{} is neither HOST:SLOTS nor [IPV6-ADDRESS]:SLOTS", excerpt(text));
    }
    text = rest;
    return {std::string(address)};
  }
  if (text.empty() || colon == 0) throw UsageError("a host name is missing in {}", excerpt(text));
  std::vector<std::string> names = expand_ranges(text.substr(0, colon));
  check_name(names.front());  // The others differ from it only in digits.
  text.remove_prefix(std::min(colon, text.size()));
  return names;
}

}  // namespace

void check_user(std::string_view user) {
  constexpr size_t kMaxUserLength = 255;
  // Directory services give names such as "ops@example.org" and "DOMAIN\ops".
  if (user.starts_with('-') || !is_word(user, "_.-@\\+") || user.size() > kMaxUserLength) {
    throw UsageError("{} cannot be a user name", excerpt(user));
  }
}

HostEntry parse_host_entry(std::string_view text) {
  HostEntry entry;
  if (const size_t at = text.rfind('@'); at != kNowhere) {
    entry.settings.user = text.substr(0, at);
    check_user(entry.settings.user);
    text.remove_prefix(at + 1);
  }
  entry.names = take_names(text);
  if (!text.empty()) {
    const Value count{"the slot count of " + entry.names.front(), std::string(text.substr(1))};
    entry.settings.slots = count.slots(0);
  }
  return entry;
}

}  // namespace ringrun::launcher
