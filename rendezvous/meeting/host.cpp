#include "rendezvous/meeting/host.hpp"

#include <algorithm>

#include "common/thread.hpp"
#include "rendezvous/ticket.hpp"

namespace ringrun::rendezvous {
namespace {

void add_once(std::vector<std::string>& addresses, const std::string& address) {
  if (std::find(addresses.begin(), addresses.end(), address) == addresses.end()) {
    addresses.push_back(address);
  }
}

Layout layout_of(const std::map<uint32_t, Arrival>& arrivals) {
  Layout layout;
  std::map<std::string, uint32_t> machines;
  for (const auto& [rank, arrival] : arrivals) {
    const auto [entry, is_new] = machines.try_emplace(arrival.machine, machines.size());
    const uint32_t machine = entry->second;
    if (is_new) layout.machines.push_back({arrival.host_name});
    layout.machine_of_rank.push_back(machine);
    // Only a connection between two machines confirms anything.
    if (machine == 0) continue;
    add_once(layout.machines[machine].addresses, arrival.own_address);
    add_once(layout.machines[0].addresses, arrival.host_address);
  }
  return layout;
}

}  // namespace

MeetingHost::MeetingHost(Fd listening, Settings settings) : settings_(std::move(settings)) {
  door_.emplace(loop_, std::move(listening), meeting_credentials(settings_.secret, settings_.task),
                [this](Fd socket) { greet(std::move(socket)); });
  deadline_.start(settings_.timeout, [this] { refuse_all(describe_absence()); });
  thread_ = background_thread([this] { loop_.run(); });
}

void MeetingHost::greet(Fd socket) {
  const uint64_t id = next_guest_++;
  Guest& guest = guests_[id];
  guest.channel.emplace(
      io::Stream(loop_, std::move(socket)), kFrameLimit,
      [this, &guest](const FromGuest& message) { on_arrival(guest, std::get<Arrival>(message)); },
      [this, id](const std::string&) { on_exit(id); });
}

void MeetingHost::on_arrival(Guest& guest, const Arrival& arrival) {
  if (!door_) return;
  if (arrival.rank >= settings_.task.size || !arrivals_.emplace(arrival.rank, arrival).second) {
    return refuse_all(formatted("two processes claim to be rank {}", arrival.rank));
  }
  guest.rank = arrival.rank;
  if (arrivals_.size() < settings_.task.size) return;
  try {
    admit_all();
  } catch (const Error& error) {
    refuse_all(error.what());
  }
}

void MeetingHost::on_exit(uint64_t id) {
  const std::optional<uint32_t> rank = guests_.at(id).rank;
  guests_.erase(id);
  if (rank && server_) {
    server_->registry().rank_exited(*rank);
    collector_.on_exit(*rank);
  }
  if (rank && door_) refuse_all(formatted("rank {} exited before all had joined", *rank));
  if (!door_ && guests_.empty()) loop_.stop();
}

void MeetingHost::admit_all() {
  const Layout layout = layout_of(arrivals_);
  const Reach reach = layout.machines.size() == 1 ? Reach::kThisHost : Reach::kAnyHost;
  server_door_.emplace(loop_, listen_tcp(reach, settings_.ports),
                       server_credentials(settings_.secret),
                       [this](Fd worker) { server_->serve(std::move(worker)); });
  server_.emplace(loop_, layout, 0, [](uint32_t) {}, nullptr, &collector_);
  close_doors({.port = server_door_->port()});
}

void MeetingHost::refuse_all(const std::string& reason) {
  close_doors({.refusal = reason});
  loop_.stop();
}

void MeetingHost::close_doors(const Admission& answer) {
  door_.reset();
  deadline_.cancel();
  for (auto& [id, guest] : guests_) guest.channel->send(answer);
}

std::string MeetingHost::describe_absence() const {
  std::vector<uint32_t> absent;
  for (uint32_t rank = 0; rank < settings_.task.size; ++rank) {
    if (!arrivals_.contains(rank)) absent.push_back(rank);
  }
  return formatted("{} did not join within {} s", describe_ranks(absent),
                   settings_.timeout.count());
}

}  // namespace ringrun::rendezvous
