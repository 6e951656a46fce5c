#pragma once

#include <cstdint>

#include "runtime/bytes.hpp"

namespace ringrun::runtime {

// Ordered byte streams to and from ranks of other hosts: all that an algorithm needs to know of the
// network. Any call may throw PeerLost or rendezvous::Aborted, which ends the transport's use.
class Transport {
 public:
  virtual ~Transport() = default;

  // Queues bytes without waiting for the peer. They must stay unchanged until they have been sent.
  void post(uint32_t to, Bytes bytes) { post_framed(to, bytes, 0); }
  // The same, where `framing` of the bytes count as protocol.
  virtual void post_framed(uint32_t to, Bytes bytes, size_t framing) = 0;

  // Receives at least `least` bytes and returns how many. Keeps sending what was posted meanwhile.
  virtual size_t receive_at_least(uint32_t from, MutableBytes room, size_t least) = 0;
  void receive(uint32_t from, MutableBytes bytes) { receive_at_least(from, bytes, bytes.size()); }
  // Takes back bytes that were received too early. They will be the next to come.
  virtual void put_back(uint32_t from, Bytes bytes) = 0;

  // Waits until at most `unsent` bytes of what was posted remain to be sent.
  virtual void drain_to(size_t unsent) = 0;
  void flush() { drain_to(0); }
};

}  // namespace ringrun::runtime
