// The module ringrun._native, whose types are in ringrun/_native.pyi.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <ringrun/cuda.h>
#include <ringrun/elastic.h>
#include <ringrun/trace.h>
#include <sys/prctl.h>

#include <csignal>

#include "python/native/operation.hpp"
#include "python/native/stacks.hpp"

namespace ringrun::python {
namespace {

template <auto kQuery>
int ask(const Communicator& comm) {
  return kQuery(comm.get());
}

void bind_communicator(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator")
      .def_static("join_job", &Communicator::join_job)
      .def("rank", ask<ringrun_rank>)
      .def("size", ask<ringrun_size>)
      .def("local_rank", ask<ringrun_local_rank>)
      .def("local_size", ask<ringrun_local_size>)
      .def("cross_rank", ask<ringrun_cross_rank>)
      .def("cross_size", ask<ringrun_cross_size>)
      .def("add_process_set", &Communicator::add_process_set)
      .def("barrier", &Communicator::barrier)
      .def("join", &Communicator::join)
      .def("confirm_gpu_results", &Communicator::confirm_gpu_results)
      .def("start_timeline", &Communicator::start_timeline)
      .def("stop_timeline", &Communicator::stop_timeline)
      .def("mark_step", [](const Communicator& comm) { ringrun_mark_step(comm.get()); })
      .def("traffic", &Communicator::traffic)
      .def("is_elastic", ask<ringrun_is_elastic>)
      .def("resize_pending", ask<ringrun_resize_pending>)
      .def("committed", [](Communicator& comm,
                           uint64_t commit) { check(ringrun_committed(comm.get(), commit)); })
      .def("abandon", &Communicator::abandon)
      .def("rejoin", &Communicator::rejoin)
      .def("close", [](Communicator& comm) {
        comm.close();
        Handle::sweep();
      });
}

void bind_operations(nb::module_& module) {
  nb::class_<Handle>(module, "Handle")
      .def("poll", [](Handle& handle) { return handle->has_ended(); })
      .def("results", [](Handle& handle) { return handle->results(); })
      .def("splits", [](Handle& handle, size_t index) { return handle->splits(index); });

  nb::class_<Framework>(module, "Binding")
      .def("__init__",
           [](Framework* self, nb::handle framework) {
             new (self) Framework{framework.attr("plain_type"), framework.attr("contiguous"),
                                  framework.attr("lend"),       framework.attr("adopt"),
                                  framework.attr("assign"),     framework.attr("device")};
           })
      .def(
          "run",
          [](nb::pointer_and_handle<Framework> framework, nb::pointer_and_handle<Communicator> comm,
             nb::tuple request, nb::handle tensors, bool in_place) {
            return Operation(framework, comm, std::move(request), tensors, in_place).run();
          })
      .def("submit", [](nb::pointer_and_handle<Framework> framework,
                        nb::pointer_and_handle<Communicator> comm, nb::tuple request,
                        nb::handle tensors, bool in_place) {
        auto operation =
            std::make_unique<Operation>(framework, comm, std::move(request), tensors, in_place);
        operation->submit();
        return std::make_unique<Handle>(std::move(operation));
      });
}

}  // namespace
}  // namespace ringrun::python

NB_MODULE(_native, module) {
  using namespace ringrun::python;  // NOLINT(google-build-using-namespace)
  // Frameworks keep tensors, and so this module's objects, alive beyond the interpreter's end.
  nb::set_leak_warnings(false);
  Waiting::install();
  bind_communicator(module);
  bind_operations(module);
  module.def("version", ringrun_version);
  module.def("cuda_built", [] { return ringrun_cuda_build() != nullptr; });
  module.def("shared_bytes", shared_bytes);
  module.def("is_contiguous", [](nb::handle array) { return Array(array, false).is_contiguous(); });
  module.def("offer_stacks", offer_stacks);
  module.def("withdraw_stacks", withdraw_stacks);
  module.def("end_with_parent", [] { prctl(PR_SET_PDEATHSIG, SIGTERM); });
}
