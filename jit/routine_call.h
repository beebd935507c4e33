// What a device is given to run a routine of ops/routine.h.
#pragma once

#include <cstdint>

#include "tensorwise/nested/ragged_axis.h"
#include "tensorwise/ops/routine.h"
#include "tensorwise/ops/scalar/op.h"

namespace tensorwise::jit {

// How the rows of a packed array divide. The first segment starts at the array's first row,
// whatever the axis's first offset is.
struct Segments {
  int64_t count = 0;
  // Null if every segment has `length` rows.
  const RaggedAxis* axis = nullptr;
  int64_t length = 0;

  int64_t Start(int64_t segment) const {
    return axis != nullptr ? axis->offsets()[segment] - axis->offsets()[0] : segment * length;
  }
  int64_t rows() const { return Start(count); }
  int64_t longest() const { return axis != nullptr ? axis->max_length() : length; }
};

// A segment's result has the same bits whatever its neighbours and the number of threads.
struct RoutineCall {
  ops::Routine routine;
  // Of `first`. Only kCompress and kTake meet 16-bit floats, and kLinearScan meets only int64,
  // float32 and float64, and kScatter only the last two.
  DType dtype;
  // Of a kScan: kMinimum or kMaximum, or for dtypes of 64 bits and float32, kAdd or kMultiply.
  ops::Op op = ops::Op::kAdd;
  // The elements in a row. Only the scans, kTake and kScatter have other than 1.
  int64_t width = 1;
  Segments from;
  // Differs from `from` only for kTop, kCompress, kTake and kScatter, and then is known to be
  // right.
  Segments to;
  // On the device. The result overlaps neither operand.
  const void* first = nullptr;
  const void* second = nullptr;
  void* result = nullptr;
  // Of a kScatter, whose `from` divides the slots: the run of slots that each row of `first` is
  // for, and unless it is null, the factor by which each slot multiplies its row.
  Segments runs;
  const void* scales = nullptr;
  // As in CompileOptions, for a device that compiles its routines.
  bool disk_cache = true;
};

}  // namespace tensorwise::jit
