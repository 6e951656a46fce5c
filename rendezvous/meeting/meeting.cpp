#include "rendezvous/meeting/meeting.hpp"

#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "common/interfaces.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"
#include "rendezvous/meeting/host.hpp"
#include "rendezvous/meeting/venue.hpp"

namespace ringrun::rendezvous {
namespace {

using namespace std::chrono_literals;

// Tasks reach init at different times, after importing a framework from a slow file system.
constexpr uint32_t kDefaultTimeoutSeconds = 300;
constexpr auto kLongestPause = 200ms;

// What lasts from the first init to the exit of the process.
struct Attendance {
  pid_t process = ::getpid();
  Ticket ticket;
  Fd connection;
  std::unique_ptr<MeetingHost> host;
};

// Rank 0 keeps the server up for the others, which may be far from done. After a failure it must
// not, since its launcher ends the job only on seeing it exit.
void leave(int status, void* argument) {
  auto& attendance = *static_cast<Attendance*>(argument);
  if (attendance.process != ::getpid()) return;
  ::shutdown(attendance.connection.get(), SHUT_RDWR);
  if (status == 0) attendance.host.reset();
}

// Fills in the ticket's secret and the server's address.
Fd call_rank_0(const Invitation& invitation, const Task& task, Ticket& ticket) {
  Contact contact = call_host(invitation, meeting_credentials(invitation.secret, task).service);
  ticket.secret = invitation.secret;
  ticket.server.address = contact.address;
  return std::move(contact.socket);
}

// Before rank 0 listens, nothing can notify the others; so this alone has to try again.
Fd wait_for_host(const Venue& venue, const Task& task, std::chrono::seconds timeout,
                 Ticket& ticket) {
  const auto deadline = Clock::now() + timeout;
  for (auto pause = 1ms;; pause = std::min(2 * pause, kLongestPause)) {
    try {
      return call_rank_0(venue.invitation(), task, ticket);
    } catch (const Error& error) {
      if (Clock::now() >= deadline) {
        throw Error("rank 0 was not found within {} s: {}", timeout.count(), error.what());
      }
    }
    std::this_thread::sleep_for(pause);
  }
}

Admission arrive(int connection, const Task& task, const std::string& host_address) {
  send_all(connection,
           encode_frame(FromGuest(Arrival{task.rank, machine_identity(), host_name(),
                                          local_endpoint(connection).address, host_address})));
  FrameDecoder decoder(kFrameLimit);
  return std::get<Admission>(receive_message<ToGuest>(connection, decoder));
}

void attend(Attendance& attendance, const Task& task, const Environment& environment) {
  Ticket& ticket = attendance.ticket;
  ticket.rank = task.rank;
  ticket.ports = import_port_range(environment);
  const std::chrono::seconds timeout(
      number_in(environment, "HOROVOD_START_TIMEOUT").value_or(kDefaultTimeoutSeconds));

  const std::unique_ptr<Venue> venue = choose_venue(task, environment);
  if (task.rank == 0) {
    Fd listening =
        venue->open(task.is_on_one_host ? Reach::kThisHost : Reach::kAnyHost, ticket.ports);
    const Invitation own{.secret = venue->secret(),
                         .addresses = {std::string(kLoopback)},
                         .port = local_endpoint(listening.get()).port};
    attendance.host = std::make_unique<MeetingHost>(
        std::move(listening), MeetingHost::Settings{task, own.secret, ticket.ports, timeout});
    attendance.connection = call_rank_0(own, task, ticket);
  } else {
    attendance.connection = wait_for_host(*venue, task, timeout, ticket);
  }
  const Admission admission = arrive(attendance.connection.get(), task, ticket.server.address);
  if (!admission.refusal.empty()) throw Error("{}", admission.refusal);
  ticket.server.port = admission.port;
}

}  // namespace

std::optional<Ticket> find_ticket(const Environment& environment) {
  if (!is_under_mpirun(environment)) {
    if (auto ticket = import_ticket(environment)) return ticket;
  }
  const std::optional<Task> task = find_task(environment);
  if (!task) return std::nullopt;

  static std::mutex mutex;
  static Attendance* lasting = nullptr;
  const std::scoped_lock lock(mutex);
  if (lasting != nullptr) return lasting->ticket;
  auto attendance = std::make_unique<Attendance>();
  try {
    attend(*attendance, *task, environment);
  } catch (const Error& error) {
    throw Error("this process is rank {} of {} tasks started by {}, and cannot join them: {}. {}",
                task->rank, task->size, task->launcher, error.what(), kVenueAdvice);
  }
  lasting = attendance.release();
  ::on_exit(leave, lasting);
  return lasting->ticket;
}

}  // namespace ringrun::rendezvous
