// Devices and contexts. FAKE_CUDA_DEVICES sets how many GPUs the machine has (default 1).
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "tests/gpu/fake/fake.hpp"

struct CUctx_st {
  std::atomic<int> references = 0;
};

namespace fake {
namespace {

constexpr int kMostDevices = 64;

std::array<CUctx_st, kMostDevices> contexts;
thread_local std::vector<CUcontext> context_stack;
std::atomic<bool> initialised = false;

// As nvidia-smi would print uuid_of().
std::string uuid_text(int card) {
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "GPU-%02x000000-0000-0000-0000-0000000000fa", card);
  return text.data();
}

// Like CUDA, takes indices and prefixes of UUIDs, and stops at the first entry that names no GPU.
std::vector<int> find_visible_cards() {
  const std::string count = setting("FAKE_CUDA_DEVICES");
  std::vector<int> installed;
  for (int card = 0; card < std::min(count.empty() ? 1 : std::stoi(count), kMostDevices); ++card) {
    installed.push_back(card);
  }
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return installed;

  std::vector<int> visible;
  for (std::string rest = std::string(list) + ','; !rest.empty();) {
    const std::string entry = rest.substr(0, rest.find(','));
    rest.erase(0, entry.size() + 1);
    const auto named = std::find_if(installed.begin(), installed.end(), [&](int card) {
      return entry == std::to_string(card) ||
             (entry.size() > 5 && uuid_text(card).starts_with(entry));
    });
    if (named == installed.end()) break;
    visible.push_back(*named);
  }
  return visible;
}

const std::vector<int>& visible_cards() {
  static const std::vector<int> cards = find_visible_cards();
  return cards;
}

}  // namespace

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "fake GPU: broken rule: %s\n", rule);
  std::abort();
}

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int current_device() {
  require(!context_stack.empty(), "a context must be current");
  require(context_stack.back()->references > 0, "the current context must still be retained");
  return static_cast<int>(context_stack.back() - contexts.data());
}

CUuuid uuid_of(int ordinal) {
  CUuuid uuid{};
  uuid.bytes[0] = static_cast<char>(visible_cards().at(ordinal));
  uuid.bytes[15] = static_cast<char>(0xfa);
  return uuid;
}

}  // namespace fake

CUresult cuInit(unsigned /*flags*/) {
  fake::initialised = !fake::visible_cards().empty();
  return fake::initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "call refused";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  if (!fake::initialised) return CUDA_ERROR_NOT_INITIALIZED;
  *count = static_cast<int>(fake::visible_cards().size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  int count = 0;
  if (const CUresult result = cuDeviceGetCount(&count); result != CUDA_SUCCESS) return result;
  *device = ordinal;
  return ordinal >= 0 && ordinal < count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  *uuid = fake::uuid_of(device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &fake::contexts.at(device);
  ++(*context)->references;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  fake::require(fake::contexts.at(device).references-- > 0, "only a retained context is released");
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  fake::context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (fake::context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = fake::context_stack.back();
  fake::context_stack.pop_back();
  return CUDA_SUCCESS;
}
