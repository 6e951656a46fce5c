#include "launcher/adapters/adapters.hpp"

#include <unistd.h>

#include <algorithm>

#include "launcher/adapters/tf_config.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::launcher {
namespace {

// A child that keeps PMI_FD but not the descriptor must not find a file of its own there. Above
// 1023, select() could not wait for it.
int pmi_descriptor() { return std::min(1000, ::getdtablesize() - 1); }

}  // namespace

Adapters::Adapters(io::Loop& loop, const Start& start, const StoreClient::Report& report)
    : interface_(start.interface), tf_workers_(start.tf_workers), store_(report) {
  if (start.pmi) pmi_.emplace(loop, *start.pmi, store_, report);
  if (start.serve_gloo) gloo_.emplace(loop, store_, report);
}

Fd Adapters::equip(uint32_t rank, Environment& environment, SpawnRequest& request) {
  if (!tf_workers_.empty()) environment["TF_CONFIG"] = tf_config(tf_workers_, rank);
  if (gloo_) gloo_->equip(environment, interface_);
  if (!pmi_) return {};
  Fd connection = pmi_->connect(rank);
  request.extra = {connection.get(), pmi_descriptor()};
  rendezvous::export_pmi_descriptor(request.extra.target, environment);
  return connection;
}

void Adapters::on_exit(Exited& exit) {
  if (pmi_) exit.skipped_mpi_finalize = pmi_->disconnect(exit.rank);
}

void Adapters::receive(const Fenced& fenced) {
  if (pmi_) pmi_->receive(fenced);
}

}  // namespace ringrun::launcher
