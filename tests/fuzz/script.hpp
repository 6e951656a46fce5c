#pragma once

#include <cstdint>
#include <variant>

#include "common/frame.hpp"
#include "tests/fuzz/fuzz.hpp"

// Inputs for the targets that take messages.
namespace ringrun::fuzz {

// One message, and who sends it. A script has no frames' sizes, which few mutations would survive.
template <class Protocol>
struct Step {
  uint8_t actor = 0;
  Protocol message;
};

template <class Protocol>
std::string script(const std::vector<Step<Protocol>>& steps) {
  std::string bytes;
  for (const auto& [actor, message] : steps) {
    bytes += {static_cast<char>(actor), static_cast<char>(message.index())};
    std::visit([&](const auto& body) { wire::Writer(bytes).put(body); }, message);
  }
  return bytes;
}

template <class Protocol, size_t Type = 0>
Protocol read_message(size_t type, wire::Reader& reader) {
  if constexpr (Type + 1 < std::variant_size_v<Protocol>) {
    if (type != Type) return read_message<Protocol, Type + 1>(type, reader);
  }
  return reader.next<std::variant_alternative_t<Type, Protocol>>();
}

template <class Protocol>
std::vector<Step<Protocol>> steps_of(std::string_view input) {
  std::vector<Step<Protocol>> steps;
  try {
    for (wire::Reader reader(input);;) {
      const auto actor = reader.next<uint8_t>();
      const size_t type = reader.next<uint8_t>() % std::variant_size_v<Protocol>;
      steps.push_back({actor, read_message<Protocol>(type, reader)});
    }
  } catch (const Error&) {
    return steps;
  }
}

// The messages in a stream that arrives in pieces of `piece` bytes, as frames again.
template <class Protocol>
std::string recoded(std::string_view stream, size_t piece, size_t limit) {
  std::string frames;
  try {
    FrameDecoder decoder(limit);
    for (size_t at = 0; at < stream.size(); at += piece) {
      decoder.feed(stream.substr(at, piece));
      while (const auto frame = decoder.next()) {
        require(frame->payload.size() <= limit, "no frame is over the limit");
        frames += encode_frame(decode_frame<Protocol>(*frame));
      }
    }
  } catch (const Error&) {
    // The stream ends at its first bad frame.
  }
  return frames;
}

template <class Protocol>
void check_frames(std::string_view stream, size_t limit) {
  const std::string frames = recoded<Protocol>(stream, stream.size(), limit);
  require(recoded<Protocol>(stream, 3, limit) == frames, "it does not matter how bytes arrive");
  require(recoded<Protocol>(frames, frames.size(), limit) == frames, "messages make a round trip");
}

// One frame of each type of the protocol.
template <class... Messages>
std::string frame_of_each(const std::variant<Messages...>& /*protocol*/) {
  return (encode_frame(std::variant<Messages...>(Messages{})) + ...);
}

}  // namespace ringrun::fuzz
