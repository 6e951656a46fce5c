#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/interrupt.hpp"
#include "runtime/communicator.hpp"
#include "runtime/engine/operation.hpp"
#include "runtime/engine/rounds.hpp"
#include "runtime/engine/watchdog.hpp"

namespace ringrun::engine {

// Takes a communicator's operations from any thread, and runs them in rounds; see docs/engine.md.
//
// One thread at a time drives a round: a thread that waits for an operation if there is one, and
// otherwise the engine's own, which starts with the first submission. Everything that uses the
// communicator must go through here.
class Engine final : private Watched {
 public:
  // What it is given must outlive the engine.
  Engine(runtime::Communicator& peers, Executor& device, Watchdog& watchdog,
         size_t fusion_threshold);
  // If anything is pending, this fails it and aborts the job.
  ~Engine() override;

  // The operation must stay where it is until it is done. `at_once` says that wait() will follow.
  void submit(Operation& operation, const ringrun_request& request, bool at_once);
  // Returns once the operation is done, whether or not it failed. It is done even if this throws
  // rendezvous::Aborted for an interruption.
  void wait(Operation& operation);
  // Once the operation has succeeded: orders its caller's stream behind it.
  void deliver(const Operation& operation);

  // The destructor waits for those who have locked this. Once it has expired, nothing is pending.
  std::weak_ptr<Engine> reference() const { return self_; }

  // Makes a blocking call on the communicator: directly if nothing is pending, and otherwise in its
  // turn. `equivalent` is what runs instead if a rank has joined, and null if nothing can.
  template <class Call>
  void call(const char* name, const ringrun_request* equivalent, const Call& call) {
    const Caller caller(*this, name);
    trace::Track& track = peers_.track();
    trace::SpanPtr span = track.open_call(name);
    if (caller.direct) {
      try {
        rounds_.count_turn();
        return track.make_call(span, call);
      } catch (const runtime::Mismatch&) {
        // Other ranks may be in a round. If the call itself is at fault, it fails again below.
      } catch (const runtime::InvalidArgument&) {
        // The others have seen a mismatch, and expect this rank to try again with them.
      } catch (const Interrupted&) {
        throw_interruption(name);
      }
    }
    call_in_turn(name, equivalent, std::cref(call), std::move(span));
  }

  // Adds zeros to the other ranks' allreduces until all have joined. Returns the last to do so.
  uint32_t join();

  // How many rounds have needed a vote. Exact while nothing is pending.
  uint64_t votes() const { return rounds_.votes(); }

 private:
  enum State : uint32_t {
    kCalling = 1,  // A blocking call is under way,
    kDirect = 2,   // and has the communicator to itself.
    kPending = 4,  // `in_flight_` is not empty.
  };

  struct Caller {
    Caller(Engine& engine, const char* name);
    ~Caller() { engine.release(kCalling | kDirect); }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;

    Engine& engine;
    bool direct = true;
  };

  using Lock = std::unique_lock<std::mutex>;

  void refuse_forked_child() const;
  void throw_interruption(std::string_view activity);
  void release(uint32_t states);
  void call_in_turn(const char* name, const ringrun_request* equivalent,
                    const std::function<void()>& call, trace::SpanPtr span);
  void prepare(Operation& operation, const ringrun_request& request);
  void enqueue(Operation& operation, bool at_once);

  // These need the lock.
  void see_through(const Operation& operation, Lock& lock);
  void start_worker();
  bool needs_driver() const;
  void find_driver();
  void drive(Lock& lock);
  void await_news(Lock& lock);
  void finish(Operation& operation);

  const runtime::Group& group() const override { return peers_.group(); }
  Activity activity(size_t most) override;
  std::string label(uint64_t key) override;

  runtime::Communicator& peers_;
  Executor& device_;
  Watchdog& watchdog_;

  std::atomic<bool> referenced_ = true;
  std::shared_ptr<Engine> self_{this, [](Engine* engine) { engine->referenced_ = false; }};

  std::atomic<uint32_t> state_ = 0;
  std::atomic<const char*> call_name_ = "";
  std::atomic<uint64_t> calls_ = 0;
  std::atomic<uint64_t> unnamed_ = 0;

  std::mutex mutex_;
  boost::unordered_flat_map<uint64_t, Operation*> in_flight_;  // By key.
  std::vector<Operation*> fresh_;                              // Not yet seen by a round.
  uint64_t submissions_ = 0;
  unsigned waiters_ = 0;
  bool driving_ = false;
  bool listening_ = false;  // The driver sleeps on the doorbell.
  bool worker_sleeps_ = false;
  bool stopping_ = false;
  std::condition_variable progress_;
  std::condition_variable summons_;
  std::thread worker_;

  Rounds rounds_;  // The driver's.
};

}  // namespace ringrun::engine
