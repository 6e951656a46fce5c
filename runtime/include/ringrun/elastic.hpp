// The C++20 face of <ringrun/elastic.h>.
#pragma once

#include <ringrun/elastic.h>

#include <cstdint>
#include <ringrun/ringrun.hpp>
#include <string>

namespace ringrun {

// Returns false if the job has no place for this worker any more. `world` is then empty.
[[nodiscard]] inline bool rejoin(Communicator& world) {
  ringrun_comm* handle = world.release();
  const ringrun_status status = ringrun_rejoin(&handle);
  world = Communicator(handle);
  check(status);
  return handle != nullptr;
}

inline bool is_elastic(const Communicator& comm) noexcept {
  return ringrun_is_elastic(comm.handle()) != 0;
}

inline bool resize_pending(const Communicator& comm) noexcept {
  return ringrun_resize_pending(comm.handle()) != 0;
}

inline void committed(Communicator& comm, std::uint64_t commit) {
  check(ringrun_committed(comm.handle(), commit));
}

inline void abandon(Communicator& comm, const std::string& reason) {
  check(ringrun_abandon(comm.handle(), reason.c_str()));
}

}  // namespace ringrun
