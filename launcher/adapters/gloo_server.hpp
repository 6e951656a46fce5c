#pragma once

#include <map>
#include <string>

#include "launcher/adapters/http_server.hpp"
#include "launcher/adapters/store_client.hpp"

namespace ringrun::launcher {

// Serves the HTTP key-value store in which the ranks of a Horovod built with Gloo leave their
// addresses. The protocol has no authentication, so each host has its own server, on loopback.
class GlooServer {
 public:
  // `report` gets Notice.
  GlooServer(io::Loop& loop, StoreClient& store, const StoreClient::Report& report);

  // Adds Horovod's variables to a worker's, from which it also learns the worker's groups.
  void equip(Environment& environment, const std::string& interface);

 private:
  void serve(HttpServer::Request request, const HttpServer::Respond& respond);

  StoreClient& store_;
  std::map<std::string, uint32_t, std::less<>> members_of_scope_;
  HttpServer http_;
};

}  // namespace ringrun::launcher
