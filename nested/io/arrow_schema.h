// The columns of an Arrow schema, each as the way from its root to a leaf. Not installed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/nested/io/arrow_abi.h"
#include "tensorwise/nested/tensor.h"

namespace tensorwise::arrow {

// One array on the way.
struct Step {
  enum Kind { kStruct, kDictionary, kList, kListView, kFixedList, kValues, kNulls };

  Kind kind;
  // Of values, of a dictionary's indices, or of a list's offsets.
  DType dtype = DType::kFloat64;
  // Which child comes next.
  int64_t child = 0;
  // Of a kFixedList: its size, the axes in which that is stored, and the order in which those are
  // meant, if that is another.
  int64_t size = 0;
  Shape shape;
  Shape permutation;
};

struct Column {
  std::string name;
  std::vector<Step> steps;
  // Why it cannot be converted, which matters only if it is asked for.
  absl::Status refusal;
};

absl::StatusOr<std::vector<Column>> ColumnsOf(const ArrowSchema& schema);

}  // namespace tensorwise::arrow
