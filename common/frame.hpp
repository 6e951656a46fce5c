#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/error.hpp"
#include "common/wire.hpp"

// Versioned, size-capped frames. A protocol is a std::variant of structs, and a frame's type is
// the struct's index in it; see docs/protocol.md.
namespace ringrun {

inline constexpr uint8_t kProtocolVersion = 3;

struct Frame {
  uint16_t type = 0;
  std::string_view payload;
};

// Cuts a byte stream into frames.
class FrameDecoder {
 public:
  explicit FrameDecoder(size_t payload_limit) : payload_limit_(payload_limit) {}

  // Invalidates the payloads of earlier frames.
  void feed(std::string_view bytes);
  // Throws Error as soon as a header is foreign, of another version or over the limit.
  std::optional<Frame> next();

 private:
  size_t payload_limit_;
  std::string buffer_;
  size_t consumed_ = 0;
};

// Blocks until the socket has delivered a frame. Throws Error if it ends first.
Frame receive_frame(int socket, FrameDecoder& decoder);

std::string make_frame(size_t type, std::string_view payload);

template <class... Messages>
std::string encode_frame(const std::variant<Messages...>& message) {
  return make_frame(message.index(),
                    std::visit([](const auto& body) { return wire::encode(body); }, message));
}

template <class Protocol, size_t Type = 0>
Protocol decode_frame(const Frame& frame) {
  if constexpr (Type == std::variant_size_v<Protocol>) {
    throw Error("a frame has the unknown type {}", frame.type);
  } else {
    if (frame.type != Type) return decode_frame<Protocol, Type + 1>(frame);
    return wire::decode<std::variant_alternative_t<Type, Protocol>>(frame.payload);
  }
}

template <class Protocol>
Protocol receive_message(int socket, FrameDecoder& decoder) {
  return decode_frame<Protocol>(receive_frame(socket, decoder));
}

}  // namespace ringrun
