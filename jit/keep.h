// Drops members between passes, by copying what the next pass will read of the others.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/jit/batch.h"
#include "tensorwise/jit/profiler.h"
#include "tensorwise/jit/specialisation.h"

namespace tensorwise::jit {

struct KeptPlaces {
  Tensor on_cpu;
  Tensor on_device;
  // Unless it is 0, later calls may keep the same places, and what they make of an axis is
  // remembered under it.
  uint64_t id = 0;
};

class KeptMembers {
 public:
  KeptMembers(const Batch& all, Device device);
  KeptMembers(const KeptMembers&) = delete;

  // Keeps those of `batch()` for which the result of `pass` holds. `run` gives that, if it is
  // needed. `uses` is the next pass's, and `profiler` may be null.
  absl::Status Keep(const Pass& pass, absl::Span<const Use> uses, Profiler* profiler,
                    absl::FunctionRef<absl::StatusOr<Value>()> run);

  // Result `index` of `pass` is a gradient. Given that of the kept members, gives that of all its
  // argument's, with zeros for the others. It is written into `given`, unless that is null.
  absl::StatusOr<Value> Spread(const Pass& pass, size_t index, const NestedTensor& kept,
                               const Value* given) const;

  Batch& batch() { return batch_; }

 private:
  // `places` are among all the members.
  absl::Status Take(const KeptPlaces& places, const Pass& pass, absl::Span<const Use> uses);
  void Replace(size_t input, NestedTensor tensor);

  const Batch& all_;
  const Device device_;
  // These have a place for each input, and then one for `member_index`.
  std::vector<const Argument*> inputs_;
  std::vector<std::optional<NestedTensor>> tensors_;
  std::vector<std::optional<Argument>> arguments_;
  std::optional<Tensor> numbers_;
  std::vector<RaggedAxis> groups_;
  Batch batch_;
};

}  // namespace tensorwise::jit
