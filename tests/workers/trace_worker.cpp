// One rank of the tests of timelines, traffic and hang reports: trace_worker COMMAND...
//
// A command is a verb and its arguments, with colons between them. With "R@" before it, only rank R
// runs it. Sizes are numbers of floats. A failed call ends the process with its status.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <ringrun/engine.hpp>
#include <ringrun/trace.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/workers/report.hpp"

namespace {

using ringrun::Communicator;
using ringrun::Tensor;
using ringrun::workers::say;
using Words = std::vector<std::string>;
using Floats = std::vector<float>;

class Worker {
 public:
  void run(const std::string& command) {
    Words words{""};
    for (const char c : command) {
      if (c == '@' && words.size() == 1) {
        if (std::stoi(std::exchange(words[0], "")) != world_->rank()) return;
      } else if (c == ':') {
        words.emplace_back();
      } else {
        words.back() += c;
      }
    }
    words_ = words;
    verbs_.at(words[0])();
  }

 private:
  size_t number(size_t index) const { return std::stoul(words_.at(index)); }
  Communicator& comm() { return set_ ? *set_ : *world_; }
  ringrun_comm* handle() { return comm().handle(); }
  std::vector<size_t> for_each_rank(size_t count) {
    std::vector<size_t> counts(comm().size(), count);
    return counts;
  }
  float* floats(size_t count) { return buffers_.emplace_back(count, 1).data(); }

  void submit_sum(const std::string& name, size_t count) {
    Floats& values = buffers_.emplace_back(count, 1);
    handles_.push_back(submit(comm(), {.name = name}, Tensor(values, values)));
  }

  void wait() {
    for (ringrun::Handle& each : handles_) each.wait();
    handles_.clear();
    buffers_.clear();
  }

  void run_sum(const std::string& name, size_t count) {
    float* values = floats(count);
    const ringrun_tensor tensor{values, values, RINGRUN_FLOAT32, 1, &count};
    const ringrun_request request{.name = name.c_str(), .tensors = &tensor, .tensor_count = 1};
    ringrun::check(ringrun_run(handle(), &request, nullptr));
    buffers_.pop_back();
  }

  // The blocking calls that have a part for each rank.
  void divided(size_t part) {
    const std::vector<size_t> counts = for_each_rank(part);
    const size_t whole = part * counts.size();
    float* in = floats(whole);
    float* out = floats(whole);
    if (words_[0] == "allgather") {
      ringrun::check(ringrun_allgather(handle(), in, out, counts.data(), RINGRUN_FLOAT32));
    } else if (words_[0] == "alltoall") {
      ringrun::check(
          ringrun_alltoall(handle(), in, counts.data(), out, counts.data(), RINGRUN_FLOAT32));
    } else {
      ringrun::check(ringrun_reducescatter(handle(), in, out, counts.data(), RINGRUN_FLOAT32,
                                           RINGRUN_SUM, 1, 1));
    }
  }

  void add_set() {
    std::vector<int> ranks;
    for (size_t index = 1; index < words_.size(); ++index)
      ranks.push_back(std::stoi(words_[index]));
    set_ = world_->add_process_set(ranks);
  }

  void say_traffic() {
    for (const ringrun_traffic& each : ringrun::traffic(*world_)) {
      say("sent " + std::to_string(each.peer) + " " + std::to_string(each.transport) + " " +
          std::to_string(each.payload) + " " + std::to_string(each.protocol));
    }
  }

  // Sums until rank 0 finds the file.
  void loop_until(const std::string& path) {
    for (std::vector<int> found{0}; found[0] == 0; comm().broadcast(found, 0)) {
      for (int index = 0; index < 20; ++index) submit_sum("loop" + std::to_string(index), 100);
      wait();
      found[0] = std::filesystem::exists(path) ? 1 : 0;
    }
  }

  std::optional<Communicator> world_{std::in_place};
  std::optional<Communicator> set_;
  std::deque<Floats> buffers_;
  std::vector<ringrun::Handle> handles_;
  Words words_;

  const std::map<std::string, std::function<void()>> verbs_{
      {"allreduce", [this] { comm().allreduce(buffers_.emplace_back(number(1), 1)); }},
      {"broadcast", [this] { comm().broadcast(buffers_.emplace_back(number(1), 1), 0); }},
      {"allgather", [this] { divided(number(1)); }},
      {"alltoall", [this] { divided(number(1)); }},
      {"reducescatter", [this] { divided(number(1)); }},
      {"barrier", [this] { comm().barrier(); }},
      {"join", [this] { comm().join(); }},
      {"run", [this] { run_sum(words_.at(1), number(2)); }},
      {"submit", [this] { submit_sum(words_.at(1), number(2)); }},
      {"many",  // PREFIX:HOW MANY:SIZE. Without a prefix, they have no names.
       [this] {
         for (size_t index = 0; index < number(2); ++index) {
           submit_sum(words_[1].empty() ? "" : words_[1] + std::to_string(index), number(3));
         }
       }},
      {"wait", [this] { wait(); }},
      {"loop", [this] { loop_until(words_.at(1)); }},
      {"set", [this] { add_set(); }},
      {"world", [this] { set_.reset(); }},
      {"reinit", [this] { world_.emplace(); }},
      {"start", [this] { start_timeline(*world_, words_.at(1), words_.size() > 2); }},
      {"stop", [this] { stop_timeline(*world_); }},
      {"step", [this] { mark_step(*world_); }},
      {"traffic", [this] { say_traffic(); }},
      {"say", [this] { say(words_.at(1)); }},
      {"copy", [this] { std::filesystem::copy_file(words_.at(1), words_.at(2)); }},
      {"sleep", [this] { std::this_thread::sleep_for(std::chrono::milliseconds(number(1))); }},
      {"await",
       [this] {
         while (!std::filesystem::exists(words_.at(1)))
           std::this_thread::sleep_for(std::chrono::milliseconds(5));
       }},
      {"fork",
       [] {
         if (fork() == 0) std::exit(0);
         ::wait(nullptr);
       }},
      {"raise", [this] { std::raise(static_cast<int>(number(1))); }},
      {"exit", [this] { std::exit(static_cast<int>(number(1))); }},
  };
};

}  // namespace

int main(int argc, char** argv) {
  try {
    Worker worker;
    for (const std::string& command : Words(argv + 1, argv + argc)) worker.run(command);
  } catch (const ringrun::Exception& error) {
    say(error.what());
    return error.status();
  }
}
