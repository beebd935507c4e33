#include "tensorwise/jit/cpu/frame.h"

#include <algorithm>

#include "tensorwise/jit/schedules/prefetcher.h"
#include "tensorwise/jit/schedules/tiles.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit::cpu {
namespace {

// Less work than this says too little about the rate.
constexpr int64_t kLeastTimedBytes = 512;
// For the tables of a block of rows, such as their attention scores.
constexpr double kMostTileBytes = 16 << 20;

}  // namespace

Frame::Frame(Job& job) : job_(job), code_(job.code), words_(code_.words) {
  const LaunchCall& call = job.call;
  int64_t* const words = words_.data();
  words[kMembersWord] = call.batch_members;
  words[kBeginWord] = words[kFaultWord] = words[kCulpritWord] = 0;
  words[kEndWord] = INT64_MAX;
  // Until the clock starts, the kernels prefetch the frame.
  words[kClockWord] = words[kRateWord] = 0;
  for (size_t i = 0; i < kMostStreams; ++i) Point(kStreamWords + static_cast<int>(i), words);
  for (int i = 0; i < std::ssize(call.domains); ++i) Point(DomainWord(i), job.Offsets(i));
  for (const BufferCode& buffer : code_.arrays) {
    Point(buffer.word, call.arrays[buffer.array.index].data, buffer.bytes.factor,
          buffer.per_member ? job.Offset(buffer.bytes.domain, 0) : 0);
  }
  for (size_t i = 0; i < job.constants.size(); ++i)
    Point(code_.constants[i].word, job.constants[i].get());
}

void* Frame::Take(int64_t bytes) {
  void* memory = scratch_.Take(bytes);
  if (memory == nullptr) [[unlikely]] {
    job_.refused_bytes = bytes;
  }
  return memory;
}

void Frame::TakeOwnScratch() {
  scratch_.Clear();
  Point(kScratchWord, Take(code_.schedule_scratch_bytes * ScratchMembers(count())));
  if (code_.has_tiles) return TakeScratchForTiles();
  for (const BufferCode& buffer : code_.loop_scratch) Point(buffer.word, Take(BytesOf(buffer)));
}

int64_t Frame::BytesOf(const BufferCode& buffer) const {
  return SaturatingProduct(buffer.bytes.factor, job_.Longest(buffer.bytes.domain, first(), end()));
}

[[gnu::noinline]] void Frame::TakeScratchForTiles() {
  // Rows are padded by less than this.
  auto padded = [&](const BufferCode& buffer) {
    return std::min(BytesOf(buffer), INT64_MAX / 2) + 2 * kCacheLine;
  };
  double row = 1;
  for (const BufferCode& buffer : code_.loop_scratch) {
    if (buffer.for_each_row) row += static_cast<double>(padded(buffer));
  }
  const int64_t rows = std::clamp<int64_t>(
      static_cast<int64_t>(kMostTileBytes / row) / kTileRows * kTileRows, kTileRows, kMostTileRows);
  words_[kTileRowsWord] = rows;
  words_[kFirstColumnWord] = 0;
  words_[kEndColumnWord] = INT64_MAX;
  Point(kPanelWord, Take(kPanelBytes));
  for (const BufferCode& buffer : code_.loop_scratch) {
    Point(buffer.word, Take(SaturatingProduct(padded(buffer), buffer.for_each_row ? rows : 1)));
  }
}

void Frame::Enter(int64_t first, int64_t count) {
  words_[kFirstWord] = first;
  words_[kCountWord] = count;
  TakeOwnScratch();
  for (const BufferCode& buffer : code_.block_scratch) {
    const auto [bytes, domain] = buffer.bytes;
    const int64_t offset = job_.Offset(domain, first);
    const int64_t length = job_.Offset(domain, first + count) - offset;
    // Not for short members, where each masked store would stall the load of the next piece.
    if (buffer.home >= 0 && length > kLongestMeanInPieces * count) {
      words_[buffer.word] = words_[buffer.home];
    } else {
      Point(buffer.word, Take(SaturatingProduct(bytes, length)), bytes, offset);
    }
  }
}

void Frame::Join(const Frame& owner) {
  words_[kFirstWord] = owner.first();
  words_[kCountWord] = owner.count();
  for (const auto* buffers : {&code_.block_scratch, &code_.partials}) {
    for (const BufferCode& buffer : *buffers) words_[buffer.word] = owner.words_[buffer.word];
  }
  TakeOwnScratch();
}

void Frame::LoadRate(size_t index) {
  const int64_t rate = code_.rates[index].load(std::memory_order_relaxed);
  words_[kRateWord] = rate > 0 ? rate : kRateUnit;
}

void Frame::SaveRate(size_t index) const {
  code_.rates[index].store(words_[kRateWord], std::memory_order_relaxed);
}

void Frame::StartClock(absl::Span<const StreamCode> streams, int64_t units, int64_t bytes) {
  words_[kClockWord] = 0;
  const int64_t offset = job_.Offset(code_.stream_domain, first()) + units;
  int word = kStreamWords;
  for (const StreamCode& stream : streams) {
    Point(word++, Follow(stream.word, stream.bytes, offset), 1, -bytes);
  }
}

void Frame::StopClock(int64_t units) {
  if (code_.streams.empty() || units * code_.streams[0].bytes < kLeastTimedBytes) return;
  const double error = static_cast<double>(units * code_.streams[0].bytes) /
                       static_cast<double>(words_[kClockWord] + 1);
  const double rate = static_cast<double>(words_[kRateWord]) * std::min(error, 16.0);
  words_[kRateWord] = static_cast<int64_t>(std::clamp(rate + 0.5, 1.0, 1e9));
}

}  // namespace tensorwise::jit::cpu
