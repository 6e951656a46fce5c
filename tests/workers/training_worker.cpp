// Sums the named float32 gradients of a model with eight layers, as a training loop does:
//
//     training_worker traffic PARAMETERS BIAS_PERCENT STEPS
//     training_worker late RANK MILLISECONDS STEPS
//
// The first prints the bytes that eth0 sent and received, and that the rank received over TCP. In
// the second, one rank is late once in each step.
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <ringrun/engine.hpp>
#include <ringrun/trace.hpp>
#include <string>
#include <vector>

#include "tests/workers/report.hpp"

namespace {

using ringrun::Communicator;

class Model {
 public:
  // Each layer has half of the parameters that the layers before it left.
  Model(size_t parameters, size_t bias_percent) {
    for (size_t layer = 1; layer <= kLayers; ++layer) {
      const size_t size = layer == kLayers ? parameters : parameters / 2;
      const size_t bias = size * bias_percent / 100;
      gradients_.emplace_back(bias, 1);
      gradients_.emplace_back(size - bias, 1);
      parameters -= size;
    }
  }

  void step(Communicator& world) {
    std::vector<ringrun::Handle> handles;
    for (std::vector<float>& gradient : gradients_) {
      const size_t index = handles.size();
      const std::string name = std::to_string(index / 2) + (index % 2 == 0 ? ".bias" : ".weight");
      handles.push_back(submit(world, {.name = name, .op = RINGRUN_AVERAGE},
                               ringrun::Tensor(gradient, gradient)));
    }
    for (ringrun::Handle& handle : handles) handle.wait();
    mark_step(world);
  }

 private:
  static constexpr size_t kLayers = 8;
  std::vector<std::vector<float>> gradients_;
};

uint64_t link_counter(const std::string& name) {
  uint64_t count = 0;
  std::ifstream("/sys/class/net/eth0/statistics/" + name) >> count;
  return count;
}

// By the kernel's account, which owes nothing to the runtime's.
uint64_t received_over_tcp() {
  constexpr int kDescriptors = 256;
  uint64_t count = 0;
  for (int descriptor = 0; descriptor < kDescriptors; ++descriptor) {
    tcp_info info{};
    socklen_t size = sizeof(info);
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) {
      count += info.tcpi_bytes_received;
    }
  }
  return count;
}

std::array<uint64_t, 3> counters(Communicator& world) {
  world.barrier();
  const std::array counts{link_counter("tx_bytes"), link_counter("rx_bytes"), received_over_tcp()};
  world.barrier();
  return counts;
}

void count_traffic(Communicator& world, Model model, size_t steps) {
  model.step(world);  // Opens the connections.
  const auto before = counters(world);
  for (size_t step = 0; step < steps; ++step) model.step(world);
  const auto after = counters(world);
  for (size_t k = 0; k < after.size(); ++k) {
    ringrun::workers::say(std::to_string(after[k] - before[k]));
  }
}

void be_late(Communicator& world, int rank, unsigned milliseconds, size_t steps) {
  Model model(100'000, 1);
  world.barrier();
  for (size_t step = 0; step < steps; ++step) {
    if (world.rank() == rank) usleep(milliseconds * 1000);
    model.step(world);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  Communicator world;
  const auto number = [&](size_t index) { return std::stoi(argv[index]); };
  if (std::string(argv[1]) == "traffic") {
    count_traffic(world, Model(number(2), number(3)), number(4));
  } else {
    be_late(world, number(2), number(3), number(4));
  }
}
