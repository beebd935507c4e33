#include "tensorwise/ops/deep_stack.h"

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <exception>

namespace tensorwise::ops {
namespace {

// The deepest cases of tests/ops/limits_test.cc take under 2 MB when optimised.
constexpr size_t kEnoughStack = size_t{4} << 20;
// Leaves room for a sanitizer's frames. Only what is touched takes memory.
constexpr size_t kNewStack = size_t{32} << 20;

struct StackBounds {
  void* lowest = nullptr;
  size_t size = 0;
};

// Empty if they are unknown.
StackBounds BoundsOfThisThread() {
  StackBounds bounds;
#ifdef __linux__
  if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &bounds.lowest, &bounds.size);
    pthread_attr_destroy(&attributes);
  }
#endif
  return bounds;
}

bool HasEnoughStack() {
  thread_local const StackBounds bounds = BoundsOfThisThread();
  const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
                         reinterpret_cast<uintptr_t>(bounds.lowest);
  // A fibre runs outside its thread's stack.
  return left >= kEnoughStack && left < bounds.size;
}

struct Errand {
  absl::FunctionRef<void()> work;
  std::exception_ptr thrown;
};

void* RunErrand(void* argument) {
  Errand& errand = *static_cast<Errand*>(argument);
  try {
    errand.work();
  } catch (...) {
    errand.thrown = std::current_exception();
  }
  return nullptr;
}

}  // namespace

absl::Status OnDeepStack(absl::FunctionRef<void()> work) {
  // Once a process has had a second thread, its allocations and reference counts cost more.
  if (HasEnoughStack()) {
    work();
    return absl::OkStatus();
  }
  Errand errand{work};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kNewStack);
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, RunErrand, &errand);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    return absl::ResourceExhaustedError(
        "this thread's stack is too small to compile on, and no other thread could be started");
  }
  pthread_join(thread, nullptr);
  if (errand.thrown) std::rethrow_exception(errand.thrown);
  return absl::OkStatus();
}

}  // namespace tensorwise::ops
