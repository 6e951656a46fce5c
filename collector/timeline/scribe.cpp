#include "collector/timeline/scribe.hpp"

#include <condition_variable>
#include <mutex>

#include "common/thread.hpp"

namespace ringrun::collector {
namespace {

constexpr auto kLongestTask = std::chrono::seconds(5);

}  // namespace

struct Scribe::Shared {
  io::Loop own_loop;
  std::mutex mutex;
  std::condition_variable progress;
  size_t open_tasks = 0;
  io::Loop* owners_loop = nullptr;  // Null once the scribe is gone.
};

Scribe::Scribe(io::Loop& loop) : shared_(std::make_shared<Shared>()) {
  shared_->owners_loop = &loop;
  thread_ = background_thread([shared = shared_] { shared->own_loop.run(); });
}

Scribe::~Scribe() {
  std::unique_lock lock(shared_->mutex);
  shared_->owners_loop = nullptr;
  while (shared_->open_tasks > 0) {
    const size_t before = shared_->open_tasks;
    const auto has_moved = [&] { return shared_->open_tasks < before; };
    if (!shared_->progress.wait_for(lock, kLongestTask, has_moved)) break;
  }
  const bool is_stuck = shared_->open_tasks > 0;
  lock.unlock();
  shared_->own_loop.stop();
  is_stuck ? thread_.detach() : thread_.join();
}

void Scribe::submit(io::Callback task, io::Callback then) {
  {
    const std::scoped_lock lock(shared_->mutex);
    ++shared_->open_tasks;
  }
  // On the owner's thread, which alone writes `owners_loop`.
  io::Callback checked_then = [shared = std::weak_ptr(shared_), then = std::move(then)] {
    const auto alive = shared.lock();
    if (alive && alive->owners_loop != nullptr) then();
  };
  shared_->own_loop.post([&shared = *shared_, task = std::move(task), checked_then] {
    task();
    const std::scoped_lock lock(shared.mutex);
    if (shared.owners_loop != nullptr) shared.owners_loop->post(checked_then);
    --shared.open_tasks;
    shared.progress.notify_one();
  });
}

}  // namespace ringrun::collector
