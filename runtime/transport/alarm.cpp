#include "runtime/transport/alarm.hpp"

#include <sys/eventfd.h>

#include "common/error.hpp"
#include "common/interrupt.hpp"

namespace ringrun::runtime {

Alarm::Alarm()
    : event_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")) {}

void Alarm::ring() { eventfd_write(event_.get(), 1); }

bool Alarm::sleep(std::vector<pollfd>& watched, Clock::time_point deadline) {
  watched.push_back({.fd = event_.get(), .events = POLLIN});
  const bool woken = poll_interruptibly(watched, deadline);
  eventfd_t rings = 0;
  if (watched.back().revents != 0) eventfd_read(event_.get(), &rings);
  watched.pop_back();
  return woken;
}

}  // namespace ringrun::runtime
