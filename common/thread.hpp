#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

#include "common/interrupt.hpp"

namespace ringrun {

// Blocks every signal on this thread for as long as it lives.
class SignalBlock {
 public:
  SignalBlock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;

 private:
  sigset_t previous_{};
};

// A thread that never takes a signal meant for the program, nor runs its interrupt check.
template <class Function>
std::thread background_thread(Function&& function) {
  const SignalBlock inherited_by_the_thread;
  return std::thread([body = std::forward<Function>(function)]() mutable {
    const Uninterruptible throughout;
    body();
  });
}

}  // namespace ringrun
