#include "rendezvous/ticket.hpp"

#include "common/error.hpp"
#include "common/text.hpp"

namespace ringrun::rendezvous {
namespace {

constexpr const char* kServer = "RINGRUN_RENDEZVOUS";
constexpr const char* kSecret = "RINGRUN_SECRET";
constexpr const char* kGeneration = "RINGRUN_GENERATION";
constexpr const char* kRank = "RINGRUN_RANK";
constexpr const char* kWorker = "RINGRUN_WORKER";
constexpr const char* kPorts = "RINGRUN_PORT_RANGE";
constexpr const char* kOwnPmi = "RINGRUN_PMI_FD";

template <class Value>
Value required(const Environment& environment, const char* name,
               std::optional<Value> (*parse)(std::string_view)) {
  if (auto value = parse(variable(environment, name).value_or(""))) return *value;
  throw Error("{} is missing or damaged; pass every RINGRUN_ variable on to the worker unchanged",
              name);
}

}  // namespace

void export_ticket(const Ticket& ticket, Environment& environment) {
  environment[kServer] = to_string(ticket.server);
  environment[kSecret] = to_hex(ticket.secret);
  environment[kGeneration] = std::to_string(ticket.generation);
  environment[kRank] = std::to_string(ticket.rank);
  if (ticket.worker) environment[kWorker] = std::to_string(*ticket.worker);
  if (ticket.ports.first != 0) environment[kPorts] = to_string(ticket.ports);
}

std::optional<Ticket> import_ticket(const Environment& environment) {
  if (!variable(environment, kServer) && !variable(environment, kRank)) return std::nullopt;
  Ticket ticket{
      .server = required(environment, kServer, parse_endpoint),
      .secret = required(environment, kSecret, parse_secret),
      .generation = required(environment, kGeneration, parse_number<uint32_t>),
      .rank = required(environment, kRank, parse_number<uint32_t>),
      .ports = import_port_range(environment),
  };
  if (variable(environment, kWorker)) {
    ticket.worker = required(environment, kWorker, parse_number<uint32_t>);
  }
  return ticket;
}

PortRange import_port_range(const Environment& environment) {
  if (!variable(environment, kPorts)) return {};
  return required(environment, kPorts, parse_port_range);
}

void export_pmi_descriptor(int descriptor, Environment& environment) {
  environment["PMI_FD"] = environment[kOwnPmi] = std::to_string(descriptor);
}

bool pmi_is_ringruns(const Environment& environment) {
  const auto own = variable(environment, kOwnPmi);
  return own && own == variable(environment, "PMI_FD");
}

Credentials server_credentials(const Secret& secret) { return {secret, "rendezvous"}; }

}  // namespace ringrun::rendezvous
