#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/clock_offset.hpp"
#include "collector/protocol.hpp"
#include "collector/source.hpp"
#include "collector/timeline/scribe.hpp"

namespace ringrun::collector {

// Decides which rank records for which timeline, and passes their events to the files.
//
// A rank records from its own start to its own stop. The ranks that have not asked come along, from
// the first start to the last stop. A path that comes up again continues its file, if that
// is still as it was left.
class Director {
 public:
  class Host {
   public:
    virtual ~Host() = default;

    virtual void send(LinkId link, const ToRank& message) = 0;
    virtual void say(const std::string& text) = 0;
    // Has every rank open a link.
    virtual void summon() = 0;
    virtual bool all_have_links() const = 0;
  };

  Director(io::Loop& loop, Host& host) : loop_(loop), host_(host), soon_(loop), patience_(loop) {}

  bool wants_every_rank() const { return shared_timeline_ != 0; }

  // The offset must outlive the link.
  void add(LinkId link, Source source, const ClockOffset& offset);
  // `then` runs once the link's events are in the file.
  void remove(LinkId link, bool lost, const io::Callback& then);
  bool is_recording(LinkId link) const;

  void handle(LinkId link, const StartTimeline& start);
  void handle(LinkId link, StopTimeline stop);
  void handle(LinkId link, Recording recording);
  void handle(LinkId link, Events events);
  void handle(LinkId link, const Traffic& traffic);

 private:
  struct File;
  struct Entry {
    std::string path;
    std::shared_ptr<File> file;
    bool mark_cycles = false;
    bool is_truncated = false;
  };
  struct Recorder {
    Source source;
    const ClockOffset* offset;
    Traffic traffic;
    std::vector<std::string> unwritten;
    uint64_t owed = 0;  // Credit.
    // Timelines: the one that it has asked for, has been told to record, and does record.
    uint32_t asked = 0;
    uint32_t told = 0;
    uint32_t recording = 0;
    uint64_t declined_period = 0;
  };
  struct Request {
    LinkId link;
    uint32_t number;
  };

  void forget_rows(const Entry& entry);
  void on_opened(LinkId link, const StartTimeline& start, uint32_t timeline);
  void reconcile_soon();
  void reconcile();
  void answer_requests();
  void pass_on_events(LinkId link, Recorder& recorder);
  void end_recording(LinkId link, Recorder& recorder, bool lost);
  template <class Task>
  void write(uint32_t timeline, Task task, const io::Callback& then = {});
  void after_writing(const io::Callback& then);

  io::Loop& loop_;
  Host& host_;
  std::map<LinkId, Recorder> recorders_;
  std::vector<Entry> timelines_{1};  // By number.
  uint32_t shared_timeline_ = 0;     // For the ranks that have not asked.
  uint64_t period_ = 0;              // Counts the times that it was set.
  std::vector<Request> requests_;
  io::Timer soon_;
  io::Timer patience_;
  std::optional<Scribe> scribe_;
};

}  // namespace ringrun::collector
