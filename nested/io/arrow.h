// Arrow's C data and stream interfaces, both ways. Declare the structs with Arrow's own header.
//
//   absl::StatusOr<NestedTensor> x = FromArrow(&schema, &array);
//   absl::StatusOr<ArrowColumns> events = ArrowColumns::Import(&stream);
//   absl::StatusOr<NestedTensor> pt = events->Get("Jet_pt");
//
// The innermost lists of varying length are the members, lists round them are groups, and lists of
// a fixed size inside them are fixed axes. With no list of varying length, each row is a member.
//
// Every import takes over the structs that it is given, even if it fails, and releases each once,
// when nothing needs it. That may be on any thread. Values that lie together are borrowed, and are
// read-only; others are copied.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/nested/number.h"

struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;

namespace tensorwise {

enum class NullLists { kError, kEmpty };

// A null that these do not provide for is an error, which gives the first one's position.
struct ArrowOptions {
  NullLists null_lists = NullLists::kError;
  // Stands for a null value, and for each value of a fixed axis that is null.
  std::optional<Number> fill;
  // The number that the first row has in errors.
  int64_t first_row = 0;
};

// Data that has no fields. A stream is read to its end, and its batches are concatenated.
absl::StatusOr<NestedTensor> FromArrow(ArrowSchema* schema, ArrowArray* array,
                                       const ArrowOptions& options = {});
absl::StatusOr<NestedTensor> FromArrow(ArrowArrayStream* stream, const ArrowOptions& options = {});

// The fields of a table, a struct or a list of structs. Only those asked for are converted, and
// those with the same lengths share a RaggedAxis. Cheap to copy, and safe to use from many threads.
class ArrowColumns {
 public:
  static absl::StatusOr<ArrowColumns> Import(ArrowSchema* schema, ArrowArray* array,
                                             const ArrowOptions& options = {});
  // Reads to the stream's end. ArrowReader holds only a batch at a time.
  static absl::StatusOr<ArrowColumns> Import(ArrowArrayStream* stream,
                                             const ArrowOptions& options = {});

  // The field `pt` of the struct `Jet` is "Jet_pt". Data with no fields has one column, named "".
  const std::vector<std::string>& names() const;
  int64_t rows() const;
  int64_t first_row() const;

  // NotFound if no column has the name.
  absl::StatusOr<NestedTensor> Get(std::string_view name) const;

 private:
  friend class ArrowReader;
  struct State;

  explicit ArrowColumns(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// Reads a stream a batch at a time. Rows are numbered from the stream's start.
class ArrowReader {
 public:
  static absl::StatusOr<ArrowReader> Open(ArrowArrayStream* stream,
                                          const ArrowOptions& options = {});

  // No rows, in the stream's columns and types.
  ArrowColumns Empty() const;
  // The next batch that has any rows, or nothing at the end. Batches may outlive the reader. After
  // an error, it gives that error again.
  absl::StatusOr<std::optional<ArrowColumns>> Next();

 private:
  struct State;

  explicit ArrowReader(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// Groups and ragged axes become large lists, and fixed axes lists of a fixed size. The values are
// shared, unless they are bools. They must be on the CPU, and not bfloat16. The caller releases the
// structs, which an error leaves untouched.
absl::Status ToArrow(const NestedTensor& nested, ArrowSchema* schema, ArrowArray* array);
// A stream of one batch.
absl::Status ToArrow(const NestedTensor& nested, ArrowArrayStream* stream);

}  // namespace tensorwise
