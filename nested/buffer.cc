#include "tensorwise/nested/buffer.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdlib>

#include "absl/base/config.h"
#include "fmt/format.h"
#include "tensorwise/nested/accelerator.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/memory.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise {
namespace {

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

// A block starts with the reference count, which has this much room.
constexpr size_t kHeaderBytes = kCacheLine;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMostPooledBytes = size_t{2} << 30;
constexpr int kMostPooledBlocks = 64;

struct Block {
  void* start = nullptr;
  // 0 for a block that is not for the pool.
  size_t capacity = 0;
};

struct MachineMemory {
  size_t physical = SIZE_MAX;
  size_t with_swap = SIZE_MAX;
};

const MachineMemory& Machine() {
  static const MachineMemory machine = [] {
    struct sysinfo info = {};
    if (sysinfo(&info) != 0) return MachineMemory{};
    return MachineMemory{info.totalram * info.mem_unit,
                         (info.totalram + info.totalswap) * info.mem_unit};
  }();
  return machine;
}

class Pool {
 public:
  // The tightest block of `capacity` bytes or up to twice that, and of those the warmest.
  Block Take(size_t capacity) {
    const std::lock_guard lock(mutex_);
    int best = -1;
    for (int i = 0; i < count_; ++i) {
      const size_t held = blocks_[i].capacity;
      if (held < capacity || held / 2 > capacity) continue;
      if (best < 0 || held <= blocks_[best].capacity) best = i;
    }
    return best < 0 ? Block{} : Remove(best);
  }

  void Give(Block block) {
    const size_t bound = std::min(kMostPooledBytes, Machine().physical / 4);
    if (block.capacity > bound) return std::free(block.start);
    std::unique_lock lock(mutex_);
    while (count_ == kMostPooledBlocks || bytes_ + block.capacity > bound) FreeOldest(lock);
    blocks_[count_++] = block;
    bytes_ += block.capacity;
  }

  void Release() {
    std::unique_lock lock(mutex_);
    for (int left = count_; left > 0 && count_ > 0; --left) FreeOldest(lock);
  }

  size_t bytes() {
    const std::lock_guard lock(mutex_);
    return bytes_;
  }

 private:
  Block Remove(int index) {
    const Block block = blocks_[index];
    std::shift_left(blocks_.begin() + index, blocks_.begin() + count_, 1);
    --count_;
    bytes_ -= block.capacity;
    return block;
  }

  // Unmapping is slow, so other threads may use the pool meanwhile.
  void FreeOldest(std::unique_lock<Mutex>& lock) {
    const Block oldest = Remove(0);
    lock.unlock();
    std::free(oldest.start);
    lock.lock();
  }

  Mutex mutex_;
  // Oldest first.
  std::array<Block, kMostPooledBlocks> blocks_;
  int count_ = 0;
  size_t bytes_ = 0;
};

// Never destroyed, since tensors in static storage may outlive it.
Pool& ThePool() {
  static Pool& pool = *new Pool;
  return pool;
}

void* AllocateAligned(size_t alignment, size_t size) {
  void* start = nullptr;
  return posix_memalign(&start, alignment, size) == 0 ? start : nullptr;
}

Block AllocateLarge(size_t size) {
  // Eight sizes to an octave, so that batches of similar size fit each other's blocks.
  const size_t capacity = RoundUp(size, std::bit_floor(size) / 8);
  if (const Block reused = ThePool().Take(capacity); reused.start != nullptr) return reused;
  if (capacity < 2 * kHugePage) return {AllocateAligned(kCacheLine, capacity), capacity};
  void* start = AllocateAligned(kHugePage, capacity);
  // Only advice: small pages work too.
  if (start != nullptr) madvise(start, capacity, MADV_HUGEPAGE);
  return {start, capacity};
}

Block AllocateBlock(size_t bytes) {
  const size_t size = kHeaderBytes + bytes;
  if (!kSanitized && bytes < kSmallestPooledBuffer) {
    // posix_memalign is several times slower than leaving room to align.
    return {std::malloc(bytes < kAlignedBufferBytes ? size : size + kCacheLine)};
  }
  // A system that overcommits would say yes now and kill the process later.
  if (size > Machine().with_swap) return {};
  // With no slack after the buffer, the sanitizer sees every overrun.
  return kSanitized ? Block{AllocateAligned(kCacheLine, size)} : AllocateLarge(size);
}

// Puts a shared_ptr's control block at the start of `block`, and frees the block with it.
template <typename T>
struct HeaderAllocator {
  using value_type = T;

  explicit HeaderAllocator(Block owned) : block(owned) {}
  template <typename U>
  HeaderAllocator(const HeaderAllocator<U>& other) : block(other.block) {}

  T* allocate(size_t /*count*/) {
    static_assert(sizeof(T) <= kHeaderBytes && alignof(T) <= alignof(std::max_align_t));
    return static_cast<T*>(block.start);
  }
  void deallocate(T* /*header*/, size_t /*count*/) {
    block.capacity == 0 ? std::free(block.start) : ThePool().Give(block);
  }
  template <typename U>
  bool operator==(const HeaderAllocator<U>& other) const {
    return block.start == other.block.start;
  }

  Block block;
};

}  // namespace

std::shared_ptr<void> AllocateBuffer(int64_t bytes) {
  Block block = AllocateBlock(bytes);
  if (block.start == nullptr) [[unlikely]] {
    ThePool().Release();
    block = AllocateBlock(bytes);
    if (block.start == nullptr) return nullptr;
  }
  std::byte* data = static_cast<std::byte*>(block.start) + kHeaderBytes;
  if (bytes >= kAlignedBufferBytes) data += -reinterpret_cast<uintptr_t>(data) % kCacheLine;
  return {data, [](void*) {}, HeaderAllocator<std::byte>(block)};
}

absl::Status OutOfMemory(int64_t bytes) {
  return absl::ResourceExhaustedError(
      fmt::format("out of memory: cannot allocate {} bytes ({:.1f} GiB)", bytes,
                  static_cast<double>(bytes) * 0x1p-30));
}

int64_t PooledBytes() { return static_cast<int64_t>(ThePool().bytes()); }

void ReleasePooledMemory() {
  ThePool().Release();
  ReleaseAcceleratorPools();
}

}  // namespace tensorwise
