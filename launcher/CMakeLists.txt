# What the user asks for: the command line, the configuration file and the host lists.
add_library(ringrun_launcher_input STATIC)
target_link_libraries(ringrun_launcher_input PUBLIC ringrun_common PRIVATE system::yaml-cpp)
add_subdirectory(hosts)
add_subdirectory(options)

file(READ login/bootstrap.sh RINGRUN_BOOTSTRAP)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS login/bootstrap.sh)
configure_file(login/bootstrap_text.hpp.in generated/bootstrap_text.hpp @ONLY)

add_library(ringrun_launcher STATIC
  dry_run.cpp
  launcher.cpp
  variables.cpp
  adapters/adapters.cpp
  adapters/gloo_server.cpp
  adapters/guards.cpp
  adapters/http_server.cpp
  adapters/pmi_server.cpp
  adapters/pmi_wire.cpp
  adapters/socket_owner.cpp
  adapters/tf_config.cpp
  agent/agent.cpp
  agent/gpu_count.cpp
  agent/keeper.cpp
  agent/oom_watch.cpp
  agent/process_tree.cpp
  agent/program.cpp
  agent/router.cpp
  agent/signal_relay.cpp
  agent/teardown.cpp
  agent/worker_environment.cpp
  agent/workers.cpp
  check/check.cpp
  check/examination.cpp
  check/facts.cpp
  check/findings.cpp
  check/table.cpp
  elastic/crew.cpp
  elastic/discovery.cpp
  elastic/elastic.cpp
  elastic/generations.cpp
  elastic/host_pool.cpp
  job/address_choice.cpp
  job/assignment.cpp
  job/job.cpp
  job/job_adapters.cpp
  job/job_alarms.cpp
  job/job_elastic.cpp
  job/job_hosts.cpp
  job/job_restarts.cpp
  job/outcome.cpp
  job/placement.cpp
  job/plan.cpp
  job/restarts.cpp
  job/slurm_steps.cpp
  job/startup.cpp
  job/verdict.cpp
  login/agent_link.cpp
  login/bootstrap.cpp
  login/carrier_process.cpp
  login/commands.cpp
  login/diagnosis.cpp
  login/host_memory.cpp
  login/local_agents.cpp
  login/login.cpp
  login/shared_connections.cpp
  mpirun/command.cpp
  mpirun/mpirun.cpp
  network/address_race.cpp
  network/tunnel.cpp
  nodes/gathering.cpp
  nodes/membership.cpp
  nodes/nodes.cpp
  nodes/relay.cpp
  nodes/shared_secret.cpp
  output/console.cpp
  output/json_reports.cpp
  output/live_rows.cpp
  output/printer.cpp
  output/result_files.cpp
  output/sink.cpp
  output/stdin_pump.cpp
  process/capture.cpp
  process/children.cpp
  process/self.cpp
  process/spawn.cpp
  process/tail.cpp
  process/termination.cpp
)
target_include_directories(ringrun_launcher PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(ringrun_launcher
  PUBLIC ringrun_launcher_input ringrun_cache ringrun_meeting
  PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
