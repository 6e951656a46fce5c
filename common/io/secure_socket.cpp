#include "common/io/secure_socket.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <map>

#include "common/crowd.hpp"
#include "common/error.hpp"

namespace ringrun::io {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Protocol = asio::generic::stream_protocol;
using Socket = Protocol::socket;

constexpr auto kHandshakeTimeout = std::chrono::seconds(10);

// Returns why the connection failed, or nothing. A caller passes the address to connect to.
asio::awaitable<std::string> establish(Socket* socket, Handshake handshake,
                                       std::optional<SocketAddress> address) {
  try {
    if (address) {
      const Protocol::endpoint peer(address->get(), address->size);
      co_await socket->async_connect(peer, asio::use_awaitable);
    }
    for (;;) {
      std::string bytes = handshake.take_output();
      co_await asio::async_write(*socket, asio::buffer(bytes), asio::use_awaitable);
      bytes.resize(handshake.wanted());
      if (bytes.empty()) co_return "";
      co_await asio::async_read(*socket, asio::buffer(bytes), asio::use_awaitable);
      handshake.receive(bytes);
    }
  } catch (const boost::system::system_error& error) {
    co_return error.code().message();
  } catch (const Error& error) {
    co_return error.what();
  }
}

// One connection until its handshake ends.
struct Attempt : std::enable_shared_from_this<Attempt> {
  explicit Attempt(Loop& loop) : socket(loop.context()) {}

  void start(Handshake handshake, const std::optional<SocketAddress>& address,
             Call::ResultCallback callback) {
    on_result = std::move(callback);
    asio::co_spawn(
        socket.get_executor(), establish(&socket, std::move(handshake), address),
        [self = shared_from_this()](const std::exception_ptr& bug, const std::string& failure) {
          if (bug) std::rethrow_exception(bug);
          if (self->on_result) std::exchange(self->on_result, nullptr)(failure);
        });
  }

  void cancel() {
    on_result = nullptr;
    error_code ignored;
    socket.close(ignored);
  }

  Socket socket;
  Call::ResultCallback on_result;
};

}  // namespace

struct Acceptor::State : std::enable_shared_from_this<State> {
  State(Loop& loop, Fd socket)
      : listening(loop.context(), Protocol(AF_UNSPEC, 0), socket.release()), retry(loop) {}

  void await_callers() {
    listening.async_wait(Socket::wait_read, [self = shared_from_this()](error_code) {
      if (self->listening.is_open()) self->accept();
    });
  }

  void accept() {
    const auto keep_alive = shared_from_this();
    if (!make_room()) return retry.start(kAcceptRetryDelay, [this] { accept(); });
    // Asio's own accept cannot set close-on-exec.
    const int socket = ::accept4(listening.native_handle(), nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE)) {
      retry.start(kAcceptRetryDelay, [this] { accept(); });
      if (on_shortage) on_shortage();
      return;
    }
    await_callers();
    if (socket >= 0) on_caller(Fd(socket));
  }

  Socket listening;
  Timer retry;
  std::function<void(Fd)> on_caller;
  std::function<bool()> make_room;
  Callback on_shortage;
};

Acceptor::Acceptor(Loop& loop, Fd listening, std::function<void(Fd)> on_caller,
                   std::function<bool()> make_room, Callback on_shortage)
    : port_(local_endpoint(listening.get()).port),
      state_(std::make_shared<State>(loop, std::move(listening))) {
  state_->on_caller = std::move(on_caller);
  state_->make_room = std::move(make_room);
  state_->on_shortage = std::move(on_shortage);
  state_->await_callers();
}

Acceptor::~Acceptor() {
  state_->retry.cancel();
  error_code ignored;
  state_->listening.close(ignored);
}

struct Listener::State : std::enable_shared_from_this<State> {
  struct Pending {
    explicit Pending(Loop& loop) : attempt(std::make_shared<Attempt>(loop)), deadline(loop) {}
    ~Pending() { attempt->cancel(); }

    std::shared_ptr<Attempt> attempt;
    Timer deadline;
    Clock::time_point came = Clock::now();
  };

  State(Loop& owner, Credentials expected, std::function<void(Fd)> callback)
      : loop(owner), credentials(std::move(expected)), on_caller(std::move(callback)) {}

  void drop_longest_silent() {
    if (!pending.empty()) pending.erase(pending.begin());
  }

  bool make_room() {
    if (pending.empty()) return true;
    const Crowd::Verdict verdict = crowd.judge(pending.size(), pending.begin()->second.came);
    if (verdict == Crowd::Verdict::kDropOldestAndAccept) drop_longest_silent();
    return verdict != Crowd::Verdict::kWait;
  }

  void challenge(Fd socket) {
    const uint64_t id = ++callers;
    Pending& caller = pending.try_emplace(id, loop).first->second;
    caller.deadline.start(kHandshakeTimeout, [this, id] { pending.erase(id); });
    caller.attempt->socket.assign(Protocol(AF_UNSPEC, 0), socket.release());
    caller.attempt->start(Handshake(Handshake::Role::kListener, credentials), std::nullopt,
                          [this, id](const std::string& failure) {
                            const auto keep_alive = shared_from_this();
                            Fd proven(pending.at(id).attempt->socket.release());
                            pending.erase(id);
                            if (failure.empty()) on_caller(std::move(proven));
                          });
  }

  Loop& loop;
  Credentials credentials;
  std::function<void(Fd)> on_caller;
  Crowd crowd;
  uint64_t callers = 0;
  std::map<uint64_t, Pending> pending;
};

Listener::Listener(Loop& loop, Fd listening, Credentials credentials,
                   std::function<void(Fd)> on_caller)
    : state_(std::make_shared<State>(loop, std::move(credentials), std::move(on_caller))),
      acceptor_(
          loop, std::move(listening), [this](Fd socket) { state_->challenge(std::move(socket)); },
          [this] { return state_->make_room(); }, [this] { state_->drop_longest_silent(); }) {}

Listener::~Listener() { state_->pending.clear(); }

struct Call::State : Attempt {
  using Attempt::Attempt;
};

Call::Call(Loop& loop, const Endpoint& endpoint, Credentials credentials, ResultCallback on_result)
    : state_(std::make_shared<State>(loop)) {
  // An address that does not parse has no family, and fails in the connect.
  state_->start(Handshake(Handshake::Role::kCaller, std::move(credentials)),
                socket_address(endpoint).value_or(SocketAddress{}), std::move(on_result));
}

Call::~Call() { state_->cancel(); }

}  // namespace ringrun::io
