#include "runtime/engine/rounds.hpp"

#include <algorithm>

#include "common/interrupt.hpp"
#include "runtime/engine/spans.hpp"

namespace ringrun::engine {
namespace {

using runtime::Communicator;
using runtime::Failure;

// A wrong guess costs as much as several votes.
constexpr uint64_t kRoundsUntilSteady = 8;

// Whether all that ranks must agree on shows in the openings of its collectives.
bool needs_no_negotiation(const Operation* operation) {
  return operation->call == nullptr && !operation->tensors.empty() && !operation->recipe.ragged() &&
         operation->recipe.memory == RINGRUN_HOST;
}

}  // namespace

Rounds::Rounds(Communicator& peers, Executor& device, size_t fusion_threshold)
    : peers_(peers),
      host_(peers),
      dispatcher_(host_, device),
      fusion_threshold_(fusion_threshold) {}

void Rounds::add(std::span<Operation* const> operations) {
  mark_waiting(peers_.track(), operations);
  for (Operation* operation : operations) {
    if (operation->kind == Operation::Kind::kJoin) {
      join_ = operation;
    } else {
      open_.push_back(operation);
    }
  }
}

std::vector<Operation*> Rounds::run() {
  trace::Track& track = peers_.track();
  if (track.recorder().marks_cycles()) track.recorder().mark_cycle();
  if (std::exchange(stuck_, false)) {
    doorbell_->ring();
  } else if (expects_agreement() && try_without_vote()) {
    number(track, open_);
    return std::exchange(open_, {});
  }

  Match match = meet();
  rounds_in_agreement_ = match.unanimous ? rounds_in_agreement_ + 1 : 0;
  if (match.all_joined) {
    last_to_join_ = latest_rank(peers_, Clock::now() - joined_at_);
    mark_met(track, {&join_, 1});
    return {std::exchange(join_, nullptr)};
  }
  if (!std::exchange(threshold_agreed_, true)) {
    const trace::Ledger::Overhead overhead(track.ledger());
    peers_.allreduce(&fusion_threshold_, &fusion_threshold_, 1, RINGRUN_UINT64, RINGRUN_MIN);
  }
  mark_met(track, match.ready);
  dispatcher_.run(match.ready, fusion_threshold_);
  if (match.stuck && !doorbell_) doorbell_.emplace(*peers_.job(), peers_.group());
  stuck_ = match.stuck;

  std::erase_if(match.ready, [](auto* each) { return each->kind == Operation::Kind::kStandIn; });
  for (Operation* operation : match.ready) operation->ended = true;
  std::erase_if(open_, [](const Operation* each) { return each->ended; });
  return std::move(match.ready);
}

// It does in a steady loop, and if a caller waits for one tensor, as most likely on every rank.
bool Rounds::expects_agreement() const {
  if (join_ != nullptr || open_.empty()) return false;
  const bool hurried = open_.size() == 1 && open_[0]->hurried && open_[0]->tensors.size() == 1;
  return (hurried || rounds_in_agreement_ >= kRoundsUntilSteady) &&
         std::all_of(open_.begin(), open_.end(), needs_no_negotiation);
}

// The signature of the first collective stands in for the vote.
bool Rounds::try_without_vote() {
  const Communicator::Purpose purpose(peers_, digest_of(open_), [&] { return open_[0]->label(); });
  count_turn();
  const trace::Focus focus(trace::Focus::Meeting{}, open_);
  if (dispatcher_.try_to_run(open_, fusion_threshold_)) return true;
  open_[0]->hurried = false;
  rounds_in_agreement_ = 0;
  return false;
}

Match Rounds::meet() {
  ++votes_;
  while (true) {
    try {
      count_turn();
      return match(peers_, open_, join_ != nullptr);
    } catch (const runtime::Mismatch&) {
      // Another rank tried a call without a vote. It has seen the mismatch too, and will now vote.
    }
  }
}

Failure Rounds::give_up() {
  const std::string what = open_.empty() ? "join" : open_.front()->label();
  open_.clear();
  join_ = nullptr;
  stuck_ = false;
  runtime::Job& job = *peers_.job();
  try {
    throw;
  } catch (const runtime::PeerLost& lost) {
    job.abort(lost.rank(), what);
  } catch (const rendezvous::Aborted& aborted) {
    job.monitor().record_abort(aborted.what());
  } catch (const Interrupted&) {
    job.interrupt(what);
  } catch (const std::exception& error) {
    job.abort(job.rank(), formatted("{} ({})", what, error.what()));
    return {RINGRUN_FAILED, error.what()};
  }
  return {RINGRUN_ABORTED, job.monitor().abort_reason()};
}

}  // namespace ringrun::engine
