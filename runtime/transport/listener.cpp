#include "runtime/transport/listener.hpp"

#include <sys/socket.h>

#include "common/error.hpp"
#include "common/thread.hpp"
#include "common/wire.hpp"

namespace ringrun::runtime {
namespace {

constexpr std::chrono::seconds kIntroductionTime{60};
constexpr std::string_view kWelcome = "+";

}  // namespace

void introduce(int socket, const Credentials& credentials, CallerId id, Monitor& monitor) {
  const Monitor::Subscription hang_up(monitor, [&] {
    if (monitor.aborted()) shutdown(socket, SHUT_RDWR);  // aborted() takes no lock.
  });
  monitor.throw_if_aborted();
  const auto deadline = Clock::now() + kIntroductionTime;
  authenticate(socket, Handshake(Handshake::Role::kCaller, credentials), deadline);
  send_all(socket, wire::encode(id), deadline);
  receive_exactly(socket, kWelcome.size(), deadline);
}

Clock::time_point Listener::Visitor::deadline() const { return came + kIntroductionTime; }

Listener::Listener(Fd socket, Credentials credentials, size_t ranks, Monitor& monitor)
    : socket_(std::move(socket)),
      credentials_(std::move(credentials)),
      ranks_(ranks),
      monitor_(monitor) {
  thread_ = background_thread([this] {
    try {
      while (!stopping_) serve();
    } catch (const std::exception& error) {
      monitor_.record_abort(formatted("cannot accept other ranks' connections: {}", error.what()));
    }
  });
}

Listener::~Listener() {
  stopping_ = true;
  alarm_.ring();
  thread_.join();
}

Fd Listener::take(CallerId id) {
  const std::lock_guard lock(mutex_);
  auto entry = admitted_.extract({id.group, id.rank});
  return entry ? std::move(entry.mapped()) : Fd();
}

void Listener::serve() {
  std::vector<pollfd> watched;
  for (const Visitor& visitor : visitors_) watched.push_back({visitor.socket.get(), POLLIN});
  const bool is_paused = Clock::now() < paused_until_;
  watched.push_back({is_paused ? -1 : socket_.get(), POLLIN});
  const auto deadline = visitors_.empty() ? kNoDeadline : visitors_.front().deadline();
  alarm_.sleep(watched, is_paused ? paused_until_ : deadline);

  auto event = watched.begin();
  for (auto visitor = visitors_.begin(); visitor != visitors_.end(); ++event) {
    const bool stays =
        (event->revents == 0 || hear(*visitor)) && Clock::now() < visitor->deadline();
    visitor = stays ? std::next(visitor) : visitors_.erase(visitor);
  }
  if (event->revents != 0 && !accept_visitor()) paused_until_ = Clock::now() + kAcceptRetryDelay;
}

bool Listener::accept_visitor() {
  // A rank introduces itself at once, so the oldest visitor is the likeliest stranger.
  if (visitors_.size() > ranks_) {
    const Crowd::Verdict verdict = crowd_.judge(visitors_.size() - ranks_, visitors_.front().came);
    if (verdict == Crowd::Verdict::kWait) return false;
    if (verdict == Crowd::Verdict::kDropOldestAndAccept) visitors_.pop_front();
  }
  Fd socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket) {
    visitors_.push_back(
        {std::move(socket), Handshake(Handshake::Role::kListener, credentials_), Clock::now()});
  } else if (errno == EMFILE || errno == ENFILE) {
    if (visitors_.empty()) return false;
    visitors_.pop_front();
  }
  return true;
}

bool Listener::hear(Visitor& visitor) try {
  const bool proven = visitor.handshake.wanted() == 0;
  const size_t wanted = proven ? sizeof(CallerId) : visitor.handshake.wanted();
  std::string bytes(wanted - visitor.received.size(), '\0');
  const ssize_t size = recv(visitor.socket.get(), bytes.data(), bytes.size(), 0);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  visitor.received.append(bytes, 0, static_cast<size_t>(size));
  if (visitor.received.size() < wanted) return true;
  if (proven) {
    admit(visitor);
    return false;
  }
  visitor.handshake.receive(std::exchange(visitor.received, {}));
  // A new socket has room for these few bytes, so this does not wait.
  send_all(visitor.socket.get(), visitor.handshake.take_output(), visitor.deadline());
  return true;
} catch (const Error&) {
  return false;
}

void Listener::admit(Visitor& visitor) {
  const auto id = wire::decode<CallerId>(visitor.received);
  {
    // Under the lock, so that a welcomed caller is always found, even if it departs at once.
    const std::lock_guard lock(mutex_);
    send_all(visitor.socket.get(), kWelcome, visitor.deadline());
    admitted_[{id.group, id.rank}] = std::move(visitor.socket);
  }
  monitor_.wake_all();
}

}  // namespace ringrun::runtime
