#include "tests/gpu/harness.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "common/error.hpp"
#include "common/fd.hpp"
#include "common/nccl_library.hpp"
#include "runtime/gpu/nccl.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/rendezvous/test_job.hpp"
#include "tests/unit/runtime/reference.hpp"

namespace ringrun::gpu::test {
namespace {

// Tells a rank's process which of its test case's calls of run_ranks() it was started for.
constexpr const char* kTurnVariable = "RINGRUN_TEST_TURN";
constexpr std::string_view kProofOfRun = "[the rank's part began]\n";
constexpr unsigned kSecondsUntilHung = 120;

struct Process {
  pid_t id = 0;
  Fd output;
  int status = 0;
};

Environment environment_for(const Setup& setup, const std::filesystem::path& program) {
  Environment environment = current_environment();
  if (setup.fake_libraries) {
    std::erase_if(environment, [](const auto& entry) {
      return entry.first.find("NCCL_") != std::string::npos || entry.first.starts_with("CUDA_");
    });
    environment["LD_LIBRARY_PATH"] = program.parent_path() / "fake-gpu";
    environment["FAKE_CUDA_DEVICES"] = std::to_string(setup.machine_of_rank.size());
  }
  environment["RINGRUN_SHARE_GPU"] = on_hardware() ? "1" : "";
  for (const auto& [name, value] : setup.environment) environment[name] = value;
  return environment;
}

Process spawn(std::string program, std::string test_name, const Environment& environment) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment) entries.push_back(formatted("{}={}", name, value));
  std::vector<char*> pointers(entries.size() + 1);
  std::ranges::transform(entries, pointers.begin(),
                         [](std::string& entry) { return entry.data(); });
  const std::array<char*, 3> arguments{program.data(), test_name.data(), nullptr};

  Process process{.output = Fd(checked(memfd_create("output", MFD_CLOEXEC), "memfd_create"))};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, process.output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, process.output.get(), STDERR_FILENO);
  const int error = posix_spawn(&process.id, program.c_str(), &actions, nullptr, arguments.data(),
                                pointers.data());
  posix_spawn_file_actions_destroy(&actions);
  REQUIRE(error == 0);
  return process;
}

// Plays the launcher, except that survivors are left to end by themselves.
void supervise(rendezvous::TestJob& job, std::vector<Process>& processes) {
  for (size_t running = processes.size(); running > 0; --running) {
    int status = 0;
    const auto ended = std::ranges::find(processes, checked(wait(&status), "wait"), &Process::id);
    const auto rank = static_cast<uint32_t>(ended - processes.begin());
    ended->status = status;
    if (status != 0) job.abort(formatted("rank {} failed", rank));
    job.rank_exited(rank);
  }
}

}  // namespace

bool on_hardware() { return variable("RINGRUN_TEST_GPU") == "hardware"; }

void run_ranks(const Setup& setup, const std::function<void()>& body) {
  static std::map<std::string, int> calls_by_test;
  const std::string test_name = Catch::getResultCapture().getCurrentTestName();
  const std::string turn = std::to_string(calls_by_test[test_name]++);
  if (const auto own_turn = variable(kTurnVariable)) {
    if (own_turn != turn) return;
    alarm(kSecondsUntilHung);
    write_all(STDOUT_FILENO, kProofOfRun);
    return body();
  }

  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  Environment environment = environment_for(setup, program);
  environment[kTurnVariable] = turn;
  rendezvous::TestJob job(setup.machine_of_rank);
  std::vector<Process> processes;
  for (uint32_t rank = 0; rank < setup.machine_of_rank.size(); ++rank) {
    rendezvous::export_ticket(job.ticket(rank), environment);
    processes.push_back(spawn(program, test_name, environment));
  }
  supervise(job, processes);

  for (uint32_t rank = 0; rank < processes.size(); ++rank) {
    const Process& process = processes[rank];
    const std::string output =
        read_file(formatted("/proc/self/fd/{}", process.output.get()), 1 << 20).value();
    INFO("rank " << rank << " of " << processes.size() << " wrote:\n" << output);
    CHECK(output.find(kProofOfRun) != std::string::npos);
    const bool killed_itself = rank == setup.casualty && process.status == SIGKILL;
    CHECK((process.status == 0 || killed_itself));
  }
}

// For scripts/test-gpu: says what the tests will run on, or exits with the status for "skipped".
TEST_CASE("this machine has a GPU and NCCL", "[.][probe]") {
  int gpus = 0;
  try {
    gpus = device_count();
  } catch (const Error& error) {
    std::printf("skipped: %s\n", error.what());
    std::exit(77);
  }
  const std::string version = nccl_version_text(nccl_version());
  std::printf("GPUs: %d; NCCL %s; built with %s\n", gpus, version.c_str(), ringrun_cuda_build());
  REQUIRE(gpus > 0);
}

Rank::Rank(std::optional<int> ordinal) : device(ordinal.value_or(rank % device_count())) {}

void copy_now(void* target, const void* source, size_t bytes, CUstream stream) {
  if (bytes > 0) copy(target, source, bytes, stream);
  wait_for(stream);
}

ringrun_status sum(const Rank& self, const DeviceArray<float>& array) {
  return ringrun_cuda_allreduce(self.comm(), array.data(), array.data(), array.size(),
                                RINGRUN_FLOAT32, RINGRUN_SUM, self.stream.get());
}

void require_working(const Rank& self) {
  const DeviceArray array(self, Floats(8, 3));
  REQUIRE_OK(sum(self, array));
  REQUIRE_OK(ringrun_cuda_synchronize(self.comm()));
  REQUIRE(array.values() == Floats(8, 3 * static_cast<float>(self.size)));
}

void check_adasum(const std::vector<std::byte>& result,
                  const std::vector<std::vector<std::byte>>& inputs, ringrun_dtype dtype,
                  const std::vector<size_t>& tensor_counts, runtime::Scaling scaling) {
  // For float16, bfloat16, float32 and float64, relative to the largest element.
  constexpr std::array kTolerances{4e-3, 3e-2, 1e-6, 1e-12};
  const auto expected = runtime::reference::adasum(inputs, dtype, tensor_counts, scaling);
  const auto actual = runtime::reference::decode(result, dtype);
  double tolerance = 0;
  for (const double value : expected) {
    tolerance = std::max(tolerance, std::abs(value) * kTolerances.at(dtype - RINGRUN_FLOAT16));
  }
  const auto is_close = [=](double one, double other) {
    return std::abs(one - other) <= tolerance;
  };
  CHECK(std::ranges::equal(actual, expected, is_close));
}

Gate::Gate(CUstream stream) {
  const auto hold = [](void* argument) {
    auto& gate = *static_cast<Gate*>(argument);
    while (!gate.open_) usleep(100);
    gate.passed_ = true;
  };
  check(TestDriver().cuLaunchHostFunc(stream, hold, this), "hold up the stream");
}

Gate::~Gate() {
  open();
  while (!passed_) usleep(100);
}

}  // namespace ringrun::gpu::test
