#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "common/error.hpp"

namespace ringrun::report {

// A number of an event, which may be absent. Each reading throws if the number does not fit it.
class Number {
 public:
  Number() = default;
  explicit Number(double value) : value_(value) {}

  explicit operator bool() const { return !std::isnan(value_); }

  double time(std::string_view field) const {
    if (!*this || std::abs(value_) > kLargest) reject(field, "a number from -2^53 to 2^53");
    return value_;
  }
  double amount(std::string_view field) const {
    if (!*this || value_ < 0 || value_ > kLargest) reject(field, "a number from 0 to 2^53");
    return value_;
  }
  uint64_t whole(std::string_view field) const {
    const auto whole = static_cast<uint64_t>(amount(field));
    if (static_cast<double>(whole) != value_) reject(field, "a whole number");
    return whole;
  }

 private:
  static constexpr double kLargest = 0x1p53;

  [[noreturn]] static void reject(std::string_view field, std::string_view expected) {
    throw Error("its \"{}\" must be {}", field, expected);
  }

  double value_ = std::numeric_limits<double>::quiet_NaN();
};

// The fields of a Chrome trace event that ringrun or Horovod gives a meaning. The text lies in the
// reader's buffer, and holds until the next event.
struct Event {
  struct Args {
    std::string_view name, host, dtype, shape, error, reason;
    Number version, start_time, rank, attempt, set, id, bytes, fused, events;
    size_t members = 0;  // The length of "ranks".
  };
  struct Sent {
    std::string_view via;
    Number to, payload, protocol;
  };

  std::string_view ph, name, cat;
  Number pid, tid, ts, dur;
  Args args;
  std::vector<Sent> sent;
};

}  // namespace ringrun::report
