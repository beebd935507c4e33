#include "tensorwise/cuda/context.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tensorwise/cuda/device.h"

namespace tensorwise::cuda {
namespace {

// What the pool keeps when streams synchronise. By default it would keep nothing.
constexpr cuuint64_t kPooledBytes = cuuint64_t{2} << 30;
constexpr size_t kMostQueues = 64;
// Beyond this the host waits, so that it cannot run ahead and hold all of a producer's memory.
constexpr size_t kMostHeld = 256;

}  // namespace

struct Marker {
  Marker(const Driver& driver, CUevent event) : driver(driver), event(event) {}
  Marker(const Marker&) = delete;
  ~Marker() { driver.cuEventDestroy(event); }

  const Driver& driver;
  CUevent event;
};

absl::Status Context::Open() {
  CUdevice device = 0;
  TW_CUDA(driver_, cuDeviceGet, &device, index_);
  std::array<char, 256> model{};
  TW_CUDA(driver_, cuDeviceGetName, model.data(), model.size() - 1, device);
  model_ = model.data();
  for (const CUdevice_attribute digit : {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                         CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}) {
    int value = 0;
    TW_CUDA(driver_, cuDeviceGetAttribute, &value, digit, device);
    architecture_ = 10 * architecture_ + value;
  }
  TW_CUDA(driver_, cuDeviceTotalMem, &total_bytes_, device);
  TW_CUDA(driver_, cuDevicePrimaryCtxRetain, &context_, device);
  return WhileCurrent([&]() -> absl::Status {
    CUmemPoolProps properties = {};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device;
    TW_CUDA(driver_, cuMemPoolCreate, &pool_, &properties);
    cuuint64_t threshold = kPooledBytes;
    TW_CUDA(driver_, cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
    TW_CUDA(driver_, cuStreamCreate, &uploads_, CU_STREAM_NON_BLOCKING);
    TW_CUDA(driver_, cuStreamCreate, &frees_, CU_STREAM_NON_BLOCKING);
    TW_CUDA(driver_, cuStreamCreate, &holds_, CU_STREAM_NON_BLOCKING);
    TW_ASSIGN_OR_RETURN(default_queue_, NewQueue(CU_STREAM_LEGACY, 0));
    return absl::OkStatus();
  });
}

std::string Context::name() const { return fmt::format("cuda:{}", index_); }

absl::Status Context::WhileCurrent(absl::FunctionRef<absl::Status()> work) const {
  TW_CUDA(driver_, cuCtxPushCurrent, context_);
  absl::Status status = work();
  CUcontext popped = nullptr;
  driver_.cuCtxPopCurrent(&popped);
  return status;
}

absl::StatusOr<std::shared_ptr<Marker>> Context::NewMarker() const {
  CUevent event = nullptr;
  TW_CUDA(driver_, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return std::make_shared<Marker>(driver_, event);
}

absl::StatusOr<std::shared_ptr<Queue>> Context::NewQueue(CUstream stream, uint64_t id) const {
  auto queue = std::make_shared<Queue>();
  queue->stream = stream;
  queue->id = id;
  TW_ASSIGN_OR_RETURN(queue->marker, NewMarker());
  return queue;
}

absl::StatusOr<std::shared_ptr<Queue>> Context::CurrentQueue() const {
  auto* const stream = static_cast<CUstream>(CudaStreamScope::current());
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return default_queue_;
  CUcontext owner = nullptr;
  TW_CUDA(driver_, cuStreamGetCtx, stream, &owner);
  if (owner != context_) return default_queue_;
  unsigned long long id = 0;
  TW_CUDA(driver_, cuStreamGetId, stream, &id);
  // Dropping it frees its memory, which takes the lock.
  std::shared_ptr<Queue> evicted;
  const std::lock_guard lock(mutex_);
  if (const auto found = std::ranges::find(queues_, id, &Queue::id); found != queues_.end()) {
    queues_.splice(queues_.begin(), queues_, found);
    return *found;
  }
  TW_ASSIGN_OR_RETURN(std::shared_ptr<Queue> queue, NewQueue(stream, id));
  queues_.push_front(queue);
  if (queues_.size() > kMostQueues) {
    evicted = std::move(queues_.back());
    queues_.pop_back();
    TW_CUDA(driver_, cuStreamWaitEvent, holds_, evicted->marker->event, 0);
  }
  return queue;
}

absl::Status Context::Submit(absl::FunctionRef<absl::Status(Queue&)> work) const {
  return WhileCurrent([&]() -> absl::Status {
    TW_ASSIGN_OR_RETURN(const std::shared_ptr<Queue> queue, CurrentQueue());
    absl::Status status = work(*queue);
    // The default stream is always there, so its marker can wait until it is needed.
    if (queue != default_queue_)
      TW_CUDA(driver_, cuEventRecord, queue->marker->event, queue->stream);
    return status;
  });
}

Context::Allocation* Context::AllocationAround(const void* data) const {
  auto found = allocations_.upper_bound(AddressOf(data));
  if (found == allocations_.begin()) return nullptr;
  auto& [start, allocation] = *--found;
  return AddressOf(data) < start + allocation.bytes ? &allocation : nullptr;
}

void Context::Use(const Queue& queue, const void* data) const {
  const std::lock_guard lock(mutex_);
  Allocation* const allocation = AllocationAround(data);
  if (allocation != nullptr && !std::ranges::count(allocation->users, queue.marker)) {
    allocation->users.push_back(queue.marker);
  }
}

absl::Status Context::HandOver(const void* data, CUstream consumer) const {
  return Submit([&](const Queue& here) -> absl::Status {
    std::unique_lock lock(mutex_);
    const Allocation* const allocation = AllocationAround(data);
    auto users = allocation != nullptr ? allocation->users : Allocation().users;
    lock.unlock();
    if (!std::ranges::count(users, here.marker)) users.push_back(here.marker);
    for (const std::shared_ptr<Marker>& user : users) {
      if (user == here.marker || user == default_queue_->marker) {
        CUstream stream = user == here.marker ? here.stream : default_queue_->stream;
        if (stream == consumer) continue;
        TW_CUDA(driver_, cuEventRecord, user->event, stream);
      }
      TW_CUDA(driver_, cuStreamWaitEvent, consumer, user->event, 0);
    }
    if (consumer == default_queue_->stream) Use(*default_queue_, data);
    return absl::OkStatus();
  });
}

std::shared_ptr<const void> Context::Hold(std::shared_ptr<const void> owner) const {
  DropFinishedOwners();
  return {nullptr, [this, owner = std::move(owner)](const void*) mutable {
            if (!WhileCurrent([&] { return HoldBehindOurWork(owner); }).ok()) ReleasePool();
            owner = nullptr;
            DropFinishedOwners();
          }};
}

absl::Status Context::HoldBehindOurWork(const std::shared_ptr<const void>& owner) const {
  TW_ASSIGN_OR_RETURN(std::shared_ptr<Marker> marker, NewMarker());
  const std::lock_guard lock(mutex_);
  TW_CUDA(driver_, cuEventRecord, default_queue_->marker->event, default_queue_->stream);
  TW_CUDA(driver_, cuStreamWaitEvent, holds_, default_queue_->marker->event, 0);
  for (const std::shared_ptr<Queue>& queue : queues_) {
    TW_CUDA(driver_, cuStreamWaitEvent, holds_, queue->marker->event, 0);
  }
  TW_CUDA(driver_, cuEventRecord, marker->event, holds_);
  held_.push_back({std::move(marker), owner});
  return absl::OkStatus();
}

void Context::DropFinishedOwners() const {
  while (true) {
    std::unique_lock lock(mutex_);
    if (held_.empty()) return;
    const std::shared_ptr<Marker> marker = held_.front().marker;
    const bool waits = held_.size() > kMostHeld;
    lock.unlock();
    // Any other error means that the context is lost, and the work with it.
    CUresult result = CUDA_SUCCESS;
    WhileCurrent([&] {
      result = (waits ? driver_.cuEventSynchronize : driver_.cuEventQuery)(marker->event);
      return absl::OkStatus();
    }).IgnoreError();
    if (result == CUDA_ERROR_NOT_READY) return;
    lock.lock();
    if (held_.empty() || held_.front().marker != marker) continue;
    const Held finished = std::move(held_.front());
    held_.pop_front();
    lock.unlock();
  }
}

absl::StatusOr<Buffer> Context::AllocateOnStream(CUstream stream, int64_t bytes) const {
  bytes = std::max<int64_t>(bytes, 1);
  CUdeviceptr address = 0;
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  if (std::cmp_less_equal(bytes, total_bytes_)) {
    result = driver_.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      // The host may be far ahead, with much that it has dropped still waiting to be freed.
      TW_CUDA(driver_, cuCtxSynchronize);
      result = driver_.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream);
    }
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return absl::ResourceExhaustedError(
        fmt::format("out of memory on {}: cannot allocate {} bytes", name(), bytes));
  }
  TW_RETURN_IF_ERROR(driver_.ToStatus(result, "cuMemAllocFromPoolAsync"));
  const std::lock_guard lock(mutex_);
  allocations_[address] = {bytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address on the device.
  return Buffer(reinterpret_cast<void*>(address), [this](void* data) {
    // It fails only once the context is lost, and the memory with it.
    WhileCurrent([&] { return Free(AddressOf(data)); }).IgnoreError();
  });
}

absl::Status Context::Free(CUdeviceptr address) const {
  std::unique_lock lock(mutex_);
  const Allocation allocation = std::move(allocations_.extract(address).mapped());
  lock.unlock();
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<Queue> here, CurrentQueue());
  if (allocation.users.size() == 1 && allocation.users[0] == here->marker) {
    TW_CUDA(driver_, cuMemFreeAsync, address, here->stream);
    return absl::OkStatus();
  }
  auto users = allocation.users;
  if (here != default_queue_) users.push_back(here->marker);
  for (const std::shared_ptr<Marker>& user : users) {
    for (const Queue* live : {here.get(), default_queue_.get()}) {
      if (user == live->marker) TW_CUDA(driver_, cuEventRecord, user->event, live->stream);
    }
    TW_CUDA(driver_, cuStreamWaitEvent, frees_, user->event, 0);
  }
  TW_CUDA(driver_, cuMemFreeAsync, address, frees_);
  return absl::OkStatus();
}

absl::StatusOr<Buffer> Context::Allocate(int64_t bytes) const {
  Buffer buffer;
  TW_RETURN_IF_ERROR(Submit([&](const Queue& queue) -> absl::Status {
    TW_ASSIGN_OR_RETURN(buffer, AllocateOnStream(queue.stream, bytes));
    Use(queue, buffer.get());
    return absl::OkStatus();
  }));
  return buffer;
}

absl::StatusOr<Buffer> Context::Publish(const void* data, int64_t bytes) const {
  Buffer buffer;
  TW_RETURN_IF_ERROR(WhileCurrent([&]() -> absl::Status {
    TW_ASSIGN_OR_RETURN(buffer, AllocateOnStream(uploads_, bytes));
    TW_CUDA(driver_, cuMemcpyHtoDAsync, AddressOf(buffer.get()), data, bytes, uploads_);
    TW_CUDA(driver_, cuStreamSynchronize, uploads_);
    return absl::OkStatus();
  }));
  return buffer;
}

// The pool can release only the memory whose freeing the host has seen done.
void Context::ReleasePool() const {
  WhileCurrent([&]() -> absl::Status {
    TW_CUDA(driver_, cuCtxSynchronize);
    TW_CUDA(driver_, cuMemPoolTrimTo, pool_, 0);
    return absl::OkStatus();
  }).IgnoreError();
  DropFinishedOwners();
}

absl::Status Context::CheckBorrowed(const void* data, int64_t bytes) const {
  return WhileCurrent([&]() -> absl::Status {
    for (const int64_t offset : {int64_t{0}, bytes - 1}) {
      int owner = -1;
      const CUresult result = driver_.cuPointerGetAttribute(
          &owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, AddressOf(data) + offset);
      if (result != CUDA_ERROR_INVALID_VALUE) {
        TW_RETURN_IF_ERROR(driver_.ToStatus(result, "cuPointerGetAttribute"));
      }
      if (owner != index_) return Invalid("the {} bytes at {} are not on {}", bytes, data, name());
    }
    return absl::OkStatus();
  });
}

absl::Status Context::Upload(void* to, const void* from, int64_t bytes) const {
  return Submit([&](const Queue& queue) -> absl::Status {
    TW_CUDA(driver_, cuMemcpyHtoDAsync, AddressOf(to), from, bytes, queue.stream);
    TW_CUDA(driver_, cuStreamSynchronize, queue.stream);
    return absl::OkStatus();
  });
}

absl::Status Context::Download(void* to, const void* from, int64_t bytes) const {
  TW_RETURN_IF_ERROR(Submit([&](const Queue& queue) -> absl::Status {
    TW_CUDA(driver_, cuMemcpyDtoHAsync, to, AddressOf(from), bytes, queue.stream);
    return absl::OkStatus();
  }));
  return Synchronize();
}

absl::Status Context::Copy(void* to, const void* from, int64_t bytes) const {
  return Submit([&](const Queue& queue) -> absl::Status {
    Use(queue, to);
    Use(queue, from);
    TW_CUDA(driver_, cuMemcpyDtoDAsync, AddressOf(to), AddressOf(from), bytes, queue.stream);
    return absl::OkStatus();
  });
}

absl::Status Context::Synchronize() const {
  absl::Status status = Submit([&](const Queue& queue) -> absl::Status {
    TW_CUDA(driver_, cuStreamSynchronize, queue.stream);
    return absl::OkStatus();
  });
  DropFinishedOwners();
  return status;
}

}  // namespace tensorwise::cuda
