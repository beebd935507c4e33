// One GPU's memory and streams.
//
// Memory comes from a stream-ordered pool. Each allocation remembers the streams that have used it,
// and goes back to the pool behind all of them, so dropping it never waits and is never too early.
// A caller's stream may be gone by then, so all that is kept of one is an event after our last
// work.
//
// Other libraries' memory cannot be freed in a stream's order. Its owner is kept until an event
// after all our work has passed, which is looked for whenever such memory comes or goes, or we
// wait.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "tensorwise/cuda/driver.h"
#include "tensorwise/nested/accelerator.h"

namespace tensorwise::cuda {

using Buffer = std::shared_ptr<void>;

// An event that follows our latest work on one stream.
struct Marker;

// A stream, with the memory that launches on it take turns to use.
struct Queue {
  struct Reused {
    Buffer buffer;
    int64_t bytes = 0;
  };

  CUstream stream;
  // Unlike the handle, never given to another stream.
  uint64_t id;
  std::shared_ptr<Marker> marker;

  // Held while a launch queues its kernels. It guards the rest.
  std::mutex mutex;
  Reused scratch;
  // All 0 between kernels.
  Reused tickets;
};

class Context : public Accelerator {
 public:
  Context(const Driver& driver, int index) : driver_(driver), index_(index) {}
  // Must succeed before anything else is called.
  absl::Status Open();

  std::string name() const override;
  std::string model() const override { return model_; }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) const override;
  void ReleasePool() const override;
  absl::Status CheckBorrowed(const void* data, int64_t bytes) const override;
  absl::Status Upload(void* to, const void* from, int64_t bytes) const override;
  absl::Status Download(void* to, const void* from, int64_t bytes) const override;
  absl::Status Copy(void* to, const void* from, int64_t bytes) const override;
  absl::Status Synchronize() const override;

  const Driver& driver() const { return driver_; }
  int index() const { return index_; }
  // Such as 90.
  int architecture() const { return architecture_; }

  // Runs `work` with the context current, and leaves the thread's own as it was.
  absl::Status WhileCurrent(absl::FunctionRef<absl::Status()> work) const;
  // Likewise, for work that goes on this thread's stream.
  absl::Status Submit(absl::FunctionRef<absl::Status(Queue&)> work) const;
  // Within Submit: notes that the work touches the allocation around `data`, if it is one of ours.
  void Use(const Queue& queue, const void* data) const;

  // A copy of `data` that is ready for every stream. Making it waits for none of them.
  absl::StatusOr<Buffer> Publish(const void* data, int64_t bytes) const;

  // Keeps `owner` until the result has been dropped, and the work that we had queued by then is
  // done.
  std::shared_ptr<const void> Hold(std::shared_ptr<const void> owner) const;
  // Makes `consumer` wait for this thread's stream, and for all our work on the allocation around
  // `data`. If it is the default stream, the allocation will be freed behind it.
  absl::Status HandOver(const void* data, CUstream consumer) const;

 private:
  struct Held {
    std::shared_ptr<Marker> marker;
    std::shared_ptr<const void> owner;
  };

  struct Allocation {
    int64_t bytes;
    absl::InlinedVector<std::shared_ptr<Marker>, 1> users;
  };

  absl::StatusOr<std::shared_ptr<Queue>> CurrentQueue() const;
  absl::StatusOr<std::shared_ptr<Queue>> NewQueue(CUstream stream, uint64_t id) const;
  absl::StatusOr<Buffer> AllocateOnStream(CUstream stream, int64_t bytes) const;
  absl::Status Free(CUdeviceptr address) const;
  // Under the lock. Null unless `data` is in one of ours.
  Allocation* AllocationAround(const void* data) const;
  absl::StatusOr<std::shared_ptr<Marker>> NewMarker() const;
  absl::Status HoldBehindOurWork(const std::shared_ptr<const void>& owner) const;
  // Runs their deleters, so the caller must hold no lock.
  void DropFinishedOwners() const;

  const Driver& driver_;
  const int index_;
  std::string model_;
  int architecture_ = 0;
  size_t total_bytes_ = 0;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  // Our own: one that only uploads, one that only waits and frees, and one that only waits.
  CUstream uploads_ = nullptr;
  CUstream frees_ = nullptr;
  CUstream holds_ = nullptr;
  std::shared_ptr<Queue> default_queue_;

  mutable std::mutex mutex_;
  // Of callers' streams, most recently used first.
  mutable std::list<std::shared_ptr<Queue>> queues_;
  mutable std::map<CUdeviceptr, Allocation> allocations_;
  // In the order of `holds_`.
  mutable std::deque<Held> held_;
};

}  // namespace tensorwise::cuda
