#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <string>

namespace ringrun::runtime {

// What this process knows of the job's health. Thread-safe.
//
// Whatever sleeps holds a Subscription that wakes it, and then looks at the state again.
class Monitor {
 public:
  class Subscription {
   public:
    // `wake` runs on the thread that brings the news. It must not block or use the monitor.
    Subscription(Monitor& monitor, std::function<void()> wake);
    ~Subscription();
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;

   private:
    Monitor& monitor_;
    std::list<std::function<void()>>::iterator entry_;
  };

  void record_departure(uint32_t rank);
  // The first reason stands.
  void record_abort(const std::string& reason);
  void wake_all();

  // Known for the ranks of this machine and those that the Client was asked about.
  bool has_departed(uint32_t rank) const;
  bool aborted() const { return aborted_.load(); }
  // Only once it is aborted.
  const std::string& abort_reason() const { return abort_reason_; }
  // Throws rendezvous::Aborted.
  void throw_if_aborted() const {
    if (aborted()) throw_abort();
  }

 private:
  [[noreturn]] void throw_abort() const;

  mutable std::mutex mutex_;
  std::list<std::function<void()>> subscribers_;
  std::set<uint32_t> departed_;
  std::string abort_reason_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace ringrun::runtime
