#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <optional>
#include <vector>

#include "common/nccl_library.hpp"
#include "common/thread.hpp"
#include "runtime/gpu/backend.hpp"
#include "runtime/gpu/bootstrap.hpp"
#include "runtime/gpu/collectives.hpp"
#include "runtime/gpu/pipeline.hpp"

namespace ringrun::gpu {
namespace {

// How an operation is tied to its caller's stream.
struct Ties final : engine::Attachment {
  void confirm() const override { farewell.get(); }

  std::shared_future<void> farewell;
  CUstream stream = nullptr;
  bool allocates = false;
  bool may_reuse_memory = false;
  // Neither exists if the operation has no data.
  std::optional<Mark> start;
  std::shared_ptr<const Mark> end;
};

Ties* ties_of(const engine::Transfer& transfer) { return static_cast<Ties*>(transfer.attachment); }

bool needs_allocator(const ringrun_request& request) {
  return request.allocate != nullptr &&
         std::ranges::any_of(std::span(request.tensors, request.tensor_count),
                             [](const ringrun_tensor& tensor) { return tensor.out == nullptr; });
}

void refuse_capture(const Device& device, CUstream stream) {
  const Device::Current current(device);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &capture), "use the stream");
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    throw runtime::InvalidArgument(
        "a collective cannot be captured in a CUDA graph; make the call between graphs");
  }
}

// What a batch must wait for. It also makes the checks that a submission was too early for, whose
// Error aborts the job.
std::vector<const Mark*> starts_of(const engine::Batch& batch,
                                   const std::shared_ptr<const Device>& gpu, uint32_t me) {
  const Device& device = *gpu;
  std::vector<const Mark*> starts;
  for (const engine::Transfer& each : batch.transfers) {
    Ties* ties = ties_of(each);
    if (ties == nullptr) continue;
    if (ties->allocates && output_count(batch.collective, each, me) > 0 &&
        device_holding(each.out) != device.ordinal()) {
      throw Error("the allocator must return memory of GPU {}", device.ordinal());
    }
    // A stream-ordered allocator may hand out memory that work queued since the submission uses.
    if (std::exchange(ties->may_reuse_memory, false)) ties->start.emplace(gpu, ties->stream);
    if (!ties->start || (!starts.empty() && starts.back() == &*ties->start)) continue;
    require_same_gpu("a buffer", ties->start->device().ordinal(), device.ordinal());
    starts.push_back(&*ties->start);
  }
  return starts;
}

// The engine's thread runs under SCHED_BATCH, which the threads of CUDA and NCCL must not inherit.
class OrdinaryScheduling {
 public:
  OrdinaryScheduling() { set(SCHED_OTHER); }
  ~OrdinaryScheduling() { set(SCHED_BATCH); }
  OrdinaryScheduling(const OrdinaryScheduling&) = delete;
  OrdinaryScheduling& operator=(const OrdinaryScheduling&) = delete;

 private:
  void set(int policy) const {
    const sched_param no_priority{};
    if (applies_) sched_setscheduler(0, policy, &no_priority);
  }

  bool applies_ =
      sched_getscheduler(0) == SCHED_BATCH && sched_getscheduler(getpid()) != SCHED_BATCH;
};

class NcclBackend final : public Backend {
 public:
  using Backend::Backend;

  ~NcclBackend() override {
    // Leaving sooner could take away data that a peer's GPU has yet to read.
    if (unconfirmed_) synchronize_in_bounded_time();
    close();
  }

  void run(const engine::Batch& batch) override {
    const auto has_data = [](const engine::Transfer& each) { return extent_of(each) > 0; };
    if (batch.collective != RINGRUN_ALLTOALL && std::ranges::none_of(batch.transfers, has_data)) {
      return;
    }
    const trace::Ledger::Overhead on_the_host(peers().track().ledger());
    trace::Focus focus(batch.transfers, runtime::size_of(batch.dtype));
    focus.enter(trace::Stage::kLaunch);
    if (!pipeline_) open(batch);
    if (launch(batch)) return;
    for (const engine::Transfer& each : batch.transfers) {
      engine::Batch single = batch;
      single.transfers = {&each, 1};
      run(single);
    }
  }

  void deliver(engine::Attachment& attachment) override {
    // The kernels may have been aborted since they were queued.
    peers().job()->monitor().throw_if_aborted();
    const auto& ties = static_cast<const Ties&>(attachment);
    if (!ties.end) return;
    refuse_capture(ties.end->device(), ties.stream);
    ties.end->hold_back(ties.stream);
  }

  void synchronize() override {
    if (pipeline_) {
      const Device::Current current(*pipeline_->workspace()->device());
      pipeline_->drain();
    } else if (const auto of_process_sets = Workspace::existing()) {
      of_process_sets->drain(peers().job()->monitor());
    }
    // Finishing here proves nothing yet. A peer that aborted has passed on garbage, and the news
    // may still be on its way. Such a peer never joins this exchange.
    peers().agree({.collective = runtime::Collective::kSynchronize});
    unconfirmed_ = false;
  }

 private:
  // A rank that finalizes while it unwinds from an error would otherwise never get to report it.
  void synchronize_in_bounded_time() {
    std::promise<void> ended;
    std::thread deadline = background_thread([this, waiting = ended.get_future()] {
      if (waiting.wait_for(finalize_timeout_) == std::future_status::ready) return;
      runtime::Job& job = *peers().job();
      job.abort(
          job.rank(),
          formatted(
              "finalize (the others did not confirm their GPU work within {} s; have all call "
              "ringrun_cuda_synchronize first)",
              finalize_timeout_.count()));
    });
    try {
      NcclBackend::synchronize();
    } catch (const std::exception&) {
      spoil_farewell(std::current_exception());
    }
    ended.set_value();
    deadline.join();
  }

  // Returns false, on every rank, for an Adasum of several tensors beside a rank that has joined.
  // That rank may have some of them, and the tree depends on who has data.
  bool launch(const engine::Batch& batch) {
    const Device& device = *pipeline_->workspace()->device();
    const Device::Current current(device);
    const std::vector<const Mark*> starts =
        starts_of(batch, pipeline_->workspace()->device(), peers().rank());
    const Turn turn(peers(), std::ranges::all_of(batch.transfers, ties_of));
    if (batch.op == RINGRUN_ADASUM && batch.transfers.size() > 1 &&
        turn.present().size() < peers().size()) {
      return false;
    }
    unconfirmed_ = true;
    const std::shared_ptr<const Mark> end = pipeline_->run(batch, starts, turn);
    for (const engine::Transfer& each : batch.transfers) {
      if (Ties* ties = ties_of(each)) ties->end = end;
    }
    return true;
  }

  static int device_of(const Operand& operand, ringrun_collective collective) {
    const auto* start = static_cast<const std::byte*>(operand.address);
    const runtime::TypeInfo& type = runtime::kTypes.at(operand.dtype);
    const std::optional<int> device = device_holding(start);
    if (!device) {
      throw Error("{} is not in GPU memory; ask for a collective on host memory instead",
                  operand.role);
    }
    if (!device_holding(start + operand.count * type.size - 1)) {
      throw Error("{} has no room for {} elements of {}", operand.role, operand.count, type.name);
    }
    const bool computes = collective == RINGRUN_ALLREDUCE || collective == RINGRUN_REDUCESCATTER;
    if (computes && reinterpret_cast<uintptr_t>(start) % type.size != 0) {
      throw Error("{} is not aligned to {} bytes, as {} must be on a GPU", operand.role, type.size,
                  type.name);
    }
    return *device;
  }

  // Nothing here waits for the GPU, for another rank or for a batch that is being launched.
  std::unique_ptr<engine::Attachment> attach(const ringrun_request& request,
                                             std::span<const Operand> operands) override try {
    configure();
    auto ties = std::make_unique<Ties>();
    ties->stream = request.stream;
    ties->farewell = farewell();
    ties->allocates = ties->may_reuse_memory = needs_allocator(request);
    if (ties->allocates && request.stream == CU_STREAM_PER_THREAD) {
      throw Error(
          "an allocator runs on another thread, which cannot reach the per-thread stream; use "
          "another stream");
    }
    std::optional<int> chosen;
    for (const Operand& operand : operands) {
      if (operand.count == 0) continue;
      const int ordinal = device_of(operand, request.collective);
      if (!chosen) chosen = Workspace::ordinal_or(ordinal);
      require_same_gpu(operand.role, ordinal, *chosen);
    }
    if (!chosen) return ties;
    const std::shared_ptr<const Device> device = Device::shared(*chosen);
    refuse_capture(*device, request.stream);
    ties->start.emplace(device, request.stream);
    return ties;
  } catch (const Error& error) {
    throw runtime::InvalidArgument("{}", error.what());
  }

  // At the first request if there is one, since the engine's thread would change the environment
  // while the program may be reading it.
  void configure() {
    std::call_once(configured_, [&] { configure_nccl(*peers().job()); });
  }

  // A rank that brings no buffer to its first batch takes the GPU that its local rank numbers.
  int choose_gpu(const engine::Batch& batch) const {
    for (const engine::Transfer& each : batch.transfers) {
      const Ties* ties = ties_of(each);
      if (ties != nullptr && ties->start) return ties->start->device().ordinal();
      if (const auto ordinal = device_holding(each.out)) return *ordinal;
    }
    const runtime::Job& job = *peers().job();
    const std::vector<uint32_t>& machines = job.machine_of_rank();
    const auto local_rank =
        std::count(machines.begin(), machines.begin() + job.rank(), machines[job.rank()]);
    return Workspace::ordinal_or(static_cast<int>(local_rank) % device_count());
  }

  // Until NCCL has started, a failure only refuses the batch, and a rank may change its GPU.
  void open(const engine::Batch& batch) try {
    const OrdinaryScheduling for_new_threads;
    peers().agree(peers().validate([&] {
      try {
        const std::shared_ptr<Workspace> workspace = Workspace::on(choose_gpu(batch));
        nccl();
        finalize_timeout_ = finalize_timeout();
        const Device::Current current(*workspace->device());
        pipeline_ = std::make_unique<Pipeline>(peers(), workspace);
      } catch (const Error& error) {
        throw runtime::InvalidArgument("{}", error.what());
      }
      return runtime::Signature{.collective = runtime::Collective::kBarrier};
    }));
    const Device& device = *pipeline_->workspace()->device();
    const Device::Current current(device);
    const Placement placement = check_placement(peers(), device);
    const Turn turn(peers(), true);
    configure();
    if (placement == Placement::kSharedGpus) share_gpu_through_nccl(*peers().job());
    pipeline_->connect(turn);
  } catch (...) {
    close();
    throw;
  }

  void close() {
    if (!pipeline_) return;
    const std::shared_ptr<const Device> device = pipeline_->workspace()->device();
    const Device::Current current(*device);
    pipeline_.reset();
  }

  std::once_flag configured_;
  std::unique_ptr<Pipeline> pipeline_;
  std::chrono::seconds finalize_timeout_{};
  bool unconfirmed_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_backend(runtime::Communicator& peers) {
  return std::make_unique<NcclBackend>(peers);
}

const char* build_description() {
  static const std::string text =
      formatted("CUDA {}.{}, NCCL {}", CUDA_VERSION / 1000, CUDA_VERSION / 10 % 100,
                nccl_version_text(NCCL_VERSION_CODE));
  return text.c_str();
}

}  // namespace ringrun::gpu
