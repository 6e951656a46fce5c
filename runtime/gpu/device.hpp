#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/gpu/driver.hpp"

namespace ringrun::gpu {

// Each of these must be made and destroyed while its device is current.
template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;
using Stream = Owned<CUstream_st>;
using Memory = Owned<std::byte>;

// A stream of the highest priority that does not wait for the default stream.
Stream make_stream();
Memory allocate(size_t bytes);

// Blocks in CUDA, where nothing can interrupt it.
void wait_for(CUstream stream);

// Copies in stream order, from and to either host or device memory.
void copy(void* target, const void* source, size_t bytes, CUstream stream);
void clear(void* target, size_t bytes, CUstream stream);

int device_count();

// The ordinal of the GPU that holds an address, or nothing for any other memory.
std::optional<int> device_holding(const void* address);

using Uuid = std::array<uint8_t, 16>;

// A GPU's primary context, which is the one that the CUDA runtime, and so every framework, uses.
class Device {
 public:
  explicit Device(int ordinal);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // One object for all who ask while it lives.
  static std::shared_ptr<const Device> shared(int ordinal);

  int ordinal() const { return ordinal_; }
  const Uuid& uuid() const { return uuid_; }

  // Makes the device current on this thread for a while, then restores what the caller had.
  // Meanwhile, this thread's calls do not ruin a CUDA graph that another thread is capturing.
  class Current {
   public:
    explicit Current(const Device& device);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    bool pushed_;
    CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

 private:
  int ordinal_;
  CUdevice handle_ = 0;
  Uuid uuid_{};
  CUcontext context_ = nullptr;
};

// The work that a stream had at one moment. Any thread may use it, with any device current.
class Mark {
 public:
  enum class Timing : uint8_t { kUntimed, kTimed };

  // Throws Error if the stream is another GPU's.
  Mark(std::shared_ptr<const Device> device, CUstream stream, Timing timing = Timing::kUntimed);
  ~Mark();
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;

  const Device& device() const { return *device_; }
  bool is_reached() const;
  // Both must be timed, and reached.
  std::chrono::nanoseconds since(const Mark& earlier) const;
  // Makes later work on the stream wait for it.
  void hold_back(CUstream stream) const;

 private:
  std::shared_ptr<const Device> device_;
  Owned<CUevent_st> event_{nullptr, nullptr};
};

// A number in host memory that streams set. Reading it takes no call of CUDA, which could wait for
// a lock that a thread blocked in CUDA holds.
class Milestone {
 public:
  Milestone();

  void set(uint32_t value, CUstream stream) const;
  uint32_t value() const;

 private:
  Owned<uint32_t> cell_{nullptr, nullptr};
  CUdeviceptr mapped_ = 0;
};

}  // namespace ringrun::gpu
