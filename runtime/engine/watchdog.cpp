#include "runtime/engine/watchdog.hpp"

#include <algorithm>

#include "common/say.hpp"
#include "common/thread.hpp"
#include "common/wire.hpp"
#include "runtime/engine/stall_survey.hpp"

namespace ringrun::engine {
namespace {

using rendezvous::Client;

constexpr std::chrono::milliseconds kInterval{500};
constexpr std::chrono::seconds kTimeToAnswer{1};
constexpr size_t kMostOperationsAskedAbout = 64;
constexpr size_t kMostOperationsInHangReport = 100'000;
constexpr std::chrono::seconds kTimeForHangReport{2};

}  // namespace

struct Watchdog::Inquiry {
  Question question;
  std::vector<uint32_t> ranks;
  std::vector<std::string> labels;
  uint64_t oldest = 0;  // Its serial number.
  uint64_t turns = 0;
  Seconds waited{};
  bool is_fatal = false;
  std::optional<uint32_t> departed;
};

Watchdog::Watchdog(std::shared_ptr<runtime::Job> job, const Settings& settings)
    : job_(std::move(job)), settings_(settings) {
  job_->tracer().set_witness([this] { return describe_sets(); });
  if (job_->machine_of_rank().size() == 1) return;
  job_->client().answer_with([this](const std::string& question) { return answer(question); });
  thread_ = background_thread([this] {
    try {
      run();
    } catch (const rendezvous::Aborted&) {
      // Every wait ends with the job.
    }
  });
}

Watchdog::~Watchdog() {
  job_->tracer().set_witness({});
  if (!thread_.joinable()) return;
  job_->client().answer_with({});
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Watchdog::add(Watched& engine) {
  const std::lock_guard lock(mutex_);
  records_.emplace(engine.group().id, Record{&engine});
}

void Watchdog::remove(const Watched& engine) {
  const std::lock_guard lock(mutex_);
  records_.erase(engine.group().id);
}

void Watchdog::wake() {
  const std::lock_guard lock(mutex_);
  asleep_ = false;
  changed_.notify_one();
}

void Watchdog::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    // Set before looking, so that whoever makes an engine busy afterwards sees it.
    asleep_ = true;
    std::vector<Inquiry> inquiries;
    for (auto& [group, record] : records_) {
      if (auto inquiry = observe(record)) inquiries.push_back(std::move(*inquiry));
      if (!record.first_seen.empty()) asleep_ = false;
    }
    lock.unlock();
    for (const Inquiry& inquiry : inquiries) inquire(inquiry);
    lock.lock();
    changed_.wait(lock, [&] { return stopping_ || !asleep_; });
    changed_.wait_for(lock, kInterval, [&] { return stopping_; });
    now_ += kInterval;
  }
}

std::optional<Watchdog::Inquiry> Watchdog::observe(Record& record) {
  const Activity activity = record.engine->activity(kMostOperationsAskedAbout);
  const auto earlier = std::exchange(record.first_seen, {});
  std::vector<std::pair<Seconds, Activity::Pending>> lingering;
  for (const Activity::Pending& each : activity.oldest) {
    const auto found = earlier.find(each.serial);
    record.first_seen[each.serial] = found == earlier.end() ? now_ : found->second;
    if (found != earlier.end()) lingering.emplace_back(found->second, each);
  }
  if (lingering.empty()) return std::nullopt;
  std::sort(lingering.begin(), lingering.end());

  // A transport notices a departure when it waits for that rank, but not behind a slow one.
  const runtime::Group& group = record.engine->group();
  if (!std::exchange(record.is_watched, true))
    job_->client().watch_group(group.id, group.all.ranks);
  const auto& [since, oldest] = lingering.front();
  Inquiry inquiry{.question = {group.id},
                  .ranks = group.all.ranks,
                  .oldest = oldest.serial,
                  .turns = activity.turns,
                  .waited = now_ - since};
  for (const uint32_t rank : group.all.ranks) {
    if (job_->monitor().has_departed(rank)) inquiry.departed = rank;
  }
  inquiry.question.from_joined = activity.joined;
  // A rank that has joined never ends the job: the others may have long work of their own.
  inquiry.is_fatal = inquiry.waited >= settings_.stall_shutdown && !activity.joined;
  inquiry.question.for_report = inquiry.is_fatal || report_is_due(record, inquiry.waited);
  if (!inquiry.departed && !inquiry.question.for_report) return std::nullopt;
  for (const auto& [seen, each] : lingering) {
    if (now_ - seen < inquiry.waited / 2) break;
    inquiry.question.keys.push_back(each.key);
    inquiry.labels.push_back(record.engine->label(each.key));
  }
  return inquiry;
}

bool Watchdog::report_is_due(const Record& record, Seconds waited) const {
  if (waited < settings_.stall_warning) return false;
  return !record.reported_at || now_ - *record.reported_at >= settings_.stall_warning;
}

void Watchdog::inquire(const Inquiry& inquiry) {
  Client& client = job_->client();
  const auto answers = client.survey(inquiry.ranks, wire::encode(inquiry.question), kTimeToAnswer);
  if (!answers || !still_holds(inquiry)) return;
  // The survey has told of all that have left.
  std::vector<uint32_t> present = inquiry.ranks;
  std::erase_if(present, [&](uint32_t rank) { return job_->monitor().has_departed(rank); });
  const Findings findings = findings_of(*answers, present, inquiry.labels.size(), inquiry.turns);
  // While one rank has not begun this turn, the departed one cannot have finished it.
  if (inquiry.departed && findings.one_is_behind) {
    job_->abort(*inquiry.departed, inquiry.labels.front());
    return;
  }
  // If every rank is here, the transfer is merely long.
  const bool held_up =
      findings.one_is_behind || findings.one_lacks_the_group || !findings.silent.empty();
  if (!inquiry.question.for_report || !held_up) return;

  const std::vector<std::string> lines = report_of(findings, inquiry.labels);
  const std::string when = formatted("after {:.0f} s", inquiry.waited.count());
  for (const std::string& line : lines) {
    say(formatted("stalled {}: {}", when, line));
  }
  const auto& late = findings.silent.empty() ? findings.missing.front() : findings.silent;
  const bool shuts_down = inquiry.is_fatal && !late.empty();
  // The abort would end the waits that the report is about.
  job_->tracer().report_stall(shuts_down ? kTimeForHangReport : std::chrono::seconds(0));
  if (!shuts_down) return;
  job_->monitor().record_abort(client.report_stall(
      late.front(), formatted("{} {} (HOROVOD_STALL_SHUTDOWN_TIME_SECONDS)", when, lines.front())));
}

// Whether the oldest operation has outlasted the survey. If not, the answers say nothing of it.
bool Watchdog::still_holds(const Inquiry& inquiry) {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(inquiry.question.group);
  if (found == records_.end()) return false;
  const auto pending = found->second.engine->activity(kMostOperationsAskedAbout).oldest;
  return std::any_of(pending.begin(), pending.end(),
                     [&](const auto& each) { return each.serial == inquiry.oldest; });
}

std::string Watchdog::answer(const std::string& text) {
  const auto question = wire::decode<Question>(text);
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(question.group);
  if (found == records_.end()) return {};
  Record& record = found->second;
  const Activity activity = record.engine->activity(1);
  Answer answer{activity.turns, activity.stuck};
  // A rank that has joined takes part in anything, and is served by any call.
  const bool has_all = activity.joined || (question.from_joined && !activity.oldest.empty());
  for (const uint64_t key : question.keys) {
    answer.has.push_back(has_all || !record.engine->label(key).empty() ? 1 : 0);
  }
  // One rank reports for all that wait with it. The asker gets here too.
  // The time is rounded up, since `now_` is that of the last look.
  const bool waits_alike = answer.has.at(0) != 0 && (activity.joined || !question.from_joined);
  if (question.for_report && waits_alike) record.reported_at = now_ + kInterval;
  return wire::encode(answer);
}

std::vector<collector::SetState> Watchdog::describe_sets() {
  const std::lock_guard lock(mutex_);
  std::vector<collector::SetState> sets;
  for (const auto& [id, record] : records_) {
    const Activity activity = record.engine->activity(kMostOperationsInHangReport);
    collector::SetState& set = sets.emplace_back(collector::SetState{id});
    if (id != 0) set.ranks = record.engine->group().all.ranks;
    set.joined = activity.joined;
    for (const Activity::Pending& each : activity.oldest) {
      const std::string label = record.engine->label(each.key);
      if (label.empty()) continue;
      // All blocking calls have one key, and a barrier is not a join.
      set.keys.push_back(std::hash<std::string>()(label));
      const auto seen = record.first_seen.find(each.serial);
      if (seen == record.first_seen.end() && set.oldest.size() >= kMostOperationsAskedAbout)
        continue;
      const Seconds waited = seen == record.first_seen.end() ? Seconds() : now_ - seen->second;
      set.oldest.push_back(
          {set.keys.back(), label, std::chrono::duration_cast<std::chrono::milliseconds>(waited)});
    }
    std::sort(set.keys.begin(), set.keys.end());
  }
  return sets;
}

}  // namespace ringrun::engine
