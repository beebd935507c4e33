// Gives what a binary file holds the dtype and the layout that a caller asks for. Everything is on
// the CPU, and only a change of dtype copies. Not installed.
#pragma once

#include "absl/status/statusor.h"
#include "tensorwise/nested/io/files.h"

namespace tensorwise {

// Every element must fit.
absl::StatusOr<Tensor> ConvertDType(const Tensor& tensor, DType dtype);

// `tensor`, or a copy if it has bools whose bytes are neither 0 nor 1. Sorts and scans compare
// bytes.
absl::StatusOr<Tensor> WithPlainBools(const Tensor& tensor);

// The members' elements, flat, without those that the offsets leave out.
absl::StatusOr<Tensor> UsedValues(const NestedTensor& nested);

absl::StatusOr<Value> ApplyOptions(Value value, const LoadOptions& options);

}  // namespace tensorwise
