#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/engine/settings.hpp"
#include "runtime/group.hpp"
#include "runtime/job.hpp"

namespace ringrun::engine {

// What an engine is doing.
struct Activity {
  struct Pending {
    uint64_t serial;
    uint64_t key;

    auto operator<=>(const Pending&) const = default;
  };

  std::vector<Pending> oldest;
  // How often it has tried to meet the other members. None gets past a turn that one has not begun.
  uint64_t turns = 0;
  bool joined = false;
  // All members have something pending, and none of it matches.
  bool stuck = false;
};

// An engine, as other threads may see it.
class Watched {
 public:
  virtual ~Watched() = default;

  virtual const runtime::Group& group() const = 0;
  // Lists the `most` oldest operations, and any blocking call.
  virtual Activity activity(size_t most) = 0;
  // Empty if the operation is no longer pending.
  virtual std::string label(uint64_t key) = 0;
};

// Looks at a process's engines twice a second while any is busy, so that calls need no clock. If an
// operation stays, it surveys the other ranks through the rendezvous, and names those that lack it.
class Watchdog {
 public:
  Watchdog(std::shared_ptr<runtime::Job> job, const Settings& settings);
  ~Watchdog();

  void add(Watched& engine);
  void remove(const Watched& engine);

  // Call after making an engine busy, with none of its locks held.
  void rouse() {
    if (asleep_.load()) wake();
  }

 private:
  struct Record {
    Watched* engine;
    std::map<uint64_t, Seconds> first_seen;  // By serial.
    std::optional<Seconds> reported_at;
    bool is_watched = false;  // The rendezvous will tell when a member leaves.
  };
  struct Inquiry;

  void wake();
  void run();
  std::optional<Inquiry> observe(Record& record);
  bool report_is_due(const Record& record, Seconds waited) const;
  void inquire(const Inquiry& inquiry);
  bool still_holds(const Inquiry& inquiry);
  std::string answer(const std::string& text);
  std::vector<collector::SetState> describe_sets();

  std::shared_ptr<runtime::Job> job_;
  Settings settings_;
  std::mutex mutex_;
  std::map<uint32_t, Record> records_;  // By group.
  // Counts only the time that this thread has seen pass, and so not a suspension of the job.
  Seconds now_{};
  std::condition_variable changed_;
  std::atomic<bool> asleep_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ringrun::engine
