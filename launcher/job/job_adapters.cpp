// The part of Job that answers the agents' adapters, and sees to it that MPI ranks do not wait for
// ever for one that has left.
#include "common/error.hpp"
#include "common/phrases.hpp"
#include "launcher/job/job.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;

// A program may leave out MPI_Finalize, if all of its ranks end together.
constexpr Duration kWaitAfterDesertion = 5s;
constexpr Duration kFenceNoticeTime = 60s;
constexpr std::string_view kNoMpiAdvice =
    "If the ranks are not meant to be one MPI job, add --no-mpi";

}  // namespace

void Job::handle(HostIndex host, const StoreRequest& request) {
  note_use_of_adapter();
  effects_.send(host, store_.serve(request));
}

void Job::handle(HostIndex host, const Fence& fence) {
  note_use_of_adapter();
  check_ownership(host, fence.rank);
  const std::vector<Fenced> parts = store_.enter(fence);
  for (const Fenced& part : parts) broadcast(part);
  if (!parts.empty()) {
    alarms_.erase(Alarm::kFence);
  } else if (store_.waiting() == 1) {
    set_alarm(Alarm::kFence, kFenceNoticeTime);
    for (const RankRecord& rank : outcome_.ranks) {
      if (rank.exit) check_for_desertion(*rank.exit);
    }
  }
}

void Job::handle(HostIndex host, const Aborted& aborted) {
  note_use_of_adapter();
  check_ownership(host, aborted.rank);
  fail_for(aborted.rank, aborted.status, aborted.deed);
}

void Job::check_for_desertion(const Exited& exit) {
  if (exit.termination.shell_status() != 0) return;  // The verdict sees to that.
  if (store_.waiting() > 0 && !store_.is_waiting(exit.rank)) {
    fail_for(exit.rank, 1,
             formatted("exited with status 0 while others wait for it in MPI. {}", kNoMpiAdvice));
  } else if (exit.skipped_mpi_finalize && !deserter_) {
    deserter_ = exit.rank;
    verdict_->on_blame(exit.rank, effects_.now());
    set_alarm(Alarm::kDesertion, kWaitAfterDesertion);
  }
}

void Job::end_for_desertion() {
  if (!deserter_ || exited_ranks_ == outcome_.ranks.size()) return;
  fail_for(*deserter_, 1, "exited with status 0 but without MPI_Finalize, while others still ran");
}

void Job::report_open_fence() {
  if (outcome_.cause) return;
  std::vector<std::string> absent;
  for (uint32_t rank = 0; rank < outcome_.ranks.size(); ++rank) {
    if (!store_.is_waiting(rank)) absent.push_back(std::to_string(rank));
  }
  effects_.notice(formatted("MPI has waited {} for rank {} to call MPI_Init or MPI_Finalize. {}",
                            in_seconds(kFenceNoticeTime), abridged(absent), kNoMpiAdvice));
}

void Job::fail_for(uint32_t rank, int status, const std::string& deed) {
  const HostIndex host = outcome_.ranks[rank].host;
  fail({Cause::Kind::kRank, status,
        formatted("rank {} on {} {}", rank, plan_.hosts[host].name, deed), host, rank});
}

}  // namespace ringrun::launcher
