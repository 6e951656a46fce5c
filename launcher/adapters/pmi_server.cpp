#include "launcher/adapters/pmi_server.hpp"

#include "common/format.hpp"
#include "common/text.hpp"

namespace ringrun::launcher {
namespace {

using Verb = StoreRequest::Verb;

// An abort may carry MPI's whole error stack.
constexpr size_t kLineLimit = 64 << 10;
// What one rank puts between two barriers must fit a frame.
constexpr size_t kUnpublishedLimit = kFromAgentFrameLimit / 2;
constexpr size_t kEntryOverhead = 8;
constexpr std::string_view kUseMpirun = "Add --mpi, and its own mpirun starts it";

}  // namespace

PmiServer::PmiServer(io::Loop& loop, const PmiJob& job, StoreClient& store,
                     StoreClient::Report report)
    : loop_(loop),
      job_(job),
      store_(store),
      report_(std::move(report)),
      entries_{{"PMI_process_mapping", job.process_mapping}} {}

Fd PmiServer::connect(uint32_t rank) {
  auto [near_end, far_end] = make_socket_pair();
  Client& client = clients_.try_emplace(rank, Client{rank}).first->second;
  client.stream.emplace(loop_, std::move(near_end))
      .read([this, &client](std::string_view bytes) { on_data(client, bytes); }, [] {});
  return std::move(far_end);
}

void PmiServer::receive(const Fenced& fenced) {
  for (const auto& [key, value] : fenced.entries) entries_[key] = value;
  if (!fenced.is_last) return;
  for (auto& [rank, client] : clients_) {
    if (std::exchange(client.is_waiting, false)) reply(client, "cmd=barrier_out rc=0");
  }
}

bool PmiServer::disconnect(uint32_t rank) {
  if (!clients_.contains(rank)) return false;  // It came late to an elastic job.
  Client& client = clients_.at(rank);
  // An abort has no answer, so the rank may be gone before it is read.
  if (client.stream) client.stream->drain();
  client.stream.reset();
  return client.is_initialized;
}

void PmiServer::on_data(Client& client, std::string_view bytes) {
  client.unread += bytes;
  std::string_view rest = client.unread;
  for (size_t end = 0; client.stream && (end = rest.find('\n')) != std::string_view::npos;) {
    serve(client, rest.substr(0, end));
    rest.remove_prefix(end + 1);
  }
  client.unread.erase(0, client.unread.size() - rest.size());
  if (client.stream && client.unread.size() > kLineLimit) {
    abort(client, 1, "wrote something other than PMI to the descriptor in PMI_FD");
  }
}

void PmiServer::serve(Client& client, std::string_view line) {
  const PmiRequest request(line);
  const std::string_view command = request["cmd"];
  if (command == "init") return initialize(client, request);
  if (command == "put") return put(client, request);
  if (command == "get") return get(client, request);
  if (command == "barrier_in") return enter_barrier(client);
  if (command == "publish_name") return serve_name(client, request, Verb::kPut);
  if (command == "lookup_name") return serve_name(client, request, Verb::kGet);
  if (command == "unpublish_name") return serve_name(client, request, Verb::kErase);
  if (command == "get_appnum") return reply(client, "cmd=appnum rc=0 appnum=0");
  if (command == "get_my_kvsname") return reply(client, "cmd=my_kvsname rc=0 kvsname=" + job_.name);
  if (command == "get_universe_size") {
    return reply(client, formatted("cmd=universe_size rc=0 size={}", job_.size));
  }
  if (command == "get_maxes") {
    return reply(client, formatted("cmd=maxes rc=0 kvsname_max={} keylen_max={} vallen_max={}",
                                   kPmiNameLimit, kPmiKeyLimit, kPmiValueLimit));
  }
  if (command == "finalize") {
    client.is_initialized = false;
    return reply(client, "cmd=finalize_ack rc=0");
  }
  if (command == "abort") {
    const int code = parse_number<int>(request["exitcode"]).value_or(1);
    // As exit() would cut it, but an aborted job never counts as a success.
    const int status = static_cast<uint8_t>(code);
    return abort(client, status != 0 ? status : 1,
                 formatted("aborted the MPI job with code {}", code));
  }
  if (request["mcmd"] == "spawn") {
    return abort(client, 1,
                 formatted("called MPI_Comm_spawn, which ringrun does not serve. {}", kUseMpirun));
  }
  abort(client, 1,
        formatted("wrote {} to the descriptor in PMI_FD, which is not PMI-1. {}",
                  in_quotes(line.substr(0, 60)), kUseMpirun));
}

void PmiServer::initialize(Client& client, const PmiRequest& request) {
  // Offered a lower version, MPICH's PMI-2 client goes on in its own.
  if (request["pmi_version"] != "1") {
    return abort(client, 1,
                 formatted("has an MPI that asks for PMI version {}, and ringrun serves only 1. {}",
                           in_quotes(request["pmi_version"].substr(0, 8)), kUseMpirun));
  }
  client.is_initialized = true;
  reply(client, "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1");
}

void PmiServer::put(Client& client, const PmiRequest& request) {
  const std::string key(request["key"]);
  const std::string_view value = request["value"];
  const size_t size = client.unpublished_size + key.size() + value.size() + kEntryOverhead;
  if (key.empty() || key.size() > kPmiKeyLimit || value.size() > kPmiValueLimit ||
      size > kUnpublishedLimit) {
    return reply(client, "cmd=put_result rc=-1 msg=over_the_limit");
  }
  client.unpublished_size = size;
  entries_[key] = client.unpublished[key] = value;
  reply(client, "cmd=put_result rc=0");
}

void PmiServer::get(Client& client, const PmiRequest& request) {
  const auto found = entries_.find(request["key"]);
  reply(client, found == entries_.end() ? "cmd=get_result rc=-1 msg=key_not_found"
                                        : "cmd=get_result rc=0 value=" + found->second);
}

void PmiServer::enter_barrier(Client& client) {
  client.is_waiting = true;
  client.unpublished_size = 0;
  report_(Fence{client.rank, std::exchange(client.unpublished, {})});
}

void PmiServer::serve_name(Client& client, const PmiRequest& request, Verb verb) {
  store_.ask({verb, "MPI names", std::string(request["service"]), std::string(request["port"])},
             [&client, verb](const std::optional<std::string>& port) {
               if (verb == Verb::kPut) return reply(client, "cmd=publish_result rc=0");
               const std::string start =
                   verb == Verb::kGet ? "cmd=lookup_result " : "cmd=unpublish_result ";
               reply(client, start + (port ? "rc=0 port=" + *port : "rc=1 msg=name_not_found"));
             });
}

void PmiServer::abort(Client& client, int status, std::string deed) {
  report_(Aborted{client.rank, status, std::move(deed)});
  client.is_initialized = false;
  client.stream.reset();
}

void PmiServer::reply(Client& client, std::string_view line) {
  if (client.stream) client.stream->write(formatted("{}\n", line));
}

}  // namespace ringrun::launcher
