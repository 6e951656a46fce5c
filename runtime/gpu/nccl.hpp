#pragma once

#include <nccl.h>

#include <string_view>

#include "runtime/gpu/shared_library.hpp"

namespace ringrun::gpu {

// The part of NCCL that ringrun calls. All of it is in 2.14.3.
struct Nccl {
  SharedLibrary library;

  RINGRUN_IMPORT(ncclGetVersion);
  RINGRUN_IMPORT(ncclGetErrorString);
  RINGRUN_IMPORT(ncclGetLastError);
  RINGRUN_IMPORT(ncclGetUniqueId);
  RINGRUN_IMPORT(ncclCommInitRankConfig);
  RINGRUN_IMPORT(ncclCommGetAsyncError);
  RINGRUN_IMPORT(ncclCommCount);
  RINGRUN_IMPORT(ncclCommFinalize);
  RINGRUN_IMPORT(ncclCommDestroy);
  RINGRUN_IMPORT(ncclCommAbort);
  RINGRUN_IMPORT(ncclAllReduce);
  RINGRUN_IMPORT(ncclReduceScatter);
  RINGRUN_IMPORT(ncclAllGather);
  RINGRUN_IMPORT(ncclBroadcast);
  RINGRUN_IMPORT(ncclSend);
  RINGRUN_IMPORT(ncclRecv);
  RINGRUN_IMPORT(ncclGroupStart);
  RINGRUN_IMPORT(ncclGroupEnd);
};

// Loads NCCL on first use: the copy that the process already has, else RINGRUN_NCCL_LIBRARY, else
// the system's. Throws Error if that fails or the library is too old.
const Nccl& nccl();

// The loaded library's version code, such as 22809, and a code's text, such as "2.28.9".
int nccl_version();

inline bool is_failure(ncclResult_t result) {
  return result != ncclSuccess && result != ncclInProgress;
}

// Throws "cannot <action>: <NCCL's text>" for a failure.
void check(ncclResult_t result, std::string_view action);

}  // namespace ringrun::gpu
