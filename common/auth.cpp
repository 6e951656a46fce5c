#include "common/auth.hpp"

#include <sodium.h>
#include <sys/random.h>

#include "common/error.hpp"

// sodium_init() is not needed: these primitives have portable defaults, and randomness comes
// straight from the kernel.
namespace ringrun {
namespace {

// The last byte is the handshake's version.
constexpr std::string_view kGreeting = "ringrun\x01";
constexpr size_t kNonceSize = 16;
constexpr size_t kProofSize = crypto_auth_hmacsha256_BYTES;

const uint8_t* as_bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

void fill_randomly(void* out, size_t size) {
  checked(::getrandom(out, size, 0), "cannot get random bytes");
}

std::string random_nonce() {
  std::string nonce(kNonceSize, '\0');
  fill_randomly(nonce.data(), nonce.size());
  return nonce;
}

}  // namespace

Secret random_secret() {
  Secret secret;
  fill_randomly(secret.bytes.data(), secret.bytes.size());
  return secret;
}

std::string to_hex(const Secret& secret) {
  std::array<char, (2 * sizeof secret.bytes) + 1> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), secret.bytes.data(), secret.bytes.size());
}

std::optional<Secret> parse_secret(std::string_view hex) {
  Secret secret;
  if (hex.size() != 2 * secret.bytes.size() ||
      sodium_hex2bin(secret.bytes.data(), secret.bytes.size(), hex.data(), hex.size(), nullptr,
                     nullptr, nullptr) != 0) {
    return std::nullopt;
  }
  return secret;
}

Secret secret_from(std::string_view text) {
  static_assert(sizeof(Secret::bytes) == crypto_hash_sha256_BYTES);
  Secret hash;
  crypto_hash_sha256(hash.bytes.data(), as_bytes(text), text.size());
  return hash;
}

std::string digest(std::string_view text) { return to_hex(secret_from(text)).substr(0, 32); }

Handshake::Handshake(Role role, Credentials credentials)
    : credentials_(std::move(credentials)),
      step_(role == Role::kCaller ? Step::kChallenge : Step::kGreeting) {
  if (role == Role::kCaller) {
    nonces_ = random_nonce();
    output_ = std::string(kGreeting) + nonces_;
  }
}

size_t Handshake::wanted() const {
  switch (step_) {
    case Step::kGreeting:
      return kGreeting.size();
    case Step::kNonce:
      return kNonceSize;
    case Step::kChallenge:
      return kNonceSize + kProofSize;
    case Step::kResponse:
      return kProofSize;
    case Step::kDone:
      break;
  }
  return 0;
}

void Handshake::receive(std::string_view bytes) {
  switch (step_) {
    case Step::kGreeting:
      if (bytes != kGreeting) throw Error("the caller is not this version of ringrun");
      step_ = Step::kNonce;
      break;
    case Step::kNonce:
      nonces_ = std::string(bytes) + random_nonce();
      output_ = nonces_.substr(kNonceSize) + proof(Role::kListener);
      step_ = Step::kResponse;
      break;
    case Step::kChallenge:
      nonces_ += bytes.substr(0, kNonceSize);
      verify(Role::kListener, bytes.substr(kNonceSize));
      output_ = proof(Role::kCaller);
      step_ = Step::kDone;
      break;
    case Step::kResponse:
      verify(Role::kCaller, bytes);
      step_ = Step::kDone;
      break;
    case Step::kDone:
      break;
  }
}

std::string Handshake::proof(Role prover) const {
  const std::string statement =
      (prover == Role::kCaller ? "C" : "L") + nonces_ + credentials_.service;
  std::string mac(kProofSize, '\0');
  crypto_auth_hmacsha256(reinterpret_cast<uint8_t*>(mac.data()), as_bytes(statement),
                         statement.size(), credentials_.secret.bytes.data());
  return mac;
}

void Handshake::verify(Role prover, std::string_view claimed) const {
  if (claimed.size() != kProofSize ||
      crypto_verify_32(as_bytes(claimed), as_bytes(proof(prover))) != 0) {
    throw Error("something else answered, not the expected part of this job");
  }
}

void authenticate(int socket, Handshake handshake, Clock::time_point deadline) {
  send_all(socket, handshake.take_output(), deadline);
  while (const size_t size = handshake.wanted()) {
    handshake.receive(receive_exactly(socket, size, deadline));
    send_all(socket, handshake.take_output(), deadline);
  }
}

}  // namespace ringrun
