#pragma once

#include <memory>

#include "common/environment.hpp"
#include "rendezvous/meeting/protocol.hpp"

namespace ringrun::rendezvous {

// How the tasks learn where rank 0 waits, and the secret. The methods throw Error.
class Venue {
 public:
  virtual ~Venue() = default;

  // For rank 0: listens, and makes the invitation known until close() or this object's end.
  virtual Fd open(Reach reach, PortRange ports) = 0;
  // For rank 0, once it is open.
  virtual Secret secret() const = 0;
  virtual void close() {}

  virtual Invitation invitation() const = 0;
};

struct HostAndPort {
  std::string host;
  uint16_t port = 0;
};
std::optional<HostAndPort> parse_host_and_port(std::string_view text);

std::unique_ptr<Venue> named_venue(HostAndPort address, const Secret& secret);
// A private file in the cache directory, for the job of that `name`. Throws Error.
std::unique_ptr<Venue> file_venue(std::string_view name, const Environment& environment);

// RINGRUN_MASTER and RINGRUN_SECRET if they are set, else a private file in the cache directory,
// which serves one host, or hosts that share a home. Throws Error if neither can work.
std::unique_ptr<Venue> choose_venue(const Task& task, const Environment& environment);

struct Contact {
  Fd socket;
  std::string address;
};
// Calls each of the invitation's addresses until the `service` proves itself. Throws Error.
Contact call_host(const Invitation& invitation, const std::string& service);

inline constexpr std::string_view kVenueAdvice =
    "Start the job with ringrun, or give every task RINGRUN_MASTER=HOST:PORT, for rank 0's host "
    "and a free port there, and one RINGRUN_SECRET from `openssl rand -hex 32`";

}  // namespace ringrun::rendezvous
