#include "tensorwise/ops/deep_stack.h"

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <exception>

namespace tensorwise::ops {
namespace {

// The deepest expressions of tests/ops/limits_test.cc take under 2 MB when optimised. An operation
// takes most where it is written out along a small axis, as in tests/jit/size_test.cc.
size_t StackFor(int depth) { return (size_t{3} << 20) + depth * (size_t{16} << 10); }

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

bool HasRoomFor(size_t bytes) {
  thread_local const StackBounds bounds = BoundsOfThisThread();
  const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) -
                         reinterpret_cast<uintptr_t>(bounds.lowest);
  // A fibre runs outside its thread's stack.
  return left >= bytes && left < bounds.size;
}

struct Errand {
  absl::FunctionRef<absl::Status()> work;
  absl::Status status;
  std::exception_ptr thrown;
};

void* RunErrand(void* argument) {
  Errand& errand = *static_cast<Errand*>(argument);
  try {
    errand.status = errand.work();
  } catch (...) {
    errand.thrown = std::current_exception();
  }
  return nullptr;
}

}  // namespace

absl::Status OnDeepStack(int depth, absl::FunctionRef<absl::Status()> work) {
  // Once a process has had a second thread, its allocations and reference counts cost more.
  if (HasRoomFor(StackFor(depth))) return work();
  Errand errand{work};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // Leaves room for a sanitizer's frames. Only what is touched takes memory.
  pthread_attr_setstacksize(&attributes, 6 * StackFor(depth));
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, RunErrand, &errand);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    return absl::ResourceExhaustedError(
        "this thread's stack is too small to compile on, and no other thread could be started");
  }
  pthread_join(thread, nullptr);
  if (errand.thrown) std::rethrow_exception(errand.thrown);
  return errand.status;
}

}  // namespace tensorwise::ops
