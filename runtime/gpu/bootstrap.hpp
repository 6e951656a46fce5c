#pragma once

#include <chrono>
#include <cstdint>

#include "runtime/communicator.hpp"
#include "runtime/gpu/device.hpp"
#include "runtime/gpu/nccl.hpp"

// What the ranks settle before NCCL starts.
namespace ringrun::gpu {

enum class Placement : uint8_t { kOwnGpus, kSharedGpus };

// Collective. Throws the same error on every rank if their NCCL versions differ, or if some have
// chosen one GPU without --share-gpu. The communicator survives both.
Placement check_placement(runtime::Communicator& peers, const Device& device);

// These edit the process's environment, which is the only place where NCCL takes their settings.
// The first changes nothing a second time.
void configure_nccl(const runtime::Job& job);
void share_gpu_through_nccl(const runtime::Job& job);

// Collective. The first rank makes a new ID, and the rendezvous relays it.
ncclUniqueId share_unique_id(runtime::Communicator& peers);

// How long NCCL may take to connect the ranks. Throws Error if the setting is malformed.
std::chrono::seconds start_timeout();
// How long finalize waits for the other ranks to confirm their GPU work. Throws Error.
std::chrono::seconds finalize_timeout();

}  // namespace ringrun::gpu
