#include <algorithm>
#include <set>
#include <unordered_map>

#include "report/input/format.hpp"
#include "report/limits.hpp"
#include "report/printable.hpp"
#include "report/statistics/links.hpp"
#include "report/statistics/meetings.hpp"

namespace ringrun::report {
namespace {

constexpr uint64_t kVersion = 1;
constexpr size_t kMostRanksInNote = 8;

class RingrunFormat : public Format {
 public:
  explicit RingrunFormat(Tally& tally) : tally_(tally), meetings_(tally.lateness) {}

  void add(const Event& event) override {
    if (event.ph == "M") return add_metadata(event);
    if (event.cat == "traffic") return add_traffic(event);
    if (event.cat == "note") return add_note(event);
    if (event.ph != "X") return;
    const double start = event.ts.time("ts");
    const double duration = event.dur.amount("dur");
    if (event.cat == "step") {
      tally_.cover(start, duration);
      return tally_.summary.steps.add(start, duration);
    }
    const auto* name = std::find(kKindNames.begin(), kKindNames.end(), event.cat);
    if (name == kKindNames.end()) return;
    const auto kind = static_cast<Kind>(name - kKindNames.begin());
    const size_t phase = tally_.phase(event.name, kind);
    tally_.add_span(phase, start, duration);
    if (kind == Kind::kOperation) return open_operation(event, start, duration);
    if (kind == Kind::kGpu) return add_gpu_batch(event, phase, duration);
    add_part(event, phase, kind, duration);
  }

  void finish() override {
    close_operation();
    tally_.summary.links = std::move(links_).finish();
    tally_.summary.unknown_meetings = meetings_.finish();
    write_notes();
    tally_.summary.complete = tally_.summary.complete && ended_;
  }

 private:
  struct Process {
    size_t rank;  // In Summary::ranks.
    uint32_t host;
    uint64_t attempt;
  };
  struct Operation {
    uint64_t pid;
    uint64_t tid;
    size_t rank;
    size_t tensor;
    double duration;
    double bytes;
    Parts parts;
  };

  void add_metadata(const Event& event) {
    const Event::Args& args = event.args;
    if (event.name == "ringrun_timeline" && args.version.whole("version") != kVersion) {
      throw Error("the timeline has version {}, and this ringrun-report reads {}; use a newer one",
                  args.version.whole("version"), kVersion);
    }
    if (event.name == "process_set") meetings_.declare(args.set.whole("set"), args.members);
    if (event.name != "process_name" || !args.rank) return;
    const uint64_t number = args.rank.whole("rank");
    const uint64_t attempt = args.attempt ? args.attempt.whole("attempt") : 0;
    processes_[event.pid.whole("pid")] = {tally_.rank(number, args.host),
                                          links_.place({number, attempt}, args.host), attempt};
    check_limit(processes_.size(), kMaxProcesses, "processes");
  }

  const Process& process_of(const Event& event) const {
    const uint64_t pid = event.pid.whole("pid");
    const auto found = processes_.find(pid);
    if (found != processes_.end()) return found->second;
    throw Error("no earlier process_name event gives the rank of its pid, {}", pid);
  }

  void open_operation(const Event& event, double start, double duration) {
    close_operation();
    const Event::Args& args = event.args;
    const size_t rank = process_of(event).rank;
    const size_t tensor = tally_.tensor(args.name, event.name);
    const double bytes = args.bytes ? args.bytes.amount("bytes") : 0;
    operation_ = {event.pid.whole("pid"), event.tid.whole("tid"), rank, tensor, duration, bytes};

    std::optional<size_t> named;
    if (!args.name.empty()) named = tensor;
    if (named && !observed_rank_) observed_rank_ = rank;
    if (named && observed_rank_ == rank) tally_.step_finder.observe(tensor, start);
    if (args.id) {
      meetings_.add(
          {args.set.whole("set"), args.id.whole("id"), rank, named, start, start + duration});
    }
    if (args.error == "unfinished") {
      ++unfinished_;
    } else if (!args.error.empty() && failed_++ == 0) {
      first_failure_ = printable(args.error, 300);
    }
  }

  void add_part(const Event& event, size_t phase, Kind kind, double duration) {
    if (!operation_ || operation_->pid != event.pid.whole("pid") ||
        operation_->tid != event.tid.whole("tid")) {
      throw Error("this phase does not follow its operation; keep the events in their order");
    }
    operation_->parts[kind] += duration;
    if (kind != Kind::kTransfer || !event.args.bytes) return;
    const uint64_t fused = event.args.fused ? event.args.fused.whole("fused") : 1;
    tally_.add_message(phase, event.args.bytes.amount("bytes"), duration,
                       1.0 / static_cast<double>(std::max<uint64_t>(fused, 1)));
  }

  void close_operation() {
    if (!operation_) return;
    Parts& parts = operation_->parts;
    parts[Kind::kOther] += std::max(0.0, operation_->duration - parts.total());
    tally_.add_operation(operation_->tensor, parts, operation_->bytes);
    tally_.summary.ranks[operation_->rank].account.add(parts, operation_->bytes);
    operation_.reset();
  }

  void add_gpu_batch(const Event& event, size_t phase, double duration) {
    tally_.summary.ranks[process_of(event).rank].gpu_time += duration;
    if (event.args.bytes) tally_.add_message(phase, event.args.bytes.amount("bytes"), duration);
  }

  void add_traffic(const Event& event) {
    const Process& sender = process_of(event);
    for (const Event::Sent& sent : event.sent) {
      links_.add(sender.host, {sent.to.whole("to"), sender.attempt}, sent.via,
                 {sent.payload.amount("payload"), sent.protocol.amount("protocol")});
    }
  }

  void add_note(const Event& event) {
    if (event.name == "END") ended_ = true;
    if (event.name == "TRUNCATED") truncation_ = printable(event.args.reason);
    if (event.name == "DROPPED") dropped_ += event.args.events.whole("events");
    if (event.name == "LOST") lost_.insert(tally_.summary.ranks[process_of(event).rank].number);
  }

  void write_notes() {
    std::vector<std::string>& notes = tally_.summary.notes;
    const auto note = [&](uint64_t count, std::string_view what) {
      if (count > 0) notes.push_back(formatted("{}: {}.", what, readable_count(count)));
    };
    if (truncation_) {
      notes.push_back(formatted("The timeline was cut short: {}.", *truncation_));
    } else if (!ended_) {
      notes.emplace_back("The timeline has no end: it is still being written, or was cut off.");
    }
    if (!lost_.empty()) notes.push_back("Ranks that were killed or cut off: " + lost_ranks());
    note(dropped_, "Events that ranks left out, because the file was too slow");
    note(unfinished_, "Operations that never finished, counted up to their rank's end");
    note(failed_, "Operations that failed");
    if (failed_ > 0) notes.back() += " The first: " + first_failure_;
    note(tally_.summary.unknown_meetings,
         "Operations without a record from every rank, for which none is blamed");
  }

  std::string lost_ranks() const {
    std::vector<std::string> numbers;
    for (const uint64_t rank : lost_) {
      if (numbers.size() == kMostRanksInNote) {
        return formatted("{} and {} more.", joined(numbers, ", "), lost_.size() - numbers.size());
      }
      numbers.push_back(std::to_string(rank));
    }
    return joined(numbers, ", ") + ".";
  }

  Tally& tally_;
  Meetings meetings_;
  Links links_;
  std::unordered_map<uint64_t, Process> processes_;
  std::optional<Operation> operation_;  // The one whose phases are being read.
  std::optional<size_t> observed_rank_;

  bool ended_ = false;
  std::optional<std::string> truncation_;
  std::set<uint64_t> lost_;
  uint64_t dropped_ = 0;
  uint64_t unfinished_ = 0;
  uint64_t failed_ = 0;
  std::string first_failure_;
};

}  // namespace

std::unique_ptr<Format> ringrun_format(Tally& tally) {
  return std::make_unique<RingrunFormat>(tally);
}

}  // namespace ringrun::report
