#include "runtime/trace/nvtx.hpp"

#include <nvtx3/nvToolsExt.h>

#include "common/settings.hpp"

namespace ringrun::trace::nvtx {
namespace {

nvtxDomainHandle_t domain() {
  static nvtxDomainHandle_t handle = nvtxDomainCreateA("ringrun");
  return handle;
}

}  // namespace

bool is_wanted() {
  return variable("NVTX_INJECTION64_PATH") &&
         !is_enabled(current_environment(), "HOROVOD_DISABLE_NVTX_RANGES");
}

uint64_t start_range(const std::string& title) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = sizeof(attributes);
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = title.c_str();
  return nvtxDomainRangeStartEx(domain(), &attributes);
}

void end_range(uint64_t range) { nvtxDomainRangeEnd(domain(), range); }

}  // namespace ringrun::trace::nvtx
