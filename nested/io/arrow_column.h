// Converts one column of one Arrow array. Not installed.
//
// It walks from the root to the leaf, knowing at each array which of its items the rows hold, as
// runs. So whatever lies outside a slice or under a null is never looked at. Plain data stays one
// run all the way, and is borrowed; nulls and views break it up, and the leaf then copies the runs.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/nested/foreign_offsets.h"
#include "tensorwise/nested/io/arrow.h"
#include "tensorwise/nested/io/arrow_schema.h"

namespace tensorwise::arrow {

struct Chunk {
  // Null if there are no rows.
  std::shared_ptr<const ArrowArray> array;
  int64_t first_row = 0;
  // The axes that have been made of its offsets.
  std::vector<std::pair<ForeignOffsets, RaggedAxis>> axes;
};

absl::StatusOr<NestedTensor> ConvertColumn(const Column& column, const ArrowOptions& options,
                                           Chunk& chunk);

// A view of `nested` on those of the `known` axes that have its lengths. Adds its others to them.
// All the offsets start at 0.
absl::StatusOr<NestedTensor> ShareAxes(const NestedTensor& nested, std::vector<RaggedAxis>& known);

}  // namespace tensorwise::arrow
