// Horovod's timeline is rank 0's view. Each tensor is a process, in which an operation is a span
// NEGOTIATE_X, with a mark for each rank that arrives, and then a span X with the phases inside.
#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "common/text.hpp"
#include "report/input/format.hpp"
#include "report/limits.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::report {
namespace {

constexpr std::string_view kNegotiate = "NEGOTIATE_";

Kind kind_of(std::string_view span) {
  constexpr std::array<std::string_view, 6> kOperations{"ALLREDUCE", "ALLGATHER", "BROADCAST",
                                                        "ALLTOALL",  "ADASUM",    "REDUCESCATTER"};
  if (span.starts_with(kNegotiate)) return Kind::kWait;
  if (std::count(kOperations.begin(), kOperations.end(), span) > 0) return Kind::kOperation;
  if (span == "QUEUE" || span.starts_with("WAIT_FOR_")) return Kind::kQueue;
  if (span.starts_with("MEMCPY_")) return Kind::kCopy;
  for (const std::string_view library : {"MPI_", "GLOO_", "NCCL_", "CCL_"}) {
    if (span.starts_with(library)) return Kind::kTransfer;
  }
  return Kind::kOther;
}

// From a dtype and a shape such as "[10, 256]"; 0 if either is unknown.
double bytes_of(const Event::Args& args) {
  double bytes = args.dtype == "bool" ? 1 : 0;
  for (const runtime::TypeInfo& type : runtime::kTypes) {
    if (type.name == args.dtype) bytes = static_cast<double>(type.size);
  }
  for (const std::string_view extent : split(args.shape, "[], ")) {
    bytes *= static_cast<double>(parse_number<uint64_t>(extent).value_or(0));
  }
  return Number(bytes).amount("shape");
}

class HorovodFormat : public Format {
 public:
  explicit HorovodFormat(Tally& tally) : tally_(tally) { tally.summary.writer = Writer::kHorovod; }

  void add(const Event& event) override {
    const bool begins = event.ph == "B";
    recognized_ =
        recognized_ || event.args.start_time || (begins && event.name.starts_with(kNegotiate));
    if (event.ph == "M") return add_metadata(event);
    if (event.name == "CYCLE_START") return;
    if (!recognized_) refuse();
    if (begins) return begin(event);
    if (event.ph == "E") return end(event);
    if (event.ph == "X") return add_arrival(event);
  }

  void finish() override {
    if (!recognized_) refuse();
    uint64_t open = 0;
    for (auto& [pid, row] : rows_) {
      open += row.spans.size();
      if (!row.tensor) continue;
      tally_.summary.tensors[*row.tensor].account.parts += row.parts;
      tally_.summary.parts += row.parts;
    }
    tally_.lateness.close(burst_);
    write_notes(open);
  }

 private:
  struct Span {
    size_t phase;
    double start;
  };
  // The tensors that Horovod fuses are in the same transfer at once.
  struct Message {
    size_t phase = 0;
    double start = 0;
    double end = 0;
    double bytes = 0;
  };
  // A process in the middle of an operation.
  struct Row {
    std::vector<Span> spans;
    std::optional<size_t> tensor;
    Parts parts;
    double nested = 0;
    std::vector<std::pair<size_t, double>> marks;
    Meeting meeting;
    std::shared_ptr<Message> message;
  };

  [[noreturn]] static void refuse() {
    throw Error("this is not how a timeline of ringrun's or Horovod's starts");
  }

  void add_metadata(const Event& event) {
    const std::string_view name = event.args.name;
    if (!recognized_ && !event.pid) refuse();
    if (event.name != "process_name" || name.empty()) return;
    // Each unnamed operation gets a process of its own, such as "allreduce.noname.17".
    if (name.ends_with(".noname") || name.find(".noname.") != std::string_view::npos) return;
    tally_.count_name(name);
    names_[event.pid.whole("pid")] = name;
    check_limit(names_.size(), kMaxNames, kTensorNames);
  }

  void begin(const Event& event) {
    const uint64_t pid = event.pid.whole("pid");
    const double time = event.ts.time("ts");
    const Kind kind = kind_of(event.name);
    const size_t phase = tally_.phase(event.name, kind);
    Row& row = rows_[pid];
    check_limit(rows_.size(), kMaxNames, "operations in progress");
    check_limit(row.spans.size() + 1, kMaxNesting, "spans within each other");
    if (kind == Kind::kWait || kind == Kind::kOperation) {
      identify(row, pid, event.name.substr(kind == Kind::kWait ? kNegotiate.size() : 0));
    }
    if (kind == Kind::kOperation && row.meeting.tensor) {
      tally_.step_finder.observe(*row.tensor, time);
    }
    if (kind == Kind::kTransfer && !row.message) {
      if (!joinable_) joinable_ = std::make_shared<Message>(Message{phase, time, time});
      row.message = joinable_;
    }
    row.spans.push_back({phase, time});
  }

  void identify(Row& row, uint64_t pid, std::string_view collective) {
    const auto name = names_.find(pid);
    const bool named = name != names_.end();
    row.tensor = tally_.tensor(named ? name->second : std::string_view(), collective);
    if (named) row.meeting.tensor = row.tensor;
  }

  void add_arrival(const Event& event) {
    const auto row = rows_.find(event.pid.whole("pid"));
    const auto rank = parse_number<uint32_t>(event.name);
    if (row == rows_.end() || !rank) return;
    row->second.marks.emplace_back(tally_.rank(*rank, ""), event.ts.time("ts"));
    check_limit(++held_marks_, kMaxArrivals, "arrivals at negotiations in progress");
  }

  // Horovod also ends spans that it never began, after a barrier or a join.
  void end(const Event& event) {
    const auto found = rows_.find(event.pid.whole("pid"));
    if (found == rows_.end() || found->second.spans.empty()) return;
    Row& row = found->second;
    const Span span = row.spans.back();
    row.spans.pop_back();
    const double time = std::max(span.start, event.ts.time("ts"));
    const double duration = time - span.start;
    tally_.add_span(span.phase, span.start, duration);

    const Phase& phase = tally_.summary.phases[span.phase];
    if (phase.kind == Kind::kTransfer) {
      joinable_.reset();
      if (row.message) row.message->end = time;
    }
    if (phase.kind == Kind::kWait) {
      end_negotiation(row, time, duration);
      if (phase.name != "NEGOTIATE_BARRIER") return;
    } else if (phase.kind == Kind::kOperation) {
      row.parts[Kind::kOther] += std::max(0.0, duration - row.nested);
    } else {
      if (row.spans.size() != 1) return;
      row.parts[phase.kind] += duration;
      row.nested += duration;
      return;
    }
    if (!row.spans.empty()) throw Error("an operation ends within another span of its tensor");
    end_operation(row, time, bytes_of(event.args));
    rows_.erase(found);
  }

  void end_negotiation(Row& row, double time, double duration) {
    row.parts[Kind::kWait] += duration;
    if (row.marks.empty()) {
      ++tally_.summary.unknown_meetings;
      return;
    }
    row.meeting = {.tensor = row.meeting.tensor};
    for (const auto& [rank, arrival] : row.marks) {
      row.meeting.arrive(rank, arrival);
      Parts wait;
      wait[Kind::kWait] = std::max(0.0, time - arrival);
      tally_.summary.ranks[rank].account.add(wait, 0);
    }
    held_marks_ -= std::exchange(row.marks, {}).size();
  }

  void end_operation(Row& row, double time, double bytes) {
    tally_.add_operation(*row.tensor, row.parts, bytes);
    row.meeting.end = time;
    tally_.lateness.add(row.meeting, burst_);
    if (!row.message) return;
    Message& message = *row.message;
    message.bytes += bytes;
    if (row.message.use_count() > 1) return;
    tally_.add_message(message.phase, message.bytes, std::max(0.0, message.end - message.start));
  }

  void write_notes(uint64_t open) {
    std::vector<std::string>& notes = tally_.summary.notes;
    if (!tally_.summary.complete) {
      notes.emplace_back("The timeline has no closing bracket. It was read up to its last event.");
    }
    if (open > 0) {
      notes.push_back(
          formatted("Spans that never end, and are left out: {}.", readable_count(open)));
    }
    if (tally_.summary.unknown_meetings > 0) {
      notes.push_back(
          formatted("Negotiations that came from Horovod's cache, and name no ranks: {}. For all "
                    "arrivals, record with HOROVOD_CACHE_CAPACITY=0.",
                    readable_count(tally_.summary.unknown_meetings)));
    }
  }

  Tally& tally_;
  bool recognized_ = false;
  std::unordered_map<uint64_t, std::string> names_;  // By pid, as the rows are.
  std::unordered_map<uint64_t, Row> rows_;
  std::shared_ptr<Message> joinable_;  // Until the first of its tensors leaves the transfer.
  Lateness::Burst burst_;
  size_t held_marks_ = 0;
};

}  // namespace

std::unique_ptr<Format> horovod_format(Tally& tally) {
  return std::make_unique<HorovodFormat>(tally);
}

}  // namespace ringrun::report
