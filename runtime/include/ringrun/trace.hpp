// The C++20 face of <ringrun/trace.h>.
#pragma once

#include <ringrun/trace.h>

#include <ringrun/ringrun.hpp>
#include <string>
#include <vector>

namespace ringrun {

inline void start_timeline(Communicator& comm, const std::string& path, bool mark_cycles = false) {
  check(ringrun_start_timeline(comm.handle(), path.c_str(), mark_cycles ? 1 : 0));
}

inline void stop_timeline(Communicator& comm) { check(ringrun_stop_timeline(comm.handle())); }

inline void mark_step(Communicator& comm) noexcept { ringrun_mark_step(comm.handle()); }

inline std::vector<ringrun_traffic> traffic(Communicator& comm) {
  std::vector<ringrun_traffic> entries;
  std::size_t count = 0;
  // Another thread may reach new peers between two calls.
  do {
    entries.resize(count);
    check(ringrun_get_traffic(comm.handle(), entries.data(), entries.size(), &count));
  } while (count > entries.size());
  return entries;
}

}  // namespace ringrun
