#include "launcher/agent/gpu_count.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <string>

#include "common/fd.hpp"
#include "common/text.hpp"
#include "launcher/process/self.hpp"

namespace ringrun::launcher {

int print_gpu_count() {
  int count = 0;
  if (void* driver = ::dlopen("libcuda.so.1", RTLD_NOW)) {
    const auto initialise = reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"));
    const auto get_count = reinterpret_cast<int (*)(int*)>(::dlsym(driver, "cuDeviceGetCount"));
    if (initialise(0) == 0) get_count(&count);
  }
  return write_all(STDOUT_FILENO, std::to_string(count)) ? 0 : 1;
}

SpawnRequest gpu_count_request(const Environment* environment) {
  return {kOwnImage, {"ringrun", "--count-gpus"}, environment};
}

uint32_t read_gpu_count(const std::optional<std::string>& output) {
  return parse_number<uint32_t>(output.value_or("")).value_or(0);
}

}  // namespace ringrun::launcher
