#include "launcher/process/self.hpp"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <string_view>

#include "common/auth.hpp"
#include "common/error.hpp"
#include "common/fd.hpp"

namespace ringrun::launcher {
namespace {

std::string_view find_build_id(std::string_view notes) {
  const auto padded = [](size_t size) { return (size + 3) & ~size_t{3}; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    notes.remove_prefix(sizeof note + padded(note.n_namesz));
    if (note.n_type == NT_GNU_BUILD_ID) return notes.substr(0, note.n_descsz);
    notes.remove_prefix(padded(note.n_descsz));
  }
  return {};
}

// The first object that the loader lists is the program.
int read_build_id(dl_phdr_info* program, size_t /*size*/, void* result) {
  auto& id = *static_cast<std::string_view*>(result);
  for (int index = 0; index < program->dlpi_phnum && id.empty(); ++index) {
    const auto& segment = program->dlpi_phdr[index];
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const auto* start = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
    id = find_build_id({start, segment.p_memsz});
  }
  return 1;
}

}  // namespace

std::string own_path() {
  std::array<char, PATH_MAX> path{};
  const ssize_t size = ::readlink(kOwnImage, path.data(), path.size());
  return {path.data(), static_cast<size_t>(checked(size, "ringrun needs /proc to be mounted"))};
}

void rewrite_command_line(std::string_view words) {
  // The kernel shows the memory of main's arguments, which starts with the program's name.
  const size_t size = read_file("/proc/self/cmdline", SIZE_MAX).value_or("").size();
  if (size == 0) return;
  std::fill_n(program_invocation_name, size, '\0');
  words.copy(program_invocation_name, size - 1);
}

std::vector<int> outside_signals() {
  std::vector<int> signals{SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2};
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) signals.push_back(SIGHUP);
  return signals;
}

std::string build_id() {
  std::string_view id;
  ::dl_iterate_phdr(read_build_id, &id);
  if (id.empty()) throw Error("this ringrun has no build ID; link it with -Wl,--build-id");
  return digest(id);
}

}  // namespace ringrun::launcher
