#include "runtime/gpu/device.hpp"

#include <atomic>
#include <bit>
#include <map>
#include <mutex>

namespace ringrun::gpu {
namespace {

CUdeviceptr device_pointer(const void* address) { return std::bit_cast<CUdeviceptr>(address); }

}  // namespace

Stream make_stream() {
  int lowest = 0;
  int highest = 0;
  check(driver().cuCtxGetStreamPriorityRange(&lowest, &highest), "read the stream priorities");
  CUstream stream = nullptr;
  check(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, highest),
        "create a CUDA stream");
  return {stream, [](CUstream made) { driver().cuStreamDestroy(made); }};
}

Memory allocate(size_t bytes) {
  CUdeviceptr memory = 0;
  check(driver().cuMemAlloc(&memory, bytes), "allocate GPU memory");
  return {std::bit_cast<std::byte*>(memory),
          [](std::byte* made) { driver().cuMemFree(device_pointer(made)); }};
}

void wait_for(CUstream stream) {
  check(driver().cuStreamSynchronize(stream), "finish the GPU's work");
}

void copy(void* target, const void* source, size_t bytes, CUstream stream) {
  check(driver().cuMemcpyAsync(device_pointer(target), device_pointer(source), bytes, stream),
        "copy GPU memory");
}

void clear(void* target, size_t bytes, CUstream stream) {
  check(driver().cuMemsetD8Async(device_pointer(target), 0, bytes, stream), "clear GPU memory");
}

int device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

std::optional<int> device_holding(const void* address) {
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  int ordinal = 0;
  std::array<void*, 2> values{&type, &ordinal};
  const CUresult result = driver().cuPointerGetAttributes(names.size(), names.data(), values.data(),
                                                          device_pointer(address));
  // The driver's reference gives both this code and zeroed attributes for a foreign address.
  if (result != CUDA_ERROR_INVALID_CONTEXT) check(result, "look up a buffer");
  return type == CU_MEMORYTYPE_DEVICE ? std::optional(ordinal) : std::nullopt;
}

Device::Device(int ordinal) : ordinal_(ordinal) {
  check(driver().cuDeviceGet(&handle_, ordinal), "find the GPU");
  CUuuid uuid{};
  check(driver().cuDeviceGetUuid_v2(&uuid, handle_), "identify the GPU");
  uuid_ = std::bit_cast<Uuid>(uuid);
  check(driver().cuDevicePrimaryCtxRetain(&context_, handle_), "open the GPU");
}

Device::~Device() { driver().cuDevicePrimaryCtxRelease(handle_); }

std::shared_ptr<const Device> Device::shared(int ordinal) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<const Device>> devices;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const Device> device = devices[ordinal].lock();
  if (!device) devices[ordinal] = device = std::make_shared<Device>(ordinal);
  return device;
}

// Destructors need this too, so it cannot throw. If the push fails, so does the next CUDA call.
Device::Current::Current(const Device& device)
    : pushed_(driver().cuCtxPushCurrent(device.context_) == CUDA_SUCCESS) {
  driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
}

Device::Current::~Current() {
  driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

Mark::Mark(std::shared_ptr<const Device> device, CUstream stream, Timing timing)
    : device_(std::move(device)) {
  const Device::Current current(*device_);
  CUevent made = nullptr;
  const unsigned flags = timing == Timing::kTimed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
  check(driver().cuEventCreate(&made, flags), "create a CUDA event");
  Owned<CUevent_st> event(made, [](CUevent used) { driver().cuEventDestroy(used); });
  const CUresult result = driver().cuEventRecord(made, stream);
  check(result, result == CUDA_ERROR_INVALID_HANDLE
                    ? "use the stream, which must belong to the buffer's GPU"
                    : "record an event on the stream");
  event_ = std::move(event);
}

// CUDA keeps what the streams still need of the event.
Mark::~Mark() {
  const Device::Current current(*device_);
  event_.reset();
}

bool Mark::is_reached() const {
  const Device::Current current(*device_);
  const CUresult state = driver().cuEventQuery(event_.get());
  if (state == CUDA_ERROR_NOT_READY) return false;
  check(state, "finish the GPU's work");
  return true;
}

std::chrono::nanoseconds Mark::since(const Mark& earlier) const {
  const Device::Current current(*device_);
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, earlier.event_.get(), event_.get()),
        "time the GPU's work");
  return std::chrono::round<std::chrono::nanoseconds>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

void Mark::hold_back(CUstream stream) const {
  const Device::Current current(*device_);
  check(driver().cuStreamWaitEvent(stream, event_.get(), 0), "make the stream wait for an event");
}

Milestone::Milestone() {
  void* cell = nullptr;
  check(driver().cuMemHostAlloc(&cell, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP),
        "allocate pinned memory");
  cell_ = {new (cell) uint32_t{0}, [](uint32_t* made) { driver().cuMemFreeHost(made); }};
  check(driver().cuMemHostGetDevicePointer(&mapped_, cell, 0), "map pinned memory");
}

void Milestone::set(uint32_t value, CUstream stream) const {
  check(driver().cuStreamWriteValue32(stream, mapped_, value, CU_STREAM_WRITE_VALUE_DEFAULT),
        "make the stream report its progress");
}

uint32_t Milestone::value() const { return std::atomic_ref(*cell_).load(); }

}  // namespace ringrun::gpu
