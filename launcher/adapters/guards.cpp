#include "launcher/adapters/guards.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/format.hpp"

namespace ringrun::launcher {
namespace {

constexpr std::string_view kTensorFlowMarker = "ringrun was started without --tf-config";

// A scheduler hides devices by denying access to them.
bool may_use(const char* path) { return ::access(path, R_OK) == 0; }

}  // namespace

Environment open_mpi_guard() {
  return {
      // Open MPI 4 reads this file only when no launcher of its own has started it.
      {"OMPI_MCA_ess_singleton_server", "file:/dev/null/ringrun-was-started-without---mpi"},
      // PMIx, and so Open MPI 5, takes a name with no rank for an error, not for being alone.
      {"PMIX_NAMESPACE", "ringrun-was-started-without---mpi"},
      // Or that name would keep MPICH 5 from choosing.
      {"MPIR_CVAR_PMI_VERSION", "1"},
  };
}

// MPICH tries PMI_FD first, and fails on a descriptor that is not open.
Environment mpich_guard() { return {{"PMI_FD", "999999"}}; }

// It takes itself for rank 0 of that many, and waits for the others in vain.
Environment gloo_horovod_guard(size_t size) { return {{"HOROVOD_SIZE", std::to_string(size)}}; }

// The strategy refuses the task type `master`, and quotes the cluster. To an Estimator, one master
// means a local run, and the other strategies look only for workers and chiefs.
Environment tensorflow_guard() {
  return {{"TF_CONFIG",
           formatted(R"({{"cluster":{{"master":["{}"]}},"task":{{"type":"master","index":0}}}})",
                     kTensorFlowMarker)}};
}

Environment lightning_defaults(size_t machines, size_t local_size) {
  return {{"PL_TRAINER_NUM_NODES", std::to_string(machines)},
          {"PL_TRAINER_DEVICES", std::to_string(local_size)}};
}

Environment accelerate_on_cpus() { return {{"ACCELERATE_USE_CPU", "true"}}; }

// The devices of every accelerator that Accelerate supports. Any screen has a /dev/dri, so an Intel
// GPU is known by its compute driver instead.
bool has_accelerator(const Environment& environment) {
  const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
  const bool hides_cuda =
      visible != environment.end() && (visible->second.empty() || visible->second == "-1");
  constexpr const char* kLikeCuda = "/dev/@(nvidia[0-9]*|nvgpu|nvmap|dxg|kfd)";
  constexpr const char* kOthers =
      "/dev/@(accel*|hl[0-9]*|neuron*|davinci*|cambricon*|mtgpu*|tcaicard*)";
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/dev", unreadable)) {
    const char* path = entry.path().c_str();
    const auto matches = [&](const char* names) {
      return ::fnmatch(names, path, FNM_EXTMATCH) == 0;
    };
    if ((matches(kOthers) || (!hides_cuda && matches(kLikeCuda))) && may_use(path)) return true;
  }
  return may_use("/dev/vfio/0") || may_use("/usr/lib64/libze_intel_gpu.so.1") ||
         may_use("/usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1");
}

std::string guard_advice(const std::vector<std::string>& last_errors) {
  const auto mentions = [&](std::string_view text) {
    return std::any_of(last_errors.begin(), last_errors.end(), [text](const std::string& line) {
      return line.find(text) != std::string::npos;
    });
  };
  if (mentions(kTensorFlowMarker)) {
    return "TensorFlow's workers would each have trained alone. Add --tf-config to join them, or "
           "--unset TF_CONFIG to run separate copies";
  }
  if (mentions("Local abort before MPI_INIT completed")) {
    return "Open MPI can join only under its own mpirun. Add --mpi to use that, or --no-mpi to run "
           "separate copies that are each rank 0 of 1";
  }
  if (mentions("gloo/memory_store.cc")) {
    return "this Horovod was built with Gloo, and has no store in which to find the other ranks. "
           "Add --gloo";
  }
  if (mentions("MPIR_pmi_init")) {
    return "its MPICH could not use PMI-1. If it was built for PMIx or PMI-2, add --mpi. If a "
           "script starts it, keep the descriptor in PMI_FD open, or add --no-mpi to run separate "
           "copies";
  }
  return {};
}

}  // namespace ringrun::launcher
