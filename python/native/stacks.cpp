// Only faulthandler can read the stacks without the GIL, and it does that for a signal. So it is
// registered for one that nobody uses, and its handler is then called as a plain function on the
// library's thread. No signal is ever sent, and so no system call of the program is interrupted.
#include "python/native/stacks.hpp"

#include <nanobind/nanobind.h>
#include <ringrun/trace.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace ringrun::python {
namespace {

namespace nb = nanobind;

// A thread that keeps the GIL this long is inside a C function, and its frames stand still too.
constexpr auto kTimeForGil = std::chrono::milliseconds(300);

struct Source {
  pid_t process = getpid();
  unsigned long main_thread = 0;
  int file = -1;
  int signal = 0;
  void (*dump)(int) = nullptr;
  std::string text;

  std::mutex mutex;
  std::condition_variable changed;
  enum class Gil : uint8_t { kFree, kStarting, kAwaited, kHeld } gil = Gil::kFree;
  bool is_dumping = false;
  bool is_withdrawn = false;
};

// Never freed: a forked child replaces it, and the exit must not wait for its threads.
Source* source = nullptr;

// On a thread of its own, since a wait for the GIL cannot be given up.
void hold_gil_while_dumping(Source& shared) {
  std::unique_lock lock(shared.mutex);
  shared.gil = Source::Gil::kAwaited;
  shared.changed.notify_all();
  lock.unlock();
  const PyGILState_STATE before = PyGILState_Ensure();
  lock.lock();
  shared.gil = Source::Gil::kHeld;
  shared.changed.notify_all();
  shared.changed.wait(lock, [&] { return !shared.is_dumping; });
  PyGILState_Release(before);
  shared.gil = Source::Gil::kFree;
  shared.changed.notify_all();
}

// Reading the frames of a thread that runs could crash, so all are stopped first if they can be.
std::string dump_stacks(Source& shared) {
  std::unique_lock lock(shared.mutex);
  if (shared.is_withdrawn || ftruncate(shared.file, 0) != 0) return "";
  if (shared.gil == Source::Gil::kFree) {
    std::thread(hold_gil_while_dumping, std::ref(shared)).detach();
    shared.gil = Source::Gil::kStarting;
  }
  shared.is_dumping = true;
  // On a busy host the thread may start late, which says nothing about the GIL.
  shared.changed.wait(lock, [&] { return shared.gil != Source::Gil::kStarting; });
  shared.changed.wait_for(lock, kTimeForGil, [&] { return shared.gil == Source::Gil::kHeld; });
  lseek(shared.file, 0, SEEK_SET);
  shared.dump(shared.signal);
  shared.is_dumping = false;
  shared.changed.notify_all();

  std::string text(lseek(shared.file, 0, SEEK_CUR), '\0');
  return pread(shared.file, text.data(), text.size(), 0) < 0 ? "" : text;
}

// Leaves out what differs between equal ranks: the threads' IDs, and their order.
std::string tidy(std::string_view dump, unsigned long main_thread) {
  std::string main_frames;
  std::map<std::string, size_t> other_frames;
  while (!dump.empty()) {
    // "Thread 0x... (most recent call first):", its frames, and an empty line.
    std::string_view block = dump.substr(0, dump.find("\n\n"));
    dump.remove_prefix(std::min(dump.size(), block.size() + 2));
    const size_t id = block.find("0x");
    if (id == std::string_view::npos) continue;
    const bool is_main =
        std::strtoul(std::string(block.substr(id, 18)).c_str(), nullptr, 16) == main_thread;
    std::string frames;
    for (size_t line = 0; (line = block.rfind("\n  File ")) != std::string_view::npos;) {
      frames.append(block.substr(line, block.find('\n', line + 1) - line));
      block = block.substr(0, line);
    }
    if (is_main) {
      main_frames = frames;
    } else if (!frames.empty()) {
      ++other_frames[frames];
    }
  }
  std::string text = main_frames.empty() ? "" : "main thread:" + main_frames;
  for (const auto& [frames, threads] : other_frames) {
    text += threads == 1 ? "\nanother thread:" : "\n" + std::to_string(threads) + " other threads:";
    text += frames;
  }
  return text;
}

const char* provide_stacks() try {
  source->text = tidy(dump_stacks(*source), source->main_thread);
  return source->text.c_str();
} catch (const std::exception&) {
  return nullptr;
}

struct sigaction action_for(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action;
}

}  // namespace

void offer_stacks(unsigned long main_thread) {
  if (source != nullptr && source->process == getpid()) return;
  ringrun_set_stack_provider(nullptr);
  // Programs take these from the bottom, and Valgrind and Java from the very top.
  int signal = SIGRTMAX - 5;
  while (signal >= SIGRTMIN && action_for(signal).sa_handler != SIG_DFL) --signal;
  const int file = signal < SIGRTMIN ? -1 : memfd_create("ringrun stacks", MFD_CLOEXEC);
  if (file < 0) return;
  nb::module_::import_("faulthandler").attr("register")(signal, file, /*all_threads=*/true);
  source = new Source{.main_thread = main_thread,
                      .file = file,
                      .signal = signal,
                      .dump = action_for(signal).sa_handler};
  ringrun_set_stack_provider(provide_stacks);
}

void withdraw_stacks() {
  if (source == nullptr || source->process != getpid()) return;
  const nb::gil_scoped_release released;
  std::unique_lock lock(source->mutex);
  source->is_withdrawn = true;
  source->changed.wait(lock, [] { return source->gil == Source::Gil::kFree; });
}

}  // namespace ringrun::python
