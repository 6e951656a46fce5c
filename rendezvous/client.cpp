#include "rendezvous/client.hpp"

#include <sys/socket.h>

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "common/frame.hpp"
#include "common/interrupt.hpp"
#include "common/thread.hpp"
#include "rendezvous/protocol.hpp"

namespace ringrun::rendezvous {
namespace {

constexpr auto kConnectTimeout = std::chrono::seconds(60);
// Under another launcher the server runs in rank 0, which may be the very rank that is frozen.
constexpr auto kServerPatience = std::chrono::seconds(3);
// The launcher must know at once who holds the state, and soon whether a newcomer gets anywhere.
// Otherwise a rough idea will do, since Apply brings the exact number.
constexpr uint64_t kPromptCommits = 4;
constexpr auto kCommitInterval = std::chrono::seconds(1);

}  // namespace

Fd connect_to_server(const Ticket& ticket) {
  try {
    const auto deadline = Clock::now() + kConnectTimeout;
    Fd socket = connect_tcp(ticket.server, deadline);
    authenticate(socket.get(), {Handshake::Role::kCaller, server_credentials(ticket.secret)},
                 deadline);
    return socket;
  } catch (const Error& error) {
    throw Error("rank {} cannot reach the rendezvous server at {}: {}", ticket.rank,
                to_string(ticket.server), error.what());
  }
}

class Client::Connection {
 public:
  Connection(const Ticket& own_ticket, Callbacks callbacks)
      : ticket(own_ticket), callbacks_(std::move(callbacks)), socket_(connect_to_server(ticket)) {
    send(Join{ticket.generation, ticket.rank});
    const ToWorker answer = receive();
    if (const auto* refusal = std::get_if<Abort>(&answer)) throw Error("{}", refusal->reason);
    const auto& welcome = std::get<Welcome>(answer);
    round = welcome.round;
    machine_of_rank = expand(welcome.layout);
    listener_ = background_thread([this] { listen(); });
  }

  ~Connection() {
    {
      const std::scoped_lock lock(mutex_);
      leaving_ = true;
    }
    // Unlike close, this also ends the copies that forked children hold.
    ::shutdown(socket_.get(), SHUT_RDWR);
    listener_.join();
  }

  // Sends a request and waits for its reply. Throws Aborted.
  template <class Request>
  std::optional<std::string> ask(Request request) {
    return await_reply(post(std::move(request)));
  }

  template <class Request>
  uint32_t post(Request request) {
    const uint32_t id = next_id_++;
    request.id = id;
    send(std::move(request));
    return id;
  }

  bool is_settled_within(uint32_t id, std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, patience, [&] { return is_settled(id); });
  }

  std::optional<std::string> await_reply(uint32_t id) {
    std::unique_lock lock(mutex_);
    wait_interruptibly(changed_, lock, [&] { return is_settled(id); });
    if (abort_reason_) throw Aborted("{}", *abort_reason_);
    return std::move(replies_.extract(id).mapped());
  }

  // Even in a round that has been aborted.
  void await_receipt(uint32_t id) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kServerPatience, [&] { return replies_.contains(id); });
    replies_.erase(id);
  }

  void report_commit(uint64_t commit) {
    const Clock::time_point now = Clock::now();
    if (++commits_ > kPromptCommits && now - commit_sent_at_.load() < kCommitInterval) return;
    commit_sent_at_ = now;
    send(Committed{ticket.worker.value_or(0), commit});
  }

  void answer_with(Respondent respondent) {
    const std::scoped_lock lock(respondent_mutex_);
    respondent_ = std::move(respondent);
  }

  std::optional<std::string> await_abort() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kServerPatience, [&] { return abort_reason_.has_value(); });
    return abort_reason_;
  }

  void send(const FromWorker& message) {
    const std::scoped_lock lock(send_mutex_);
    const Uninterruptible while_locked;
    try {
      send_all(socket_.get(), encode_frame(message));
    } catch (const Error&) {
      // The reading side sees the same broken connection, and reports it.
      ::shutdown(socket_.get(), SHUT_RDWR);
    }
  }

  RankList abridge(const std::vector<uint32_t>& ranks) const {
    return ranks.size() == machine_of_rank.size() ? RankList() : ranks;
  }

  const Ticket ticket;
  uint32_t round = 0;
  std::vector<uint32_t> machine_of_rank;
  std::atomic<bool> resize_pending = false;

 private:
  bool is_settled(uint32_t id) const { return abort_reason_ || replies_.contains(id); }

  ToWorker receive() {
    try {
      return receive_message<ToWorker>(socket_.get(), decoder_);
    } catch (const Error& error) {
      throw Error("rank {} has lost the rendezvous server, which the launcher or rank 0 runs: {}",
                  ticket.rank, error.what());
    }
  }

  void listen() {
    try {
      for (;;) {
        ToWorker message = receive();
        if (auto* reply = std::get_if<Reply>(&message)) {
          const std::scoped_lock lock(mutex_);
          replies_.emplace(reply->id, std::move(reply->value));
          changed_.notify_all();
        } else if (const auto* departed = std::get_if<Departed>(&message)) {
          if (callbacks_.on_departure) callbacks_.on_departure(departed->rank);
        } else if (const auto* aborted = std::get_if<Abort>(&message)) {
          abort(aborted->reason);
        } else if (const auto* question = std::get_if<Question>(&message)) {
          const std::scoped_lock lock(respondent_mutex_);
          send(Answer{question->survey, respondent_ ? respondent_(question->text) : ""});
        } else if (std::holds_alternative<Summon>(message)) {
          if (callbacks_.on_summon) callbacks_.on_summon();
        } else if (std::holds_alternative<Resize>(message)) {
          resize_pending = true;
        }
      }
    } catch (const Error& error) {
      abort(error.what());
    }
  }

  void abort(const std::string& reason) {
    {
      const std::scoped_lock lock(mutex_);
      if (leaving_ || abort_reason_) return;
      abort_reason_ = reason;
      changed_.notify_all();
    }
    if (callbacks_.on_abort) callbacks_.on_abort(reason);
  }

  const Callbacks callbacks_;
  const Fd socket_;
  FrameDecoder decoder_{kFrameLimit};
  std::mutex send_mutex_;
  std::atomic<uint32_t> next_id_ = 0;
  std::atomic<uint64_t> commits_ = 0;
  std::atomic<Clock::time_point> commit_sent_at_;
  std::mutex respondent_mutex_;
  Respondent respondent_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint32_t, std::optional<std::string>> replies_;
  std::optional<std::string> abort_reason_;
  bool leaving_ = false;

  std::thread listener_;
};

Client::Client(const Ticket& ticket, Callbacks callbacks)
    : connection_(std::make_unique<Connection>(ticket, std::move(callbacks))) {}

Client::~Client() = default;

const Ticket& Client::ticket() const { return connection_->ticket; }

uint32_t Client::round() const { return connection_->round; }

const std::vector<uint32_t>& Client::machine_of_rank() const {
  return connection_->machine_of_rank;
}

Credentials Client::credentials_of(uint32_t rank) const {
  return {ticket().secret, formatted("generation {} round {} rank {}", ticket().generation,
                                     connection_->round, rank)};
}

Machine Client::locate(uint32_t rank) {
  return wire::decode<Machine>(connection_->ask(Locate{.rank = rank}).value_or(""));
}

void Client::put(std::string_view key, std::string_view value) {
  connection_->ask(Put{.key = std::string(key), .value = std::string(value)});
}

std::string Client::get(uint32_t owner, std::string_view key) {
  if (auto value = connection_->ask(Get{.owner = owner, .key = std::string(key)})) return *value;
  throw Aborted("{}", blame(owner, "start-up"));
}

std::string Client::blame(uint32_t culprit, std::string_view activity) {
  connection_->send(Blame{culprit, std::string(activity)});
  return connection_->await_abort().value_or(formatted("rank {} failed in {}", culprit, activity));
}

std::string Client::report_stall(uint32_t culprit, std::string_view detail) {
  connection_->send(Stall{culprit, std::string(detail)});
  return connection_->await_abort().value_or(formatted("the job stalled {}", detail));
}

std::string Client::abandon(std::string_view reason) {
  connection_->await_receipt(connection_->post(Abandon{.reason = std::string(reason)}));
  return connection_->await_abort().value_or(formatted("the job was abandoned: {}", reason));
}

bool Client::resize_pending() const { return connection_->resize_pending; }

void Client::report_commit(uint64_t commit) { connection_->report_commit(commit); }

void Client::watch_group(uint32_t group, const std::vector<uint32_t>& ranks) {
  connection_->send(WatchGroup{group, connection_->abridge(ranks)});
}

std::optional<Client::Answers> Client::survey(const std::vector<uint32_t>& ranks,
                                              std::string question,
                                              std::chrono::milliseconds patience) {
  const uint32_t id = connection_->post(
      Survey{.ranks = connection_->abridge(ranks), .question = std::move(question)});
  if (!connection_->is_settled_within(id, patience)) connection_->send(CloseSurvey{});
  if (!connection_->is_settled_within(id, kServerPatience)) return Answers{};
  const auto answers = connection_->await_reply(id);
  if (!answers) return std::nullopt;
  return wire::decode<Answers>(*answers);
}

void Client::answer_with(Respondent respondent) { connection_->answer_with(std::move(respondent)); }

}  // namespace ringrun::rendezvous
