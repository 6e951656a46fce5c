#include "runtime/communicator.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/collectives/adasum.hpp"
#include "runtime/collectives/collectives.hpp"
#include "runtime/collectives/integer_average.hpp"
#include "runtime/mismatch.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::runtime {
namespace {

using trace::Focus;
using trace::Kind;

std::vector<uint32_t> all_ranks(const Job& job) {
  std::vector<uint32_t> ranks(job.machine_of_rank().size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

const std::byte* as_bytes(const void* buffer) { return static_cast<const std::byte*>(buffer); }
std::byte* as_bytes(void* buffer) { return static_cast<std::byte*>(buffer); }

// Every member's `own`, in a call that all ranks are known to make.
template <class T>
std::vector<T> gather_each(Collectives& all, const T& own, uint32_t members) {
  std::vector<T> values(members);
  const std::vector<size_t> sizes(members, sizeof(T));
  require_in_step(all.allgather(internal_call(Collective::kAllgather, members * sizeof(T)),
                                as_bytes(&own), as_bytes(values.data()), sizes));
  return values;
}

}  // namespace

Communicator::Communicator(const std::optional<rendezvous::Ticket>& ticket)
    : job_(std::make_shared<Job>(ticket)),
      group_(0, all_ranks(*job_), job_->rank(), job_->machine_of_rank()) {}

Communicator::Communicator(std::shared_ptr<Job> job, uint32_t id, std::vector<uint32_t> ranks)
    : job_(std::move(job)), group_(id, std::move(ranks), job_->rank(), job_->machine_of_rank()) {}

Communicator::~Communicator() = default;

template <class Steps>
void Communicator::run(const Signature& signature, Steps steps, const Splits* splits) {
  if (job_->inherited_by_fork()) {
    throw InvalidArgument("a forked child cannot use its parent's communicator");
  }
  job_->monitor().throw_if_aborted();
  std::string mismatch;
  try {
    if (!collectives_) collectives_ = std::make_unique<Collectives>(*job_, group_);
    if (steps(*collectives_)) {
      return track_.ledger().count_call(signature, splits != nullptr ? splits->send : Counts());
    }
    const trace::Ledger::Overhead overhead(track_.ledger());
    mismatch = explain_mismatch(signature, splits);
  } catch (const PeerLost& lost) {
    job_->abort(lost.rank(), activity(signature, lost.what()));
  } catch (const rendezvous::Aborted& aborted) {
    job_->monitor().record_abort(aborted.what());
  } catch (const std::exception& error) {
    // This rank stopped halfway, so the others must not wait for it.
    if (size() > 1) job_->abort(job_->rank(), activity(signature, error.what()));
    throw;
  }
  if (mismatch.empty()) job_->monitor().throw_if_aborted();
  throw Mismatch("{}", mismatch);
}

void Communicator::allreduce(const void* in, void* out, size_t count, ringrun_dtype dtype,
                             ringrun_op op, Scaling scaling) {
  if (op == RINGRUN_ADASUM) return adasum(in, out, {&count, 1}, dtype, scaling);
  const Signature call =
      validate([&] { return allreduce_signature(in, out, count, dtype, op, scaling); });
  Focus::describe_call(Kind::kAllreduce, dtype, {&count, 1});
  run(call, [&](Collectives& all) {
    if (is_integer_average(dtype, op)) {
      return run_integer_average(all, call, as_bytes(in), count, as_bytes(out), {0, count},
                                 scaling);
    }
    return all.allreduce(call, as_bytes(in), as_bytes(out), scaling);
  });
}

bool Communicator::can_reduce_segments(ringrun_dtype dtype, ringrun_op op) const {
  return size() > 1 && !group_.spans_hosts() && op != RINGRUN_ADASUM &&
         !is_integer_average(dtype, op);
}

void Communicator::allreduce(Segments segments, ringrun_dtype dtype, ringrun_op op,
                             Scaling scaling) {
  const size_t count = segments.back().end / size_of(dtype);
  const Signature call = validate([&] {
    return allreduce_signature(segments.data(), segments.data(), count, dtype, op, scaling);
  });
  run(call, [&](Collectives& all) { return all.allreduce_on_one_host(call, segments, scaling); });
}

void Communicator::adasum(const void* in, void* out, Counts tensor_counts, ringrun_dtype dtype,
                          Scaling scaling) {
  const Signature call =
      validate([&] { return adasum_signature(in, out, tensor_counts, dtype, scaling); });
  Focus::describe_call(Kind::kAdasum, dtype, tensor_counts);
  run(call, [&](Collectives& all) {
    return run_adasum(all, call, as_bytes(in), as_bytes(out), tensor_counts, scaling);
  });
}

void Communicator::allgather(const void* in, void* out, Counts counts, ringrun_dtype dtype) {
  const Signature call =
      validate([&] { return allgather_signature(in, out, counts, dtype, group_.all); });
  Focus::describe_call(Kind::kAllgather, dtype, counts.subspan(rank(), 1));
  run(call,
      [&](Collectives& all) { return all.allgather(call, as_bytes(in), as_bytes(out), counts); });
}

void Communicator::reducescatter(const void* in, void* out, Counts counts, ringrun_dtype dtype,
                                 ringrun_op op, Scaling scaling) {
  const Signature call = validate(
      [&] { return reducescatter_signature(in, out, counts, dtype, op, scaling, group_.all); });
  Focus::describe_call(Kind::kReducescatter, dtype, counts);
  run(call, [&](Collectives& all) {
    if (is_integer_average(dtype, op)) {
      const Extent own{std::accumulate(counts.begin(), counts.begin() + rank(), size_t{0}),
                       counts[rank()]};
      const size_t count = std::accumulate(counts.begin(), counts.end(), size_t{0});
      return run_integer_average(all, call, as_bytes(in), count, as_bytes(out), own, scaling);
    }
    return all.reducescatter(call, as_bytes(in), as_bytes(out), counts, scaling);
  });
}

void Communicator::alltoall(const void* in, Counts send_counts, void* out, Counts receive_counts,
                            ringrun_dtype dtype) {
  const Signature call = validate(
      [&] { return alltoall_signature(in, send_counts, out, receive_counts, dtype, group_.all); });
  Focus::describe_call(Kind::kAlltoall, dtype, send_counts);
  const Splits splits{send_counts, receive_counts};
  const auto steps = [&](Collectives& all) {
    return all.alltoall(call, as_bytes(in), send_counts, as_bytes(out), receive_counts);
  };
  run(call, steps, &splits);
}

void Communicator::broadcast(void* buffer, size_t count, ringrun_dtype dtype, int root) {
  const Signature call =
      validate([&] { return broadcast_signature(buffer, count, dtype, root, size()); });
  Focus::describe_call(Kind::kBroadcast, dtype, {&count, 1});
  run(call, [&](Collectives& all) { return all.broadcast(call, as_bytes(buffer)); });
}

void Communicator::agree(const Signature& signature) {
  run(signature, [&](Collectives& all) { return all.agree(signature); });
}

std::vector<std::string> Communicator::allgather(std::string_view own) {
  std::string gathered(size() * own.size(), '\0');
  allgather(own.data(), gathered.data(), std::vector<size_t>(size(), own.size()), RINGRUN_UINT8);
  std::vector<std::string> by_rank(size());
  for (size_t rank = 0; rank < size(); ++rank) {
    by_rank[rank] = gathered.substr(rank * own.size(), own.size());
  }
  return by_rank;
}

std::string Communicator::activity(const Signature& signature, std::string_view detail) const {
  const std::string name(purpose_ != nullptr ? (*purpose_)() : name_of(signature.collective));
  return detail.empty() ? name : formatted("{} ({})", name, detail);
}

void Communicator::take_refused_turn() {
  try {
    agree({.collective = Collective::kRefused});
  } catch (const Mismatch&) {  // NOLINT(bugprone-empty-catch): the refusal says more.
  }
}

// Every rank has just seen the same disagreement, so this call is one that they agree on.
std::string Communicator::explain_mismatch(const Signature& own, const Splits* splits) {
  const std::vector<Signature> calls = gather_each(*collectives_, own, size());
  const auto fits = [&](Signature call) { return merge(call, own); };
  if (splits != nullptr && std::all_of(calls.begin(), calls.end(), fits)) {
    return explain_splits(*splits);
  }
  return describe_mismatch(calls, group_.all.ranks);
}

std::string Communicator::explain_splits(const Splits& splits) {
  struct Pair {
    size_t from, to, sent, expected;
  };
  const std::vector<size_t> each(size(), sizeof(size_t));
  std::vector<size_t> sent(size());
  require_in_step(collectives_->alltoall(internal_call(Collective::kAlltoall, sizeof(size_t)),
                                         as_bytes(splits.send.data()), each, as_bytes(sent.data()),
                                         each));
  size_t from = 0;
  while (from + 1 < size() && sent[from] == splits.receive[from]) ++from;
  const std::vector<Pair> pairs =
      gather_each(*collectives_, Pair{from, rank(), sent[from], splits.receive[from]}, size());
  const auto wrong = std::find_if(pairs.begin(), pairs.end() - 1,
                                  [](const Pair& pair) { return pair.sent != pair.expected; });
  return formatted("alltoall: rank {} sends {} elements to rank {}, which expects {}", wrong->from,
                   wrong->sent, wrong->to, wrong->expected);
}

}  // namespace ringrun::runtime
