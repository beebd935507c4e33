// The lengths of one ragged axis, member by member.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace tensorwise {

// An immutable, validated copy of the caller's offsets. Copies are cheap and share it, along with
// what calls have learnt about it, so tensors built on one axis need no further checks. Safe to use
// from many threads.
class RaggedAxis {
 public:
  // `offsets` has one entry more than there are members, is not negative and never decreases. The
  // first need not be 0.
  static absl::StatusOr<RaggedAxis> FromOffsets(absl::Span<const int64_t> offsets);
  static absl::StatusOr<RaggedAxis> FromLengths(absl::Span<const int64_t> lengths);

  int64_t members() const { return data_->members; }
  absl::Span<const int64_t> offsets() const {
    return {data_->offsets, static_cast<size_t>(data_->members + 1)};
  }
  int64_t length(int64_t member) const {
    return data_->offsets[member + 1] - data_->offsets[member];
  }
  // The sum and the largest of the lengths.
  int64_t total() const { return data_->offsets[data_->members] - data_->offsets[0]; }
  int64_t max_length() const { return data_->max_length; }

  // The members in [begin, end), sharing the offsets.
  absl::StatusOr<RaggedAxis> Range(int64_t begin, int64_t end) const;

  // The first member whose length differs in `other`, which has as many members. Axes found equal
  // remember it, and later answer in constant time.
  std::optional<int64_t> FirstDifference(const RaggedAxis& other) const {
    if (lengths_id() == other.lengths_id()) return std::nullopt;
    return Compare(other);
  }

  // The same lengths with offsets from 0. It is remembered, so asking again takes constant time.
  absl::StatusOr<RaggedAxis> Rebased() const;

 private:
  friend class AxisCache;
  friend struct AxisState;

  // What the inline accessors need; `AxisState` adds the rest.
  struct Data {
    const int64_t* offsets = nullptr;
    int64_t members = 0;
    int64_t max_length = 0;
    // Axes with the same id have the same lengths. Two that are found equal take the lower id.
    mutable std::atomic<uint64_t> lengths_id;
  };

  explicit RaggedAxis(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  uint64_t lengths_id() const { return data_->lengths_id.load(std::memory_order_relaxed); }
  std::optional<int64_t> Compare(const RaggedAxis& other) const;

  std::shared_ptr<const Data> data_;
};

}  // namespace tensorwise
