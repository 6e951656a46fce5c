#include "runtime/gpu/backend.hpp"

#include <array>
#include <functional>
#include <numeric>
#include <vector>

namespace ringrun::gpu {
namespace {

using engine::Transfer;
using runtime::Signature;

Transfer between(const void* in, void* out, size_t count, runtime::Counts counts = {},
                 runtime::Counts receive_counts = {}) {
  return {static_cast<const std::byte*>(in), static_cast<std::byte*>(out), count, counts,
          receive_counts};
}

size_t total(runtime::Counts counts) { return std::reduce(counts.begin(), counts.end()); }

}  // namespace

size_t output_count(ringrun_collective collective, const Transfer& transfer, uint32_t me) {
  if (collective == RINGRUN_ALLGATHER) return total(transfer.counts);
  if (collective == RINGRUN_REDUCESCATTER) return transfer.counts[me];
  return collective == RINGRUN_ALLTOALL ? total(transfer.receive_counts) : transfer.count;
}

Backend::~Backend() { spoilt_by_ ? departure_.set_exception(spoilt_by_) : departure_.set_value(); }

template <class Check>
void Backend::call(engine::Batch batch, Transfer transfer, ringrun_stream stream, Check check) {
  std::unique_ptr<engine::Attachment> attachment;
  peers_.agree(peers_.validate([&] {
    Signature signature = check();
    signature.memory = runtime::Memory::kDevice;
    const size_t out_count = output_count(batch.collective, transfer, peers_.rank());
    const std::array operands{Operand{"the input", transfer.in, transfer.count, batch.dtype},
                              Operand{"the output", transfer.out, out_count, batch.dtype}};
    attachment = attach({.collective = batch.collective, .stream = stream}, operands);
    trace::Focus::describe_call(trace::kind_of(batch.collective, batch.op), batch.dtype,
                                {&transfer.count, 1}, /*gpu=*/true);
    return signature;
  }));
  transfer.attachment = attachment.get();
  batch.transfers = {&transfer, 1};
  run(batch);
  deliver(*attachment);
}

void Backend::allreduce(const void* in, void* out, size_t count, ringrun_dtype dtype, ringrun_op op,
                        Scaling scaling, ringrun_stream stream) {
  call({RINGRUN_ALLREDUCE, dtype, op, {scaling.pre, scaling.post}}, between(in, out, count), stream,
       [&] {
         return op == RINGRUN_ADASUM
                    ? runtime::adasum_signature(in, out, {&count, 1}, dtype, scaling)
                    : runtime::allreduce_signature(in, out, count, dtype, op, scaling);
       });
}

void Backend::broadcast(void* buffer, size_t count, ringrun_dtype dtype, int root,
                        ringrun_stream stream) {
  call({.collective = RINGRUN_BROADCAST, .dtype = dtype, .root = static_cast<uint32_t>(root)},
       between(buffer, buffer, count), stream,
       [&] { return runtime::broadcast_signature(buffer, count, dtype, root, peers_.size()); });
}

void Backend::allgather(const void* in, void* out, Counts counts, ringrun_dtype dtype,
                        ringrun_stream stream) {
  const size_t own = peers_.rank() < counts.size() ? counts[peers_.rank()] : 0;
  call({RINGRUN_ALLGATHER, dtype}, between(in, out, own, counts), stream,
       [&] { return runtime::allgather_signature(in, out, counts, dtype, peers_.group().all); });
}

void Backend::reducescatter(const void* in, void* out, Counts counts, ringrun_dtype dtype,
                            ringrun_op op, Scaling scaling, ringrun_stream stream) {
  call({RINGRUN_REDUCESCATTER, dtype, op, {scaling.pre, scaling.post}},
       between(in, out, total(counts), counts), stream, [&] {
         return runtime::reducescatter_signature(in, out, counts, dtype, op, scaling,
                                                 peers_.group().all);
       });
}

void Backend::alltoall(const void* in, Counts send_counts, void* out, Counts receive_counts,
                       ringrun_dtype dtype, ringrun_stream stream) {
  call({RINGRUN_ALLTOALL, dtype}, between(in, out, total(send_counts), send_counts, receive_counts),
       stream, [&] {
         return runtime::alltoall_signature(in, send_counts, out, receive_counts, dtype,
                                            peers_.group().all);
       });
}

std::unique_ptr<engine::Attachment> Backend::admit(const ringrun_request& request) {
  std::vector<Operand> operands;
  for (const ringrun_tensor& tensor : std::span(request.tensors, request.tensor_count)) {
    const size_t count =
        std::reduce(tensor.shape, tensor.shape + tensor.dimensions, size_t{1}, std::multiplies{});
    size_t out_count = count;
    if (request.collective == RINGRUN_REDUCESCATTER && count > 0) {
      const size_t rows = tensor.shape[0];
      out_count = count / rows * ((rows + peers_.size() - 1 - peers_.rank()) / peers_.size());
    }
    if (tensor.in != nullptr) operands.push_back({"the input", tensor.in, count, tensor.dtype});
    if (tensor.out != nullptr)
      operands.push_back({"the output", tensor.out, out_count, tensor.dtype});
  }
  return attach(request, operands);
}

}  // namespace ringrun::gpu
