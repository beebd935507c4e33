// What an axis knows beyond its offsets: a summary of its lengths, and what has been made from it,
// such as a copy on a device or the lengths of a slice. Not installed.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensorwise/nested/ragged_axis.h"

namespace tensorwise {

// No less than the longest of the members in [begin, end), in one step for every 32 members. It may
// count up to 31 neighbours on each side, but is exact for fewer than 32.
int64_t LengthBound(const RaggedAxis& axis, int64_t begin, int64_t end);

// The axis of the two axes' lengths multiplied, member by member, with offsets from 0. `a`
// remembers the latest few, so that asking again takes constant time and allocates nothing.
absl::StatusOr<RaggedAxis> ProductAxis(const RaggedAxis& a, const RaggedAxis& b);

// An axis keeps the entries that were used last, for as long as it lives.
class AxisCache {
 public:
  using Key = absl::InlinedVector<uint64_t, 16>;
  using Entry = std::shared_ptr<const void>;

  // `make` runs under no lock. Its result must not hold `axis`.
  static absl::StatusOr<Entry> Find(const RaggedAxis& axis, const Key& key,
                                    absl::FunctionRef<absl::StatusOr<Entry>()> make);

  // Likewise, for entries of one type, whose keys cannot be mistaken for those of another.
  template <typename T>
  static absl::StatusOr<std::shared_ptr<const T>> FindOfType(
      const RaggedAxis& axis, Key key, absl::FunctionRef<absl::StatusOr<T>()> make) {
    static char tag = 0;
    key.push_back(reinterpret_cast<uintptr_t>(&tag));
    absl::StatusOr<Entry> entry =
        Find(axis, key, [&]() -> absl::StatusOr<Entry> { return Share(make()); });
    if (!entry.ok()) return entry.status();
    return std::static_pointer_cast<const T>(*std::move(entry));
  }

  template <typename T>
  static absl::StatusOr<std::shared_ptr<const T>> Share(absl::StatusOr<T> made) {
    if (!made.ok()) return made.status();
    return std::make_shared<const T>(*std::move(made));
  }

  // For keys: axes with the same id have the same lengths.
  static uint64_t IdOf(const RaggedAxis& axis) { return axis.lengths_id(); }
};

}  // namespace tensorwise
