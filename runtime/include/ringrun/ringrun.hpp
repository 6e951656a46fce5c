// The C++20 face of libringrun: ownership, ranges and exceptions over the C API.
#pragma once

#include <ringrun/ringrun.h>

#include <bit>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace ringrun {

class Exception : public std::runtime_error {
 public:
  Exception(ringrun_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  ringrun_status status() const noexcept { return status_; }

 private:
  ringrun_status status_;
};

// Throws if a call of the C API failed.
inline void check(ringrun_status status) {
  if (status != RINGRUN_OK) throw Exception(status, ringrun_last_error());
}

template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> ||
                  (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8);

template <Element T>
constexpr ringrun_dtype dtype_of() {
  if constexpr (std::floating_point<T>) {
    return std::same_as<T, float> ? RINGRUN_FLOAT32 : RINGRUN_FLOAT64;
  } else {
    // The integer types are numbered by width, signed first.
    return static_cast<ringrun_dtype>(2 * std::countr_zero(sizeof(T)) + std::is_unsigned_v<T>);
  }
}

// The element type of a span, vector, array or other contiguous range.
template <class Range>
using ElementOf = std::remove_cvref_t<decltype(*std::data(std::declval<Range&>()))>;

template <class Range>
concept Buffer = Element<ElementOf<Range>>;

// Gives a container memory on which allreduce needs no staging copy.
template <class T>
struct SharedAllocator {
  using value_type = T;

  SharedAllocator() = default;
  template <class U>
  SharedAllocator(const SharedAllocator<U>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    void* buffer = nullptr;
    check(ringrun_shared_alloc(count * sizeof(T), &buffer));
    return static_cast<T*>(buffer);
  }
  void deallocate(T* buffer, std::size_t /*count*/) noexcept { ringrun_shared_free(buffer); }

  bool operator==(const SharedAllocator&) const = default;
};

template <class In, class Out>
constexpr ringrun_dtype common_dtype() {
  static_assert(std::same_as<ElementOf<In>, ElementOf<Out>>, "the element types differ");
  return dtype_of<ElementOf<In>>();
}

// Every input is multiplied by `pre`, and the result by `post`.
struct Factors {
  double pre = 1;
  double post = 1;
};

// Numbers of elements, one for each rank.
using Counts = std::span<const std::size_t>;

// Constructing one joins the job, and destroying it leaves.
class Communicator {
 public:
  Communicator() {
    ringrun_comm* world = nullptr;
    check(ringrun_init(&world));
    handle_.reset(world);
  }

  // Takes over a communicator of the C API.
  explicit Communicator(ringrun_comm* comm) noexcept : handle_(comm) {}

  int rank() const noexcept { return ringrun_rank(handle()); }
  int size() const noexcept { return ringrun_size(handle()); }
  int local_rank() const noexcept { return ringrun_local_rank(handle()); }
  int local_size() const noexcept { return ringrun_local_size(handle()); }
  int cross_rank() const noexcept { return ringrun_cross_rank(handle()); }
  int cross_size() const noexcept { return ringrun_cross_size(handle()); }

  // Nothing for a rank that is not a member. Destroying the set removes it.
  std::optional<Communicator> add_process_set(std::span<const int> ranks) {
    ringrun_comm* set = nullptr;
    check(ringrun_add_process_set(handle(), ranks.data(), ranks.size(), &set));
    if (set == nullptr) return std::nullopt;
    return Communicator(set);
  }

  void barrier() { check(ringrun_barrier(handle())); }

  // Returns the last rank to join.
  int join() {
    int last = -1;
    check(ringrun_join(handle(), &last));
    return last;
  }

  // The forms with pointers serve types that C++ lacks, such as bfloat16.
  void allreduce(const void* in, void* out, std::size_t count, ringrun_dtype dtype, ringrun_op op,
                 Factors factors = {}) {
    check(ringrun_allreduce_scaled(handle(), in, out, count, dtype, op, factors.pre, factors.post));
  }

  template <Buffer Values>
  void allreduce(Values&& values, ringrun_op op = RINGRUN_SUM, Factors factors = {}) {
    allreduce(values, values, op, factors);
  }

  template <Buffer In, Buffer Out>
  void allreduce(const In& in, Out&& out, ringrun_op op = RINGRUN_SUM, Factors factors = {}) {
    if (std::size(in) != std::size(out)) {
      refuse("allreduce: the input has " + std::to_string(std::size(in)) +
             " elements but the output has " + std::to_string(std::size(out)));
    }
    allreduce(std::data(in), std::data(out), std::size(in), common_dtype<In, Out>(), op, factors);
  }

  template <Buffer In, Buffer Out>
  void allgather(const In& in, Out&& out, Counts counts) {
    check_allgather(std::size(in), std::size(out), counts);
    check(ringrun_allgather(handle(), std::data(in), std::data(out), counts.data(),
                            common_dtype<In, Out>()));
  }

  template <Buffer In, Buffer Out>
  void reducescatter(const In& in, Out&& out, Counts counts, ringrun_op op = RINGRUN_SUM,
                     Factors factors = {}) {
    check_reducescatter(std::size(in), std::size(out), counts);
    check(ringrun_reducescatter(handle(), std::data(in), std::data(out), counts.data(),
                                common_dtype<In, Out>(), op, factors.pre, factors.post));
  }

  template <Buffer In, Buffer Out>
  void alltoall(const In& in, Counts send_counts, Out&& out, Counts receive_counts) {
    check_alltoall(std::size(in), send_counts, std::size(out), receive_counts);
    check(ringrun_alltoall(handle(), std::data(in), send_counts.data(), std::data(out),
                           receive_counts.data(), common_dtype<In, Out>()));
  }

  void broadcast(void* buffer, std::size_t count, ringrun_dtype dtype, int root) {
    check(ringrun_broadcast(handle(), buffer, count, dtype, root));
  }

  template <Buffer Values>
  void broadcast(Values&& values, int root) {
    broadcast(std::data(values), std::size(values), dtype_of<ElementOf<Values>>(), root);
  }

  // These refuse a call whose buffers, of `in` and `out` elements, do not fit its counts.
  void check_allgather(std::size_t in, std::size_t out, Counts counts) const {
    require_size("allgather: the output", out, total("allgather", counts));
    require_size("allgather: the input", in, counts[static_cast<std::size_t>(rank())]);
  }

  void check_reducescatter(std::size_t in, std::size_t out, Counts counts) const {
    require_size("reducescatter: the input", in, total("reducescatter", counts));
    require_size("reducescatter: the output", out, counts[static_cast<std::size_t>(rank())]);
  }

  void check_alltoall(std::size_t in, Counts send_counts, std::size_t out,
                      Counts receive_counts) const {
    require_size("alltoall: the input", in, total("alltoall", send_counts));
    require_size("alltoall: the output", out, total("alltoall", receive_counts));
  }

  // For calls of the C API. It stays owned by this object.
  ringrun_comm* handle() const noexcept { return handle_.get(); }
  // Gives it up, to be finalized by the caller.
  ringrun_comm* release() noexcept { return handle_.release(); }

 private:
  struct Finalize {
    void operator()(ringrun_comm* comm) const noexcept { ringrun_finalize(comm); }
  };

  // A refused call still takes its turn, so that the other ranks hear of it.
  [[noreturn]] void refuse(const std::string& reason) const {
    ringrun_allreduce(handle(), nullptr, nullptr, 1, RINGRUN_UINT8, RINGRUN_SUM);
    throw Exception(RINGRUN_INVALID_ARGUMENT, reason);
  }

  void require_size(const char* buffer, std::size_t actual, std::size_t wanted) const {
    if (actual == wanted) return;
    refuse(buffer + (" has " + std::to_string(actual)) + " elements but the counts call for " +
           std::to_string(wanted));
  }

  std::size_t total(const char* call, Counts counts) const {
    if (counts.size() != static_cast<std::size_t>(size())) {
      refuse(call + (": it takes a count for each of the " + std::to_string(size())) +
             " ranks, but got " + std::to_string(counts.size()));
    }
    return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
  }

  std::unique_ptr<ringrun_comm, Finalize> handle_;
};

}  // namespace ringrun
