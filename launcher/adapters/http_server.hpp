#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "common/crowd.hpp"
#include "common/io/secure_socket.hpp"

namespace ringrun::launcher {

// Answers one HTTP request on each connection. It listens on loopback, and serves only processes
// of this process's user.
class HttpServer {
 public:
  struct Request {
    std::string method;
    std::string target;
    std::string body;
  };
  // May be called later, but not after the server is gone.
  using Respond = std::function<void(unsigned status, std::string_view body)>;
  using Handler = std::function<void(Request, Respond)>;
  using FaultCallback = std::function<void(const std::string&)>;

  // `on_fault` hears why callers cannot be identified, in which case none is served.
  HttpServer(io::Loop& loop, size_t body_limit, Handler handler, FaultCallback on_fault);
  ~HttpServer();

  uint16_t port() const { return acceptor_.port(); }

 private:
  struct Exchange;

  bool make_room();
  void admit(Fd caller);
  void on_data(uint64_t id, std::string_view bytes);
  void respond(uint64_t id, unsigned status, std::string_view body);

  io::Loop& loop_;
  size_t body_limit_;
  Handler handler_;
  FaultCallback on_fault_;
  Crowd crowd_;
  uint64_t callers_ = 0;
  std::map<uint64_t, std::unique_ptr<Exchange>> exchanges_;
  io::Acceptor acceptor_;
};

}  // namespace ringrun::launcher
