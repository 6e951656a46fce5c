#include "collector/timeline/director.hpp"

#include <algorithm>
#include <filesystem>

#include "collector/timeline/timeline.hpp"
#include "common/error.hpp"

namespace ringrun::collector {
namespace {

// For the other ranks to follow a start or a stop.
constexpr auto kPatience = std::chrono::seconds(1);
// Each message wakes a thread of the rank.
constexpr uint64_t kLeastCredit = 64 << 10;
// A job may record a file in every epoch. The latest keep their rows, in case they are continued.
constexpr size_t kRecentTimelines = 4;

}  // namespace

// Only the scribe touches it.
struct Director::File {
  std::optional<Timeline> timeline;
};

template <class Task>
void Director::write(uint32_t timeline, Task task, const io::Callback& then) {
  const auto fault = std::make_shared<std::string>();
  const auto work = [file = timelines_[timeline].file, task = std::move(task), fault] {
    try {
      task(file->timeline.value());
      file->timeline.value().flush();
      *fault = file->timeline.value().truncation();
    } catch (const std::exception& error) {
      *fault = error.what();
    }
  };
  scribe_.value().submit(work, [this, timeline, fault, then] {
    Entry& entry = timelines_[timeline];
    if (!fault->empty() && !std::exchange(entry.is_truncated, true)) {
      host_.say(
          formatted("the timeline {} ends early: {}", in_quotes(entry.path),
                    *fault == Timeline::kSizeLimit ? "it has reached --timeline-max-mb" : *fault));
      reconcile_soon();
    }
    if (then) then();
  });
}

void Director::after_writing(const io::Callback& then) {
  scribe_ ? scribe_->submit([] {}, then) : then();
}

void Director::add(LinkId link, Source source, const ClockOffset& offset) {
  recorders_.emplace(link, Recorder{std::move(source), &offset});
  reconcile_soon();
}

void Director::remove(LinkId link, bool lost, const io::Callback& then) {
  if (auto entry = recorders_.extract(link)) end_recording(link, entry.mapped(), lost);
  reconcile_soon();
  after_writing(then);
}

bool Director::is_recording(LinkId link) const {
  const auto found = recorders_.find(link);
  return found != recorders_.end() && found->second.recording != 0;
}

void Director::handle(LinkId link, const StartTimeline& start) {
  auto entry = std::find_if(timelines_.begin() + 1, timelines_.end(), [&](const Entry& each) {
    std::error_code not_yet_made;
    return each.path == start.path ||
           std::filesystem::equivalent(each.path, start.path, not_yet_made);
  });
  if (!scribe_) scribe_.emplace(loop_);
  if (entry == timelines_.end()) {
    entry = timelines_.insert(entry, {start.path, std::make_shared<File>()});
    if (timelines_.size() > kRecentTimelines + 1) forget_rows(*(entry - kRecentTimelines));
  }
  const auto error = std::make_shared<std::string>();
  const auto is_whole = std::make_shared<bool>();
  const auto open = [file = entry->file, start, error, is_whole] {
    try {
      if (!file->timeline || file->timeline->is_gone()) {
        file->timeline.emplace(start.path, start.size_limit);
      }
      *is_whole = file->timeline->truncation().empty();
    } catch (const Error& failure) {
      *error = failure.what();
    }
  };
  const auto timeline = static_cast<uint32_t>(entry - timelines_.begin());
  scribe_->submit(open, [this, link, start, timeline, error, is_whole] {
    if (!error->empty()) return host_.send(link, Done{start.request, *error});
    if (*is_whole) timelines_[timeline].is_truncated = false;
    on_opened(link, start, timeline);
  });
}

void Director::forget_rows(const Entry& entry) {
  const auto forget = [file = entry.file] {
    if (file->timeline) file->timeline->forget_rows();
  };
  scribe_.value().submit(forget, [] {});
}

void Director::on_opened(LinkId link, const StartTimeline& start, uint32_t timeline) {
  const auto found = recorders_.find(link);
  if (found == recorders_.end()) return write(timeline, [](Timeline&) {});
  found->second.asked = timeline;
  timelines_[timeline].mark_cycles = start.mark_cycles;
  if (std::exchange(shared_timeline_, timeline) != timeline) {
    ++period_;
    host_.summon();
  }
  requests_.push_back({link, start.request});
  reconcile_soon();
}

void Director::handle(LinkId link, StopTimeline stop) {
  Recorder& recorder = recorders_.at(link);
  const uint32_t asked = std::exchange(recorder.asked, 0);
  // A faster rank may have gone on to another timeline, which this one does not decline.
  if (asked == 0 || asked == shared_timeline_) recorder.declined_period = period_;
  const auto is_asker = [&](const auto& each) { return each.second.asked == shared_timeline_; };
  if (asked == shared_timeline_ && std::none_of(recorders_.begin(), recorders_.end(), is_asker)) {
    shared_timeline_ = 0;
  }
  if (!scribe_) return host_.send(link, Done{stop.request});
  requests_.push_back({link, stop.request});
  reconcile_soon();
}

void Director::handle(LinkId link, Recording recording) {
  Recorder& recorder = recorders_.at(link);
  if (recording.timeline >= timelines_.size()) throw Error("there is no such timeline");
  if (recording.timeline == recorder.recording) return;
  end_recording(link, recorder, false);
  recorder.recording = recording.timeline;
  reconcile_soon();
  if (recording.timeline == 0) return;
  write(recording.timeline, [link, source = recorder.source, so_far = recorder.traffic](
                                Timeline& timeline) { timeline.arrive(link, source, so_far); });
}

void Director::handle(LinkId link, Events events) {
  Recorder& recorder = recorders_.at(link);
  recorder.unwritten.push_back(std::move(events.bytes));
  if (recorder.unwritten.size() > 1) return;
  // By then the rest of what has arrived is here too.
  loop_.post([this, link] {
    const auto found = recorders_.find(link);
    if (found != recorders_.end()) pass_on_events(link, found->second);
  });
}

void Director::handle(LinkId link, const Traffic& traffic) {
  Recorder& recorder = recorders_.at(link);
  recorder.traffic = traffic;
  if (recorder.recording == 0) return;
  write(recorder.recording,
        [link, traffic, time = now()](Timeline& timeline) { timeline.add(link, traffic, time); });
}

// One pass serves all the messages that have arrived together.
void Director::reconcile_soon() {
  if (scribe_ && !soon_.pending()) soon_.start({}, [this] { reconcile(); });
}

void Director::reconcile() {
  bool settled = shared_timeline_ == 0 || host_.all_have_links();
  for (auto& [link, recorder] : recorders_) {
    uint32_t wanted = recorder.asked;
    if (wanted == 0 && recorder.declined_period != period_) wanted = shared_timeline_;
    if (timelines_[wanted].is_truncated) wanted = 0;
    if (std::exchange(recorder.told, wanted) != wanted) {
      // The clocks are followed only while recording, and may have drifted since.
      if (wanted != 0) host_.send(link, Ping{now()});
      host_.send(link, Record{wanted, timelines_[wanted].mark_cycles});
    }
    settled = settled && recorder.recording == wanted;
  }
  if (settled) return answer_requests();
  if (!patience_.pending()) patience_.start(kPatience, [this] { answer_requests(); });
}

void Director::answer_requests() {
  patience_.cancel();
  if (requests_.empty()) return;
  after_writing([this, requests = std::exchange(requests_, {})] {
    for (const Request& request : requests) host_.send(request.link, Done{request.number});
  });
}

void Director::pass_on_events(LinkId link, Recorder& recorder) {
  if (recorder.unwritten.empty()) return;
  for (const std::string& events : recorder.unwritten) recorder.owed += events.size();
  const Credit credit{recorder.owed < kLeastCredit ? 0 : std::exchange(recorder.owed, 0)};
  const auto batch = std::make_shared<std::vector<std::string>>();
  batch->swap(recorder.unwritten);
  const auto give_credit = [this, link, credit] {
    if (credit.bytes > 0) host_.send(link, credit);
  };
  if (recorder.recording == 0) return give_credit();
  const auto add = [link, batch, offset = recorder.offset->value()](Timeline& timeline) {
    for (const std::string& events : *batch) timeline.add(link, events, offset);
  };
  write(recorder.recording, add, give_credit);
}

void Director::end_recording(LinkId link, Recorder& recorder, bool lost) {
  pass_on_events(link, recorder);
  if (recorder.recording == 0) return;
  write(std::exchange(recorder.recording, 0),
        [link, lost, time = now()](Timeline& timeline) { timeline.leave(link, time, lost); });
}

}  // namespace ringrun::collector
