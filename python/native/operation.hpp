#pragma once

#include <ringrun/engine.h>

#include <boost/container/small_vector.hpp>
#include <memory>
#include <vector>

#include "python/native/array.hpp"
#include "python/native/communicator.hpp"

namespace ringrun::python {

// The few functions that differ between array libraries; see ringrun/core/framework.py.
struct Framework {
  nb::object plain_type;
  nb::object contiguous;
  nb::object lend;
  nb::object adopt;
  nb::object assign;
  nb::object device;
};

// A bound object that is kept alive by a reference, which costs less than a std::shared_ptr to it.
template <class T>
class Held {
 public:
  explicit Held(nb::pointer_and_handle<T> given) : value_(given.p), owner_(nb::borrow(given.h)) {}

  T* operator->() const { return value_; }

 private:
  T* value_;
  nb::object owner_;
};

// One collective on a framework's tensors, which it keeps alive until the library is done.
class Operation {
 public:
  // `request` has the fields of ringrun.core.request.Request.
  Operation(nb::pointer_and_handle<Framework> framework, nb::pointer_and_handle<Communicator> comm,
            nb::tuple request, nb::handle tensors, bool in_place);
  // Must have ended, if it was started.
  ~Operation() { ringrun_release(handle_); }
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  void submit();
  bool has_ended() const { return ringrun_poll(handle_) != 0; }

  // These wait.
  nb::list run();
  nb::list results();
  std::vector<size_t> splits(size_t index);

 private:
  struct Part {
    nb::object given;
    nb::object dense;  // The same, or a contiguous copy.
    Array input;
    Shape shape;  // As the library sees it.
    HostMemory host_output;
    nb::object result;
  };

  void read_request();
  void add(nb::handle tensor);
  void borrow_memory(Part& part) const;
  void adapt_reduction(bool any_bool, bool all_bool, bool any_complex);
  void* allocate(Part& part, size_t rows, size_t bytes) noexcept;
  void* allocate_on_device(Part& part, const Shape& shape);
  Shape output_shape(const Part& part, size_t rows) const;
  void wait();
  nb::list collect_all();
  void collect(size_t index);

  Held<Communicator> comm_;
  Held<Framework> framework_;
  nb::tuple fields_;  // Holds the name's characters.
  bool in_place_;
  ringrun_request request_{};
  ringrun_factors factors_{};
  std::vector<size_t> splits_;
  size_t members_;
  boost::container::small_vector<Part, 1> parts_;
  boost::container::small_vector<ringrun_tensor, 1> tensors_;
  nb::object device_;
  ringrun_handle* handle_ = nullptr;
};

// What Python holds of a submitted operation. Dropping it waits for nothing.
class Handle {
 public:
  explicit Handle(std::unique_ptr<Operation> operation);
  ~Handle();
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  Operation* operator->() { return operation_.get(); }

  // Frees the dropped operations that have ended.
  static void sweep();

 private:
  std::unique_ptr<Operation> operation_;
};

}  // namespace ringrun::python
