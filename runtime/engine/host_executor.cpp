#include "runtime/engine/host_executor.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "runtime/bytes.hpp"
#include "runtime/collectives/extent.hpp"
#include "runtime/reduce/types.hpp"
#include "runtime/transport/shared_heap.hpp"

namespace ringrun::engine {
namespace {

using runtime::copy;
using runtime::kKiB;
using runtime::kMiB;
using runtime::SharedHeap;
using trace::Stage;
using Transfers = std::span<const Transfer>;

// Between hosts, each message costs round trips that only size makes up for.
constexpr size_t kCapacityOnOneHost = 256 * kKiB;
constexpr size_t kCapacityAcrossHosts = 2 * kMiB;
// A tensor that fills more than this share of the buffer is not packed.
constexpr size_t kLeastTensorsPerBuffer = 8;
// Below this mean size, packing costs less than reducing each tensor by itself.
constexpr size_t kSmallestMeanSegment = kKiB;
constexpr size_t kMostZeros = 4 * kMiB;

std::shared_ptr<std::byte[]> allocate_buffers(size_t size) {
  SharedHeap& heap = SharedHeap::of_process();
  if (heap.is_inherited()) return std::make_unique_for_overwrite<std::byte[]>(size);
  return {static_cast<std::byte*>(heap.allocate(size)),
          [&heap](std::byte* buffer) { heap.release(buffer); }};
}

// A packed allgather or reducescatter holds member 0's part of every tensor, then member 1's, and
// so on. Calls `visit(transfer, offset in the tensor, offset in the buffer, size)` for each, in
// bytes.
template <class Visit>
void for_each_part(Transfers transfers, size_t width, Visit visit) {
  std::vector<size_t> offsets(transfers.size());
  size_t packed = 0;
  for (size_t member = 0; member < transfers.front().counts.size(); ++member) {
    for (size_t index = 0; index < transfers.size(); ++index) {
      const size_t size = transfers[index].counts[member] * width;
      visit(transfers[index], offsets[index], packed, size);
      offsets[index] += size;
      packed += size;
    }
  }
}

void pack(const Batch& batch, Transfers transfers, std::byte* buffer) {
  const size_t width = runtime::size_of(batch.dtype);
  if (batch.collective == RINGRUN_REDUCESCATTER) {
    return for_each_part(transfers, width, [&](auto& each, size_t from, size_t to, size_t size) {
      copy({each.in + from, size}, buffer + to);
    });
  }
  for (const Transfer& each : transfers) {
    const size_t size = each.count * width;
    if (each.in == nullptr) {
      std::fill_n(buffer, size, std::byte{0});
    } else {
      copy({each.in, size}, buffer);
    }
    buffer += size;
  }
}

void unpack(const Batch& batch, Transfers transfers, const std::byte* buffer, uint32_t me) {
  const size_t width = runtime::size_of(batch.dtype);
  if (batch.collective == RINGRUN_ALLGATHER) {
    return for_each_part(transfers, width, [&](auto& each, size_t to, size_t from, size_t size) {
      copy({buffer + from, size}, each.out + to);
    });
  }
  for (const Transfer& each : transfers) {
    const size_t size = (each.counts.empty() ? each.count : each.counts[me]) * width;
    if (each.out != nullptr) copy({buffer, size}, each.out);
    buffer += size;
  }
}

}  // namespace

HostExecutor::HostExecutor(runtime::Communicator& peers)
    : peers_(peers),
      capacity_(peers.group().spans_hosts() ? kCapacityAcrossHosts : kCapacityOnOneHost) {}

void HostExecutor::run(const Batch& batch) {
  const size_t room = capacity_ / runtime::size_of(batch.dtype);
  const auto is_large = [&](const Transfer& each) {
    return extent_of(each) > room / kLeastTensorsPerBuffer;
  };
  // Small tensors often alternate with large ones, as biases do with weights.
  Transfers small = batch.transfers;
  std::vector<Transfer> sifted;
  if (std::any_of(small.begin(), small.end(), is_large)) {
    for (const Transfer& each : batch.transfers) {
      is_large(each) ? run_alone(batch, each) : sifted.push_back(each);
    }
    small = sifted;
  }
  if (suits_segments(batch, small)) return run_as_segments(batch, small);
  while (!small.empty()) {
    size_t taken = 0;
    for (size_t used = 0; taken < small.size(); ++taken) {
      used += extent_of(small[taken]);
      if (used > room) break;
    }
    taken == 1 ? run_alone(batch, small.front()) : run_packed(batch, small.first(taken));
    small = small.subspan(taken);
  }
}

void HostExecutor::run_alone(const Batch& batch, const Transfer& transfer) {
  const size_t size = transfer.count * runtime::size_of(batch.dtype);
  if (transfer.beside_joined && size > kMostZeros && batch.op != RINGRUN_ADASUM) {
    return run_in_slices(batch, transfer);
  }
  trace::Focus focus(Transfers(&transfer, 1), runtime::size_of(batch.dtype));
  Transfer whole = transfer;
  std::vector<std::byte> zeros;
  if (batch.collective == RINGRUN_BROADCAST) {
    if (peers_.rank() == batch.root && whole.in != whole.out) {
      focus.enter(Stage::kCopyIn);
      copy({whole.in, size}, whole.out);
    }
  } else if (whole.in == nullptr && size > 0) {
    zeros.resize(size);
    whole.in = whole.out = zeros.data();
  }
  focus.communicate();
  communicate(batch, whole, {&whole.count, 1});
}

// Bounds the zeros that a rank which has joined must allocate.
void HostExecutor::run_in_slices(const Batch& batch, const Transfer& transfer) {
  const size_t width = runtime::size_of(batch.dtype);
  const runtime::Extent whole{0, transfer.count * width};
  for (size_t index = 0; index < whole.chunk_count(kMostZeros); ++index) {
    const auto [offset, size] = whole.chunk(index, kMostZeros);
    Transfer slice{.count = size / width};
    if (transfer.in != nullptr) slice = {transfer.in + offset, transfer.out + offset, slice.count};
    slice.span = transfer.span;
    run_alone(batch, slice);
  }
}

bool HostExecutor::suits_segments(const Batch& batch, Transfers transfers) const {
  if (batch.collective != RINGRUN_ALLREDUCE || transfers.size() < 2 ||
      !peers_.can_reduce_segments(batch.dtype, batch.op)) {
    return false;
  }
  size_t count = 0;
  for (const Transfer& each : transfers) {
    if (each.beside_joined) return false;
    count += each.count;
  }
  return count * runtime::size_of(batch.dtype) >= transfers.size() * kSmallestMeanSegment;
}

void HostExecutor::run_as_segments(const Batch& batch, Transfers transfers) {
  const size_t width = runtime::size_of(batch.dtype);
  segments_.clear();
  size_t end = 0;
  for (const Transfer& each : transfers) {
    if (each.count > 0) segments_.push_back({each.in, each.out, end += each.count * width});
  }
  trace::Focus focus(transfers, width);
  focus.communicate();
  peers_.allreduce(segments_, batch.dtype, batch.op, {batch.factors.pre, batch.factors.post});
}

void HostExecutor::run_packed(const Batch& batch, Transfers transfers) {
  if (!buffers_) buffers_ = allocate_buffers(2 * capacity_);
  std::vector<size_t> counts(transfers.front().counts.size());
  std::vector<size_t> parts;
  Transfer whole{.in = buffers_.get(), .out = buffers_.get(), .counts = counts};
  if (!counts.empty()) whole.out += capacity_;
  for (const Transfer& each : transfers) {
    whole.count += each.count;
    for (size_t member = 0; member < counts.size(); ++member) counts[member] += each.counts[member];
    if (batch.op == RINGRUN_ADASUM) parts.push_back(each.count);
  }
  trace::Focus focus(transfers, runtime::size_of(batch.dtype));
  if (batch.collective != RINGRUN_BROADCAST || peers_.rank() == batch.root) {
    focus.enter(Stage::kCopyIn);
    pack(batch, transfers, buffers_.get());
  }
  focus.communicate();
  communicate(batch, whole, parts);
  focus.enter(Stage::kCopyOut);
  unpack(batch, transfers, whole.out, peers_.rank());
}

void HostExecutor::communicate(const Batch& batch, const Transfer& whole,
                               std::span<const size_t> parts) {
  const runtime::Scaling scaling{batch.factors.pre, batch.factors.post};
  const ringrun_dtype dtype = batch.dtype;
  switch (batch.collective) {
    case RINGRUN_ALLREDUCE:
      if (batch.op == RINGRUN_ADASUM)
        return peers_.adasum(whole.in, whole.out, parts, dtype, scaling);
      return peers_.allreduce(whole.in, whole.out, whole.count, dtype, batch.op, scaling);
    case RINGRUN_BROADCAST:
      return peers_.broadcast(whole.out, whole.count, dtype, static_cast<int>(batch.root));
    case RINGRUN_ALLGATHER:
      return peers_.allgather(whole.in, whole.out, whole.counts, dtype);
    case RINGRUN_REDUCESCATTER:
      return peers_.reducescatter(whole.in, whole.out, whole.counts, dtype, batch.op, scaling);
    case RINGRUN_ALLTOALL:
      return peers_.alltoall(whole.in, whole.counts, whole.out, whole.receive_counts, dtype);
    case RINGRUN_BARRIER:
      return;
  }
}

}  // namespace ringrun::engine
