// NCCL's host side. FAKE_NCCL_VERSION sets the version code.
// FAKE_NCCL_FAULT is "init-hangs", "init-fails", "launch-fails" or "link-breaks".
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "tests/gpu/fake/fake.hpp"
#include "tests/gpu/fake/ring.hpp"

using fake::Kind;
using fake::require;

struct ncclComm {
  fake::Ring ring;
  int device = 0;
  // Held for the length of a call, to catch two threads inside one communicator.
  std::mutex entered;
  std::thread job;
  std::atomic<ncclResult_t> state = ncclSuccess;
  std::atomic<int> unfinished = 0;
  std::atomic<bool> link_broken = false;
  bool blocking = false;
  bool finalized = false;
  bool gone = false;
};

namespace {

constexpr size_t kSharedBytes = sizeof(fake::Seat) * fake::kMostRanks;
// Long enough that a caller who does not wait for the launch gets ahead of it.
constexpr useconds_t kLaunchDelay = 200;

// Never deleted, so that use after destruction is caught.
auto& communicators = *new std::deque<ncclComm>;
std::mutex communicators_mutex;
std::atomic<const char*> last_error = "";
std::atomic<size_t> launches = 0;
std::atomic<bool> launching = false;

// What a thread has asked for since ncclGroupStart.
struct Group {
  ncclComm_t comm = nullptr;
  CUstream stream = nullptr;
  std::vector<fake::Operation> operations;
};
thread_local std::optional<Group> open_group;

bool has_fault(const char* name) { return fake::setting("FAKE_NCCL_FAULT") == name; }

ncclResult_t fail(ncclResult_t result, const char* detail) {
  last_error = detail;
  return result;
}

std::unique_lock<std::mutex> enter(ncclComm_t comm) {
  require(comm != nullptr, "a communicator must not be null");
  std::unique_lock lock(comm->entered, std::try_to_lock);
  require(lock.owns_lock(), "only one thread at a time may be inside a communicator");
  require(!comm->gone, "a destroyed or aborted communicator must not be used");
  return lock;
}

ncclResult_t start_job(ncclComm_t comm, std::function<ncclResult_t()> work) {
  require(comm->state == ncclSuccess && !comm->job.joinable(),
          "the previous call must have been polled to success");
  require(!comm->finalized, "a finalized communicator may only be destroyed");
  if (comm->blocking) return work();
  comm->state = ncclInProgress;
  comm->job = std::thread([comm, work = std::move(work)] {
    usleep(kLaunchDelay);
    comm->state = work();
  });
  return ncclInProgress;
}

void drain(ncclComm_t comm) {
  while (comm->unfinished > 0) usleep(50);
}

ncclResult_t bootstrap(fake::Ring& ring, const ncclUniqueId& id, const CUuuid& gpu) {
  if (has_fault("init-fails")) return fail(ncclSystemError, "no route to the root");
  const int file = open(id.internal, O_RDWR | O_CLOEXEC);
  void* shared = mmap(nullptr, kSharedBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (shared == MAP_FAILED) return fail(ncclSystemError, "the creator of the ID is gone");
  ring.seats = static_cast<fake::Seat*>(shared);

  fake::Seat& own = ring.seats[ring.rank];
  require(!own.claimed.exchange(true), "an ID serves one communicator, and each rank once");
  fake::setting("NCCL_HOSTID").copy(own.host.data(), own.host.size());
  own.gpu = std::bit_cast<std::array<char, 16>>(gpu);
  own.seated = !has_fault("init-hangs");
  for (int rank = 0; rank < ring.size; ++rank) {
    const fake::Seat& peer = ring.seats[rank];
    while (!peer.seated && !ring.aborted) usleep(100);
    if (ring.aborted) return ncclInternalError;
    require(rank == ring.rank || peer.host != own.host || peer.gpu != own.gpu,
            "two ranks on one GPU must be refused before NCCL starts");
  }
  return ncclSuccess;
}

ncclResult_t start(ncclComm_t* made, int size, const ncclUniqueId& id, int rank, bool blocking) {
  require(rank >= 0 && rank < size && size <= fake::kMostRanks, "the fake takes 1 to 16 ranks");
  require(id.internal[sizeof id.internal - 1] == static_cast<char>(0xee), "the ID must be whole");
  ncclComm_t comm = *made = [] {
    const std::lock_guard lock(communicators_mutex);
    return &communicators.emplace_back();
  }();
  comm->ring.rank = rank;
  comm->ring.size = size;
  comm->device = fake::current_device();
  comm->blocking = blocking;
  return start_job(comm, [=] { return bootstrap(comm->ring, id, fake::uuid_of(comm->device)); });
}

ncclResult_t launch(const Group& group) {
  ncclComm_t comm = group.comm;
  const auto inside = enter(comm);
  require(fake::current_device() == comm->device, "the communicator's device must be current");
  require(!launching.exchange(true), "a GPU's communicators must take turns to launch");
  ++launches;
  return start_job(comm, [=] {
    const bool fails = has_fault("launch-fails");
    if (!fails) {
      ++comm->unfinished;
      // From this thread, as in NCCL, so the caller's per-thread stream would be the wrong one.
      fake::enqueue(group.stream, [=] {
        if (has_fault("link-breaks")) {
          comm->link_broken = true;
          while (!comm->ring.aborted) usleep(100);
        }
        comm->ring.run(group.operations);
        --comm->unfinished;
      });
    }
    launching = false;
    return fails ? fail(ncclUnhandledCudaError, "out of memory") : ncclSuccess;
  });
}

void check_buffers(const fake::Ring& ring, const fake::Operation& operation) {
  const auto& [call, input, output] = operation;
  const size_t element = fake::size_of(call.type);
  require(call.count > 0, "an empty operation must be left out, since releases differ on it");
  require(call.peer >= 0 && call.peer < ring.size, "the root or peer must be a rank");
  require(fake::is_aligned(input, element) && fake::is_aligned(output, element),
          "buffers must be aligned to their type");
  const size_t own = ring.rank * call.bytes();
  const bool in_place =
      std::bit_cast<uintptr_t>(input) + (call.kind == Kind::kReducescatter) * own ==
      std::bit_cast<uintptr_t>(output) + (call.kind == Kind::kAllgather) * own;
  require(
      in_place || fake::are_apart(input, ring.input_bytes(call), output, ring.output_bytes(call)),
      "buffers must be in place or apart");
}

ncclResult_t add(ncclComm_t comm, CUstream stream, const fake::Operation& operation) {
  require(comm != nullptr, "a communicator must not be null");
  check_buffers(comm->ring, operation);
  if (!open_group) return launch({comm, stream, {operation}});
  const fake::Call& call = operation.call;
  for (const fake::Operation& earlier : open_group->operations) {
    require(open_group->comm == comm && open_group->stream == stream &&
                earlier.call.is_collective() == call.is_collective(),
            "a group must keep to one communicator, stream and sort of operation");
    require(
        call.is_collective() || earlier.call.kind != call.kind || earlier.call.peer != call.peer,
        "the fake takes one message each way for a peer in a group");
  }
  open_group->comm = comm;
  open_group->stream = stream;
  open_group->operations.push_back(operation);
  return ncclSuccess;
}

void release(ncclComm_t comm) {
  if (comm->job.joinable()) comm->job.join();
  drain(comm);
  if (comm->ring.seats != nullptr) munmap(comm->ring.seats, kSharedBytes);
  comm->gone = true;
}

}  // namespace

size_t fake_nccl_launches() { return launches; }

ncclResult_t ncclGetVersion(int* version) {
  const std::string chosen = fake::setting("FAKE_NCCL_VERSION");
  *version = chosen.empty() ? NCCL_VERSION_CODE : std::stoi(chosen);
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "NCCL failed"; }

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error; }

// The ID names a file of this process, so, as with NCCL, its creator must live until init ends.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  require(fake::setting("NCCL_COMM_ID").empty(), "NCCL_COMM_ID would replace the ID");
  const int file = memfd_create("fake-nccl", MFD_CLOEXEC);
  if (ftruncate(file, kSharedBytes) != 0) return ncclSystemError;
  std::memset(id->internal, 0xee, sizeof id->internal);
  std::snprintf(id->internal, sizeof id->internal, "/proc/%d/fd/%d", getpid(), file);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  require(config != nullptr && config->magic == 0xcafebeef, "the config must be initialised");
  require(config->blocking == 0 && fake::setting("NCCL_COMM_BLOCKING") != "1",
          "a blocking communicator cannot be aborted");
  require(sched_getscheduler(0) == sched_getscheduler(getpid()),
          "NCCL's threads must inherit the program's scheduling policy");
  return start(made, size, id, rank, false);
}

// For the benchmark's bare NCCL. The library itself does not import it.
ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  return start(made, size, id, rank, true);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const auto inside = enter(comm);
  *state = comm->link_broken ? fail(ncclRemoteError, "connection reset") : comm->state.load();
  if (*state == ncclSuccess && comm->job.joinable()) comm->job.join();
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  const auto inside = enter(comm);
  require(comm->state == ncclSuccess, "the previous call must have been polled to success");
  *size = comm->ring.size;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  require(!open_group, "the previous group must have been ended");
  open_group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  require(open_group && !open_group->operations.empty(), "a group must be open, and not empty");
  return launch(*std::exchange(open_group, std::nullopt));
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {{Kind::kAllreduce, count, type, op}, input, output});
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {{Kind::kReducescatter, count, type, op}, input, output});
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {{Kind::kAllgather, count, type}, input, output});
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {{Kind::kBroadcast, count, type, ncclSum, root}, input, output});
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add(comm, stream, {{Kind::kSend, count, type, ncclSum, peer}, input, nullptr});
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(comm, stream, {{Kind::kReceive, count, type, ncclSum, peer}, nullptr, output});
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const auto inside = enter(comm);
  start_job(comm, [comm] {
    drain(comm);
    return ncclSuccess;
  });
  comm->finalized = true;
  return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const auto inside = enter(comm);
  require(comm->blocking || (comm->finalized && comm->state == ncclSuccess),
          "destroy may block unless finalized");
  release(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto inside = enter(comm);
  comm->ring.aborted = true;
  release(comm);
  return ncclSuccess;
}
