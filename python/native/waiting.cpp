#include "python/native/waiting.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>

namespace ringrun::python {
namespace {

thread_local const Waiters* current = nullptr;

int must_stop() {
  if (current == nullptr) return 0;
  // Only the main thread runs handlers, so the others are spared the GIL.
  if (syscall(SYS_gettid) == getpid()) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0) return 1;
  }
  return current->must_leave ? 1 : 0;
}

nb::object exception_for(ringrun_status status) {
  if (status == RINGRUN_INVALID_ARGUMENT) return nb::borrow(PyExc_ValueError);
  return nb::module_::import_("ringrun.exceptions")
      .attr(status == RINGRUN_MISMATCH ? "MismatchError" : "AbortedError");
}

}  // namespace

void check(ringrun_status status) {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (status == RINGRUN_OK) return;
  const char* text = ringrun_last_error();
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text, std::strlen(text), "replace"));
  PyErr_SetObject(exception_for(status).ptr(), message.ptr());
  throw nb::python_error();
}

Waiting::Waiting(Waiters& waiters) : waiters_(waiters) {
  if (current != nullptr) {
    throw std::runtime_error(
        "a signal handler cannot wait for a collective while the program is inside another; set a "
        "flag in the handler, and act on it in the training loop");
  }
  current = &waiters;
  ++waiters.count;
  thread_ = PyEval_SaveThread();
}

Waiting::~Waiting() {
  PyEval_RestoreThread(thread_);
  --waiters_.count;
  current = nullptr;
}

void Waiting::install() { ringrun_set_interrupt_check(must_stop); }

bool Waiting::includes_this_thread(const Waiters& waiters) { return current == &waiters; }

}  // namespace ringrun::python
