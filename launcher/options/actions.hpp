#pragma once

// What the rows of the flag table do with their values, where storing one is not enough.

#include <string>

#include "launcher/options/options.hpp"
#include "launcher/options/value.hpp"

namespace ringrun::launcher {

void set_hosts(Options& options, const Value& value);
void add_interfaces(Options& options, const Value& value);
void add_interface(Options& options, const Value& value);
void add_export(Options& options, const Value& value);
void add_unset(Options& options, const Value& value);
void set_node_count(Options& options, const Value& value);
void set_node_rank(Options& options, const Value& value);
void set_start_timeout(Options& options, const Value& value);
void add_mpi_arguments(Options& options, const Value& value);
void choose_controller(Options& options, const Value& value);
void set_fatal_statuses(Options& options, const Value& value);
void set_cooldown(Options& options, const Value& value);

// The forms in which Horovod's runtime reads its variables.
std::string as_text(const Value& value);
std::string as_bit(const Value& value);
std::string as_inverted_bit(const Value& value);
std::string as_count(const Value& value);
std::string as_real(const Value& value);
std::string as_fraction(const Value& value);
std::string as_seconds(const Value& value);
std::string as_bytes_from_mib(const Value& value);
std::string as_log_level(const Value& value);

inline constexpr std::string_view kLogLevels = "TRACE DEBUG INFO WARNING ERROR FATAL";
inline constexpr std::string_view kNoJsrun = "ringrun starts the ranks itself, not through jsrun";

}  // namespace ringrun::launcher
