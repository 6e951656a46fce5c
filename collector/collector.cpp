#include "collector/collector.hpp"

#include <unistd.h>

#include <algorithm>

#include "collector/timeline/timeline.hpp"

namespace ringrun::collector {
namespace {

using Standing = RankView::Standing;

constexpr unsigned kOpeningPings = 8;
constexpr auto kPingInterval = std::chrono::seconds(1);
// Ranks measure their waits in steps of this length.
constexpr auto kWaitResolution = std::chrono::milliseconds(500);

// How much of each rank's events may wait for the disk.
uint32_t window_for(size_t ranks) {
  return std::clamp<uint32_t>((256 << 20) / std::max<size_t>(ranks, 1), 256 << 10, 8 << 20);
}

std::chrono::milliseconds longest_wait(const std::vector<RankView>& views) {
  std::chrono::milliseconds longest{};
  for (const RankView& view : views) {
    if (!view.state) continue;
    for (const SetState& set : view.state->sets) {
      for (const Wait& wait : set.oldest) longest = std::max(longest, wait.waited);
    }
  }
  return longest;
}

}  // namespace

Collector::Collector(io::Loop& loop, Settings settings)
    : loop_(loop), settings_(std::move(settings)) {}

void Collector::begin_attempt(uint32_t attempt, std::vector<std::string> host_of_rank) {
  close_links();
  attempt_ = attempt;
  first_pid_ += ranks_.size();
  ranks_.clear();
  for (std::string& host : host_of_rank) ranks_.push_back({std::move(host)});
}

void Collector::on_join(uint32_t rank, io::Callback summon) {
  if (ranks_.at(rank).standing == Standing::kExited) return;
  if (settings_.counts_traffic || director_.wants_every_rank() || inquiry_) summon();
  ranks_[rank].standing = Standing::kJoined;
  ranks_[rank].summon = std::move(summon);
}

void Collector::on_leave(uint32_t rank) {
  if (ranks_.at(rank).standing != Standing::kJoined) return;
  ranks_[rank].standing = Standing::kFinalized;
  ranks_[rank].summon = {};
  if (inquiry_) inquiry_->take_departure(rank, Standing::kFinalized);
}

void Collector::on_exit(uint32_t rank) {
  ranks_.at(rank).standing = Standing::kExited;
  ranks_[rank].summon = {};
  if (inquiry_) inquiry_->take_departure(rank, Standing::kExited);
}

void Collector::on_processes(uint32_t rank, std::string description) {
  if (inquiry_) inquiry_->take_processes(rank, std::move(description));
}

void Collector::adopt(io::Stream link) {
  const LinkId id = ++last_link_;
  links_[id].channel.emplace(
      std::move(link), kFrameLimit,
      [this, id](FromRank message) { receive(id, std::move(message)); },
      [this, id](const std::string& /*fault*/) { drop(id); });
  send(id, Ping{now()});
}

void Collector::close_links() {
  while (!links_.empty()) {
    const LinkId id = links_.begin()->first;
    links_.begin()->second.channel.value().stream().drain();
    drop(id);
  }
  inquiry_.reset();
  awaiting_report_.clear();
  occasion_.clear();
}

void Collector::send(LinkId link, const ToRank& message) {
  const auto found = links_.find(link);
  if (found != links_.end()) found->second.channel.value().send(message);
}

void Collector::summon() {
  for (const Rank& rank : ranks_) {
    if (rank.summon) rank.summon();
  }
}

bool Collector::all_have_links() const {
  return std::all_of(ranks_.begin(), ranks_.end(),
                     [](const Rank& rank) { return !rank.summon || rank.link != 0; });
}

void Collector::receive(LinkId id, FromRank message) {
  Link& link = links_.at(id);
  const bool is_opening =
      std::holds_alternative<Pong>(message) || std::holds_alternative<Hello>(message);
  if (!link.source && !is_opening) return;
  try {
    std::visit([&](auto& body) { handle(id, link, std::move(body)); }, message);
  } catch (const std::exception&) {
    drop(id);
  }
}

void Collector::handle(LinkId id, Link& link, Pong pong) {
  if (link.offset != nullptr) link.bounds = {};
  link.bounds.narrow(pong, now());
  if (link.offset != nullptr) return link.offset->correct(link.bounds);
  if (++link.pongs < kOpeningPings) return send(id, Ping{now()});
  send(id, Ready{window_for(ranks_.size())});
}

void Collector::handle(LinkId id, Link& link, const Hello& hello) {
  if (link.pongs < kOpeningPings || link.offset != nullptr) throw Error("a Hello is out of turn");
  Rank& rank = ranks_.at(hello.rank);
  rank.link = id;
  const auto size = static_cast<uint32_t>(ranks_.size());
  link.source = {attempt_, hello.round, hello.rank, size, first_pid_ + hello.rank, rank.host};
  // The ranks that share a clock share its estimate, and so stay exactly aligned with each other.
  link.offset = &offsets_[rank.host + " " + hello.clock];
  link.offset->correct(link.bounds);
  director_.add(id, *link.source, *link.offset);
  if (!ping_timer_.pending()) ping_timer_.start(kPingInterval, [this] { follow_clocks(); });
  if (inquiry_) send(id, Inquire{inquiry_->number()});
}

void Collector::handle(LinkId id, Link& link, Traffic traffic) {
  const auto is_known = [](const Sent& sent) {
    return static_cast<size_t>(sent.via) < kViaNames.size();
  };
  if (!std::all_of(traffic.sent.begin(), traffic.sent.end(), is_known)) {
    throw Error("there is no such transport");
  }
  director_.handle(id, traffic);
  link.traffic = std::move(traffic);
}

void Collector::handle(LinkId id, Link& /*link*/, Stalled stalled) {
  inquire([this, id, stalled] { send(id, Done{stalled.request}); });
}

void Collector::handle(LinkId id, Link& /*link*/, Goodbye goodbye) {
  retire(id, false, [this, id, goodbye] { send(id, Done{goodbye.request}); });
}

void Collector::handle(LinkId /*id*/, Link& link, State state) {
  const Source& source = link.source.value();
  if (inquiry_) inquiry_->take_state(source.rank, source.round, std::move(state));
}

void Collector::retire(LinkId id, bool lost, const io::Callback& then) {
  Link& link = links_.at(id);
  const std::optional<Source> source = std::exchange(link.source, std::nullopt);
  if (!source) return;
  account_.add(*source, link.traffic, lost);
  if (ranks_[source->rank].link == id) ranks_[source->rank].link = 0;
  director_.remove(id, lost, then);
}

void Collector::drop(LinkId id) {
  if (!links_.contains(id)) return;
  retire(id, true, [] {});
  links_.erase(id);
}

void Collector::follow_clocks() {
  for (const auto& [id, link] : links_) {
    if (director_.is_recording(id)) send(id, Ping{now()});
  }
  if (!links_.empty()) ping_timer_.start(kPingInterval, [this] { follow_clocks(); });
}

void Collector::report_hang(const std::string& occasion, io::Callback on_said) {
  occasion_ = occasion;
  inquire(std::move(on_said));
}

void Collector::inquire(io::Callback on_said) {
  awaiting_report_.push_back(std::move(on_said));
  if (inquiry_) return;
  std::vector<RankView> views;
  views.reserve(ranks_.size());
  for (const Rank& rank : ranks_) views.push_back({rank.host, rank.standing});
  inquiry_.emplace(loop_, ++inquiries_, std::move(views), settings_.look_at_processes != nullptr,
                   [this](const std::vector<RankView>& views) { conclude_inquiry(views); });
  for (const auto& [id, link] : links_) {
    if (link.source) send(id, Inquire{inquiries_});
  }
  summon();
  if (settings_.look_at_processes) settings_.look_at_processes();
}

bool Collector::is_new_stall(const std::vector<RankView>& views) {
  const Stall last = std::exchange(
      stall_, {describe_hang(views, Durations::kLeftOut), longest_wait(views), Clock::now()});
  // One that lasts has grown longer, or began before it was last seen.
  const bool is_another = stall_.waited <= last.waited + kWaitResolution &&
                          stall_.seen_at - stall_.waited > last.seen_at;
  return is_another || stall_.description != last.description;
}

void Collector::conclude_inquiry(const std::vector<RankView>& views) {
  inquiry_.reset();
  const std::string occasion = std::exchange(occasion_, {});
  // A stall is reported again every minute, and its stacks need not be.
  if (!occasion.empty() || is_new_stall(views)) {
    say(formatted("hang report on {}{}", occasion.empty() ? "a stall" : occasion,
                  describe_hang(views, Durations::kShown)));
  }
  for (const io::Callback& on_said : std::exchange(awaiting_report_, {})) on_said();
}

void create_empty_timeline(const std::string& path) { Timeline(path, UINT64_MAX).flush(); }

}  // namespace ringrun::collector
