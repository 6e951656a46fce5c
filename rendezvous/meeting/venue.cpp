#include "rendezvous/meeting/venue.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "cache/directories.hpp"
#include "common/error.hpp"
#include "common/interfaces.hpp"
#include "common/text.hpp"
#include "common/wire.hpp"

namespace ringrun::rendezvous {
namespace {

constexpr auto kConnectTimeout = std::chrono::seconds(2);

class NamedVenue final : public Venue {
 public:
  NamedVenue(HostAndPort address, const Secret& secret)
      : address_(std::move(address)), secret_(secret) {}

  Fd open(Reach reach, PortRange /*ports*/) override {
    try {
      return listen_tcp(reach, {address_.port, address_.port});
    } catch (const Error&) {
      throw Error("port {} is taken, or not allowed; choose another to meet at", address_.port);
    }
  }
  Secret secret() const override { return secret_; }

  Invitation invitation() const override {
    return {.secret = secret_, .addresses = resolve(address_.host), .port = address_.port};
  }

 private:
  HostAndPort address_;
  Secret secret_;
};

// A file left by a job that was killed does no harm: nobody answers to its secret.
class FileVenue final : public Venue {
 public:
  FileVenue(std::string directory, std::string_view name)
      : directory_(std::move(directory)),
        path_(formatted("{}/meeting-{}", directory_, digest(name))) {}
  ~FileVenue() override { close(); }

  Fd open(Reach reach, PortRange ports) override {
    Fd listening = listen_tcp(reach, ports);
    Invitation invitation{.secret = secret_, .port = local_endpoint(listening.get()).port};
    std::vector<Interface> links = list_interfaces({});
    std::stable_sort(links.begin(), links.end(), [](const Interface& a, const Interface& b) {
      return a.megabits > b.megabits;
    });
    if (reach == Reach::kAnyHost) {
      for (const Interface& link : links) invitation.addresses.push_back(link.address);
    }
    invitation.addresses.emplace_back(kLoopback);
    replace_file(path_, wire::encode(invitation), 0600);
    is_open_ = true;
    return listening;
  }
  Secret secret() const override { return secret_; }
  void close() override {
    if (std::exchange(is_open_, false)) ::unlink(path_.c_str());
  }

  Invitation invitation() const override {
    // Opening the directory makes an NFS client forget that the file was missing.
    const Fd refresh(::open(directory_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const auto bytes = read_file(path_, 1 << 16);
    if (!bytes) throw Error("it has left no note in {}", directory_);
    auto invitation = wire::decode<Invitation>(*bytes);
    if (invitation.version != Invitation{}.version) throw Error("it runs another ringrun");
    return invitation;
  }

 private:
  std::string directory_;
  std::string path_;
  Secret secret_ = random_secret();
  bool is_open_ = false;
};

}  // namespace

std::optional<HostAndPort> parse_host_and_port(std::string_view text) {
  const size_t colon = text.rfind(':');
  const uint16_t port = parse_number<uint16_t>(text.substr(colon + 1)).value_or(0);
  const auto host = split(text.substr(0, colon), "[]/ ");
  if (colon == std::string::npos || port == 0 || host.size() != 1) return std::nullopt;
  return HostAndPort{std::string(host[0]), port};
}

std::unique_ptr<Venue> named_venue(HostAndPort address, const Secret& secret) {
  return std::make_unique<NamedVenue>(std::move(address), secret);
}

std::unique_ptr<Venue> file_venue(std::string_view name, const Environment& environment) {
  const auto directory = cache::cache_directory(environment);
  if (!directory || !cache::make_private_directory(*directory)) {
    throw Error("there is no private, writable cache directory to meet in");
  }
  return std::make_unique<FileVenue>(*directory, name);
}

std::unique_ptr<Venue> choose_venue(const Task& task, const Environment& environment) {
  if (const auto master = variable(environment, "RINGRUN_MASTER")) {
    const auto address = parse_host_and_port(*master);
    const auto secret = parse_secret(variable(environment, "RINGRUN_SECRET").value_or(""));
    if (!address) throw Error("RINGRUN_MASTER is {}, which is not HOST:PORT", in_quotes(*master));
    if (!secret) throw Error("RINGRUN_SECRET is not 64 hexadecimal digits");
    return named_venue(*address, *secret);
  }
  if (task.job.empty()) throw Error("nothing tells its job from others");
  return file_venue(task.launcher + task.job, environment);
}

Contact call_host(const Invitation& invitation, const std::string& service) {
  std::vector<std::string> failures;
  for (const std::string& address : invitation.addresses) {
    const Endpoint endpoint{address, invitation.port};
    try {
      Fd socket = connect_tcp(endpoint, Clock::now() + kConnectTimeout);
      authenticate(socket.get(), {Handshake::Role::kCaller, {invitation.secret, service}},
                   Clock::now() + (5 * kConnectTimeout));
      return {std::move(socket), address};
    } catch (const Error& error) {
      failures.push_back(formatted("{} ({})", to_string(endpoint), error.what()));
    }
  }
  throw Error("it does not answer at {}", joined(failures, ", "));
}

}  // namespace ringrun::rendezvous
