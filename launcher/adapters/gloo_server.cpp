#include "launcher/adapters/gloo_server.hpp"

#include "common/text.hpp"

namespace ringrun::launcher {
namespace {

using Verb = StoreRequest::Verb;

// The rest of a frame is for the scope and the key, which come from a header of at most 8 KiB.
constexpr size_t kValueLimit = kFromAgentFrameLimit - (16 << 10);

}  // namespace

GlooServer::GlooServer(io::Loop& loop, StoreClient& store, const StoreClient::Report& report)
    : store_(store),
      http_(
          loop, kValueLimit,
          [this](HttpServer::Request request, const HttpServer::Respond& respond) {
            serve(std::move(request), respond);
          },
          [report](const std::string& fault) {
            report(Notice{"the store of --gloo turns every caller away: " + fault});
          }) {}

void GlooServer::equip(Environment& environment, const std::string& interface) {
  const auto number = [&](const char* name) {
    return parse_number<uint32_t>(environment.at(name)).value_or(0);
  };
  members_of_scope_["global"] = number("HOROVOD_SIZE");
  members_of_scope_["local_" + environment.at("HOROVOD_HOSTNAME")] = number("HOROVOD_LOCAL_SIZE");
  members_of_scope_["cross_" + environment.at("HOROVOD_LOCAL_RANK")] = number("HOROVOD_CROSS_SIZE");

  environment["HOROVOD_GLOO_RENDEZVOUS_ADDR"] = kLoopback;
  environment["HOROVOD_GLOO_RENDEZVOUS_PORT"] = std::to_string(http_.port());
  environment["HOROVOD_CONTROLLER"] = environment["HOROVOD_CPU_OPERATIONS"] = "gloo";
  environment.emplace("HOROVOD_GLOO_IFACE", interface);
}

void GlooServer::serve(HttpServer::Request request, const HttpServer::Respond& respond) {
  const std::string& path = request.target;
  const size_t slash = path.find('/', 1);
  if (!path.starts_with('/') || slash == std::string::npos) return respond(400, {});
  StoreRequest ask{.scope = path.substr(1, slash - 1), .key = path.substr(slash + 1)};

  if (request.method == "GET") {
    return store_.ask(std::move(ask), [respond](const std::optional<std::string>& value) {
      respond(value ? 200 : 404, value.value_or(""));
    });
  }
  if (request.method == "PUT") {
    ask.verb = Verb::kPut;
    ask.value = std::move(request.body);
  } else if (request.method != "DELETE") {
    return respond(501, {});
  } else if (const auto group = members_of_scope_.find(ask.scope);
             group != members_of_scope_.end()) {
    // A second init uses these scopes again, and must not find the first one's addresses.
    ask.verb = Verb::kLeave;
    ask.members = group->second;
  } else {
    ask.verb = Verb::kErase;
  }
  store_.ask(std::move(ask), [respond](const std::optional<std::string>&) { respond(200, {}); });
}

}  // namespace ringrun::launcher
