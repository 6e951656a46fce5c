#include "collector/timeline/timeline.hpp"

#include <algorithm>
#include <numeric>

#include "collector/checked_time.hpp"
#include "common/error.hpp"
#include "common/wire.hpp"

namespace ringrun::collector {
namespace {

constexpr int kFormatVersion = 1;
constexpr Place kJob{0, 0};
constexpr uint32_t kStepRow = 1;
constexpr uint32_t kGpuRow = 2;
constexpr Time kTrafficInterval = 1'000'000'000;
// Less time in the queue than this is the library's bookkeeping, and not worth an event.
constexpr Time kShortestQueue = 2000;
constexpr std::string_view kDamaged = "a rank has sent a damaged event";

std::string header() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return formatted(R"({{"ph":"M","pid":0,"name":"ringrun_timeline","args":{{"version":{},)"
                   R"("start_time_since_epoch_in_micros":{}}}}})",
                   kFormatVersion, since_epoch / std::chrono::microseconds(1));
}

// A slight queue at either end is left to the phase beside it.
std::span<const Phase> phases_to_show(const Operation& operation) {
  std::span<const Phase> phases = operation.phases;
  const auto is_slight = [](const Phase& phase, Time end) {
    return phase.stage == Stage::kQueue && end - phase.start < kShortestQueue;
  };
  if (phases.size() > 1 && is_slight(phases[0], phases[1].start)) phases = phases.subspan(1);
  if (phases.size() > 1 && is_slight(phases.back(), operation.end)) {
    phases = phases.first(phases.size() - 1);
  }
  return phases;
}

}  // namespace

Timeline::Timeline(const std::string& path, uint64_t size_limit)
    : file_(path, header(), size_limit) {}

void Timeline::arrive(LinkId link, const Source& source, Traffic so_far) {
  const auto [process, is_new] = processes_.try_emplace(source.pid);
  Visit& visit = visits_[link] = {.source = source, .process = &process->second, .shown = so_far};
  visit.latest = std::move(so_far);
  visit.shown_at = now();
  if (is_new) {
    std::string title = formatted("rank {} on {}", source.rank, source.host);
    if (source.attempt > 0) title += formatted(", attempt {}", source.attempt);
    text_.metadata({source.pid, 0}, "process_name")
        << R"(,"args":{"name":)" << Quoted{title} << R"(,"rank":)" << source.rank << R"(,"host":)"
        << Quoted{source.host} << R"(,"attempt":)" << source.attempt << "}}";
    text_.metadata({source.pid, 0}, "process_sort_index")
        << R"(,"args":{"sort_index":)" << source.pid << "}}";
    name_row({source.pid, kStepRow}, "steps");
  }
  introduce_set(visit, {});
  commit();
}

void Timeline::leave(LinkId link, Time time, bool lost) {
  Visit& visit = visits_.at(link);
  for (const auto& [serial, pending] : std::exchange(visit.pending, {})) {
    write(visit, Operation{.subject = pending.subject,
                           .phases = {{Stage::kWait, pending.start}},
                           .end = std::max(pending.start, time - visit.offset),
                           .error = "unfinished"});
    commit();
  }
  write_traffic(visit, time);
  if (lost) text_.instant({visit.source.pid, kStepRow}, ticks(time), "note", "LOST") << "}";
  commit();
  visits_.erase(link);
}

void Timeline::add(LinkId link, std::string_view events, Time offset) {
  Visit& visit = visits_.at(link);
  visit.offset = offset;
  const Place notes{visit.source.pid, kStepRow};
  for (wire::Reader reader(events); truncation_.empty(); commit()) {
    switch (reader.next<Tag>()) {
      case Tag::kNoMore:
        return;
      case Tag::kPending: {
        const auto pending = reader.next<Pending>();
        check(visit, pending.subject.kind, pending.subject.set);
        checked_time(pending.start);
        visit.pending.emplace(pending.serial, pending);
        break;
      }
      case Tag::kOperation: {
        const auto operation = reader.next<Operation>();
        checked_time(operation.end);
        write(visit, operation);
        break;
      }
      case Tag::kGpuBatch:
        write(visit, reader.next<GpuBatch>());
        break;
      case Tag::kMembers:
        introduce_set(visit, reader.next<Members>());
        break;
      case Tag::kStepMark:
        write(visit, reader.next<StepMark>());
        break;
      case Tag::kCycle:
        text_.instant(notes, ticks(checked_time(reader.next<Cycle>().time) + offset), "cycle",
                      "CYCLE_START")
            << "}";
        break;
      case Tag::kDropped: {
        const auto dropped = reader.next<Dropped>();
        // Their ends may be among what is missing.
        visit.pending.clear();
        text_.instant(notes, ticks(checked_time(dropped.time) + offset), "note", "DROPPED")
            << R"(,"args":{"events":)" << dropped.events << "}}";
        break;
      }
      default:
        throw Error("{}", kDamaged);
    }
  }
}

void Timeline::add(LinkId link, Traffic so_far, Time time) {
  Visit& visit = visits_.at(link);
  visit.latest = std::move(so_far);
  if (time - visit.shown_at >= kTrafficInterval) write_traffic(visit, time);
  commit();
}

void Timeline::flush() {
  if (truncation_.empty() && !file_.flush()) truncate(errno_text());
  if (!visits_.empty()) return;
  if (truncation_.empty()) {
    EventText note;
    note.instant(kJob, ticks(now()), "note", "END") << "}";
    file_.end_with(note.view());
  }
  file_.close();
}

void Timeline::forget_rows() {
  if (!visits_.empty()) return;
  for (auto& [pid, process] : processes_) process.rows.forget();
}

// An event is checked before any of its text is written.
void Timeline::check(const Visit& visit, Kind kind, uint32_t set) {
  if (static_cast<size_t>(kind) >= kKindNames.size() || !visit.set_numbers.contains(set)) {
    throw Error("{}", kDamaged);
  }
}

void Timeline::write(Visit& visit, const Operation& operation) {
  const Subject& subject = operation.subject;
  check(visit, subject.kind, subject.set);
  if (operation.phases.empty()) throw Error("{}", kDamaged);
  for (const Phase& phase : operation.phases) checked_time(phase.start);
  visit.pending.erase(operation.serial);
  int64_t start = ticks(operation.phases[0].start + visit.offset);
  int64_t end = std::max(ticks(operation.end + visit.offset), start + 1);
  const Rows::Spot spot = visit.process->rows.place(subject, start, end);
  const Place place{visit.source.pid, spot.tid};
  if (!spot.new_title.empty()) name_row(place, spot.new_title);
  start += spot.delay;
  end += spot.delay;
  text_.span(place, start, end, "op", name_of(subject.kind));
  write_arguments(visit, operation);

  const std::span<const Phase> phases = phases_to_show(operation);
  for (size_t index = 0; index < phases.size(); ++index) {
    const bool is_last = index + 1 == phases.size();
    const int64_t next = is_last ? end : ticks(phases[index + 1].start + visit.offset) + spot.delay;
    if (next <= start) continue;
    write_phase(place, subject, phases[index], start, next);
    start = next;
  }
}

void Timeline::write_arguments(Visit& visit, const Operation& operation) {
  const Subject& subject = operation.subject;
  text_ << R"(,"args":{)";
  if (!subject.name.empty()) text_ << R"("name":)" << Quoted{subject.name} << ",";
  text_ << R"("bytes":)" << subject.bytes;
  if (subject.tensors > 0) {
    text_ << R"(,"dtype":)" << Quoted{subject.dtype} << R"(,"shape":)" << subject.shape;
  }
  if (subject.tensors > 1) text_ << R"(,"tensors":)" << subject.tensors;
  if (subject.gpu) text_ << R"(,"gpu":true)";
  text_ << R"(,"set":)" << visit.set_numbers.at(subject.set);
  if (operation.id) text_ << R"(,"id":)" << *operation.id;
  if (!operation.error.empty()) text_ << R"(,"error":)" << Quoted{operation.error};
  text_ << "}}";
}

void Timeline::write_phase(Place place, const Subject& subject, const Phase& phase, int64_t start,
                           int64_t end) {
  switch (phase.stage) {
    case Stage::kWait:
      text_.span(place, start, end, "wait", "NEGOTIATE_", name_of(subject.kind));
      break;
    case Stage::kLaunch:
      text_.span(place, start, end, "queue", "LAUNCH");
      break;
    case Stage::kCopyIn:
      text_.span(place, start, end, "copy", "MEMCPY_IN_FUSION_BUFFER");
      break;
    case Stage::kCopyOut:
      text_.span(place, start, end, "copy", "MEMCPY_OUT_FUSION_BUFFER");
      break;
    case Stage::kTransfer:
      text_.span(place, start, end, "transfer", subject.across_hosts ? "TCP_" : "SHM_",
                 name_of(subject.kind))
          << R"(,"args":{"bytes":)" << phase.bytes;
      if (phase.fused > 1) text_ << R"(,"fused":)" << phase.fused;
      text_ << "}";
      break;
    default:
      text_.span(place, start, end, "queue", "QUEUE");
  }
  text_ << "}";
}

void Timeline::write(Visit& visit, const GpuBatch& batch) {
  const Place place{visit.source.pid, kGpuRow};
  int64_t& end = visit.process->gpu_end;
  check(visit, batch.kind, batch.set);
  for (const Time time : {batch.start, batch.end, end}) checked_time(time);
  if (end < 0) name_row(place, "GPU");
  // They share a stream, so any overlap is an error of the GPU's alignment with the host.
  const int64_t start = std::max(ticks(batch.start + visit.offset), end);
  end = start + std::max<int64_t>(0, batch.end - batch.start) / Ticks::kNanoseconds;
  text_.span(place, start, end, "gpu", "NCCL_", name_of(batch.kind))
      << R"(,"args":{"bytes":)" << batch.bytes << R"(,"set":)" << visit.set_numbers.at(batch.set)
      << R"(,"id":)" << batch.id;
  if (batch.fused > 1) text_ << R"(,"fused":)" << batch.fused;
  text_ << "}}";
}

void Timeline::write(Visit& visit, const StepMark& mark) {
  int64_t& last = visit.process->last_mark;
  const int64_t start =
      std::exchange(last, std::max(last, ticks(checked_time(mark.time) + visit.offset)));
  if (std::exchange(visit.marks, mark.earlier_marks + 1) != mark.earlier_marks) return;
  text_.span({visit.source.pid, kStepRow}, start, last, "step", "STEP")
      << R"(,"args":{"step":)" << mark.earlier_marks << "}}";
}

void Timeline::write_traffic(Visit& visit, Time time) {
  visit.shown_at = time;
  if (visit.latest.sent == visit.shown.sent) return;
  text_.instant({visit.source.pid, kStepRow}, ticks(time), "traffic", "TRAFFIC")
      << R"(,"args":{"sent":[)";
  // Both lists are in one order, and the later has every entry of the earlier.
  auto earlier = visit.shown.sent.begin();
  std::string_view separator;
  for (Sent sent : visit.latest.sent) {
    if (earlier != visit.shown.sent.end() && earlier->to == sent.to && earlier->via == sent.via) {
      sent.payload -= earlier->payload;
      sent.protocol -= earlier->protocol;
      ++earlier;
    }
    if (sent.payload == 0 && sent.protocol == 0) continue;
    text_ << std::exchange(separator, ",") << R"({"to":)" << sent.to << R"(,"via":")"
          << kViaNames.at(static_cast<size_t>(sent.via)) << R"(","payload":)" << sent.payload
          << R"(,"protocol":)" << sent.protocol << "}";
  }
  text_ << "]}}";
  visit.shown = visit.latest;
}

void Timeline::name_row(Place place, std::string_view title) {
  text_.metadata(place, "thread_name") << R"(,"args":{"name":)" << Quoted{title} << "}}";
}

void Timeline::introduce_set(Visit& visit, const Members& members) {
  const Source& source = visit.source;
  const auto [entry, is_new] =
      set_numbers_.try_emplace({source.attempt, source.round, members.set}, set_numbers_.size());
  visit.set_numbers[members.set] = entry->second;
  if (!is_new) return;
  std::vector<uint32_t> everyone(members.set == 0 ? source.size : 0);
  std::iota(everyone.begin(), everyone.end(), 0);
  text_.metadata(kJob, "process_set") << R"(,"args":{"set":)" << entry->second << R"(,"ranks":)"
                                      << (members.set == 0 ? everyone : members.ranks) << "}}";
}

int64_t Timeline::ticks(Time time) const {
  return std::max<Time>(0, time - origin_) / Ticks::kNanoseconds;
}

void Timeline::commit() {
  if (truncation_.empty() && !file_.add(text_.view())) {
    truncate(file_.flush() ? std::string(kSizeLimit) : errno_text());
  }
  text_.clear();
}

void Timeline::truncate(const std::string& reason) {
  truncation_ = reason;
  EventText note;
  note.instant(kJob, ticks(now()), "note", "TRUNCATED")
      << R"(,"args":{"reason":)" << Quoted{reason} << "}}";
  file_.end_with(note.view());
}

}  // namespace ringrun::collector
