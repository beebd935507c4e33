// Gathers the members of one nested tensor as a JSON parser meets them. Not installed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/nested/io/files.h"
#include "tensorwise/nested/io/text_file.h"

namespace tensorwise {

// The last value of a file can change the dtype of the first, and the last member its rank. So a
// column only notes where each value is, and `Finish` converts them, each once.
//
// Every place and text that it is given lies in the file's text.
class JsonColumn {
 public:
  // `label` starts each error, and `item` is the word for a member; empty if there is only one.
  // The outer `levels` of arrays are groups.
  JsonColumn(const TextFile& file, std::string label, std::string_view item, int levels)
      : file_(file), label_(std::move(label)), item_(item), groups_(levels) {}

  absl::Status StartArray(const char* place);
  absl::Status EndArray(const char* place);
  absl::Status Scalar(std::string_view text);

  // Of the outermost groups, or else of the members. Only between them.
  int64_t count() const { return groups_.empty() ? members() : std::ssize(groups_[0]); }

  // An error in the member being read.
  absl::Status Error(const char* place, std::string_view message) const {
    return Error(members(), place, message);
  }

  absl::StatusOr<NestedTensor> Finish(const LoadOptions& options) const;
  // The members, which must have one shape, stacked.
  absl::StatusOr<Tensor> FinishAsRows(std::optional<DType> dtype) const;

 private:
  struct Member {
    const char* start = nullptr;
    // The axes that its text shows. With no values, it may have more.
    int rank = 0;
    bool has_values = false;
  };

  // How many are complete.
  int64_t members() const { return std::ssize(members_); }

  void StartItem(const char* place);
  void EndMember();
  absl::Status Error(int64_t member, const char* place, std::string_view message) const;
  absl::StatusOr<int> Rank() const;
  std::vector<int64_t> FullExtents(int rank) const;

  const TextFile& file_;
  std::string label_;
  std::string_view item_;

  // For each level, the lengths of its groups. The last of each of the first `open_groups_` grows.
  std::vector<std::vector<int64_t>> groups_;
  size_t open_groups_ = 0;

  std::vector<Member> members_;
  // Each member's `rank` extents, one after another.
  std::vector<int64_t> extents_;
  std::vector<const char*> values_;
  DType spelt_dtype_ = DType::kBool;

  // The member being read: for each axis its extent, once an array on it has closed, and the items
  // so far in its open array.
  Member member_;
  int depth_ = 0;
  std::array<int64_t, kMaxRank> shape_ = {};
  std::array<int64_t, kMaxRank> counts_ = {};
};

}  // namespace tensorwise
