#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Predicts the bytes of a training step from the formulas in docs/traffic.md.
namespace ringrun::report {

// A step that sums one gradient for each parameter.
struct Workload {
  struct Host {
    std::string name;
    uint32_t slots = 1;
  };

  uint64_t parameters = 0;
  std::string dtype;
  uint64_t element_size = 0;
  uint64_t calls = 1;  // The allreduces, of equal size, that the gradients are divided among.
  uint32_t mtu = 1500;
  std::vector<Host> hosts;

  uint64_t bytes() const { return parameters * element_size; }
  uint64_t ranks() const;
};

// What one host sends in a step. It receives as much.
struct LinkLoad {
  double payload = 0;
  double framing = 0;  // ringrun's own.
  double headers = 0;  // Ethernet's, IP's and TCP's, on the packets that carry the above.
  double acknowledgements = 0;

  double total() const { return payload + framing + headers + acknowledgements; }
  bool operator==(const LinkLoad&) const = default;
};

struct Estimate {
  Workload workload;
  double minimum = 0;           // The least payload of any algorithm, as a mean of the hosts.
  std::vector<LinkLoad> hosts;  // With gradients in host memory.
  LinkLoad nccl;                // With gradients on GPUs, for every host.
};

Estimate estimate(Workload workload);

std::string as_text(const Estimate& estimate);

}  // namespace ringrun::report
