#pragma once

#include <memory>
#include <thread>

#include "common/io/loop.hpp"

namespace ringrun::collector {

// A thread for the work on files, so that a slow disk holds up nothing on the loop.
class Scribe {
 public:
  explicit Scribe(io::Loop& loop);
  // Waits for the tasks, unless one of them is stuck. No further `then` runs.
  ~Scribe();

  // Tasks run in order, each followed by its `then` on the loop. A task must own what it uses.
  void submit(io::Callback task, io::Callback then);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace ringrun::collector
