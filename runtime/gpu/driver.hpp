#pragma once

#include <cuda.h>

#include <string_view>

#include "runtime/gpu/shared_library.hpp"

namespace ringrun::gpu {

// The part of CUDA's driver API that ringrun calls.
struct Driver {
  SharedLibrary library;

  RINGRUN_IMPORT(cuInit);
  RINGRUN_IMPORT(cuGetErrorString);
  RINGRUN_IMPORT(cuDeviceGet);
  RINGRUN_IMPORT(cuDeviceGetCount);
  // Only this version tells MIG instances apart, and CUDA 12 does not choose it by itself.
  RINGRUN_IMPORT(cuDeviceGetUuid_v2);
  RINGRUN_IMPORT(cuDevicePrimaryCtxRetain);
  RINGRUN_IMPORT(cuDevicePrimaryCtxRelease);
  RINGRUN_IMPORT(cuCtxPushCurrent);
  RINGRUN_IMPORT(cuCtxPopCurrent);
  RINGRUN_IMPORT(cuCtxGetStreamPriorityRange);
  RINGRUN_IMPORT(cuThreadExchangeStreamCaptureMode);

  RINGRUN_IMPORT(cuMemAlloc);
  RINGRUN_IMPORT(cuMemFree);
  RINGRUN_IMPORT(cuMemHostAlloc);
  RINGRUN_IMPORT(cuMemHostGetDevicePointer);
  RINGRUN_IMPORT(cuMemFreeHost);
  RINGRUN_IMPORT(cuMemcpyAsync);
  RINGRUN_IMPORT(cuMemsetD8Async);
  RINGRUN_IMPORT(cuPointerGetAttributes);

  RINGRUN_IMPORT(cuStreamCreateWithPriority);
  RINGRUN_IMPORT(cuStreamDestroy);
  RINGRUN_IMPORT(cuStreamIsCapturing);
  RINGRUN_IMPORT(cuStreamSynchronize);
  RINGRUN_IMPORT(cuStreamWaitEvent);
  RINGRUN_IMPORT(cuStreamWriteValue32);
  RINGRUN_IMPORT(cuEventCreate);
  RINGRUN_IMPORT(cuEventDestroy);
  // By its first name: newer headers ask for a _v2 that older drivers of their series lack.
  RINGRUN_IMPORT_SYMBOL(cuEventElapsedTime);
  RINGRUN_IMPORT(cuEventQuery);
  RINGRUN_IMPORT(cuEventRecord);

  RINGRUN_IMPORT(cuModuleLoadData);
  RINGRUN_IMPORT(cuModuleUnload);
  RINGRUN_IMPORT(cuModuleGetFunction);
  RINGRUN_IMPORT(cuLaunchKernel);
};

// Loads and initialises the driver on first use. Throws Error if there is no driver or no GPU.
const Driver& driver();

// Throws "cannot <action>: <CUDA's text>" unless the call succeeded.
void check(CUresult result, std::string_view action);

}  // namespace ringrun::gpu
