#include "runtime/gpu/nccl.hpp"

#include "common/environment.hpp"
#include "common/error.hpp"
#include "common/nccl_library.hpp"

namespace ringrun::gpu {
namespace {

constexpr const char* kAdvice =
    "install NCCL 2.14.3 or later, or set RINGRUN_NCCL_LIBRARY to the path of its libnccl.so.2";

int version_code(const Nccl& api) {
  int code = 0;
  api.ncclGetVersion(&code);
  return code;
}

Nccl load_nccl() {
  // A framework's own copy wins, because two copies in one process would each claim the GPU's
  // links.
  const auto chosen = variable(kNcclLibraryVariable);
  const std::string file = chosen && !SharedLibrary::is_loaded(kNcclSoname) ? *chosen : kNcclSoname;
  Nccl api{SharedLibrary(file, kAdvice)};
  if (const int code = version_code(api); code < kOldestNccl) {
    throw Error("{} is NCCL {}; {}", file, nccl_version_text(code), kAdvice);
  }
  return api;
}

}  // namespace

const Nccl& nccl() {
  static const Nccl api = load_nccl();
  return api;
}

int nccl_version() { return version_code(nccl()); }

void check(ncclResult_t result, std::string_view action) {
  if (!is_failure(result)) return;
  const std::string_view detail = nccl().ncclGetLastError(nullptr);
  throw Error("cannot {}: {}{}{}", action, nccl().ncclGetErrorString(result),
              detail.empty() ? "" : ": ", detail);
}

}  // namespace ringrun::gpu
