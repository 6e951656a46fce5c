#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/auth.hpp"
#include "common/io/loop.hpp"

// The two ends of an authenticated TCP connection.
namespace ringrun::io {

// Accepts every caller. Only a protocol that has no handshake of ours uses it directly.
class Acceptor {
 public:
  // Callers wait in the kernel's queue while `make_room` returns false. `on_shortage` may free a
  // descriptor when the process has none left for the next.
  Acceptor(Loop& loop, Fd listening, std::function<void(Fd)> on_caller,
           std::function<bool()> make_room, Callback on_shortage = {});
  ~Acceptor();

  uint16_t port() const { return port_; }

 private:
  struct State;
  uint16_t port_;
  std::shared_ptr<State> state_;
};

// Accepts the callers that prove the credentials. Handshakes run side by side, as many as a Crowd
// allows. A stranger is dropped at its first wrong bytes, or after ten seconds.
class Listener {
 public:
  Listener(Loop& loop, Fd listening, Credentials credentials, std::function<void(Fd)> on_caller);
  ~Listener();

  uint16_t port() const { return acceptor_.port(); }

 private:
  struct State;
  std::shared_ptr<State> state_;
  Acceptor acceptor_;
};

// One attempt to reach a listener. It has no deadline: destroy it to give up.
class Call {
 public:
  // `failure` is empty if the listener proved the credentials.
  using ResultCallback = std::function<void(const std::string& failure)>;

  Call(Loop& loop, const Endpoint& endpoint, Credentials credentials, ResultCallback on_result);
  ~Call();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ringrun::io
