#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/io/stream.hpp"
#include "launcher/adapters/pmi_wire.hpp"
#include "launcher/adapters/store_client.hpp"

namespace ringrun::launcher {

// Serves PMI-1, by which MPICH and its relatives find each other, to one host's workers.
//
// What a rank puts travels with its next barrier, and comes back to every host with the barrier's
// end. So the many gets of a large job never leave the host.
class PmiServer {
 public:
  // `report` gets Fence and Aborted.
  PmiServer(io::Loop& loop, const PmiJob& job, StoreClient& store, StoreClient::Report report);

  // Returns the worker's end of its connection.
  Fd connect(uint32_t rank);
  void receive(const Fenced& fenced);
  // For a rank that has exited. Returns whether it was between MPI_Init and MPI_Finalize.
  bool disconnect(uint32_t rank);

 private:
  struct Client {
    uint32_t rank;
    std::optional<io::Stream> stream;
    std::string unread;
    rendezvous::Entries unpublished;
    size_t unpublished_size = 0;
    bool is_initialized = false;
    bool is_waiting = false;
  };

  void on_data(Client& client, std::string_view bytes);
  void serve(Client& client, std::string_view line);
  void initialize(Client& client, const PmiRequest& request);
  void put(Client& client, const PmiRequest& request);
  void get(Client& client, const PmiRequest& request);
  void enter_barrier(Client& client);
  void serve_name(Client& client, const PmiRequest& request, StoreRequest::Verb verb);
  void abort(Client& client, int status, std::string deed);
  static void reply(Client& client, std::string_view line);

  io::Loop& loop_;
  PmiJob job_;
  StoreClient& store_;
  StoreClient::Report report_;
  rendezvous::Entries entries_;
  std::map<uint32_t, Client> clients_;
};

}  // namespace ringrun::launcher
