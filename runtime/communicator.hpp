#pragma once

#include <ringrun/ringrun.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/collectives/extent.hpp"
#include "runtime/errors.hpp"
#include "runtime/group.hpp"
#include "runtime/job.hpp"
#include "runtime/signature.hpp"
#include "runtime/trace/track.hpp"

namespace ringrun::runtime {

class Collectives;

// Runs a group's collectives in call order, on one caller's thread at a time, and decides what an
// error means. InvalidArgument and Mismatch leave it usable. After any other exception the job is
// aborted, and every call throws rendezvous::Aborted. Nothing is connected before the first call.
class Communicator {
 public:
  // All ranks of the ticket's job, or without one, this process alone.
  explicit Communicator(const std::optional<rendezvous::Ticket>& ticket);
  // Some ranks of a job, this one among them. They must agree on the order, and on an `id` that no
  // other group of theirs has had.
  Communicator(std::shared_ptr<Job> job, uint32_t id, std::vector<uint32_t> ranks);
  ~Communicator();

  uint32_t rank() const { return group_.all.me; }
  uint32_t size() const { return group_.all.size(); }
  const Group& group() const { return group_; }
  const std::shared_ptr<Job>& job() const { return job_; }
  trace::Track& track() { return track_; }

  void barrier() { agree({.collective = Collective::kBarrier}); }
  void allreduce(const void* in, void* out, size_t count, ringrun_dtype dtype, ringrun_op op,
                 Scaling scaling = {});
  // The tensors lie one after another, and each has weights of its own.
  void adasum(const void* in, void* out, Counts tensor_counts, ringrun_dtype dtype,
              Scaling scaling = {});
  void broadcast(void* buffer, size_t count, ringrun_dtype dtype, int root);

  // Counts are by member. In the first two, the smaller buffer may be this rank's part of the
  // larger.
  void allgather(const void* in, void* out, Counts counts, ringrun_dtype dtype);
  void reducescatter(const void* in, void* out, Counts counts, ringrun_dtype dtype, ringrun_op op,
                     Scaling scaling = {});
  void alltoall(const void* in, Counts send_counts, void* out, Counts receive_counts,
                ringrun_dtype dtype);

  // The rest serves the engine, and back ends that move the data themselves.

  // While it lives, calls pair only with those of ranks that have the same tag, and an abort says
  // that they were for what `describe` returns. Barrier and alltoall need the tag 0.
  class Purpose {
   public:
    Purpose(Communicator& peers, uint64_t tag, std::function<std::string()> describe)
        : peers_(peers),
          describe_(std::move(describe)),
          outer_tag_(std::exchange(peers.tag_, tag)),
          outer_purpose_(std::exchange(peers.purpose_, &describe_)) {}
    ~Purpose() {
      peers_.tag_ = outer_tag_;
      peers_.purpose_ = outer_purpose_;
    }
    Purpose(const Purpose&) = delete;
    Purpose& operator=(const Purpose&) = delete;

   private:
    Communicator& peers_;
    std::function<std::string()> describe_;
    uint64_t outer_tag_;
    const std::function<std::string()>* outer_purpose_;
  };

  // An allreduce of several valid buffers as one, with no copy to bring them together.
  bool can_reduce_segments(ringrun_dtype dtype, ringrun_op op) const;
  void allreduce(Segments segments, ringrun_dtype dtype, ringrun_op op, Scaling scaling);

  // The opening exchange alone: waits for every rank, and throws Mismatch unless they all agree.
  void agree(const Signature& signature);

  // Every rank's few bytes, by rank. The sizes must be equal.
  std::vector<std::string> allgather(std::string_view own);

  // Returns what `check` does. If that throws InvalidArgument, the refused call still takes its
  // turn, or the other ranks would pair their call with this rank's next one.
  template <class Check>
  Signature validate(Check check) try {
    Signature signature = check();
    signature.digest += tag_;
    return signature;
  } catch (const InvalidArgument&) {
    take_refused_turn();
    throw;
  }

 private:
  struct Splits {
    Counts send;
    Counts receive;
  };

  template <class Steps>
  void run(const Signature& signature, Steps steps, const Splits* splits = nullptr);
  std::string activity(const Signature& signature, std::string_view detail) const;
  void take_refused_turn();
  std::string explain_mismatch(const Signature& own, const Splits* splits);
  std::string explain_splits(const Splits& splits);

  std::shared_ptr<Job> job_;
  Group group_;
  trace::Track track_{job_->tracer().recorder(), job_->tracer().meter(), group_};
  std::unique_ptr<Collectives> collectives_;
  uint64_t tag_ = 0;
  const std::function<std::string()>* purpose_ = nullptr;
};

}  // namespace ringrun::runtime
