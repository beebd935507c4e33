// Running a function over members that come in batches, in the memory of one batch.
//
//   absl::StatusOr<Stream> stream = Stream::Open(f, {{"x", first_batch}});
//   for (int pass = 0; pass < stream->passes(); ++pass) {
//     for (const NestedTensor& batch : ReadAgain()) stream->Add({{"x", batch}});
//     stream->EndPass();
//   }
//   absl::StatusOr<Stream::Results> totals = stream->Finish();
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tensorwise/jit/function.h"

namespace tensorwise {

// The results are those of one call on all the members, but that a `batch_` sum of floats is added
// up in another order. `member_index()` and errors count from the start of the stream.
//
// A value: a copy goes on by itself. A method that fails changes nothing.
class Stream {
 public:
  // An entry for each of the function's results.
  using Results = std::vector<std::optional<Value>>;

  // `like` are the arguments for some batch, whose members are not read. All batches must have
  // their types, and all must be nested: `Bind` the shared ones first.
  static absl::StatusOr<Stream> Open(const Function& function, Arguments like);

  // How many times the members must be given. More than once if a `batch_` result is used again for
  // each member.
  int passes() const;
  // For each result, whether it has a value for each member.
  const std::vector<bool>& per_member() const;

  // Takes the next members. The last pass gives their per-member results.
  absl::StatusOr<Results> Add(Arguments batch);
  absl::Status EndPass();
  // Gives the shared results, once every pass has ended.
  absl::StatusOr<Results> Finish() const;

  // Threads or machines can share a pass. Each adds a run of members to a `Fork`, given the number
  // of its first, and the forks are merged in order.
  absl::StatusOr<Stream> Fork(int64_t first_member) const;
  absl::Status Merge(const Stream& later);

  // All that has been added, to send to a process that has this version of the library and has
  // opened the same stream.
  using Saved = std::map<std::string, Tensor>;
  absl::StatusOr<Saved> Save() const;
  absl::Status Restore(const Saved& saved);

 private:
  class Setting;
  struct Progress;
  Stream(std::shared_ptr<const Setting> setting, std::shared_ptr<const Progress> progress);

  std::shared_ptr<const Setting> setting_;
  std::shared_ptr<const Progress> progress_;
};

}  // namespace tensorwise
