#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collector/protocol.hpp"
#include "collector/source.hpp"
#include "collector/timeline/array_file.hpp"
#include "collector/timeline/event_text.hpp"
#include "collector/timeline/rows.hpp"

namespace ringrun::collector {

// Turns what ranks record into the file that docs/timeline.md specifies. Times in its arguments are
// on this process's clock.
class Timeline {
 public:
  static constexpr std::string_view kSizeLimit = "size limit";

  // Throws Error.
  Timeline(const std::string& path, uint64_t size_limit);

  // The calls for a link lie between these two. `so_far` is the traffic that came before.
  void arrive(LinkId link, const Source& source, Traffic so_far);
  void leave(LinkId link, Time time, bool lost);

  // `offset` turns the rank's times into ours. Throws Error at a damaged event.
  void add(LinkId link, std::string_view events, Time offset);
  void add(LinkId link, Traffic so_far, Time time);

  // Writes what was added, and if nobody is recording, marks the end and closes the file.
  void flush();
  // Whether something else has removed or changed the closed file.
  bool is_gone() const { return file_.is_gone(); }
  // Frees most of its memory, unless somebody is recording.
  void forget_rows();
  // Why nothing more is written, or "".
  const std::string& truncation() const { return truncation_; }

 private:
  struct Process {
    Rows rows;
    int64_t gpu_end = -1;  // Negative while it has no row.
    int64_t last_mark = 0;
  };
  struct Visit {
    Source source;
    Process* process;
    Time offset = 0;
    std::map<uint64_t, Pending> pending;
    std::map<uint32_t, uint32_t> set_numbers;
    std::optional<uint64_t> marks;
    Traffic shown;
    Traffic latest;
    Time shown_at = 0;
  };

  static void check(const Visit& visit, Kind kind, uint32_t set);
  void write(Visit& visit, const Operation& operation);
  void write_arguments(Visit& visit, const Operation& operation);
  void write_phase(Place place, const Subject& subject, const Phase& phase, int64_t start,
                   int64_t end);
  void write(Visit& visit, const GpuBatch& batch);
  void write(Visit& visit, const StepMark& mark);
  void write_traffic(Visit& visit, Time time);
  void name_row(Place place, std::string_view title);
  void introduce_set(Visit& visit, const Members& members);
  int64_t ticks(Time time) const;
  void commit();
  void truncate(const std::string& reason);

  Time origin_ = now();
  ArrayFile file_;
  EventText text_;
  std::string truncation_;
  std::map<uint32_t, Process> processes_;  // By pid.
  std::map<LinkId, Visit> visits_;
  std::map<std::array<uint32_t, 3>, uint32_t> set_numbers_;  // By attempt, round and set.
};

}  // namespace ringrun::collector
