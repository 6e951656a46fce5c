#pragma once

#include <ringrun/cuda.h>

#include <cstddef>
#include <exception>
#include <future>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/communicator.hpp"
#include "runtime/engine/executor.hpp"

namespace ringrun::gpu {

// A communicator's collectives on GPU memory: the engine's batches, and the calls of
// <ringrun/cuda.h>, which has their contracts. Errors mean what they do for runtime::Communicator.
//
// A call is a batch of one. It is checked on this rank, then compared with the other ranks' on the
// CPU, and only then given to NCCL, which would answer a mismatch with a hang or with garbage.
class Backend : public engine::Executor {
 public:
  using Counts = runtime::Counts;
  using Scaling = runtime::Scaling;

  explicit Backend(runtime::Communicator& peers) : peers_(peers) {}
  ~Backend() override;

  void allreduce(const void* in, void* out, size_t count, ringrun_dtype dtype, ringrun_op op,
                 Scaling scaling, ringrun_stream stream);
  void broadcast(void* buffer, size_t count, ringrun_dtype dtype, int root, ringrun_stream stream);
  void allgather(const void* in, void* out, Counts counts, ringrun_dtype dtype,
                 ringrun_stream stream);
  void reducescatter(const void* in, void* out, Counts counts, ringrun_dtype dtype, ringrun_op op,
                     Scaling scaling, ringrun_stream stream);
  void alltoall(const void* in, Counts send_counts, void* out, Counts receive_counts,
                ringrun_dtype dtype, ringrun_stream stream);
  virtual void synchronize() = 0;
  // Ready once this is destroyed. Throws if results were left that could not be confirmed.
  const std::shared_future<void>& farewell() const { return farewell_; }

  std::unique_ptr<engine::Attachment> admit(const ringrun_request& request) final;

 protected:
  struct Operand {
    std::string_view role;
    const void* address;
    size_t count;
    ringrun_dtype dtype;
  };

  runtime::Communicator& peers() const { return peers_; }
  void spoil_farewell(const std::exception_ptr& why) { spoilt_by_ = why; }

 private:
  // Checks the buffers, and notes what is on the request's stream. Throws InvalidArgument.
  virtual std::unique_ptr<engine::Attachment> attach(const ringrun_request& request,
                                                     std::span<const Operand> operands) = 0;

  template <class Check>
  void call(engine::Batch batch, engine::Transfer transfer, ringrun_stream stream, Check check);

  runtime::Communicator& peers_;
  std::exception_ptr spoilt_by_;
  std::promise<void> departure_;
  std::shared_future<void> farewell_ = departure_.get_future();
};

size_t output_count(ringrun_collective collective, const engine::Transfer& transfer, uint32_t me);

// CMake takes these from nccl_backend.cpp, or from no_backend.cpp if there is no CUDA toolkit.
// Neither loads anything. `peers` carries everything but the data, and must outlive the back end.
std::unique_ptr<Backend> make_backend(runtime::Communicator& peers);
// What ringrun_cuda_build() returns.
const char* build_description();

inline constexpr std::string_view kNoSupport =
    "this ringrun was built without GPU support; build it again where the CUDA toolkit and nccl.h "
    "are installed";

}  // namespace ringrun::gpu
