#include "launcher/login/carrier_process.hpp"

namespace ringrun::launcher {

PipedChild spawn_piped(SpawnRequest request) {
  auto [near_end, far_end] = make_socket_pair();
  Pipe errors = make_pipe();
  request.in = request.out = far_end.get();
  request.err = errors.write_end.get();
  return {spawn(request), std::move(near_end), std::move(errors.read_end)};
}

CarrierProcess::CarrierProcess(io::Loop& loop, Children& children, PipedChild child,
                               std::string name)
    : children_(children),
      name_(std::move(name)),
      stream_(loop, std::move(child.channel)),
      errors_(loop, std::move(child.errors)),
      process_(child.process) {
  errors_.read([this](std::string_view bytes) { messages_.append(bytes); }, [] {});
  children.adopt(process_, [this](const Reaped& reaped) {
    termination_ = reaped.termination;
    errors_.drain();
    if (on_exit_) std::exchange(on_exit_, nullptr)();
  });
}

CarrierProcess::~CarrierProcess() {
  if (termination_) return;
  if (is_released_) {
    children_.forget(process_);
  } else {
    children_.discard(process_);
  }
}

std::string CarrierProcess::describe_end() const {
  return termination_ ? formatted("{} {}", name_, describe(*termination_))
                      : "its agent closed the connection";
}

std::optional<std::string> CarrierProcess::last_words() const {
  constexpr std::string_view kOwn = "ringrun: ";
  for (const std::string& line : messages()) {
    if (line.starts_with(kOwn)) return line.substr(kOwn.size());
  }
  return std::nullopt;
}

}  // namespace ringrun::launcher
