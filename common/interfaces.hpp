#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringrun {

// One address of a network interface.
struct Interface {
  std::string name;
  std::string address;
  std::string network;    // The address with its host bits cleared.
  uint32_t megabits = 0;  // The link's speed; zero if the kernel does not know.
  bool has_default_route = false;
};

// The addresses at which another host might reach this one. `names`, unless empty, restricts them.
std::vector<Interface> list_interfaces(const std::vector<std::string>& names);

// Equal for two processes exactly when they share a kernel.
std::string boot_identity();

// Equal for two processes exactly when they share a kernel, a loopback interface and process IDs.
// Host names cannot tell that: they repeat, and one machine has many.
std::string machine_identity();

std::string host_name();

// The numeric addresses that a name stands for. Throws Error.
std::vector<std::string> resolve(const std::string& name);

// Whether a host list's name means this host, so that it needs no login.
bool names_this_host(const std::string& name);

}  // namespace ringrun
