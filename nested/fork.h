// Locks that a forked child never finds held, though it has none of its parent's other threads.
// Not installed.
#pragma once

#include <mutex>

namespace tensorwise {

// A `fork` waits while any of these lives. They nest, and do not exclude each other.
class NoFork {
 public:
  NoFork() { Enter(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork() { Leave(); }

  static void Enter();
  static void Leave();
};

// For whatever outlives a call.
class Mutex {
 public:
  void lock() {
    NoFork::Enter();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    NoFork::Leave();
  }

 private:
  std::mutex mutex_;
};

}  // namespace tensorwise
