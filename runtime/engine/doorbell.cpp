#include "runtime/engine/doorbell.hpp"

#include <sys/socket.h>

#include <array>

namespace ringrun::engine {
namespace {

// Keeps these connections apart from those that carry the group's data.
constexpr uint32_t kDoorbellOfGroup = 1U << 31;

}  // namespace

Doorbell::Doorbell(runtime::Job& job, const runtime::Group& group)
    : monitor_(job.monitor()), subscription_(monitor_, [this] { alarm_.ring(); }) {
  const runtime::Team& all = group.all;
  const uint32_t id = group.id | kDoorbellOfGroup;
  for (const uint32_t child : {2 * all.me + 1, 2 * all.me + 2}) {
    if (child >= all.size()) break;
    job.client().locate(all.ranks[child]);  // Asks to be told if it departs.
    neighbours_.push_back({all.ranks[child], job.switchboard().answer(all.ranks[child], id)});
  }
  if (all.me > 0) {
    const uint32_t parent = all.ranks[(all.me - 1) / 2];
    neighbours_.push_back({parent, job.switchboard().dial(parent, id)});
  }
  std::vector<pollfd> nothing;
  for (Neighbour& neighbour : neighbours_) {
    while (!neighbour.socket &&
           !(neighbour.socket = job.switchboard().answer(neighbour.rank, id))) {
      monitor_.throw_if_aborted();
      alarm_.sleep(nothing);
    }
  }
}

bool Doorbell::sleep() {
  if (listen()) return true;
  std::vector<pollfd> watched;
  watched.reserve(neighbours_.size() + 1);
  for (const Neighbour& neighbour : neighbours_)
    watched.push_back({neighbour.socket.get(), POLLIN});
  alarm_.sleep(watched);
  return listen();
}

void Doorbell::ring() {
  // A neighbour that is gone is noticed, and blamed, in the round.
  for (const Neighbour& neighbour : neighbours_) {
    send(neighbour.socket.get(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  ++rings_;
  listen();  // Or a member that never sleeps would let its sockets fill.
}

bool Doorbell::listen() {
  bool rung = monitor_.aborted();
  for (Neighbour& neighbour : neighbours_) {
    std::array<char, 16> bytes{};
    const ssize_t count = recv(neighbour.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count > 0) neighbour.rings += static_cast<uint64_t>(count);
    const bool closed = count == 0 || (count < 0 && errno != EAGAIN);
    rung = rung || closed || neighbour.rings > rings_ || monitor_.has_departed(neighbour.rank);
  }
  return rung;
}

}  // namespace ringrun::engine
