#pragma once

#include <ringrun/engine.h>

#include <atomic>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/engine/executor.hpp"
#include "runtime/failure.hpp"
#include "runtime/group.hpp"

namespace ringrun::engine {

// Folds a value into a hash. Weaker than a signature's, since every submission pays for several.
constexpr uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

// What is done to an operation's tensors. Fields that its collective does not use keep their
// defaults, and factors are kept as bits, so that equal recipes compare and hash alike.
struct Recipe {
  ringrun_collective collective = RINGRUN_BARRIER;
  ringrun_memory memory = RINGRUN_HOST;
  ringrun_op op = RINGRUN_SUM;
  uint32_t root = 0;  // A member's index.
  uint64_t pre = std::bit_cast<uint64_t>(1.0);
  uint64_t post = std::bit_cast<uint64_t>(1.0);

  bool operator==(const Recipe&) const = default;
  ringrun_factors factors() const {
    return {std::bit_cast<double>(pre), std::bit_cast<double>(post)};
  }
  bool reduces() const {
    return collective == RINGRUN_ALLREDUCE || collective == RINGRUN_REDUCESCATTER;
  }
  // Whether the ranks' first dimensions may differ.
  bool ragged() const { return collective == RINGRUN_ALLGATHER || collective == RINGRUN_ALLTOALL; }
};

// How a tensor is shared out, by member.
struct Division {
  std::vector<size_t> sent_rows;      // By an alltoall.
  std::vector<size_t> received_rows;  // By an allgather or alltoall.
  // As in Transfer.
  std::vector<size_t> counts;
  std::vector<size_t> receive_counts;
};

struct Tensor {
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  ringrun_dtype dtype = RINGRUN_FLOAT32;
  boost::container::small_vector<size_t, 4> shape;
  size_t row_size = 1;  // In elements.
  size_t out_rows = 0;
  std::unique_ptr<Division> division;  // None for allreduce and broadcast.
  std::unique_ptr<std::byte[]> own_output;

  size_t rows() const { return shape.empty() ? 1 : shape.front(); }
  size_t count() const { return rows() * row_size; }
};

// One rank's side of an operation. From its submission until `done`, it belongs to the engine.
struct Operation {
  enum class Kind : uint8_t {
    kNamed,
    kUnnamed,  // `name` is its number.
    kCall,     // A blocking call of the plain API, which `name` names.
    kJoin,
    kStandIn,  // The zeros that a rank adds after joining.
  };

  Kind kind = Kind::kNamed;
  boost::container::small_vector<char, 48> name;
  uint64_t key = 0;     // Equal on all ranks for the same operation.
  uint64_t form = 0;    // Equal if their recipes, types, shapes and splits are too.
  uint64_t serial = 0;  // Tells it from earlier ones with its key.

  Recipe recipe;
  boost::container::small_vector<Tensor, 1> tensors;
  ringrun_allocator allocate = nullptr;
  void* context = nullptr;
  std::unique_ptr<Attachment> attachment;
  trace::SpanPtr span;
  // Makes a blocking call. Beside ranks that have joined, only its recipe can run, if it has one.
  const std::function<void()>* call = nullptr;
  bool has_recipe = false;
  std::exception_ptr refusal;  // Why it has none, if its arguments are bad.
  bool beside_joined = false;  // Some rank stands in for it with zeros.

  bool hurried = false;  // Its submitter waits for it, so it may be tried without a vote.
  bool ended = false;    // The driver is through with it.
  std::unique_ptr<runtime::Failure> failure;
  std::atomic<bool> done = false;

  void set_name(std::string_view text) { name.assign(text.begin(), text.end()); }
  // Takes over a request, apart from its name. Throws InvalidArgument.
  void adopt(const ringrun_request& request, const runtime::Team& members);
  void fail(const runtime::Failure& why);
  void throw_if_failed() const {
    if (failure) throw runtime::Failure(failure->status(), failure->what());
  }
  // Such as "allreduce 'conv1.weight'".
  std::string label() const;
};

std::string_view name_of(ringrun_collective collective);

// The index among the members of a broadcast's root. Throws InvalidArgument.
uint32_t root_among(const runtime::Team& members, int root);

}  // namespace ringrun::engine
