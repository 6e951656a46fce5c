#include "runtime/engine/rounds.hpp"

#include "common/interrupt.hpp"

namespace ringrun::engine {

using runtime::Communicator;
using runtime::Failure;

Rounds::Rounds(Communicator& peers, Executor& device, size_t fusion_threshold)
    : peers_(peers),
      host_(peers),
      dispatcher_(host_, device),
      fusion_threshold_(fusion_threshold) {}

void Rounds::add(std::span<Operation* const> operations) {
  for (Operation* operation : operations) {
    if (operation->kind == Operation::Kind::kJoin) {
      join_ = operation;
    } else {
      open_.push_back(operation);
    }
  }
}

std::vector<Operation*> Rounds::run() {
  if (std::exchange(stuck_, false)) {
    doorbell_->ring();
  } else if (open_.size() == 1 && join_ == nullptr && try_without_vote(*open_.front())) {
    return std::exchange(open_, {});
  }

  Match match = meet();
  if (match.all_joined) {
    last_to_join_ = latest_rank(peers_, Clock::now() - joined_at_);
    return {std::exchange(join_, nullptr)};
  }
  if (!std::exchange(threshold_agreed_, true)) {
    peers_.allreduce(&fusion_threshold_, &fusion_threshold_, 1, RINGRUN_UINT64, RINGRUN_MIN);
  }
  dispatcher_.run(match.ready, fusion_threshold_);
  if (match.stuck && !doorbell_) doorbell_.emplace(*peers_.job(), peers_.group());
  stuck_ = match.stuck;

  std::erase_if(match.ready, [](auto* each) { return each->kind == Operation::Kind::kStandIn; });
  for (Operation* operation : match.ready) operation->ended = true;
  std::erase_if(open_, [](const Operation* each) { return each->ended; });
  return std::move(match.ready);
}

// A caller that waits for one tensor most likely does so on every rank. The collective's own
// signature then stands in for the vote.
bool Rounds::try_without_vote(Operation& operation) {
  if (!std::exchange(operation.hurried, false) || operation.tensors.size() != 1 ||
      operation.recipe.ragged() || operation.recipe.memory != RINGRUN_HOST) {
    return false;
  }
  const Communicator::Purpose purpose(peers_, mixed(operation.key, operation.form),
                                      [&] { return operation.label(); });
  count_turn();
  dispatcher_.run(open_, 0);
  return std::exchange(operation.failure, nullptr) == nullptr;
}

Match Rounds::meet() {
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
