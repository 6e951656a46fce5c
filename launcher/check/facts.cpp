#include "launcher/check/facts.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "common/fd.hpp"
#include "common/nccl_library.hpp"
#include "common/text.hpp"
#include "common/wire.hpp"
#include "launcher/agent/program.hpp"
#include "launcher/process/capture.hpp"

namespace ringrun::launcher {
namespace {

template <class Step>
std::string problem_with(Step step) {
  try {
    step();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

// nvidia-smi ignores CUDA_VISIBLE_DEVICES, which lists indices or the beginnings of UUIDs.
bool is_visible(std::string_view index, std::string_view uuid, const Environment& environment) {
  const auto list = environment.find("CUDA_VISIBLE_DEVICES");
  if (list == environment.end()) return true;
  const auto items = split(list->second, ", ");
  return std::any_of(items.begin(), items.end(), [&](std::string_view item) {
    return item == index || uuid.starts_with(item);
  });
}

void find_gpus(Facts& facts, const Environment& environment) {
  const auto tool = find_on_path("nvidia-smi", variable(environment, "PATH").value_or(""));
  if (!tool) return;
  const auto table = capture_output(
      {*tool,
       {"nvidia-smi", "--query-gpu=index,uuid,name,driver_version,memory.used,utilization.gpu",
        "--format=csv,noheader,nounits"}});
  if (!table) {
    facts.gpu_problem = "nvidia-smi fails. Run it there to see why; the driver may need a reload";
    return;
  }
  for (const std::string_view row : split(*table, "\n")) {
    auto cells = split(row, ",");
    std::transform(cells.begin(), cells.end(), cells.begin(), trimmed);
    if (cells.size() != 6) continue;
    facts.driver_version = cells[3];
    if (!is_visible(cells[0], cells[1], environment)) continue;
    facts.gpus.push_back({std::string(cells[2]), parse_number<uint32_t>(cells[4]).value_or(0),
                          parse_number<uint32_t>(cells[5]).value_or(0)});
  }
}

uint32_t nccl_version(const Environment& environment) {
  const std::string file = variable(environment, kNcclLibraryVariable).value_or(kNcclSoname);
  void* library = ::dlopen(file.c_str(), RTLD_LAZY);
  void* symbol = library != nullptr ? ::dlsym(library, "ncclGetVersion") : nullptr;
  int code = 0;
  if (symbol == nullptr || reinterpret_cast<int (*)(int*)>(symbol)(&code) != 0) return 0;
  return code;
}

std::vector<RdmaPort> rdma_ports() {
  std::vector<RdmaPort> ports;
  glob_t found{};
  ::glob("/sys/class/infiniband/*/ports/*", 0, nullptr, &found);
  for (const char* directory : std::span(found.gl_pathv, found.gl_pathc)) {
    // These read like "4: ACTIVE" and "200 Gb/sec (4X HDR)".
    const std::string state = read_file(formatted("{}/state", directory), 64).value_or("");
    const std::string rate = read_file(formatted("{}/rate", directory), 64).value_or("");
    const auto parts = split(directory, "/");
    ports.push_back({formatted("{}/{}", parts[3], parts[5]),
                     std::string(trimmed(std::string_view(state).substr(state.find(':') + 1))),
                     std::string(trimmed(std::string_view(rate).substr(0, rate.find('('))))});
  }
  ::globfree(&found);
  return ports;
}

}  // namespace

int print_facts(const std::string& directory, const std::string& program) {
  const Environment environment = current_environment();
  Facts facts;
  facts.directory_problem = problem_with([&] { enter_directory(directory, environment); });
  if (!program.empty()) {
    facts.program_problem = problem_with([&] { locate_program(program, environment); });
  }
  find_gpus(facts, environment);
  facts.nccl_version = nccl_version(environment);
  facts.rdma_ports = rdma_ports();

  rlimit lockable{};
  ::getrlimit(RLIMIT_MEMLOCK, &lockable);
  facts.lockable_bytes = lockable.rlim_cur;
  struct statvfs shm{};
  ::statvfs("/dev/shm", &shm);
  facts.free_shm_bytes = uint64_t{shm.f_bavail} * shm.f_frsize;
  return write_all(STDOUT_FILENO, wire::encode(facts)) ? 0 : 1;
}

}  // namespace ringrun::launcher
