#include "launcher/variables.hpp"

#include <algorithm>
#include <initializer_list>

namespace ringrun::launcher {
namespace {

bool matches_any(std::string_view name, std::initializer_list<std::string_view> patterns) {
  return std::any_of(patterns.begin(), patterns.end(), [name](std::string_view pattern) {
    if (!pattern.ends_with('*')) return name == pattern;
    return name.starts_with(pattern.substr(0, pattern.size() - 1));
  });
}

}  // namespace

bool is_login_variable(std::string_view name) {
  return matches_any(name, {"HOME", "USER", "LOGNAME", "SHELL", "MAIL", "OLDPWD", "TMPDIR",
                            "KRB5CCNAME", "SLURM_*", "SLURMD_*"});
}

bool is_machine_variable(std::string_view name) {
  return matches_any(
      name, {"HOSTNAME", "HOST", "DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SSH_*",
             "XDG_RUNTIME_DIR", "XDG_SESSION_*", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES",
             "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"});
}

bool is_outer_job_variable(std::string_view name) {
  if (name.starts_with("PMIX_MCA_")) return false;  // The user's settings.
  return matches_any(name, {"PMI_*", "PMIX_*", "OMPI_COMM_WORLD_*", "MPI_LOCALRANKID",
                            "MPI_LOCALNRANKS", "TORCHELASTIC_ERROR_FILE", "RINGRUN_PORT_RANGE",
                            "RINGRUN_PMI_FD", "RINGRUN_WORKER", "HOROVOD_GLOO_RENDEZVOUS_*"});
}

}  // namespace ringrun::launcher
