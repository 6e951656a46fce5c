#include "launcher/mpirun/mpirun.hpp"

#include "common/say.hpp"
#include "launcher/agent/worker_environment.hpp"
#include "launcher/launcher.hpp"
#include "launcher/mpirun/command.hpp"
#include "launcher/process/capture.hpp"

namespace ringrun::launcher {
namespace {

MpiFamily identify(const std::string& mpirun) {
  const std::string version = capture_output({mpirun, {mpirun, "--version"}}).value_or("");
  const auto names = [&](std::string_view name) { return version.find(name) != std::string::npos; };
  if (names("Open MPI") || names("OpenRTE") || names("Spectrum MPI")) return MpiFamily::kOpenMpi;
  if (names("HYDRA") || names("Intel(R) MPI")) return MpiFamily::kHydra;
  throw Error(
      "`{} --version` names neither Open MPI nor MPICH's Hydra, so --mpi cannot tell its flags",
      mpirun);
}

}  // namespace

Outcome run_mpirun(const Plan& job, const Fd& summary) {
  const Environment given = inherited_environment(job.environment, make_setup(job, 0));
  const auto mpirun = find_on_path("mpirun", variable(given, "PATH").value_or(""));
  if (!mpirun) {
    throw UsageError(
        "--mpi needs an mpirun on the PATH. Load your MPI's module, or, for MPICH "
        "and its relatives, just drop --mpi");
  }
  MpirunCommand command = mpirun_command(identify(*mpirun), job, given);
  command.words.insert(command.words.begin(), *mpirun);
  if (job.options.verbose) say("running " + joined(command.words, " "));

  Plan plan = job;
  plan.runs_mpirun = true;
  plan.program = *mpirun;
  plan.hosts = {{{.name = "localhost", .directory = "."}, Carrier::kLocal}};
  plan.options.command = std::move(command.words);
  overlay(plan.options.exports, command.variables);
  plan.options.rank_count.reset();
  plan.options.prefix = false;
  plan.options.output_ranks.reset();
  plan.options.output_directory.clear();
  return launch(plan, summary);
}

}  // namespace ringrun::launcher
