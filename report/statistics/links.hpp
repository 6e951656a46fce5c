#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "report/summary.hpp"

namespace ringrun::report {

// Adds up what ranks send to ranks, by host and transport.
class Links {
 public:
  using RankInAttempt = std::pair<uint64_t, uint64_t>;
  struct Bytes {
    double payload = 0;
    double protocol = 0;

    void operator+=(Bytes more) {
      payload += more.payload;
      protocol += more.protocol;
    }
  };

  // Returns the host's number, for add().
  uint32_t place(RankInAttempt rank, std::string_view host);
  void add(uint32_t from_host, RankInAttempt to, std::string_view via, Bytes bytes);
  std::vector<Link> finish() &&;

 private:
  uint32_t number_of(std::string_view name);

  // Of hosts and transports.
  std::map<std::string, uint32_t, std::less<>> numbers_;
  std::vector<std::string> names_;

  std::map<RankInAttempt, uint32_t> hosts_;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, Bytes> links_;
  // To ranks that had not been placed yet.
  std::map<std::tuple<uint32_t, RankInAttempt, uint32_t>, Bytes> early_;
};

}  // namespace ringrun::report
