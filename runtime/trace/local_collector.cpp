#include "runtime/trace/local_collector.hpp"

#include <unistd.h>

#include <mutex>

#include "collector/collector.hpp"
#include "common/interfaces.hpp"
#include "common/thread.hpp"

namespace ringrun::trace {
namespace {

struct LocalCollector {
  LocalCollector() {
    collector.begin_attempt(0, {host_name()});
    background_thread([this] { loop.run(); }).detach();
  }

  pid_t process = ::getpid();
  uint32_t links = 0;
  io::Loop loop;
  collector::Collector collector{loop, {}};
};

}  // namespace

LocalLink link_to_local_collector() {
  static std::mutex mutex;
  static LocalCollector* lasting = nullptr;
  const std::scoped_lock lock(mutex);
  // A forked child has its parent's, but not the thread.
  if (lasting == nullptr || lasting->process != ::getpid()) lasting = new LocalCollector;
  auto [near_end, far_end] = make_socket_pair();
  lasting->loop.post([local = lasting, socket = far_end.release()] {
    local->collector.adopt(io::Stream(local->loop, Fd(socket)));
  });
  return {std::move(near_end), lasting->links++};
}

}  // namespace ringrun::trace
