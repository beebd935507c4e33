#include "tensorwise/tests/cuda/emulator/grid.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <list>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "tensorwise/tests/cuda/emulator/support.h"

// Null unless ThreadSanitizer is in the process.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tensorwise::emulator {
namespace {

using boost::context::fiber;

constexpr unsigned kWarp = 32;
constexpr size_t kResidentBlocks = 3;
// Kernels are compiled without optimisation, so every value has a place on the stack.
constexpr size_t kStackBytes = size_t{1} << 20;
constexpr unsigned kSwitchWithoutOrder = 1;

bool FindsRaces() { return __tsan_create_fiber != nullptr; }
void Acquire(void* address) {
  if (FindsRaces()) __tsan_acquire(address);
}
void Release(void* address) {
  if (FindsRaces()) __tsan_release(address);
}

struct Block;

struct Thread {
  Block* block = nullptr;
  unsigned index = 0;
  // Itself while it is suspended, and the scheduler while it runs.
  fiber self;
  fiber scheduler;
  void* race_fiber = nullptr;

  // The meeting that it waits at, if `mask` is not 0. A barrier has no `from_lane`.
  unsigned mask = 0;
  int from_lane = -1;
  unsigned long bits = 0;
  // Barriers order through their first thread's two tokens in turn.
  std::array<uint64_t, 2> tokens = {};
  unsigned barriers_led = 0;

  bool fenced = false;
  void* last_atomic = nullptr;
  unsigned* ticket = nullptr;
  unsigned stall = 0;
};

struct Block {
  unsigned index = 0;
  std::vector<Thread> threads;
  unsigned running = 0;
};

class Grid {
 public:
  void Run(const Entry& kernel, const void* parameter, unsigned blocks, unsigned block_threads) {
    kernel_ = &kernel;
    parameter_ = parameter;

    std::vector<unsigned> waiting(blocks);
    std::iota(waiting.begin(), waiting.end(), 0);
    std::ranges::shuffle(waiting, random_);
    while (!waiting.empty() || !resident_.empty()) {
      for (; !waiting.empty() && resident_.size() < kResidentBlocks; waiting.pop_back()) {
        Start(waiting.back(), block_threads);
      }
      Step();
    }
    Acquire(this);
    for (const unsigned* ticket : std::exchange(tickets_, {})) {
      if (*ticket != 0) Die("a kernel left a ticket taken, so the next would find it stale");
    }
  }

  // The rest is called by threads. They must not allocate, which ThreadSanitizer would see.

  void Barrier(unsigned mask) {
    Thread& leader = InWarp(std::countr_zero(mask));
    void* const token = &leader.tokens[leader.barriers_led % 2];
    Release(token);
    if (Meet(mask, -1)) ++leader.barriers_led;
    Yield();
    Acquire(token);
  }

  unsigned long Shuffle(unsigned mask, unsigned long bits, int from_lane) {
    if ((mask >> from_lane & 1) == 0) Die("a shuffle reads a thread outside its mask");
    current_->bits = bits;
    if (Meet(mask, from_lane)) {
      std::array<unsigned long, kWarp> given;
      ForEach(mask, [&](const Thread& thread) { given[thread.index % kWarp] = thread.bits; });
      ForEach(mask, [&](Thread& thread) { thread.bits = given[thread.from_lane]; });
    }
    Yield();
    return current_->bits;
  }

  // The threads of `mask` that have the same bits.
  unsigned Match(unsigned mask, unsigned long bits) {
    current_->bits = bits;
    if (Meet(mask, 0)) {
      std::array<unsigned, kWarp> alike = {};
      ForEach(mask, [&](const Thread& a) {
        ForEach(mask, [&](const Thread& b) {
          if (a.bits == b.bits) alike[a.index % kWarp] |= 1U << b.index % kWarp;
        });
      });
      ForEach(mask, [&](Thread& thread) { thread.bits = alike[thread.index % kWarp]; });
    }
    Yield();
    return current_->bits;
  }

  void Fence() {
    current_->fenced = true;
    if (current_->last_atomic != nullptr) Acquire(current_->last_atomic);
  }

  unsigned Increment(unsigned* word, unsigned last) {
    const unsigned old = std::exchange(*word, *word >= last ? 0 : *word + 1);
    if (std::exchange(current_->fenced, false)) Release(word);
    current_->last_atomic = current_->ticket = word;
    current_->stall = random_() % 2 == 0 ? random_() % 16 : 0;
    ready_.push_back(current_);
    Yield();
    return old;
  }

  Hooks hooks = {};

 private:
  Thread& InWarp(int lane) const {
    return current_->block->threads.at(current_->index / kWarp * kWarp + lane);
  }

  void ForEach(unsigned mask, auto visit) const {
    for (; mask != 0; mask &= mask - 1) visit(InWarp(std::countr_zero(mask)));
  }

  // Whether this thread is the last to come, in which case all are ready to go on.
  bool Meet(unsigned mask, int from_lane) {
    if ((mask >> current_->index % kWarp & 1) == 0) Die("a thread is not in its own mask");
    current_->mask = mask;
    current_->from_lane = from_lane;
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      const Thread& other = InWarp(std::countr_zero(rest));
      if (other.mask != mask || (other.from_lane < 0) != (from_lane < 0)) return false;
    }
    ForEach(mask, [&](Thread& thread) {
      thread.mask = 0;
      ready_.push_back(&thread);
    });
    return true;
  }

  void Yield() {
    Thread& thread = *current_;
    thread.scheduler = std::move(thread.scheduler).resume();
  }

  void Start(unsigned index, unsigned threads) {
    Block& block = resident_.emplace_back(Block{index, std::vector<Thread>(threads), threads});
    ready_.reserve(kResidentBlocks * threads);
    for (unsigned i = 0; i < threads; ++i) {
      block.threads[i].block = &block;
      block.threads[i].index = i;
      ready_.push_back(&block.threads[i]);
    }
  }

  void MakeFiber(Thread& thread) {
    auto body = [this, &thread](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      kernel_->run(parameter_);
      Release(this);
      return std::move(thread.scheduler);
    };
    if (!FindsRaces()) {
      thread.self = fiber(std::allocator_arg, stacks_, body);
      return;
    }
    // A stack that another thread had used would seem to be shared with it.
    thread.self =
        fiber(std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes), body);
    thread.race_fiber = __tsan_create_fiber(0);
  }

  void Step() {
    if (ready_.empty())
      Die("deadlock: some threads wait at a barrier or a shuffle that others never reach");
    std::swap(ready_[random_() % ready_.size()], ready_.back());
    Thread& thread = *ready_.back();
    if (thread.stall > 0) {
      --thread.stall;
      return;
    }
    ready_.pop_back();
    if (!thread.self) MakeFiber(thread);
    current_ = &thread;
    hooks.thread_index.x = thread.index;
    hooks.block_index.x = thread.block->index;
    void* const own = FindsRaces() ? __tsan_get_current_fiber() : nullptr;
    if (FindsRaces()) __tsan_switch_to_fiber(thread.race_fiber, kSwitchWithoutOrder);
    thread.self = std::move(thread.self).resume();
    if (FindsRaces()) __tsan_switch_to_fiber(own, kSwitchWithoutOrder);

    if (thread.ticket != nullptr) tickets_.insert(std::exchange(thread.ticket, nullptr));
    if (thread.self) return;
    if (FindsRaces()) __tsan_destroy_fiber(thread.race_fiber);
    if (--thread.block->running > 0) return;
    resident_.remove_if([](const Block& block) { return block.running == 0; });
  }

  std::mt19937 random_{static_cast<unsigned>(Setting("SEED", 1))};
  boost::context::pooled_fixedsize_stack stacks_{kStackBytes, 32, 32};
  const Entry* kernel_ = nullptr;
  const void* parameter_ = nullptr;
  std::list<Block> resident_;
  std::vector<Thread*> ready_;
  Thread* current_ = nullptr;
  std::set<const unsigned*> tickets_;
};

Grid& TheGrid() {
  static Grid& grid = *new Grid;
  return grid;
}

}  // namespace

const Hooks& GridHooks() {
  Hooks& hooks = TheGrid().hooks;
  hooks.sync_warp = [](unsigned mask) { TheGrid().Barrier(mask); };
  hooks.shuffle = [](unsigned mask, unsigned long bits, int from_lane) {
    return TheGrid().Shuffle(mask, bits, from_lane);
  };
  hooks.match = [](unsigned mask, unsigned long bits) { return TheGrid().Match(mask, bits); };
  hooks.fence = [] { TheGrid().Fence(); };
  hooks.atomic_increment = [](unsigned* word, unsigned last) {
    return TheGrid().Increment(word, last);
  };
  hooks.atomic_add = [](unsigned long long* word, unsigned long long value) { *word += value; };
  hooks.atomic_min = [](unsigned long long* word, unsigned long long value) {
    *word = std::min(*word, value);
  };
  return hooks;
}

void RunGrid(const Entry& kernel, const void* parameter, unsigned blocks, unsigned block_threads) {
  TheGrid().Run(kernel, parameter, blocks, block_threads);
}

}  // namespace tensorwise::emulator
