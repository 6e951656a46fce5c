#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/net.hpp"

// The challenge and response that opens every connection; see docs/protocol.md.
namespace ringrun {

struct Secret {
  std::array<uint8_t, 32> bytes{};
};

Secret random_secret();
// The same text always gives the same secret.
Secret secret_from(std::string_view text);
std::string to_hex(const Secret& secret);
std::optional<Secret> parse_secret(std::string_view hex);

// 32 hexadecimal digits that stand for `text` without revealing it.
std::string digest(std::string_view text);

// `service` names the listener that the caller means to reach, such as one rank of one generation.
// Both proofs cover it, so a connection to any other listener fails, even one of the same job.
struct Credentials {
  Secret secret;
  std::string service;
};

// One side of a handshake, free of I/O: send take_output(), then feed it exactly wanted() bytes,
// and repeat until it wants none.
class Handshake {
 public:
  enum class Role : uint8_t { kCaller, kListener };

  Handshake(Role role, Credentials credentials);

  std::string take_output() { return std::exchange(output_, {}); }
  size_t wanted() const;
  // Throws Error if the peer is a stranger.
  void receive(std::string_view bytes);

 private:
  enum class Step : uint8_t { kGreeting, kNonce, kChallenge, kResponse, kDone };

  std::string proof(Role prover) const;
  void verify(Role prover, std::string_view claimed) const;

  Credentials credentials_;
  Step step_;
  std::string nonces_;
  std::string output_;
};

// Runs a whole handshake on a connected socket, blocking until the deadline at most.
void authenticate(int socket, Handshake handshake, Clock::time_point deadline);

}  // namespace ringrun
