// The floor under an allreduce between two hosts: each sends the other its buffer over one TCP
// connection, polling, and adds nothing. In a broadcast only the first sends its buffer, and the
// second a byte, without which the first could not know of a mismatch. ringrun starts it as two
// ranks.
//
//     socket_exchange HOST_OF_RANK_0 ARGUMENT...    with the arguments that peer.hpp describes
#include <netdb.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "bench/peers/peer.hpp"

namespace ringrun::bench {
namespace {

constexpr const char* kPort = "29555";
// Taking turns at this size keeps the kernel's buffers in the cache.
constexpr size_t kPiece = 512 << 10;

template <class Result>
Result checked(Result result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

int meet(const char* host, bool listens) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* address = nullptr;
  if (getaddrinfo(host, kPort, &hints, &address) != 0) throw std::runtime_error("unknown host");
  const int on = 1;
  int link = checked(socket(AF_INET, SOCK_STREAM, 0));
  if (listens) {
    checked(setsockopt(link, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
    checked(bind(link, address->ai_addr, address->ai_addrlen));
    checked(listen(link, 1));
    link = checked(accept(link, nullptr, nullptr));
  } else {
    while (connect(link, address->ai_addr, address->ai_addrlen) != 0) usleep(1000);
  }
  checked(setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
  return link;
}

// Each end poses as a lone rank. Both then have the same input, which is also the right output.
class SocketBackend : public Backend {
 public:
  SocketBackend(int link, bool first) : link_(link), first_(first) {}

  int rank() const override { return 0; }
  int size() const override { return 1; }

  void take_maximum(std::span<double> figures) override {
    std::vector<double> theirs(figures.size());
    exchange(std::as_bytes(figures), std::as_writable_bytes(std::span(theirs)));
    for (size_t i = 0; i < figures.size(); ++i) figures[i] = std::max(figures[i], theirs[i]);
  }

  void run(const Call& call) override {
    if (call.collective == Collective::kBroadcast) {
      std::array<std::byte, 1> presence{};
      return first_ ? exchange(call.in, presence) : exchange(presence, call.out);
    }
    for (size_t at = 0; at < call.in.size(); at += kPiece) {
      const size_t size = std::min(kPiece, call.in.size() - at);
      exchange(call.in.subspan(at, size), call.out.subspan(at, size));
    }
  }

 private:
  void exchange(std::span<const std::byte> in, std::span<std::byte> out) const {
    const auto moved = [](ssize_t size) { return size < 0 && errno == EAGAIN ? 0 : checked(size); };
    while (!in.empty() || !out.empty()) {
      const size_t left = in.size() + out.size();
      if (!in.empty()) in = in.subspan(moved(send(link_, in.data(), in.size(), MSG_DONTWAIT)));
      if (!out.empty()) out = out.subspan(moved(recv(link_, out.data(), out.size(), MSG_DONTWAIT)));
      if (in.size() + out.size() == left) sched_yield();
    }
  }

  int link_;
  bool first_;
};

}  // namespace
}  // namespace ringrun::bench

int main(int argc, char** argv) {
  const char* rank = std::getenv("RINGRUN_RANK");
  if (argc < 6 || rank == nullptr) return 2;
  const bool first = *rank == '0';
  ringrun::bench::SocketBackend backend(ringrun::bench::meet(argv[1], first), first);
  const std::string json = ringrun::bench::measure_peer(backend, {argv + 2, argv + argc});
  if (first) std::puts(json.c_str());
}
