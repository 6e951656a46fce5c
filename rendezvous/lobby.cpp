#include "rendezvous/lobby.hpp"

#include "common/frame.hpp"
#include "common/interrupt.hpp"
#include "rendezvous/client.hpp"
#include "rendezvous/protocol.hpp"

namespace ringrun::rendezvous {

std::optional<Ticket> await_admission(Ticket ticket, std::optional<uint64_t> commit) {
  const Fd socket = connect_to_server(ticket);
  const Apply application{ticket.worker.value_or(0), commit, ticket.position.has_value()};
  ToWorker answer;
  try {
    send_all(socket.get(), encode_frame(FromWorker(application)));
    pollfd watched{socket.get(), POLLIN, 0};
    poll_interruptibly({&watched, 1}, kNoDeadline);
    FrameDecoder decoder(kFrameLimit);
    answer = receive_message<ToWorker>(socket.get(), decoder);
  } catch (const Error& error) {
    throw Error("the launcher was lost before the job's next generation: {}", error.what());
  }
  if (const auto* refusal = std::get_if<Abort>(&answer)) {
    throw Error("cannot join the job's next generation: {}", refusal->reason);
  }
  const auto* admit = std::get_if<Admit>(&answer);
  if (admit == nullptr) return std::nullopt;
  ticket.generation = admit->generation;
  ticket.rank = admit->rank;
  ticket.position = admit->position;
  return ticket;
}

}  // namespace ringrun::rendezvous
