#include "python/native/operation.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <deque>
#include <string>
#include <string_view>

namespace ringrun::python {
namespace {

enum Field { kCollective, kName, kProcessSet, kOp, kPrescale, kPostscale, kRoot, kSplits };

// In the order of Horovod's constants.
constexpr std::array kOps{RINGRUN_AVERAGE, RINGRUN_SUM, RINGRUN_ADASUM,
                          RINGRUN_MIN,     RINGRUN_MAX, RINGRUN_PRODUCT};

template <class Value>
Value field(const nb::tuple& fields, Field index, const char* expectation) {
  Value value{};
  const nb::handle given = fields[static_cast<size_t>(index)];
  if (!nb::try_cast(given, value)) {
    throw nb::value_error((expectation + std::string(", not ") + nb::repr(given).c_str()).c_str());
  }
  return value;
}

bool reduces(const ringrun_request& request) {
  return request.collective == RINGRUN_ALLREDUCE || request.collective == RINGRUN_REDUCESCATTER;
}

bool keeps_shape(const ringrun_request& request) {
  return request.collective == RINGRUN_ALLREDUCE || request.collective == RINGRUN_BROADCAST;
}

// Never destroyed, since the interpreter is gone by then.
std::deque<std::unique_ptr<Operation>>& dropped() {
  static auto* operations = new std::deque<std::unique_ptr<Operation>>;
  return *operations;
}

}  // namespace

Operation::Operation(nb::pointer_and_handle<Framework> framework,
                     nb::pointer_and_handle<Communicator> comm, nb::tuple request,
                     nb::handle tensors, bool in_place)
    : comm_(comm),
      framework_(framework),
      fields_(std::move(request)),
      in_place_(in_place),
      members_(ringrun_size(comm_->get())) {
  read_request();
  for (const nb::handle tensor : tensors) add(tensor);

  size_t bools = 0;
  bool any_complex = false;
  for (Part& part : parts_) {
    const Element element = element_of(part.input.dtype(), reduces(request_));
    bools += element.is_bool ? 1 : 0;
    any_complex |= element.is_complex;
    // A scalar stays one where the library must refuse it.
    if (element.lanes > 1 && (keeps_shape(request_) || !part.shape.empty())) {
      part.shape.push_back(element.lanes);
    }
    void* out = in_place ? part.input.data() : nullptr;
    if (device_ && !in_place && keeps_shape(request_)) {
      out = allocate_on_device(part, part.input.shape());
    }
    tensors_.push_back({part.input.data(), out, element.dtype, part.shape.size(), part.shape.data(),
                        splits_.empty() ? nullptr : splits_.data()});
  }
  if (reduces(request_)) adapt_reduction(bools > 0, bools == parts_.size(), any_complex);
  request_.tensors = tensors_.data();
  request_.tensor_count = tensors_.size();
  request_.context = this;
  request_.allocate = [](void* context, size_t index, size_t rows, size_t bytes) {
    auto& self = *static_cast<Operation*>(context);
    return self.allocate(self.parts_[index], rows, bytes);
  };
}

void Operation::read_request() {
  request_.collective = static_cast<ringrun_collective>(nb::cast<int>(fields_[+kCollective]));
  if (!fields_[+kName].is_none()) {
    const auto name = field<std::string_view>(fields_, kName, "a name must be a string");
    if (name.find('\0') != std::string_view::npos) throw nb::value_error("a name cannot hold NUL");
    request_.name = name.data();
  }
  const auto op = field<size_t>(fields_, kOp, "op must be a constant such as Sum");
  if (op >= kOps.size()) throw nb::value_error("op must be a constant such as Sum");
  request_.op = kOps[op];
  factors_ = {field<double>(fields_, kPrescale, "prescale_factor must be a number"),
              field<double>(fields_, kPostscale, "postscale_factor must be a number")};
  request_.factors = &factors_;
  request_.root = field<int>(fields_, kRoot, "root_rank must be an integer");
  if (fields_[+kSplits].is_none()) return;
  splits_ = field<std::vector<size_t>>(fields_, kSplits, "splits must be integers from 0 up");
  if (splits_.size() != members_) {
    const std::string message = "there are " + std::to_string(splits_.size()) + " splits for " +
                                std::to_string(members_) + " ranks; give one for each";
    throw nb::value_error(message.c_str());
  }
}

void Operation::add(nb::handle tensor) {
  Part& part = parts_.emplace_back();
  part.given = nb::borrow(tensor);
  borrow_memory(part);
  part.shape = part.input.shape();
  if (parts_.size() == 1) {
    request_.memory = part.input.memory();
    if (request_.memory == RINGRUN_HOST) return;
    device_ = framework_->device(part.dense);
    request_.stream = reinterpret_cast<ringrun_stream>(nb::cast<uintptr_t>(device_.attr("stream")));
  } else if (part.input.memory() != request_.memory) {
    throw nb::value_error("a group has tensors on both CPU and GPU; make it two groups");
  }
}

void Operation::borrow_memory(Part& part) const {
  // The two calls into Python would take as long as a small collective.
  if (part.given.type().is(framework_->plain_type)) {
    std::optional<Array> plain = Array::if_lent(part.given, in_place_);
    if (plain && plain->is_contiguous()) {
      part.dense = part.given;
      part.input = std::move(*plain);
      return;
    }
  }
  part.dense = framework_->contiguous(part.given);
  part.input = Array(framework_->lend(part.dense), in_place_);
  if (!part.input.is_contiguous()) throw nb::value_error("the tensor is not contiguous; copy it");
}

void Operation::adapt_reduction(bool any_bool, bool all_bool, bool any_complex) {
  const bool is_linear = request_.op == RINGRUN_SUM || request_.op == RINGRUN_AVERAGE;
  if (any_complex && !is_linear) throw nb::value_error("complex tensors need Sum or Average");
  if (!any_bool) return;
  if (request_.op == RINGRUN_SUM && all_bool) request_.op = RINGRUN_MAX;
  if (request_.op == RINGRUN_SUM || request_.op == RINGRUN_AVERAGE || factors_.pre != 1 ||
      factors_.post != 1) {
    throw nb::value_error(
        "bool tensors cannot be averaged, scaled, or summed beside numbers; use op=Max for 'any' "
        "and op=Min for 'all', or convert them");
  }
}

Shape Operation::output_shape(const Part& part, size_t rows) const {
  Shape shape = part.input.shape();
  if (!keeps_shape(request_)) shape.front() = rows;
  return shape;
}

void* Operation::allocate(Part& part, size_t rows, size_t bytes) noexcept {
  if (request_.memory == RINGRUN_HOST) {
    part.host_output = allocate_host_memory(bytes);
    return part.host_output.get();
  }
  const nb::gil_scoped_acquire gil;
  try {
    return allocate_on_device(part, output_shape(part, rows));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("allocating a collective's output");
    return nullptr;
  }
}

void* Operation::allocate_on_device(Part& part, const Shape& shape) {
  nb::list extents;
  for (const size_t extent : shape) extents.append(extent);
  part.result = device_.attr("empty")(part.dense, nb::tuple(extents));
  return Array(framework_->lend(part.result), true).data();
}

void Operation::submit() {
  ringrun_comm* comm = comm_->get();
  const auto call = [&] { return ringrun_submit(comm, &request_, &handle_); };
  // A GPU submission may wait for a lock whose holder needs the GIL, to allocate.
  device_ ? wait_for(comm_->waiters(), call) : check(call());
}

nb::list Operation::run() {
  ringrun_comm* comm = comm_->get();
  wait_for(comm_->waiters(), [&] { return ringrun_run(comm, &request_, &handle_); });
  return collect_all();
}

void Operation::wait() {
  if (has_ended() && !device_) return check(ringrun_wait(handle_));
  wait_for(comm_->waiters(), [&] { return ringrun_wait(handle_); });
}

nb::list Operation::results() {
  wait();
  return collect_all();
}

nb::list Operation::collect_all() {
  if (device_) device_.attr("resume")();
  for (size_t index = 0; index < parts_.size(); ++index) collect(index);
  nb::list results;
  for (const Part& part : parts_) results.append(part.result);
  return results;
}

void Operation::collect(size_t index) {
  Part& part = parts_[index];
  if (part.result) return;
  if (in_place_) {
    if (!part.dense.is(part.given)) framework_->assign(part.given, part.dense);
    part.result = part.given;
    return;
  }
  ringrun_output output{};
  check(ringrun_get_output(handle_, index, &output));
  const Shape shape = output_shape(part, output.rows);
  // The library asks for no memory for an empty output.
  if (output.count == 0 && allocate(part, output.rows, 0) == nullptr && !part.result) {
    throw std::bad_alloc();
  }
  if (device_) return;
  if (!part.host_output) throw std::runtime_error("the result was taken by an earlier wait");
  part.result = framework_->adopt(
      export_array(std::move(part.host_output), shape, part.input.dtype()), part.dense);
}

std::vector<size_t> Operation::splits(size_t index) {
  wait();
  ringrun_output output{};
  check(ringrun_get_output(handle_, index, &output));
  return {output.splits, output.splits + (output.splits == nullptr ? 0 : members_)};
}

Handle::Handle(std::unique_ptr<Operation> operation) : operation_(std::move(operation)) { sweep(); }

Handle::~Handle() {
  if (!operation_->has_ended()) dropped().push_back(std::move(operation_));
}

void Handle::sweep() {
  while (!dropped().empty() && dropped().front()->has_ended()) {
    // Freeing tensors runs Python code, which may come back here.
    const std::unique_ptr<Operation> ended = std::move(dropped().front());
    dropped().pop_front();
  }
}

}  // namespace ringrun::python
