#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/engine/executor.hpp"
#include "runtime/gpu/nccl_communicator.hpp"
#include "runtime/gpu/staging.hpp"
#include "runtime/gpu/workspace.hpp"
#include "runtime/group.hpp"

namespace ringrun::gpu {

// Puts the kernels of one batch on the workspace's stream.
//
// A lone or large tensor goes to NCCL where it lies, if it can. The others are staged: one kernel
// packs them into the scratch buffer, NCCL works on that, and one kernel unpacks them.
class Collectives {
 public:
  // `present` lists the members that have data. The others have joined, and add zeros.
  Collectives(const Workspace& workspace, NcclCommunicator& nccl, const runtime::Team& team,
              const engine::Batch& batch, std::span<const uint32_t> present);

  void run();

 private:
  using Message = NcclCommunicator::Message;

  void allreduce();
  void broadcast(std::span<const Run> runs, uint32_t root);
  void allgather();
  void reducescatter();
  void alltoall(const engine::Transfer& transfer);

  // In adasum.cpp.
  void adasum();
  void combine_pair(const Slot& tensors, uint32_t keeper, uint32_t giver);

  // Whether a tensor of this many bytes should skip the scratch buffer.
  bool travels_alone(size_t bytes) const;
  // `exchange` gets the width of a slot, in elements.
  void stage(std::span<const Slot> slots, const Plan& plan, bool with_zeros,
             const std::function<void(size_t)>& exchange);
  std::span<std::byte> scratch() const { return {workspace_.scratch(), Workspace::kScratchBytes}; }

  const Workspace& workspace_;
  NcclCommunicator& nccl_;
  uint32_t me_;
  uint32_t members_;
  const engine::Batch& batch_;
  std::span<const uint32_t> present_;
  size_t element_size_;
  Plan reduction_;
};

}  // namespace ringrun::gpu
