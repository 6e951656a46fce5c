// The only file that includes Boost.Beast.
#include "launcher/adapters/http_server.hpp"

#include <unistd.h>

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "common/error.hpp"
#include "common/io/stream.hpp"
#include "launcher/adapters/socket_owner.hpp"

namespace ringrun::launcher {
namespace {

namespace http = boost::beast::http;

constexpr auto kStallTimeout = std::chrono::seconds(3);

}  // namespace

struct HttpServer::Exchange {
  Exchange(io::Loop& loop, Fd socket) : stream(loop, std::move(socket)), stall(loop) {}

  io::Stream stream;
  io::Timer stall;
  Clock::time_point came = Clock::now();
  std::string unread;
  http::request_parser<http::string_body> parser;
};

HttpServer::HttpServer(io::Loop& loop, size_t body_limit, Handler handler, FaultCallback on_fault)
    : loop_(loop),
      body_limit_(body_limit),
      handler_(std::move(handler)),
      on_fault_(std::move(on_fault)),
      acceptor_(
          loop, listen_tcp(Reach::kThisHost, {}), [this](Fd caller) { admit(std::move(caller)); },
          [this] { return make_room(); }) {}

HttpServer::~HttpServer() = default;

bool HttpServer::make_room() {
  // One that has made its request is owed an answer.
  const auto oldest = std::ranges::find_if(
      exchanges_, [](const auto& each) { return each.second->stall.pending(); });
  if (oldest == exchanges_.end()) return true;
  const Crowd::Verdict verdict = crowd_.judge(exchanges_.size(), oldest->second->came);
  if (verdict == Crowd::Verdict::kDropOldestAndAccept) exchanges_.erase(oldest);
  return verdict != Crowd::Verdict::kWait;
}

void HttpServer::admit(Fd caller) {
  try {
    if (peer_user(caller.get()) != ::geteuid()) return;
  } catch (const Error& error) {
    if (on_fault_) std::exchange(on_fault_, nullptr)(error.what());
    return;
  }
  const uint64_t id = ++callers_;
  Exchange& exchange = *(exchanges_[id] = std::make_unique<Exchange>(loop_, std::move(caller)));
  exchange.parser.body_limit(body_limit_);
  exchange.stream.read([this, id](std::string_view bytes) { on_data(id, bytes); },
                       [this, id] { exchanges_.erase(id); });
  on_data(id, {});
}

void HttpServer::on_data(uint64_t id, std::string_view bytes) {
  Exchange& exchange = *exchanges_.at(id);
  exchange.stall.start(kStallTimeout, [this, id] { respond(id, 408, {}); });
  exchange.unread += bytes;
  boost::beast::error_code error;
  while (!error && !exchange.unread.empty() && !exchange.parser.is_done()) {
    exchange.unread.erase(0, exchange.parser.put(boost::asio::buffer(exchange.unread), error));
  }
  if (error == http::error::body_limit) return respond(id, 413, {});
  if (error && error != http::error::need_more) return respond(id, 400, {});
  if (!exchange.parser.is_done()) return;

  exchange.stall.cancel();
  exchange.stream.pause_reading();
  auto request = exchange.parser.release();
  handler_({request.method_string(), request.target(), std::move(request.body())},
           [this, id](unsigned status, std::string_view body) { respond(id, status, body); });
}

void HttpServer::respond(uint64_t id, unsigned status, std::string_view body) {
  Exchange& exchange = *exchanges_.at(id);
  exchange.stall.cancel();
  exchange.stream.pause_reading();
  exchange.stream.write(formatted("HTTP/1.0 {} {}\r\nContent-Length: {}\r\n\r\n{}", status,
                                  std::string(http::obsolete_reason(http::int_to_status(status))),
                                  body.size(), body));
  exchange.stream.when_flushed([this, id] { exchanges_.erase(id); });
}

}  // namespace ringrun::launcher
