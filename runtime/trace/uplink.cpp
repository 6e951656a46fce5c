#include "runtime/trace/uplink.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>

#include "common/interfaces.hpp"
#include "common/thread.hpp"
#include "rendezvous/protocol.hpp"
#include "runtime/trace/local_collector.hpp"

namespace ringrun::trace {
namespace {

using collector::FromRank;
using collector::ToRank;

constexpr auto kConnectTime = std::chrono::seconds(5);

std::string clock_identity() {
  std::error_code without_time_namespaces;
  return boot_identity() +
         std::filesystem::read_symlink("/proc/self/ns/time", without_time_namespaces).string();
}

collector::Pong answer(collector::Ping ping) { return {ping.sent, collector::now()}; }

}  // namespace

void Uplink::open(const std::optional<rendezvous::Ticket>& ticket, uint32_t round) {
  alarm_.emplace();
  thread_ = background_thread([this, ticket, round] { run(ticket, round); });
}

void Uplink::close() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    // Unlike close, this also ends the copies that forked children hold.
    if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  }
  thread_.join();
}

void Uplink::send(const FromRank& message) {
  const std::scoped_lock lock(mutex_);
  unsent_ += encode_frame(message);
  write_unsent(0);
}

bool Uplink::send_events(std::string_view events, bool may_drop) {
  const std::scoped_lock lock(mutex_);
  if (may_drop && uncredited_ >= window_) return false;
  uncredited_ += events.size();
  const bool is_backed_up = !unsent_.empty();
  unsent_ += encode_frame(FromRank(collector::Events{std::string(events)}));
  if (!is_backed_up) write_unsent(MSG_MORE);
  return true;
}

void Uplink::wait_until_sent(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  emptied_.wait_until(lock, deadline, [&] { return unsent_.empty(); });
}

void Uplink::run(const std::optional<rendezvous::Ticket>& ticket, uint32_t round) {
  try {
    connect(ticket, round);
    serve();
  } catch (const std::exception& error) {
    {
      const std::scoped_lock lock(mutex_);
      has_ended_ = true;
      write_unsent(0);
    }
    owner_.on_end(error.what());
  }
}

void Uplink::connect(const std::optional<rendezvous::Ticket>& ticket, uint32_t round) {
  if (ticket) {
    keep(connect_tcp(ticket->server, Clock::now() + kConnectTime));
    authenticate(socket_.get(),
                 {Handshake::Role::kCaller, rendezvous::server_credentials(ticket->secret)},
                 kNoDeadline);
    send_all(socket_.get(),
             encode_frame(rendezvous::FromWorker(rendezvous::Divert{ticket->generation})));
  } else {
    LocalLink link = link_to_local_collector();
    round = link.round;
    keep(std::move(link.socket));
  }
  auto message = receive_message<ToRank>(socket_.get(), decoder_);
  while (const auto* ping = std::get_if<collector::Ping>(&message)) {
    send_all(socket_.get(), encode_frame(FromRank(answer(*ping))));
    message = receive_message<ToRank>(socket_.get(), decoder_);
  }
  const collector::Hello hello{ticket ? ticket->rank : 0, round, clock_identity()};
  const std::scoped_lock lock(mutex_);
  window_ = std::get<collector::Ready>(message).window;
  is_ready_ = true;
  serving_ = std::this_thread::get_id();
  unsent_.insert(0, encode_frame(FromRank(hello)));
  write_unsent(0);
}

void Uplink::keep(Fd socket) {
  const std::scoped_lock lock(mutex_);
  if (has_ended_) throw Error("the link was closed");
  socket_ = std::move(socket);
}

void Uplink::serve() {
  for (Clock::time_point next_tick = Clock::now();;) {
    std::vector<pollfd> watched{{socket_.get(), POLLIN}};
    {
      const std::scoped_lock lock(mutex_);
      if (!unsent_.empty()) write_unsent(0);
      if (!unsent_.empty()) watched[0].events |= POLLOUT;
    }
    alarm_.value().sleep(watched, next_tick);
    const bool has_news = (watched[0].revents & ~POLLOUT) != 0;
    if (has_news) receive();
    // A message may have changed how often ticks are due.
    if (!has_news && Clock::now() < next_tick) continue;
    next_tick = Clock::now() + owner_.on_tick();
    const int on = 1;  // Setting it again sends what MSG_MORE has held back.
    ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  }
}

void Uplink::receive() {
  std::array<char, 4096> bytes;
  const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) return;
  if (count <= 0) throw Error("the connection has ended");
  decoder_.feed({bytes.data(), static_cast<size_t>(count)});
  while (const std::optional<Frame> frame = decoder_.next()) {
    const auto message = decode_frame<ToRank>(*frame);
    if (const auto* ping = std::get_if<collector::Ping>(&message)) {
      send(answer(*ping));
    } else if (const auto* credit = std::get_if<collector::Credit>(&message)) {
      const std::scoped_lock lock(mutex_);
      uncredited_ -= std::min(uncredited_, credit->bytes);
    } else {
      owner_.on_message(message);
    }
  }
}

void Uplink::write_unsent(int flags) {
  if (has_ended_) {
    unsent_.clear();
  } else if (is_ready_) {
    const ssize_t count =
        ::send(socket_.get(), unsent_.data(), unsent_.size(), flags | MSG_DONTWAIT | MSG_NOSIGNAL);
    // The thread finds a broken connection when it reads.
    const bool is_broken = count < 0 && errno != EAGAIN && errno != EINTR;
    unsent_.erase(0, is_broken ? unsent_.size() : std::max<ssize_t>(count, 0));
    if (!unsent_.empty() && std::this_thread::get_id() != serving_) alarm_.value().ring();
  }
  if (unsent_.empty()) emptied_.notify_all();
}

}  // namespace ringrun::trace
