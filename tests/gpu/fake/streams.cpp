// Streams and events. Each stream has a thread, and streams are ordered by events and nothing else.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "tests/gpu/fake/fake.hpp"

struct CUstream_st {
  int device = 0;
  bool destroyed = false;
  bool capturing = false;
  std::deque<std::function<void()>> queue;
  uint64_t submitted = 0;
  uint64_t finished = 0;
  std::condition_variable changed;
};

// An event stands for the work that its stream had when it was last recorded.
struct CUevent_st {
  int device = 0;
  bool destroyed = false;
  CUstream stream = nullptr;
  uint64_t position = 0;
  bool timed = false;
  std::chrono::steady_clock::time_point reached;
};

namespace fake {
namespace {

// A GPU's launch queue is finite too, and a launch into a full one blocks.
constexpr size_t kQueueDepth = 1024;

std::mutex mutex;
// Nothing is ever deleted, so that use after destruction is caught and threads can outlive main().
auto& streams = *new std::deque<CUstream_st>;
auto& events = *new std::deque<CUevent_st>;
std::atomic<int> captures = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void run(CUstream stream) {
  std::unique_lock lock(mutex);
  for (;;) {
    stream->changed.wait(lock, [&] { return !stream->queue.empty() || stream->destroyed; });
    if (stream->queue.empty()) return;
    const auto work = std::move(stream->queue.front());
    stream->queue.pop_front();
    lock.unlock();
    work();
    lock.lock();
    ++stream->finished;
    stream->changed.notify_all();
  }
}

CUstream start_stream() {
  const std::lock_guard lock(mutex);
  CUstream stream = &streams.emplace_back();
  stream->device = current_device();
  std::thread(run, stream).detach();
  return stream;
}

CUstream resolve(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) {
    current_device();  // The default stream is the current context's.
    static CUstream legacy = start_stream();
    return legacy;
  }
  if (handle == CU_STREAM_PER_THREAD) {
    thread_local CUstream own = start_stream();
    return own;
  }
  require(!handle->destroyed, "a destroyed stream must not be used");
  return handle;
}

void wait_for(CUstream stream, uint64_t position) {
  std::unique_lock lock(mutex);
  stream->changed.wait(lock, [&] { return stream->finished >= position; });
}

uint64_t end_of(CUstream stream) {
  const std::lock_guard lock(mutex);
  return stream->submitted;
}

CUevent_st snapshot(CUevent event) {
  const std::lock_guard lock(mutex);
  require(!event->destroyed, "a destroyed event must not be used");
  return *event;
}

}  // namespace

void enqueue(CUstream handle, std::function<void()> work) {
  CUstream stream = resolve(handle);
  std::unique_lock lock(mutex);
  require(!stream->capturing, "nothing may be added to a graph that is being captured");
  stream->changed.wait(lock, [&] { return stream->queue.size() < kQueueDepth; });
  stream->queue.push_back(std::move(work));
  ++stream->submitted;
  stream->changed.notify_all();
}

void finish_all_streams() {
  std::vector<std::pair<CUstream, uint64_t>> ends;
  {
    const std::lock_guard lock(mutex);
    for (CUstream_st& stream : streams) ends.emplace_back(&stream, stream.submitted);
  }
  for (const auto& [stream, end] : ends) wait_for(stream, end);
}

}  // namespace fake

CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) {
  fake::current_device();
  *lowest = 0;
  *highest = -5;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
  fake::require(flags == CU_STREAM_NON_BLOCKING, "a stream must not wait for the default stream");
  *stream = fake::start_stream();
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
  CUstream stream = fake::resolve(handle);
  const std::lock_guard lock(fake::mutex);
  stream->destroyed = true;
  stream->changed.notify_all();
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  CUstream stream = fake::resolve(handle);
  fake::wait_for(stream, fake::end_of(stream));
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  fake::enqueue(stream, [=] { function(argument); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  const std::lock_guard lock(fake::mutex);
  *event = &fake::events.emplace_back(CUevent_st{.device = fake::current_device(),
                                                 .timed = (flags & CU_EVENT_DISABLE_TIMING) == 0});
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  fake::snapshot(event);
  const std::lock_guard lock(fake::mutex);
  event->destroyed = true;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  CUstream stream = fake::resolve(handle);
  if (fake::snapshot(event).device != stream->device) return CUDA_ERROR_INVALID_HANDLE;
  // Unless it is timed, it takes no place in the launch queue.
  if (fake::snapshot(event).timed) {
    fake::enqueue(stream, [event] {
      const std::lock_guard lock(fake::mutex);
      event->reached = std::chrono::steady_clock::now();
    });
  }
  const std::lock_guard lock(fake::mutex);
  fake::require(!stream->capturing, "an event must not be recorded in a graph");
  event->stream = stream;
  event->position = stream->submitted;
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  fake::require(fake::captures == 0 || fake::capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL,
                "a query in the global capture mode ruins another thread's graph capture");
  const std::lock_guard context(fake::context_lock());
  const CUevent_st mark = fake::snapshot(event);
  const std::lock_guard lock(fake::mutex);
  const bool fired = mark.stream == nullptr || mark.stream->finished >= mark.position;
  return fired ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

#undef cuEventElapsedTime
// NOLINTNEXTLINE(readability-identifier-naming): named by CUDA.
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  for (CUevent event : {start, end}) {
    if (!fake::snapshot(event).timed) return CUDA_ERROR_INVALID_HANDLE;
    if (cuEventQuery(event) != CUDA_SUCCESS) return CUDA_ERROR_NOT_READY;
  }
  const auto elapsed = fake::snapshot(end).reached - fake::snapshot(start).reached;
  *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const CUevent_st mark = fake::snapshot(event);
  fake::require(mark.stream != nullptr,
                "waiting for an event that was never recorded does nothing");
  fake::enqueue(stream, [mark] { fake::wait_for(mark.stream, mark.position); });
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  fake::resolve(stream)->capturing = true;
  ++fake::captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  fake::resolve(stream)->capturing = false;
  --fake::captures;
  *graph = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = fake::resolve(stream)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                             : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, fake::capture_mode);
  return CUDA_SUCCESS;
}
