#include "runtime/engine/settings.hpp"

#include <algorithm>

#include "common/settings.hpp"

namespace ringrun::engine {

Settings read_settings(const Environment& environment) {
  Settings settings;
  settings.fusion_threshold = number_setting(environment, "HOROVOD_FUSION_THRESHOLD",
                                             settings.fusion_threshold, "a number of bytes");
  const Seconds warning(number_setting(environment, "HOROVOD_STALL_CHECK_TIME_SECONDS",
                                       settings.stall_warning.count(), "a number of seconds"));
  const Seconds shutdown(number_setting(environment, "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", 0.0,
                                        "a number of seconds"));
  if (is_enabled(environment, "HOROVOD_STALL_CHECK_DISABLE")) {
    settings.stall_warning = kNever;
    return settings;
  }
  settings.stall_warning = std::max(warning, Seconds(1));
  if (shutdown > Seconds(0) && shutdown >= warning) settings.stall_shutdown = shutdown;
  return settings;
}

}  // namespace ringrun::engine
