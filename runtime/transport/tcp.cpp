#include "runtime/transport/tcp.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "runtime/errors.hpp"

namespace ringrun::runtime {
namespace {

// About a millisecond of retries, since waking from poll() costs more than a fast round trip.
constexpr unsigned kTurnsBeforeSleep = 1000;
// Yielding does not help a process of another session or control group, so a processor that others
// want is given up sooner.
constexpr unsigned kTurnsOnSharedProcessor = 32;

// A departed peer's last bytes may still be on their way, and its connection closes behind them.
// It stays open only if the peer's host is lost or a forked child holds it.
constexpr std::chrono::seconds kSilenceAfterDeparture{5};

// The size of a non-blocking send or receive.
size_t moved(ssize_t result, uint32_t peer) {
  if (result > 0) return static_cast<size_t>(result);
  if (result == 0 || errno == ECONNRESET || errno == EPIPE) throw PeerLost(peer);
  if (errno != EAGAIN && errno != EINTR) throw PeerLost(peer, errno_text());
  return 0;
}

// How often this thread has had to leave its processor to another.
long preemptions() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

}  // namespace

TcpTransport::TcpTransport(Job& job, uint32_t group)
    : job_(job), group_(group), subscription_(job.monitor(), [this] { alarm_.ring(); }) {}

TcpTransport::~TcpTransport() {
  // Closing would not tell the peer while a forked child has a copy of the socket.
  for (const auto& [peer, link] : links_) {
    if (link.socket) shutdown(link.socket.get(), SHUT_WR);
  }
}

void TcpTransport::post_framed(uint32_t to, Bytes bytes, size_t framing) {
  if (bytes.empty()) return;
  Link& link = link_to(to);
  link.sent->add(bytes.size() - framing, framing);
  if (link.unsent.empty()) backlog_.push_back(&link);
  link.unsent.push_back(bytes);
  backlog_size_ += bytes.size();
  send_backlog();
}

size_t TcpTransport::receive_at_least(uint32_t from, MutableBytes room, size_t least) {
  const size_t capacity = room.size();
  while (capacity - room.size() < least) {
    Link& link = link_to(from);
    const bool sent = send_backlog();
    if (!receive_some(link, room) && !sent) idle(&link);
  }
  return capacity - room.size();
}

void TcpTransport::put_back(uint32_t from, Bytes bytes) {
  std::vector<std::byte>& early = link_to(from).early;
  early.insert(early.begin(), bytes.begin(), bytes.end());
}

void TcpTransport::drain_to(size_t unsent) {
  while (backlog_size_ > unsent) {
    if (!send_backlog()) idle(nullptr);
  }
}

TcpTransport::Link& TcpTransport::link_to(uint32_t peer) {
  const auto [entry, is_new] = links_.try_emplace(peer);
  Link& link = entry->second;
  if (!is_new) return link;
  link.peer = peer;
  link.sent = &job_.tracer().meter().ledger(group_).counter(peer, trace::Via::kTcp);
  if (peer < job_.rank()) {
    link.socket = job_.switchboard().dial(peer, group_);
  } else {
    job_.client().locate(peer);  // Asks to be told if it departs.
  }
  return link;
}

bool TcpTransport::is_connected(Link& link) {
  if (!link.socket) link.socket = job_.switchboard().answer(link.peer, group_);
  return static_cast<bool>(link.socket);
}

bool TcpTransport::send_some(Link& link) {
  if (!is_connected(link)) return false;
  Bytes& next = link.unsent.front();
  const size_t size = moved(
      send(link.socket.get(), next.data(), next.size(), MSG_DONTWAIT | MSG_NOSIGNAL), link.peer);
  next = next.subspan(size);
  backlog_size_ -= size;
  if (next.empty()) link.unsent.pop_front();
  return size > 0;
}

bool TcpTransport::send_backlog() {
  bool sent = false;
  for (Link* link : backlog_) sent |= send_some(*link);
  std::erase_if(backlog_, [](const Link* link) { return link->unsent.empty(); });
  if (sent) idle_turns_ = 0;
  return sent;
}

bool TcpTransport::receive_some(Link& link, MutableBytes& bytes) {
  if (const size_t size = std::min(link.early.size(), bytes.size()); size > 0) {
    copy({link.early.data(), size}, bytes.data());
    link.early.erase(link.early.begin(), link.early.begin() + static_cast<ptrdiff_t>(size));
    bytes = bytes.subspan(size);
    return true;
  }
  if (!is_connected(link)) return false;
  const size_t size =
      moved(recv(link.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT), link.peer);
  bytes = bytes.subspan(size);
  if (size > 0) idle_turns_ = 0;
  return size > 0;
}

void TcpTransport::idle(const Link* source) {
  job_.monitor().throw_if_aborted();
  if (idle_turns_ == kTurnsOnSharedProcessor) {
    const long before = std::exchange(preemptions_, preemptions());
    if (preemptions_ != before) idle_turns_ = kTurnsBeforeSleep;
  }
  if (idle_turns_ < kTurnsBeforeSleep) {
    ++idle_turns_;
    sched_yield();
    return;
  }
  std::vector<pollfd> watched;
  std::optional<uint32_t> departed;
  const auto watch = [&](const Link& link, short events) {
    watched.push_back({link.socket.get(), events});  // poll() skips a link with no socket yet.
    if (job_.monitor().has_departed(link.peer)) departed = link.peer;
  };
  for (const Link* link : backlog_) watch(*link, POLLOUT);
  if (source != nullptr) watch(*source, POLLIN);
  if (!departed) {
    alarm_.sleep(watched);
  } else if (!alarm_.sleep(watched, Clock::now() + kSilenceAfterDeparture)) {
    throw PeerLost(*departed);
  }
}

}  // namespace ringrun::runtime
