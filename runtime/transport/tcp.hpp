#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "common/fd.hpp"
#include "runtime/job.hpp"
#include "runtime/transport/alarm.hpp"
#include "runtime/transport/transport.hpp"

namespace ringrun::runtime {

// One TCP connection for each pair of ranks that talk, dialled by the higher rank on first use.
class TcpTransport final : public Transport {
 public:
  TcpTransport(Job& job, uint32_t group);
  ~TcpTransport() override;

  void post_framed(uint32_t to, Bytes bytes, size_t framing) override;
  size_t receive_at_least(uint32_t from, MutableBytes room, size_t least) override;
  void put_back(uint32_t from, Bytes bytes) override;
  void drain_to(size_t unsent) override;

 private:
  struct Link {
    uint32_t peer = 0;
    Fd socket;  // None until the peer has dialled.
    std::deque<Bytes> unsent;
    std::vector<std::byte> early;
    trace::Ledger::Counter* sent = nullptr;
  };

  Link& link_to(uint32_t peer);
  bool is_connected(Link& link);
  // These never block, and return whether any bytes moved.
  bool send_some(Link& link);
  bool send_backlog();
  bool receive_some(Link& link, MutableBytes& bytes);
  // Called whenever nothing moved. `source` is the link being read, if any.
  void idle(const Link* source);

  Job& job_;
  uint32_t group_;
  std::map<uint32_t, Link> links_;
  std::vector<Link*> backlog_;  // The links with unsent bytes.
  size_t backlog_size_ = 0;
  unsigned idle_turns_ = 0;
  long preemptions_ = 0;  // When last asked.
  Alarm alarm_;
  Monitor::Subscription subscription_;
};

}  // namespace ringrun::runtime
