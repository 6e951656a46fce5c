#include "runtime/engine/dispatcher.hpp"

#include <numeric>

#include "runtime/errors.hpp"
#include "runtime/reduce/types.hpp"
#include "runtime/trace/track.hpp"

namespace ringrun::engine {
namespace {

std::vector<size_t> in_elements(std::vector<size_t> rows, size_t row_size) {
  for (size_t& each : rows) each *= row_size;
  return rows;
}

void count_parts(Tensor& tensor, const Recipe& recipe) {
  Division& division = *tensor.division;
  const std::vector<size_t>& received = division.received_rows;
  if (recipe.ragged())
    tensor.out_rows = std::accumulate(received.begin(), received.end(), size_t{0});
  const bool gathers = recipe.collective == RINGRUN_ALLGATHER;
  division.counts = in_elements(gathers ? received : division.sent_rows, tensor.row_size);
  if (!gathers) division.receive_counts = in_elements(received, tensor.row_size);
}

void allocate_output(Operation& operation, size_t index) {
  Tensor& tensor = operation.tensors[index];
  const size_t bytes = tensor.out_rows * tensor.row_size * runtime::size_of(tensor.dtype);
  if (operation.allocate != nullptr) {
    tensor.out = static_cast<std::byte*>(
        operation.allocate(operation.context, index, tensor.out_rows, bytes));
  } else if (operation.recipe.memory == RINGRUN_HOST) {
    tensor.own_output.reset(new (std::nothrow) std::byte[bytes]);
    tensor.out = tensor.own_output.get();
  }
  if (tensor.out == nullptr && bytes > 0) {
    throw Error("cannot allocate {} bytes for the output of {}", bytes, operation.label());
  }
}

// All before the first batch, which on a GPU waits for the work that may still use their memory.
void prepare_outputs(Operation& operation) {
  for (size_t index = 0; index < operation.tensors.size(); ++index) {
    Tensor& tensor = operation.tensors[index];
    if (tensor.division) count_parts(tensor, operation.recipe);
    if (tensor.out == nullptr && operation.kind != Operation::Kind::kStandIn) {
      allocate_output(operation, index);
    }
  }
}

}  // namespace

template <class Action>
void Dispatcher::attempt(std::span<Operation* const> concerned, const Action& action) const {
  try {
    action();
  } catch (const Error&) {
    const runtime::Failure failure = runtime::Failure::current();
    if (tentative_ || !failure.is_survivable()) throw;
    for (Operation* operation : concerned) operation->fail(failure);
  }
}

void Dispatcher::run(std::span<Operation* const> operations, size_t fusion_threshold) {
  tentative_ = false;
  dispatch(operations, fusion_threshold);
}

bool Dispatcher::try_to_run(std::span<Operation* const> operations, size_t fusion_threshold) try {
  tentative_ = true;
  dispatch(operations, fusion_threshold);
  return true;
} catch (const runtime::Mismatch&) {
  for (Bucket& bucket : buckets_) bucket.clear();
  return false;
}

void Dispatcher::dispatch(std::span<Operation* const> operations, size_t fusion_threshold) {
  used_ = 0;
  Operation* blocking = nullptr;
  for (Operation* operation : operations) {
    if (operation->call != nullptr) blocking = operation;
    if (operation->call != nullptr || operation->failure) continue;
    prepare_outputs(*operation);
    for (const Tensor& tensor : operation->tensors) add(*operation, tensor, fusion_threshold);
  }
  for (Bucket& bucket : std::span(buckets_).first(used_)) flush(bucket);
  if (blocking == nullptr) return;
  const trace::Focus focus(blocking->span.get());
  attempt({&blocking, 1}, *blocking->call);
}

Dispatcher::Bucket& Dispatcher::bucket_for(const Recipe& recipe, ringrun_dtype dtype) {
  for (Bucket& bucket : std::span(buckets_).first(used_)) {
    if (bucket.dtype == dtype && bucket.recipe == recipe) return bucket;
  }
  if (used_ == buckets_.size()) buckets_.emplace_back();
  Bucket& bucket = buckets_[used_++];
  bucket.recipe = recipe;
  bucket.dtype = dtype;
  return bucket;
}

void Dispatcher::add(Operation& operation, const Tensor& tensor, size_t fusion_threshold) {
  const Recipe& recipe = operation.recipe;
  Bucket& bucket = bucket_for(recipe, tensor.dtype);
  // This must be the same on every rank, which the input of an allgather is not.
  const size_t rows = recipe.collective == RINGRUN_ALLGATHER ? tensor.out_rows : tensor.rows();
  const size_t bytes = rows * tensor.row_size * runtime::size_of(tensor.dtype);
  if (recipe.collective == RINGRUN_ALLTOALL || bucket.bytes + bytes > fusion_threshold) {
    flush(bucket);
  }
  bucket.bytes += bytes;
  bucket.owners.push_back(&operation);
  Transfer& transfer = bucket.transfers.emplace_back();
  transfer.in = tensor.in;
  transfer.out = tensor.out;
  transfer.count = tensor.count();
  transfer.attachment = operation.attachment.get();
  transfer.beside_joined = operation.beside_joined;
  transfer.span = operation.span.get();
  if (tensor.division) {
    transfer.counts = tensor.division->counts;
    transfer.receive_counts = tensor.division->receive_counts;
  }
}

void Dispatcher::flush(Bucket& bucket) {
  if (bucket.transfers.empty()) return;
  const Recipe& recipe = bucket.recipe;
  attempt(bucket.owners, [&] {
    (recipe.memory == RINGRUN_HOST ? host_ : device_)
        .run({recipe.collective, bucket.dtype, recipe.op, recipe.factors(), recipe.root,
              bucket.transfers});
  });
  bucket.clear();
}

void Dispatcher::Bucket::clear() {
  bytes = 0;
  transfers.clear();
  owners.clear();
}

}  // namespace ringrun::engine
