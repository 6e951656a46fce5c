#include "runtime/job.hpp"

#include <pthread.h>

#include "common/interrupt.hpp"

namespace ringrun::runtime {

unsigned fork_depth() {
  static unsigned depth = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

Job::Job(const std::optional<rendezvous::Ticket>& ticket)
    : forks_at_birth_(fork_depth()), tracer_(ticket) {
  if (!ticket) return;
  client_.emplace(*ticket,
                  rendezvous::Client::Callbacks{
                      .on_departure = [this](uint32_t rank) { monitor_.record_departure(rank); },
                      .on_abort = [this](const std::string& why) { monitor_.record_abort(why); },
                      .on_summon = [this] { tracer_.on_summon(); },
                  });
  tracer_.on_joined(client_->round());
  machine_of_rank_ = client_->machine_of_rank();
  switchboard_.emplace(*client_, monitor_);
}

void Job::abort(uint32_t culprit, std::string_view activity) {
  monitor_.record_abort(client_ ? client_->blame(culprit, activity)
                                : formatted("this process failed in {}", activity));
}

void Job::interrupt(std::string_view activity) {
  abort(rank(), formatted("{} ({})", activity, Interrupted().what()));
}

void Job::abandon(std::string_view reason) {
  monitor_.record_abort(client_ ? client_->abandon(reason)
                                : formatted("the job was abandoned: {}", reason));
}

}  // namespace ringrun::runtime
