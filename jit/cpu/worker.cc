#include "tensorwise/jit/cpu/worker.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <mutex>

#include "tensorwise/jit/cpu/lookahead.h"
#include "tensorwise/jit/cpu/partials.h"
#include "tensorwise/jit/cpu/threads.h"
#include "tensorwise/jit/schedules/tiles.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit::cpu {
namespace {

// What a block may touch if sweeps come back to it (softmax/short), and if not (mse/medium).
constexpr double kRevisitedBytes = 32 << 10;
constexpr double kStreamedBytes = 64 << 10;
// Tiles gain more from many rows than from the cache.
constexpr double kTiledBytes = 4 << 20;
// Fewer do not repay another reading of a product's other operand.
constexpr int64_t kFewestRowsInBlock = 12;
constexpr int64_t kFewestRowsBeforeColumns = 48;
// How far ahead of itself a sweep prefetches, unless it is for the next block (mse/big).
constexpr int64_t kAheadBytes = 8192;
constexpr int64_t kCohortsBetweenPrefetches = 8;
// Copies of a histogram for one long member.
constexpr int64_t kMostHistograms = 256;

}  // namespace

void Worker::Run(int64_t begin, int64_t end) {
  if (job_.cohorts != nullptr) return RunCohorts(begin, end);
  frame_.LoadRate(code_.stages.size());
  int64_t most = code_.most_block_members;
  while (begin < end) {
    const int64_t count = code_.blind ? end - begin : BlockSize(begin, std::min(most, end - begin));
    if (!RunBlock(begin, count)) return FindFault(begin, begin + count);
    begin += count;
    most = std::min(code_.most_block_members, 4 * count);
  }
  frame_.SaveRate(code_.stages.size());
}

[[gnu::noinline]] void Worker::RunCohorts(int64_t begin, int64_t end) {
  int64_t bytes = 0;
  for (const auto [factor, domain] : code_.cohort_bytes) {
    bytes += factor * (domain < 0 ? 1
                                  : std::min(code_.longest_in_cohorts[domain],
                                             job_.call.domains[domain]->max_length()));
  }
  for (; begin < end; begin += kCohortBlock) {
    const CohortBlock& block = (*job_.cohorts->blocks)[begin / kCohortBlock];
    const int64_t stop = std::min(end, begin + kCohortBlock);
    frame_.Enter(begin, 0);
    frame_.Point(kScratchWord, frame_.Take(bytes));
    frame_.Point(kCohortLayoutWord, job_.cohorts->layout.data());
    if (frame_.failed()) return;
    frame_[kCountWord] = stop - begin;
    // Cohorts read their block in no order that the processor could foresee.
    const int64_t rows = std::ssize(block.rows);
    const int64_t step =
        kCohortsBetweenPrefetches * job_.cohorts->layout[0] / int64_t{sizeof(CohortRow)};
    Lookahead next(rows / step + 1);
    for (const BufferCode& buffer : code_.arrays) {
      const auto [each, domain] = buffer.bytes;
      auto at = [&, each = each, domain = domain](int64_t member) {
        return frame_.Follow(buffer.word, each,
                             job_.Offset(domain, std::min(member, job_.call.members)));
      };
      if (buffer.per_member) next.Add(at(stop), at(stop + kCohortBlock));
    }
    for (int64_t row = 0; row < rows; row += step) {
      frame_.Point(kListWord, block.rows.data() + row);
      frame_.Point(kListEndWord, block.rows.data() + std::min(rows, row + step));
      Call(code_.stages[0], code_.cohorts, static_cast<int>(code_.stages.size()));
      next.Step();
    }
    for (const uint16_t loner : block.loners) {
      if (!frame_.failed()) RunBlock(begin + loner, 1);
    }
    if (frame_.failed()) return FindFault(begin, stop);
  }
}

void Worker::RunSmall() {
  frame_.Enter(0, job_.call.members);
  for (const StageCode& stage : code_.stages) {
    if (frame_.failed()) break;
    CallMembers(stage);
  }
  if (frame_.failed()) FindFault(0, job_.call.members);
}

// Stages run side by side on a block's members, so its fault may not be the first member's.
[[gnu::noinline]] void Worker::FindFault(int64_t begin, int64_t end) {
  if (frame_[kFaultWord] == 0) return;
  for (; begin < end; ++begin) {
    frame_[kFaultWord] = frame_[kCulpritWord] = 0;
    if (!RunBlock(begin, 1)) break;
  }
  if (frame_[kFaultWord] == 0) return;
  job_.Report({begin,
               {static_cast<int32_t>(frame_[kFaultWord] - 1)},
               static_cast<uint64_t>(frame_[kCulpritWord])});
}

bool Worker::HasLongMember(int64_t begin, int64_t end) const {
  return std::ranges::any_of(code_.longest_whole, [&](Measure limit) {
    return !job_.AllAtMost(limit.domain, limit.factor, begin, end);
  });
}

int64_t Worker::BlockSize(int64_t first, int64_t most) const {
  const double room = code_.has_tiles  ? kTiledBytes
                      : code_.revisits ? kRevisitedBytes
                                       : kStreamedBytes;
  for (int64_t count = most;;) {
    if (count > kLanes) count &= -kLanes;
    if (count <= 1) return 1;
    const double bytes = job_.Sum(code_.footprint, first, first + count);
    if (HasLongMember(first, first + count)) {
      count /= 2;
    } else if (bytes > room) {
      count = static_cast<int64_t>(static_cast<double>(count) * room / bytes);
    } else {
      return count;
    }
  }
}

bool Worker::RunBlock(int64_t first, int64_t count) {
  frame_.Enter(first, count);
  pieces_by_ = row_members_by_ = nullptr;
  chunked_ = false;
  const int64_t units = job_.Length(code_.stream_domain, first, first + count);
  // The next block is taken to be as large as this one.
  frame_.StartClock(code_.streams, code_.revisits ? units : 0, code_.revisits ? 0 : kAheadBytes);
  const StageCode* const end = code_.stages.data() + code_.stages.size();
  for (const StageCode* stage = code_.stages.data(); stage != end && !frame_.failed();) {
    stage += RunStage(*stage);
  }
  if (!chunked_) frame_.StopClock(units);
  return !frame_.failed();
}

// Gives how many stages it ran.
int Worker::RunStage(const StageCode& stage) {
  const auto [factor, domain] = stage.extent;
  const int64_t first = frame_.first();
  const int64_t count = frame_.count();
  const int64_t end = first + count;
  const int64_t rows = SaturatingProduct(factor, job_.Length(domain, first, end));
  const bool is_one_loop = count == 1 || code_.blind;
  // No bit depends on where tiles are cut, unless their rows are then combined.
  if (stage.tiling == Tiling::kColumns || (stage.tiling == Tiling::kRows && is_one_loop &&
                                           stage.combined.empty() && stage.scattered.empty())) {
    ShareOutTiles(stage, stage.tiling == Tiling::kRows ? rows : 1);
    return 1;
  }
  if (is_one_loop && rows > stage.chunk_length) {
    RunInChunks(stage, rows);
    return 1;
  }
  if (count >= kLanes && factor > 0 && rows <= kLongestMeanInPieces * count) {
    auto all_at_most = [&, factor = factor, domain = domain](int64_t length) {
      return job_.AllAtMost(domain, factor == 1 ? length : length / factor, first, end);
    };
    const bool tiny = (stage.columns || stage.flat) && count % kLanes == 0 && all_at_most(kLanes);
    if (tiny && stage.columns && job_.Length(domain, end, job_.call.members) * factor >= kLanes) {
      Call(stage, stage.columns, stage.columns_stages);
      return stage.columns_stages;
    }
    if (tiny && stage.flat) {
      if (MakeList(stage, stage.list_row_members, row_members_by_, kRowMembersWord,
                   rows + kLanes)) {
        Call(stage, stage.flat);
      }
      return 1;
    }
    if (stage.pieces && all_at_most(kLongestInPieces)) {
      const int64_t bytes = (count + rows / kLanes + kLanes) * int64_t{sizeof(Piece)};
      if (MakeList(stage, stage.list_pieces, pieces_by_, kListWord, bytes)) {
        Call(stage, stage.pieces);
        if (stage.fold) Call(stage, stage.fold);
      }
      return 1;
    }
  }
  CallMembers(stage);
  return 1;
}

bool Worker::MakeList(const StageCode& stage, KernelFunction kernel, KernelFunction& listed,
                      int word, int64_t bytes) {
  if (kernel == nullptr || kernel == listed) return true;
  frame_.Point(word, frame_.Take(bytes));
  if (frame_.failed()) return false;
  listed = kernel;
  Call(stage, kernel);
  return true;
}

void Worker::RunInChunks(const StageCode& stage, int64_t length) {
  chunked_ = true;
  const int64_t member = frame_.first();
  const int64_t chunks = (length - 1) / stage.chunk_length + 1;
  absl::InlinedVector<std::byte*, 8> partials;
  for (const BufferCode& buffer : stage.combined) {
    partials.push_back(
        static_cast<std::byte*>(frame_.Take(SaturatingProduct(buffer.bytes.factor, chunks))));
  }
  // A run of chunks has histograms of its own, if it is long enough to repay them.
  int64_t runs = chunks;
  for (const BufferCode& buffer : stage.scattered) {
    runs = std::clamp<int64_t>(length / buffer.bytes.factor, 1, std::min(runs, kMostHistograms));
  }
  absl::InlinedVector<std::byte*, 4> histograms;
  for (const BufferCode& buffer : stage.scattered) {
    if (runs == 1) break;
    auto* all = static_cast<std::byte*>(frame_.Take(buffer.bytes.factor * (runs + 1)));
    if (all == nullptr) return;
    // The first has what came before.
    std::memcpy(all, frame_.Follow(buffer.word, 0, 0), buffer.bytes.factor);
    std::memset(all + buffer.bytes.factor, 0, buffer.bytes.factor * runs);
    histograms.push_back(all);
  }
  if (frame_.failed()) return;
  // The cache forgets a long member between sweeps, so each prefetches for itself.
  const bool prefetch = !stage.chunk_streams.empty();
  const size_t index = &stage - code_.stages.data();

  std::mutex mutex;
  int64_t first_fault = chunks;
  auto run = [&](int64_t begin, int64_t end) {
    Worker helper(job_);
    Frame& frame = helper.frame_;
    frame.Join(frame_);
    if (prefetch) frame.LoadRate(index);
    const int64_t each = (chunks - 1) / runs + 1;
    for (int64_t chunk = begin * each; chunk < std::min(end * each, chunks) && !frame.failed();
         ++chunk) {
      for (size_t i = 0; i < histograms.size(); ++i) {
        const BufferCode& buffer = stage.scattered[i];
        frame.Point(buffer.word, histograms[i] + (chunk / each + 1) * buffer.bytes.factor);
      }
      frame[kBeginWord] = chunk * stage.chunk_length;
      frame[kEndWord] = frame[kBeginWord] + stage.chunk_length;
      for (size_t i = 0; i < partials.size(); ++i) {
        const int64_t bytes = stage.combined[i].bytes.factor;
        frame.Point(stage.combined[i].word, partials[i] + chunk * bytes, bytes, member);
      }
      frame.StartClock(stage.chunk_streams, frame[kBeginWord] / stage.extent.factor, kAheadBytes);
      helper.CallMembers(stage);
      if (prefetch && chunk + 1 < chunks) frame.StopClock(stage.chunk_length / stage.extent.factor);
    }
    frame.SaveRate(index);
    if (frame[kFaultWord] == 0) return;
    const std::lock_guard lock(mutex);
    if (begin > first_fault) return;
    first_fault = begin;
    frame_.TakeFault(frame);
  };
  const bool big = job_.Sum(stage.cost, member, frame_.end()) >= kFewestTasks * kTaskCost;
  big ? ParallelFor(runs, run) : run(0, runs);
  if (frame_.failed()) return;

  for (size_t i = 0; i < partials.size(); ++i) {
    const BufferCode& buffer = stage.combined[i];
    const int64_t bytes = buffer.bytes.factor;
    CombinePartials(buffer.combine, buffer.dtype, partials[i], chunks, bytes,
                    frame_.Follow(buffer.word, bytes, member), bytes / SizeOf(buffer.dtype));
  }
  for (size_t i = 0; i < histograms.size(); ++i) {
    const BufferCode& buffer = stage.scattered[i];
    const int64_t bytes = buffer.bytes.factor;
    CombinePartials(Op::kAdd, buffer.dtype, histograms[i], runs + 1, bytes,
                    frame_.Follow(buffer.word, 0, 0), bytes / SizeOf(buffer.dtype));
  }
}

void Worker::ShareOutTiles(const StageCode& stage, int64_t rows) {
  if (job_.Sum(stage.cost, frame_.first(), frame_.end()) < kFewestTasks * kTaskCost) {
    return CallMembers(stage);
  }
  // Each thread gets as many blocks of rows. If there are too few for that, it gets some columns.
  const int64_t threads = NumThreads();
  const int64_t fewest = stage.shared_columns > 0 ? kFewestRowsBeforeColumns : kFewestRowsInBlock;
  const int64_t wanted =
      std::min(PiecesIn(PiecesIn(rows, kMostTileRows), threads) * threads, rows / fewest);
  const int64_t height = RoundUp(PiecesIn(rows, std::max<int64_t>(wanted, 1)), kTileRows);
  const int64_t blocks = PiecesIn(rows, std::max<int64_t>(height, 1));
  if (blocks == 0) return;
  const int64_t panels = std::max<int64_t>(PiecesIn(stage.shared_columns, kWidestPanel), 1);
  const int64_t each = PiecesIn(panels, PiecesIn(threads, blocks));
  const int64_t shares = PiecesIn(panels, each);

  std::mutex mutex;
  int64_t first_fault = blocks * shares;
  ParallelFor(blocks * shares, [&](int64_t begin, int64_t end) {
    Worker helper(job_);
    Frame& frame = helper.frame_;
    frame.Join(frame_);
    for (int64_t part = begin; part < end && !frame.failed(); ++part) {
      frame[kBeginWord] = part / shares * height;
      frame[kEndWord] = frame[kBeginWord] + height;
      frame[kFirstColumnWord] = part % shares * each * kWidestPanel;
      frame[kEndColumnWord] = frame[kFirstColumnWord] + each * kWidestPanel;
      helper.CallMembers(stage);
    }
    const std::lock_guard lock(mutex);
    if (frame[kFaultWord] == 0 || begin > first_fault) return;
    first_fault = begin;
    frame_.TakeFault(frame);
  });
}

void Worker::CallMembers(const StageCode& stage) {
  Call(stage, stage.members);
  if (stage.fold) Call(stage, stage.fold);
}

void Worker::Call(const StageCode& stage, KernelFunction kernel, int stages) {
  job_.call.stage_times == nullptr ? kernel(frame_.words()) : CallTimed(stage, kernel, stages);
}

// A kernel that runs several stages shares its time among them by their cost.
[[gnu::noinline]] void Worker::CallTimed(const StageCode& stage, KernelFunction kernel,
                                         int stages) {
  const auto start = std::chrono::steady_clock::now();
  kernel(frame_.words());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  auto cost = [&](int i) { return 1 + job_.Sum((&stage)[i].cost, frame_.first(), frame_.end()); };
  double all = 0;
  for (int i = 0; i < stages; ++i) all += cost(i);
  for (int i = 0; i < stages; ++i) {
    job_.AddTime(&stage - code_.stages.data() + i, elapsed.count() * cost(i) / all);
  }
}

}  // namespace tensorwise::jit::cpu
