#include "tensorwise/cuda/routines/runner.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "tensorwise/cuda/routines/parameters.h"
#include "tensorwise/cuda/work.h"
#include "tensorwise/jit/scratch.h"

namespace tensorwise::cuda::routines {
namespace {

using jit::SaturatingProduct;
using ops::Routine;
using Held = absl::InlinedVector<std::shared_ptr<const void>, 6>;

int64_t PartsOf(int64_t whole, int64_t part) { return whole / part + (whole % part != 0 ? 1 : 0); }

int64_t FlatThreads(int64_t items) { return PartsOf(items, kWarpItems) * kWarpThreads; }

// The teams of a warp take neighbouring columns, and together read about eight neighbouring
// elements of each chunk. The order of a scan depends on this, so only the width may decide it,
// unless every segment fits in one turn.
int TeamShift(const jit::RoutineCall& call) {
  if (call.routine == Routine::kCompress) return kWarpShift;
  const auto bits = [](int64_t count) -> int { return std::bit_width<uint64_t>(count - 1); };
  return std::clamp(3 - bits(call.width), 0, bits(call.from.longest()));
}

// The same work, in the terms that suit the kernels.
jit::RoutineCall Simplified(jit::RoutineCall call) {
  if (call.routine == Routine::kCompress) {
    call.from = {.count = 1, .length = call.from.rows()};
    call.to = {.count = 1, .length = call.to.rows()};
  } else if (call.routine == Routine::kTake) {
    // Rows move in the widest words that they allow.
    const int64_t bytes = call.width * SizeOf(call.dtype);
    const int shift = std::countr_zero(AddressOf(call.first) | AddressOf(call.result) | bytes | 8);
    constexpr DType kWords[] = {DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64};
    call.dtype = kWords[shift];
    call.width = bytes >> shift;
  }
  return call;
}

// The scan that a scatter's sort needs.
jit::RoutineCall RunningCounts(int64_t count) {
  const jit::Segments whole = {.count = 1, .length = count};
  return {.routine = Routine::kScan, .dtype = DType::kInt64, .from = whole, .to = whole};
}

class Submission {
 public:
  Submission(const Context& context, const Queue& queue, const Module& module,
             const jit::RoutineCall& call, int64_t scratch_bytes, Held& held)
      : context_(context),
        queue_(queue),
        module_(module),
        call_(call),
        scratch_bytes_(scratch_bytes),
        held_(held) {}

  // A scatter needs the module of RunningCounts.
  absl::Status Run(const Module* counting) {
    Operands operands = {.first = Use(call_.first),
                         .second = Use(call_.second),
                         .result = Use(call_.result),
                         .width = call_.width};
    TW_ASSIGN_OR_RETURN(operands.from, Divide(call_.from));
    TW_ASSIGN_OR_RETURN(operands.to, Divide(call_.to));
    switch (call_.routine) {
      case Routine::kScan:
      case Routine::kLinearScan:
      case Routine::kCompress:
        return Scan({.call = operands, .shift = TeamShift(call_)}, operands.from.rows,
                    call_.from.longest());
      case Routine::kSort:
      case Routine::kArgsort:
      case Routine::kTop:
        return Sort({.call = operands});
      case Routine::kTake:
        return Launch(kTakeItems, FlatThreads(operands.to.rows * call_.width), &operands);
      case Routine::kScatter:
        return Scatter({.call = operands}, *counting);
    }
    TW_UNREACHABLE();
  }

 private:
  Word Use(const void* data) {
    context_.Use(queue_, data);
    return static_cast<Word>(AddressOf(data));
  }

  absl::StatusOr<Division> Divide(const jit::Segments& segments) {
    Division division = {0, segments.count, segments.length, segments.rows()};
    if (segments.axis == nullptr) return division;
    TW_ASSIGN_OR_RETURN(held_.emplace_back(), FindOffsets(context_, *segments.axis));
    division.offsets = Use(held_.back().get());
    return division;
  }

  absl::StatusOr<Word> Allocate(int64_t count, int64_t bytes_each) {
    TW_ASSIGN_OR_RETURN(held_.emplace_back(),
                        context_.Allocate(SaturatingProduct(count, bytes_each)));
    return Use(held_.back().get());
  }

  absl::StatusOr<Word> Scratch(int64_t rows) {
    return Allocate(SaturatingProduct(rows, call_.width), scratch_bytes_);
  }

  absl::Status Launch(int kernel, int64_t threads, void* parameter) {
    const int64_t blocks = PartsOf(threads, kThreads);
    if (blocks > INT32_MAX) {
      return absl::ResourceExhaustedError(
          fmt::format("{} needs more than the {} blocks that a grid can have",
                      RoutineName(call_.routine), INT32_MAX));
    }
    TW_CUDA(context_.driver(), cuLaunchKernel, module_.function(kernel), blocks, 1, 1, kThreads, 1,
            1, 0, queue_.stream, &parameter, nullptr);
    return absl::OkStatus();
  }

  // One level, which has `rows` rows, and those above it.
  absl::Status Scan(ScanStep step, int64_t rows, int64_t longest) {
    constexpr int64_t kChunk = int64_t{1} << kChunkShift;
    auto threads = [&](int64_t chunks) {
      return SaturatingProduct(SaturatingProduct(chunks, call_.width), int64_t{1} << step.shift);
    };
    if (longest > kChunk) {
      step.totals_rows = PartsOf(rows, kChunk);
      TW_ASSIGN_OR_RETURN(step.totals, Scratch(step.totals_rows));
      TW_RETURN_IF_ERROR(Launch(kTotalChunks, threads(step.totals_rows), &step));
      TW_RETURN_IF_ERROR(Scan(
          {.call = step.call, .level = step.level + 1, .rows = step.totals, .shift = step.shift},
          step.totals_rows, (longest - 1) / kChunk));
    }
    return Launch(kScanChunks, threads(step.totals_rows + call_.from.count), &step);
  }

  absl::Status Sort(SortStep step) {
    const int64_t rows = call_.from.rows();
    const int64_t longest = call_.from.longest();
    if (longest > kFirstRun) {
      TW_ASSIGN_OR_RETURN(step.merged, Scratch(rows));
    }
    if (longest > int64_t{2} * kFirstRun) {
      TW_ASSIGN_OR_RETURN(step.runs, Scratch(rows));
    }
    TW_RETURN_IF_ERROR(Launch(kMakeRuns, FlatThreads(rows), &step));
    for (step.run = kFirstRun; step.run < longest; step.run *= 2) {
      std::swap(step.runs, step.merged);
      step.threads_each = PartsOf(std::min<int64_t>(2 * step.run, call_.to.longest()), kMergedEach);
      TW_RETURN_IF_ERROR(Launch(kMergeRuns, PartsOf(rows, step.run) * step.threads_each, &step));
    }
    return absl::OkStatus();
  }

  absl::Status SortItems(ScatterStep& step, const Module& counting) {
    const int64_t slots = call_.from.rows();
    const int64_t bits = std::bit_width<uint64_t>(call_.to.rows());
    const int64_t bits_each = PartsOf(bits, PartsOf(bits, kMostDigitBits));
    step.digits = int64_t{1} << bits_each;
    step.batches = PartsOf(slots, kSortedBatch);
    const jit::RoutineCall scan = RunningCounts(step.digits * step.batches + 1);
    const Division counts = {0, 1, scan.from.length, scan.from.length};
    TW_ASSIGN_OR_RETURN(step.items, Allocate(slots, scratch_bytes_));
    TW_ASSIGN_OR_RETURN(step.moved, Allocate(slots, scratch_bytes_));
    TW_ASSIGN_OR_RETURN(step.counts, Allocate(counts.rows, sizeof(Word)));
    TW_ASSIGN_OR_RETURN(step.places, Allocate(counts.rows, sizeof(Word)));
    TW_RETURN_IF_ERROR(Launch(kMakeItems, FlatThreads(slots), &step));
    for (; step.shift < bits; step.shift += bits_each) {
      TW_RETURN_IF_ERROR(Launch(kCountDigits, step.batches * kWarpThreads, &step));
      TW_RETURN_IF_ERROR(
          Submission(context_, queue_, counting, scan, sizeof(Word), held_)
              .Scan({.call = {counts, counts, step.counts, 0, step.places, 1}, .shift = kWarpShift},
                    counts.rows, counts.rows));
      TW_RETURN_IF_ERROR(Launch(kMoveItems, step.batches * kWarpThreads, &step));
      std::swap(step.items, step.moved);
    }
    return absl::OkStatus();
  }

  absl::Status Scatter(ScatterStep step, const Module& counting) {
    const int64_t rows = call_.to.rows();
    const int64_t quads = PartsOf(call_.width, 4);
    TW_ASSIGN_OR_RETURN(step.runs, Divide(call_.runs));
    step.scales = Use(call_.scales);
    if (call_.from.rows() > 0) TW_RETURN_IF_ERROR(SortItems(step, counting));
    TW_ASSIGN_OR_RETURN(step.starts, Allocate(rows + 1, sizeof(Word)));
    TW_RETURN_IF_ERROR(Launch(kFindRows, rows + 1, &step));
    absl::InlinedVector<int64_t, 4> levels;
    for (int64_t most = call_.from.longest(); most >= kSummedChunk; most /= kSummedChunk) {
      levels.push_back(PartsOf(levels.empty() ? call_.from.rows() : levels.back(), kSummedChunk));
    }
    if (!levels.empty()) {
      TW_ASSIGN_OR_RETURN(step.totals, Allocate(std::reduce(levels.begin(), levels.end()),
                                                call_.width * sizeof(double)));
    }
    for (; step.level < std::ssize(levels); ++step.level) {
      TW_RETURN_IF_ERROR(Launch(kSumChunks, levels[step.level] * quads, &step));
    }
    return Launch(kSumRows, rows * quads, &step);
  }

  const Context& context_;
  const Queue& queue_;
  const Module& module_;
  const jit::RoutineCall& call_;
  const int64_t scratch_bytes_;
  Held& held_;
};

}  // namespace

absl::StatusOr<const Module*> Runner::FindModule(const Source& source, bool use_disk) const {
  std::unique_lock lock(mutex_);
  if (const auto found = modules_.find(source.definitions); found != modules_.end())
    return found->second.get();
  lock.unlock();
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<const Module> module,
                      Module::Find(context_, source.Text(), source.kernels, use_disk));
  const std::lock_guard relock(mutex_);
  return modules_.emplace(source.definitions, module).first->second.get();
}

absl::Status Runner::Run(const jit::RoutineCall& call) const {
  if (call.to.rows() == 0 || call.width == 0) return absl::OkStatus();
  const jit::RoutineCall simple = Simplified(call);
  const Module* counting = nullptr;
  if (call.routine == Routine::kScatter) {
    TW_ASSIGN_OR_RETURN(counting, FindModule(SourcesFor(RunningCounts(0))[0], call.disk_cache));
  }
  for (const Source& source : SourcesFor(simple)) {
    TW_ASSIGN_OR_RETURN(const Module* module, FindModule(source, call.disk_cache));
    // These must outlive the submission, which ends by marking the stream.
    Held held;
    TW_RETURN_IF_ERROR(context_.Submit([&](const Queue& queue) {
      return Submission(context_, queue, *module, simple, source.scratch_bytes, held).Run(counting);
    }));
  }
  return absl::OkStatus();
}

}  // namespace tensorwise::cuda::routines
