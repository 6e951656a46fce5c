#include "runtime/gpu/collectives.hpp"

#include <algorithm>
#include <numeric>

namespace ringrun::gpu {
namespace {

using engine::Transfer;

// From here up, a launch of its own should cost a tensor less than two more copies.
constexpr size_t kLargeBytes = Workspace::kScratchBytes / 2;

bool is_even(std::span<const size_t> counts) {
  return std::ranges::equal(counts.subspan(1), counts.first(counts.size() - 1));
}

}  // namespace

Collectives::Collectives(const Workspace& workspace, NcclCommunicator& nccl,
                         const runtime::Team& team, const engine::Batch& batch,
                         std::span<const uint32_t> present)
    : workspace_(workspace),
      nccl_(nccl),
      me_(team.me),
      members_(team.size()),
      batch_(batch),
      present_(present),
      element_size_(runtime::size_of(batch.dtype)),
      reduction_(plan_reduction(batch.dtype, batch.op, members_,
                                {batch.factors.pre, batch.factors.post})) {}

void Collectives::run() {
  switch (batch_.collective) {
    case RINGRUN_ALLREDUCE:
      return batch_.op == RINGRUN_ADASUM ? adasum() : allreduce();
    case RINGRUN_BROADCAST: {
      Slot runs;
      for (const Transfer& each : batch_.transfers) runs.push_back({each.in, each.out, each.count});
      return broadcast(runs, batch_.root);
    }
    case RINGRUN_ALLGATHER:
      return allgather();
    case RINGRUN_REDUCESCATTER:
      return reducescatter();
    case RINGRUN_ALLTOALL:
      return alltoall(batch_.transfers.front());
    case RINGRUN_BARRIER:
      return;
  }
}

// A rank that has joined has no buffer but the scratch, and all ranks must make the same calls.
bool Collectives::travels_alone(size_t bytes) const {
  return present_.size() == members_ && bytes > 0 &&
         (batch_.transfers.size() == 1 || bytes >= kLargeBytes);
}

void Collectives::stage(std::span<const Slot> slots, const Plan& plan, bool with_zeros,
                        const std::function<void(size_t)>& exchange) {
  for_each_round(slots, plan, scratch(), [&](const Round& round) {
    workspace_.launch(plan.pack, round.inward(with_zeros));
    exchange(round.width);
    workspace_.launch(plan.unpack, round.outward());
  });
}

void Collectives::allreduce() {
  const Plan& plan = reduction_;
  Slot staged;
  for (const Transfer& each : batch_.transfers) {
    const Run run{each.in, each.out, each.count};
    if (plan.widens() || !travels_alone(run.count * element_size_)) {
      staged.push_back(run);
      continue;
    }
    const bool prescales = !plan.pack.is_copy();
    if (prescales) workspace_.launch(plan.pack, run);
    nccl_.allreduce(prescales ? run.out : run.in, run.out, run.count, plan.type, plan.op);
    workspace_.launch(plan.unpack, Run{run.out, run.out, run.count});
  }
  std::byte* buffer = workspace_.scratch();
  stage({&staged, 1}, plan, true, [&](size_t width) {
    nccl_.allreduce(buffer, buffer, width * plan.lanes, plan.type, plan.op);
  });
}

void Collectives::broadcast(std::span<const Run> runs, uint32_t root) {
  std::vector<Message> alone;
  Slot staged;
  for (const Run& run : runs) {
    const size_t bytes = run.count * element_size_;
    if (travels_alone(bytes)) {
      alone.push_back({me_ == root ? run.in : run.out, run.out, bytes, root});
    } else if (me_ == root) {
      staged.push_back({run.in, run.in == run.out ? nullptr : run.out, bytes});
    } else {
      staged.push_back({nullptr, run.out, bytes});
    }
  }
  nccl_.broadcast(alone);
  stage({&staged, 1}, Plan{}, false, [&](size_t width) {
    const Message whole{workspace_.scratch(), workspace_.scratch(), width, root};
    nccl_.broadcast({&whole, 1});
  });
}

// NCCL's allgather needs equal parts. A ragged tensor that travels alone takes a broadcast from
// each member instead, and staged ones are padded to the widest slot.
void Collectives::allgather() {
  std::vector<Message> ragged;
  std::vector<Slot> staged(members_);
  for (const Transfer& each : batch_.transfers) {
    const bool alone = travels_alone(extent_of(each) * element_size_);
    if (alone && is_even(each.counts)) {
      nccl_.allgather(each.in, each.out, each.counts[0] * element_size_);
      continue;
    }
    std::byte* out = each.out;
    for (uint32_t member = 0; member < members_; ++member) {
      const size_t bytes = each.counts[member] * element_size_;
      if (alone) {
        ragged.push_back({member == me_ ? each.in : out, out, bytes, member});
      } else {
        staged[member].push_back({member == me_ ? each.in : nullptr, out, bytes});
      }
      out += bytes;
    }
  }
  nccl_.broadcast(ragged);
  std::byte* buffer = workspace_.scratch();
  stage(staged, Plan{}, false,
        [&](size_t width) { nccl_.allgather(buffer + me_ * width, buffer, width); });
}

void Collectives::reducescatter() {
  const Plan& plan = reduction_;
  std::vector<Slot> staged(members_);
  for (const Transfer& each : batch_.transfers) {
    // The input is not ours to scale, and the output has no room for it.
    if (plan.pack.is_copy() && is_even(each.counts) &&
        travels_alone(extent_of(each) * element_size_)) {
      nccl_.reducescatter(each.in, each.out, each.counts[0], plan.type, plan.op);
      workspace_.launch(plan.unpack, Run{each.out, each.out, each.counts[0]});
      continue;
    }
    const std::byte* in = each.in;
    for (uint32_t member = 0; member < members_; ++member) {
      staged[member].push_back({in, member == me_ ? each.out : nullptr, each.counts[member]});
      in += each.counts[member] * element_size_;
    }
  }
  std::byte* buffer = workspace_.scratch();
  stage(staged, plan, false, [&](size_t width) {
    nccl_.reducescatter(buffer, buffer + me_ * width * plan.packed_size(), width * plan.lanes,
                        plan.type, plan.op);
  });
}

void Collectives::alltoall(const Transfer& transfer) {
  std::vector<Message> messages;
  const std::byte* in = transfer.in;
  std::byte* out = transfer.out;
  for (uint32_t member = 0; member < members_; ++member) {
    const size_t sent = transfer.counts[member] * element_size_;
    const size_t received = transfer.receive_counts[member] * element_size_;
    if (member == me_) {
      workspace_.launch({}, Run{in, out, sent});
    } else {
      messages.push_back({in, nullptr, sent, member});
      messages.push_back({nullptr, out, received, member});
    }
    in += sent;
    out += received;
  }
  nccl_.exchange(messages);
}

}  // namespace ringrun::gpu
