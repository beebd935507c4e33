// Members, arrays and records in JSON, as Python's json module reads and writes it. Not installed.
//
// A file named *.json holds one array of items. Any other holds one item a line (JSON lines), and
// may have blank lines. An error starts with the file's name and the line.
#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/value.h"

namespace tensorwise {

struct ReadOptions {
  // Every value must fit. By default the values decide: bool, int64 or float64.
  std::optional<DType> dtype;
  // As in NestedTensor::FromList.
  std::optional<std::vector<int>> ragged;
  // The levels of groups. With any, an item is a group: that many arrays deep, it holds members.
  std::optional<int> groups;
};

// Each item is a member: a number or a rectangular array. An empty array takes its inner extents
// from the other members, or 0 where they differ.
absl::StatusOr<NestedTensor> ReadJsonMembers(const std::string& path,
                                             const ReadOptions& options = {});

// A *.json file is the array itself, or a number. In any other, each line is a row.
absl::StatusOr<Tensor> ReadJsonArray(const std::string& path, std::optional<DType> dtype = {});

struct RecordField {
  std::string name;
  ReadOptions options;
  // An optional field is in every record or in none.
  bool required = true;
};

struct Records {
  // Those asked for, less the optional ones that no record has.
  std::map<std::string, NestedTensor> fields;
  // All the names in the first record.
  std::vector<std::string> names;
};

// Each item is an object, which gives one member, or one group, to each of `fields`. Its other
// fields are ignored.
absl::StatusOr<Records> ReadJsonRecords(const std::string& path,
                                        absl::Span<const RecordField> fields);

// Writes one array, with {"dtype": ..., "members": [...]} for each nested tensor and
// {"dtype": ..., "value": ...} for each other. Each group of members is an array. A float is
// written as the float64 of the same value, in the fewest digits that read back exactly. A failure
// to write shows in the state of `out`. The values must be on the CPU.
void WriteJson(absl::Span<const Value> values, std::ostream& out);

}  // namespace tensorwise
