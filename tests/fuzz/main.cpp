// With libFuzzer:  fuzzer --target=NAME [FLAG...] FOLDER...  adds its seeds to the first folder
//                  fuzzer                                   lists the targets
// Without:         fuzzer CORPUS                            replays the seeds, and CORPUS/NAME/*
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "tests/fuzz/fuzz.hpp"

namespace ringrun::fuzz {
namespace {

namespace fs = std::filesystem;

std::vector<Target> all_targets() {
  std::signal(SIGPIPE, SIG_IGN);
  std::vector<Target> targets;
  for (const auto& group : {text_targets(), launcher_targets(), server_targets()}) {
    targets.insert(targets.end(), group.begin(), group.end());
  }
  return targets;
}

struct ScratchFolder {
  ScratchFolder() { require(::mkdtemp(path.data()) != nullptr, "there is a scratch folder"); }
  ~ScratchFolder() { fs::remove_all(path); }

  std::string path = fs::temp_directory_path() / "ringrun-fuzz-XXXXXX";
};

void stop_after(io::Loop& loop, int turns) {
  loop.post([&loop, turns] { turns == 0 ? loop.stop() : stop_after(loop, turns - 1); });
}

}  // namespace

void require(bool holds, std::string_view property) {
  if (holds) return;
  std::fputs(formatted("broken property: {}\n", property).c_str(), stderr);
  std::abort();
}

bool is_strict_json(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  rapidjson::BaseReaderHandler<> ignore;
  return !rapidjson::Reader()
              .Parse<rapidjson::kParseValidateEncodingFlag>(stream, ignore)
              .IsError();
}

std::string scratch_path(std::string_view name) {
  static ScratchFolder folder;
  return formatted("{}/{}", folder.path, name);
}

std::string scratch_file(std::string_view name, std::string_view content) {
  std::string path = scratch_path(name);
  fs::remove(path);  // A file system may sync a file that replaces another.
  replace_file(path, content, 0600);
  return path;
}

void settle(io::Loop& loop) {
  stop_after(loop, 3);
  loop.run();
}

std::string arrived_on(const Fd& socket) {
  std::string bytes;
  std::array<char, 4096> block;
  for (ssize_t size = 0;
       (size = ::recv(socket.get(), block.data(), block.size(), MSG_DONTWAIT)) > 0;) {
    bytes.append(block.data(), size);
  }
  return bytes;
}

}  // namespace ringrun::fuzz

using namespace ringrun;
using namespace ringrun::fuzz;

#ifdef RINGRUN_LIBFUZZER

static Target chosen;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::vector<std::string> words(*argv + 1, *argv + *argc);
  for (const Target& target : all_targets()) {
    if (words.empty()) std::puts(std::string(target.name).c_str());
    if (!words.empty() && words[0] == formatted("--target={}", target.name)) chosen = target;
  }
  if (words.empty()) std::exit(0);
  require(chosen.run != nullptr, "the first argument is --target=NAME, with a target's name");
  for (const std::string& word : words) {
    if (!fs::is_directory(word)) continue;
    size_t number = 0;
    for (const std::string& seed : chosen.seeds()) {
      replace_file(formatted("{}/seed-{}", word, ++number), seed, 0644);
    }
    break;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen.run({data, size});
  return 0;
}

#else

int main(int argc, char** argv) {
  require(argc == 2 && fs::is_directory(argv[1]), "the argument is the corpus");
  for (const Target& target : all_targets()) {
    size_t count = 0;
    const auto replay = [&](const std::string& name, const std::string& input) {
      std::fputs(formatted("{}: {}\n", target.name, name).c_str(), stderr);
      target.run(input);
      ++count;
    };
    for (const std::string& seed : target.seeds()) replay(formatted("seed {}", count + 1), seed);
    std::error_code has_only_seeds;
    for (const auto& file :
         fs::directory_iterator(fs::path(argv[1]) / target.name, has_only_seeds)) {
      replay(file.path().filename(), read_file(file.path(), SIZE_MAX).value());
    }
    require(count > 0, "every target has an input");
  }
}

#endif
