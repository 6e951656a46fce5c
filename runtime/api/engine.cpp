#include "runtime/api/boundary.hpp"

#include <ringrun/engine.h>

#include "runtime/engine/recycled.hpp"

using ringrun::engine::Tensor;
using ringrun::runtime::guarded;
using ringrun::runtime::InvalidArgument;
using ringrun::runtime::required;

struct ringrun_handle final : ringrun::engine::Recycled<ringrun_handle> {
  ringrun::engine::Operation operation;
  std::weak_ptr<ringrun::engine::Engine> engine;
  unsigned forks_at_birth = ringrun::runtime::fork_depth();
  std::atomic<bool> awaited = false;
};

namespace {

std::unique_ptr<ringrun_handle> submit(ringrun_comm* comm, const ringrun_request* request,
                                       bool at_once) {
  if (request == nullptr) throw InvalidArgument("the request is null");
  auto handle = std::make_unique_for_overwrite<ringrun_handle>();
  handle->engine = required(comm).engine.reference();
  comm->engine.submit(handle->operation, *request, at_once);
  return handle;
}

void await_end(ringrun_handle& handle) {
  // An engine finishes its operations before it expires.
  while (!handle.operation.done.load(std::memory_order_acquire)) {
    if (const auto engine = handle.engine.lock()) engine->wait(handle.operation);
  }
}

ringrun::engine::Operation& await_result(ringrun_handle* handle) {
  if (handle == nullptr) throw InvalidArgument("the handle is null; get one from ringrun_submit");
  await_end(*handle);
  handle->awaited.store(true, std::memory_order_relaxed);
  handle->operation.throw_if_failed();
  if (handle->operation.attachment) {
    const auto engine = handle->engine.lock();
    engine ? engine->deliver(handle->operation) : handle->operation.attachment->confirm();
  }
  return handle->operation;
}

}  // namespace

ringrun_status ringrun_submit(ringrun_comm* comm, const ringrun_request* request,
                              ringrun_handle** handle) {
  return guarded([&] {
    if (handle == nullptr) throw InvalidArgument("ringrun_submit needs a place for the handle");
    *handle = nullptr;
    *handle = submit(comm, request, false).release();
  });
}

ringrun_status ringrun_run(ringrun_comm* comm, const ringrun_request* request,
                           ringrun_handle** handle) {
  return guarded([&] {
    if (handle != nullptr) *handle = nullptr;
    auto submitted = submit(comm, request, true);
    await_result(submitted.get());
    if (handle != nullptr) *handle = submitted.release();
  });
}

int ringrun_poll(const ringrun_handle* handle) {
  return handle == nullptr || handle->operation.done ||
         handle->forks_at_birth != ringrun::runtime::fork_depth();
}

ringrun_status ringrun_wait(ringrun_handle* handle) {
  return guarded([&] { await_result(handle); });
}

ringrun_status ringrun_get_output(ringrun_handle* handle, size_t index, ringrun_output* output) {
  return guarded([&] {
    const ringrun::engine::Operation& operation = await_result(handle);
    if (output == nullptr) throw InvalidArgument("ringrun_get_output needs a place for the output");
    if (index >= operation.tensors.size()) {
      throw InvalidArgument("{} has no tensor {}", operation.label(), index);
    }
    const Tensor& tensor = operation.tensors[index];
    *output = {tensor.out, tensor.out_rows, tensor.out_rows * tensor.row_size,
               operation.recipe.ragged() ? tensor.division->received_rows.data() : nullptr};
  });
}

void ringrun_release(ringrun_handle* handle) {
  if (handle == nullptr) return;
  guarded([&] { await_end(*handle); });
  // A forked child's copy of a pending handle is best left alone.
  if (!handle->operation.done) return;
  // The caller may reuse the tensors next, so its stream must wait for the GPU to be done with
  // them.
  if (!handle->awaited && handle->operation.attachment && !handle->operation.failure) {
    ringrun_wait(handle);
  }
  delete handle;
}
