#include "common/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "common/error.hpp"
#include "common/net.hpp"
#include "common/text.hpp"

namespace ringrun {
namespace {

using AddressList = std::unique_ptr<ifaddrs, void (*)(ifaddrs*)>;

AddressList system_addresses() {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "cannot list the network interfaces");
  return {first, ::freeifaddrs};
}

bool is_ip(const sockaddr* address) {
  return address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6);
}

bool is_usable(const ifaddrs& entry) {
  if (!is_ip(entry.ifa_addr) || (entry.ifa_flags & IFF_UP) == 0 ||
      (entry.ifa_flags & IFF_LOOPBACK) != 0) {
    return false;
  }
  // A link-local address means nothing without the caller's own interface number.
  return entry.ifa_addr->sa_family == AF_INET ||
         !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr)->sin6_addr);
}

std::string network_of(const ifaddrs& entry) {
  const size_t size =
      entry.ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  SocketAddress network;
  std::memcpy(network.get(), entry.ifa_addr, size);
  auto* bytes = reinterpret_cast<uint8_t*>(network.get());
  const auto* mask = reinterpret_cast<const uint8_t*>(entry.ifa_netmask);
  for (size_t index = sizeof(sa_family_t); index < size; ++index) bytes[index] &= mask[index];
  return endpoint_of(*network.get()).address;
}

uint32_t speed_of(const std::string& name) {
  const auto text = read_file(formatted("/sys/class/net/{}/speed", name), 32);
  return parse_number<uint32_t>(trimmed(text.value_or(""))).value_or(0);
}

std::string default_route_interface() {
  const std::string table = read_file("/proc/net/route", 1 << 16).value_or("");
  for (const std::string_view row : split(table, "\n")) {
    const auto columns = split(row, "\t");
    if (columns.size() > 1 && columns[1] == "00000000") return std::string(columns[0]);
  }
  return {};
}

ino_t namespace_id(const char* path) {
  struct stat status{};
  ::stat(path, &status);
  return status.st_ino;
}

bool is_own_address(const std::string& address) {
  if (address.starts_with("127.")) return true;
  const AddressList list = system_addresses();
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    if (is_ip(entry->ifa_addr) && endpoint_of(*entry->ifa_addr).address == address) return true;
  }
  return false;
}

std::string_view first_label(std::string_view name) { return name.substr(0, name.find('.')); }

}  // namespace

std::vector<Interface> list_interfaces(const std::vector<std::string>& names) {
  const std::string default_route = default_route_interface();
  std::vector<Interface> interfaces;
  const AddressList list = system_addresses();
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    const std::string name = entry->ifa_name;
    const bool wanted = names.empty() || std::find(names.begin(), names.end(), name) != names.end();
    if (wanted && is_usable(*entry)) {
      interfaces.push_back({name, endpoint_of(*entry->ifa_addr).address, network_of(*entry),
                            speed_of(name), name == default_route});
    }
  }
  return interfaces;
}

std::string boot_identity() {
  const auto boot_id = read_file("/proc/sys/kernel/random/boot_id", 64);
  if (!boot_id) throw Error("cannot read /proc/sys/kernel/random/boot_id: {}", errno_text());
  return std::string(trimmed(*boot_id));
}

std::string machine_identity() {
  return formatted("{}/{}/{}", boot_identity(), namespace_id("/proc/self/ns/net"),
                   namespace_id("/proc/self/ns/pid"));
}

std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

std::vector<std::string> resolve(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = ::getaddrinfo(name.c_str(), nullptr, &hints, &found); code != 0) {
    throw Error("cannot resolve {}: {}", in_quotes(name), ::gai_strerror(code));
  }
  std::vector<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(endpoint_of(*entry->ai_addr).address);
  }
  ::freeaddrinfo(found);
  return addresses;
}

bool names_this_host(const std::string& name) {
  const std::string own = host_name();
  if (name == "localhost" || name == own) return true;
  // Any other name may be an ssh alias, and looking up every one could take seconds.
  if (first_label(name) != first_label(own) && !socket_address({name})) return false;
  try {
    return is_own_address(resolve(name).at(0));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace ringrun
