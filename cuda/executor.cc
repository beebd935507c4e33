#include "tensorwise/cuda/executor.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/container/fixed_array.h"
#include "tensorwise/cuda/frame.h"
#include "tensorwise/cuda/work.h"
#include "tensorwise/jit/scratch.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::cuda {
namespace {

using jit::BufferId;
using jit::SaturatingProduct;
using jit::Storage;
using Kept = absl::InlinedVector<std::shared_ptr<const void>, 4>;

constexpr int64_t kMostBlocks = INT32_MAX;
// A bounded grid: about half of what an H100 holds at once. No device may change it, since the
// order of a `batch_` sum depends on it.
constexpr int64_t kMostBoundedBlocks = 1024;
constexpr int64_t kMostShareBytes = int64_t{256} << 20;
// A queue keeps this much scratch from call to call. More is the call's own.
constexpr int64_t kMostKeptBytes = int64_t{16} << 20;
constexpr int64_t kAlignment = 256;

class Launcher {
 public:
  Launcher(const Context& context, const LaunchCode& code, jit::LaunchCall& call, const Work& work,
           Queue& queue, Kept& kept)
      : context_(context),
        driver_(context.driver()),
        code_(code),
        launch_(code.launch),
        schedule_(code.schedule),
        call_(call),
        work_(work),
        queue_(queue),
        kept_(kept),
        words_(AllWords(launch_), 0) {}

  absl::Status Run(CUfunction kernel) {
    TW_RETURN_IF_ERROR(PlaceTeams());
    if (blocks_ == 0 && !schedule_.bounded) return absl::OkStatus();
    if (schedule_.bounded) BoundGrid();
    TW_RETURN_IF_ERROR(PointAtArguments());
    const std::lock_guard lock(queue_.mutex);
    TW_RETURN_IF_ERROR(PointAtScratch());
    TW_RETURN_IF_ERROR(PointAtTickets());
    return schedule_.checks.empty() ? RunRounds(kernel) : RunWithChecks(kernel);
  }

 private:
  int64_t& Word(int grid_word) { return words_[WordOf(launch_, grid_word)]; }

  int64_t Use(const void* data) {
    context_.Use(queue_, data);
    return static_cast<int64_t>(AddressOf(data));
  }

  // Null for a fixed size.
  const RaggedAxis* AxisOf(const jit::Size& size) const {
    return size.IsFixed() ? nullptr : call_.domains[launch_.IndexOf(size.domain)];
  }

  absl::Status PlaceTeams() {
    auto add = [&](int64_t teams, int shift) {
      blocks_ += std::min(BlocksFor(teams, shift), kMostBlocks + 1);
      if (teams > 0) share_shift_ = std::min(share_shift_, shift);
    };
    add(work_.chunks, work_.chunk_shift);
    Word(kChunkBlocksWord) = blocks_;
    int64_t place = 0;
    for (int shift = kWarpShift; shift >= 0; --shift) {
      const int64_t first = Word(kFirstBlockWords + shift) = blocks_;
      Word(kPlaceWords + shift) = place - first * (kBlockThreads >> shift);
      add(work_.members[shift], shift);
      place += (blocks_ - first) * (kBlockThreads >> shift);
    }
    Word(kChunkShiftWord) = work_.chunk_shift;
    Word(kChunksEachWord) = work_.chunks_each;
    Word(kChunkListWord) = Use(work_.chunk_list.get());
    Word(kMemberListWord) = Use(work_.member_list.get());
    Word(kMemberLimitWord) = schedule_.blind ? std::ranges::max(work_.members) : call_.members;
    Word(kBlindMembersWord) = call_.members;
    if (blocks_ <= kMostBlocks) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        fmt::format("the call needs more than the {} blocks that a grid can have", kMostBlocks));
  }

  // The elements in a slot of a buffer that has one for each share or thread.
  int64_t SlotSize(const jit::Buffer& buffer) const {
    if (buffer.storage == Storage::kPartial)
      return call_.arrays[buffer.array.index].bytes / SizeOf(buffer.dtype);
    const RaggedAxis* axis = AxisOf(buffer.size);
    const int64_t size =
        SaturatingProduct(buffer.size.factor * (buffer.lanes > 1 ? kThreadLanes : 1),
                          axis != nullptr ? axis->max_length() : 1);
    if (!HasRows(buffer)) return size;
    return SaturatingProduct(RoundUp(std::min(size, INT64_MAX / 2), kThreadLanes), kBlockRows);
  }

  int64_t SlotBytes(const jit::Buffer& buffer, int64_t blocks) const {
    const int64_t threads = blocks * kBlockThreads;
    const int64_t slots = buffer.lanes > 1 ? threads : threads >> share_shift_;
    return SaturatingProduct(SlotSize(buffer), slots * SizeOf(buffer.dtype));
  }

  void BoundGrid() {
    // Counts can be added atomically, so a warp can share them. Weights cannot, in a fixed order.
    bool only_counts = true;
    for (const jit::Buffer& buffer : launch_.buffers) {
      if (buffer.storage != Storage::kPartial && buffer.storage != Storage::kLoop) continue;
      only_counts &= buffer.scattered && !IsFloat(buffer.dtype);
      if (buffer.scattered && IsFloat(buffer.dtype)) share_shift_ = 0;
    }
    if (only_counts) share_shift_ = kWarpShift;
    int64_t block_bytes = 1;
    for (const jit::Buffer& buffer : launch_.buffers) {
      if (buffer.storage != Storage::kPartial && buffer.storage != Storage::kLoop) continue;
      block_bytes += std::min(SlotBytes(buffer, 1), kMostShareBytes);
    }
    const int64_t most = std::min({blocks_, kMostBoundedBlocks, kMostShareBytes / block_bytes});
    Word(kGridBlocksWord) = std::max<int64_t>(most, 1);
    Word(kShareShiftWord) = share_shift_;
  }

  // Points a buffer's word at `address`, as where its first member starts.
  void Point(BufferId id, int64_t address) {
    const jit::Buffer& buffer = launch_.buffers[id];
    const RaggedAxis* axis = buffer.per_member ? AxisOf(buffer.size) : nullptr;
    const uint64_t before = axis != nullptr ? axis->offsets()[0] : 0;
    words_[BufferWord(launch_, id)] =
        static_cast<int64_t>(address - before * buffer.size.factor * SizeOf(buffer.dtype));
  }

  absl::Status PointAtArguments() {
    words_[jit::kMembersWord] = call_.batch_members;
    for (int i = 0; i < std::ssize(call_.domains); ++i) {
      TW_ASSIGN_OR_RETURN(kept_.emplace_back(), FindOffsets(context_, *call_.domains[i]));
      words_[jit::DomainWord(i)] = Use(kept_.back().get());
    }
    for (BufferId id : launch_.buffers.ids()) {
      const jit::ArrayId array = launch_.buffers[id].array;
      if (!array) continue;
      const void* data = call_.arrays[array.index].data;
      if (code_.plan.arrays[array].number) {
        std::memcpy(&words_[BufferWord(launch_, id)], data, sizeof(int64_t));
      } else {
        Point(id, Use(data));
      }
    }
    return absl::OkStatus();
  }

  // Gives out scratch from `start`, and says how much it took. That may be more than can be had.
  int64_t LayOutScratch(int64_t start) {
    int64_t used = 0;
    auto take = [&](int64_t bytes) {
      const int64_t address = start + used;
      used = std::min(INT64_MAX / 4, used + RoundUp(std::min(bytes, INT64_MAX / 4), kAlignment));
      return address;
    };
    if (!schedule_.checks.empty()) Word(kFaultRecordWord) = take(kFaultKeyWords * sizeof(uint64_t));
    for (BufferId id : launch_.buffers.ids()) {
      const jit::Buffer& buffer = launch_.buffers[id];
      if (buffer.storage == Storage::kPartial || buffer.storage == Storage::kLoop) {
        words_[SlotSizeWord(launch_, id)] = SlotSize(buffer);
        words_[SlotsWord(launch_, id)] = take(SlotBytes(buffer, Word(kGridBlocksWord)));
      } else if (buffer.home) {
        words_[BufferWord(launch_, id)] = words_[BufferWord(launch_, buffer.home)];
      } else if (buffer.storage == Storage::kBlock && !schedule_.held.contains(id)) {
        const RaggedAxis* axis = AxisOf(buffer.size);
        Point(id, take(SaturatingProduct(buffer.size.factor * SizeOf(buffer.dtype),
                                         axis != nullptr ? axis->total() : call_.members)));
      }
    }
    for (const Round& round : schedule_.rounds) {
      for (BufferId id : round.combined) {
        const jit::Buffer& buffer = launch_.buffers[id];
        words_[SlotsWord(launch_, id)] =
            take(SaturatingProduct(buffer.size.factor * SizeOf(buffer.dtype), work_.chunks));
      }
    }
    return used;
  }

  absl::Status PointAtScratch() {
    const int64_t bytes = LayOutScratch(0);
    if (bytes == 0) return absl::OkStatus();
    Buffer scratch = queue_.scratch.buffer;
    if (bytes > queue_.scratch.bytes) {
      TW_ASSIGN_OR_RETURN(scratch, context_.Allocate(bytes));
      if (bytes <= kMostKeptBytes) queue_.scratch = {scratch, bytes};
    }
    LayOutScratch(Use(scratch.get()));
    kept_.push_back(std::move(scratch));
    return absl::OkStatus();
  }

  absl::Status PointAtTickets() {
    const int64_t shares = Word(kGridBlocksWord) * kBlockThreads >> share_shift_;
    const int64_t bytes = (work_.chunks + shares) * int64_t{sizeof(uint32_t)};
    if (bytes > queue_.tickets.bytes) {
      TW_ASSIGN_OR_RETURN(Buffer tickets, context_.Allocate(bytes));
      TW_CUDA(driver_, cuMemsetD8Async, AddressOf(tickets.get()), 0, bytes, queue_.stream);
      queue_.tickets = {std::move(tickets), bytes};
    }
    Word(kChunkTicketsWord) = Use(queue_.tickets.buffer.get());
    Word(kShareTicketsWord) = Word(kChunkTicketsWord) + work_.chunks * int64_t{sizeof(uint32_t)};
    return absl::OkStatus();
  }

  absl::Status RunRounds(CUfunction kernel) {
    const int64_t rounds =
        work_.chunks == 0 ? 1 : std::ssize(schedule_.rounds) + (schedule_.last_waits ? 1 : 0);
    absl::FixedArray<int64_t, 64> frame(std::max<size_t>(code_.words.size(), 1), 0);
    for (int64_t round = 0; round < rounds; ++round) {
      Word(kRoundWord) = round;
      Word(kIsLastRoundWord) = round + 1 == rounds ? 1 : 0;
      Word(kBlocksWord) = round == 0 ? blocks_ : Word(kChunkBlocksWord);
      const int64_t grid = Word(schedule_.bounded ? kGridBlocksWord : kBlocksWord);
      std::ranges::transform(code_.words, frame.begin(), [&](int word) { return words_[word]; });
      void* parameter = frame.data();
      TW_CUDA(driver_, cuLaunchKernel, kernel, grid, 1, 1, kBlockThreads, 1, 1, 0, queue_.stream,
              &parameter, nullptr);
    }
    return absl::OkStatus();
  }

  // The first run finds whether any member has a fault, and which. Each further one narrows it
  // down.
  absl::Status RunWithChecks(CUfunction kernel) {
    std::array<uint64_t, kFaultKeyWords> key = {};
    const auto record = static_cast<CUdeviceptr>(Word(kFaultRecordWord));
    TW_CUDA(driver_, cuMemsetD8Async, record, 0xff, sizeof(key), queue_.stream);
    for (int pass = 0; pass < kFaultKeyWords; ++pass) {
      Word(kFaultPassWord) = pass;
      TW_RETURN_IF_ERROR(RunRounds(kernel));
      TW_CUDA(driver_, cuMemcpyDtoHAsync, key.data(), record, sizeof(key), queue_.stream);
      TW_CUDA(driver_, cuStreamSynchronize, queue_.stream);
      if (key[0] == UINT64_MAX) return absl::OkStatus();
    }
    const uint64_t check = key[2] >> kFaultPlaceBits;
    if (check >= schedule_.checks.size())
      return absl::AbortedError("the arguments changed during the call");
    call_.fault = {static_cast<int64_t>(key[0]), schedule_.checks[check], key[3]};
    return absl::OkStatus();
  }

  const Context& context_;
  const Driver& driver_;
  const LaunchCode& code_;
  const jit::Launch& launch_;
  const Schedule& schedule_;
  jit::LaunchCall& call_;
  const Work& work_;
  Queue& queue_;
  Kept& kept_;
  absl::FixedArray<int64_t, 128> words_;
  int64_t blocks_ = 0;
  int share_shift_ = kWarpShift;
};

// All the stages are one kernel, so they share its time by their cost.
void EstimateTimes(const jit::Launch& launch, const jit::LaunchCall& call) {
  double* time = call.stage_times;
  for (const jit::Stage& stage : launch.stages) *time++ = 1 + Total(stage.cost, launch, call);
}

}  // namespace

absl::Status Execute(const Context& context, const LaunchCode& code, CUfunction kernel,
                     jit::LaunchCall& call) {
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<const Work> work,
                      FindWork(context, code.launch, code.schedule, call));
  // Another thread may drop these as soon as this one does, so they must outlive the submission,
  // which ends by marking the stream.
  Kept kept;
  TW_RETURN_IF_ERROR(context.Submit(
      [&](Queue& queue) { return Launcher(context, code, call, *work, queue, kept).Run(kernel); }));
  if (call.stage_times == nullptr) return absl::OkStatus();
  EstimateTimes(code.launch, call);
  return context.Synchronize();
}

}  // namespace tensorwise::cuda
