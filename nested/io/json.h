// Members, arrays and records in JSON, as Python's json module reads and writes it. Not installed.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/io/files.h"
#include "tensorwise/nested/io/text_file.h"

namespace tensorwise {

// One array of items, or one item a line with any blank lines, or the results that WriteJson wrote.
// An error starts with the file's name and the line.
class JsonFile {
 public:
  // Parses no more than the first record.
  static absl::StatusOr<JsonFile> Of(TextFile file, bool lines);

  // Those of the first record, or of the results if there are several.
  const std::vector<std::string>& names() const { return names_; }
  bool holds_results() const { return !results_.empty(); }

  // Each item is a member: a number or a rectangular array. An empty array takes its inner extents
  // from the other members, or 0 where they differ. If not `nested`, each is a row.
  absl::StatusOr<Value> Load(const LoadOptions& options) const;

  // Each item is an object, which gives one member, or one group, to each of `fields`. Its other
  // fields are ignored. A field that is not required is in every record or in none.
  absl::StatusOr<std::map<std::string, Value>> LoadRecords(
      absl::Span<const DataFile::Field> fields) const;

  // For one of `names`.
  absl::StatusOr<Value> LoadResult(const std::string& name, const LoadOptions& options) const;

 private:
  struct Result {
    DType dtype;
    bool nested;
    // Of its members or its value, in the text.
    size_t begin;
    size_t end;
  };

  // None unless the whole text is results, in any spacing and order of keys.
  static std::vector<Result> FindResults(std::string_view text);
  absl::StatusOr<Value> LoadResult(const Result& result, LoadOptions options) const;

  TextFile file_;
  bool lines_ = false;
  std::vector<Result> results_;
  std::vector<std::string> names_;
};

// What a program's results are called in a file that holds several: "result_0" and so on.
std::string ResultName(size_t index);

// The writers take values on the CPU. Each group of members is an array. A float is written as the
// float64 of the same value, in the fewest digits that read back exactly. A failure to write shows
// in the state of `out`.

// One array, with {"dtype": ..., "members": [...]} for each nested tensor and
// {"dtype": ..., "value": ...} for each other.
void WriteJson(absl::Span<const Value> values, std::ostream& out);

// The members or rows of one value with an empty name, or records with a field for each value.
absl::Status WriteJsonItems(absl::Span<const NamedValue> values, bool lines, std::ostream& out);

// In quotes, with escapes.
std::string JsonString(std::string_view text);

}  // namespace tensorwise
