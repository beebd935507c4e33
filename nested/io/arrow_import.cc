// Takes over Arrow's structs, and joins a column's chunks.
#include <algorithm>
#include <cerrno>
#include <mutex>

#include "absl/strings/str_join.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/io/arrow.h"
#include "tensorwise/nested/io/arrow_column.h"
#include "tensorwise/nested/io/input_file.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {

// What all the batches of a stream share.
struct ArrowLayout {
  std::vector<arrow::Column> columns;
  std::vector<std::string> names;
  ArrowOptions options;
};

namespace {

using arrow::Owned;

absl::StatusOr<std::shared_ptr<const ArrowLayout>> LayoutOf(const ArrowSchema& schema,
                                                            const ArrowOptions& options) {
  if (options.first_row < 0) return Invalid("first_row, {}, is negative", options.first_row);
  auto layout = std::make_shared<ArrowLayout>();
  TW_ASSIGN_OR_RETURN(layout->columns, arrow::ColumnsOf(schema));
  for (const arrow::Column& column : layout->columns) layout->names.push_back(column.name);
  layout->options = options;
  return layout;
}

absl::Status CheckRows(const ArrowArray& array, int64_t first_row) {
  if (array.length >= 0 && array.length <= INT64_MAX - first_row) return absl::OkStatus();
  return Invalid("an Arrow array cannot have {} rows from row {}", array.length, first_row);
}

absl::Status StreamError(ArrowArrayStream& stream, int code, int64_t row) {
  const char* text = stream.get_last_error(&stream);
  return {code == ENOMEM   ? absl::StatusCode::kResourceExhausted
          : code == EINVAL ? absl::StatusCode::kInvalidArgument
                           : absl::StatusCode::kUnknown,
          fmt::format("the Arrow stream failed at row {}: {}", row,
                      text != nullptr ? text : ErrnoText(code))};
}

absl::StatusOr<NestedTensor> OnlyColumn(const absl::StatusOr<ArrowColumns>& columns) {
  return columns.ok() ? columns->Get("") : columns.status();
}

}  // namespace

struct ArrowColumns::State {
  State(std::shared_ptr<const ArrowLayout> layout, int64_t first_row)
      : layout(std::move(layout)), first_row(first_row) {}

  void Add(std::shared_ptr<const ArrowArray> array) {
    const int64_t length = array->length;
    if (length > 0) chunks.push_back({std::move(array), first_row + rows});
    rows += length;
  }

  absl::StatusOr<NestedTensor> Convert(const arrow::Column& column) {
    const std::lock_guard lock(mutex);
    if (chunks.empty()) chunks.emplace_back();
    std::vector<NestedTensor> parts;
    for (arrow::Chunk& chunk : chunks) {
      TW_ASSIGN_OR_RETURN(NestedTensor part, ConvertColumn(column, layout->options, chunk));
      parts.push_back(std::move(part));
    }
    if (parts.size() == 1) return arrow::ShareAxes(parts[0], axes);
    TW_ASSIGN_OR_RETURN(const NestedTensor whole, NestedTensor::Concatenate(parts));
    return arrow::ShareAxes(whole, axes);
  }

  const std::shared_ptr<const ArrowLayout> layout;
  const int64_t first_row;
  int64_t rows = 0;

  Mutex mutex;
  std::vector<arrow::Chunk> chunks;
  // Of the columns that have been converted.
  std::vector<RaggedAxis> axes;
};

struct ArrowReader::State {
  // Null once it has ended or failed.
  std::unique_ptr<Owned<ArrowArrayStream>> stream;
  absl::Status status;
  std::shared_ptr<const ArrowLayout> layout;
  int64_t next_row = 0;
};

absl::StatusOr<ArrowColumns> ArrowColumns::Import(ArrowSchema* schema, ArrowArray* array,
                                                  const ArrowOptions& options) {
  const Owned<ArrowSchema> our_schema(schema);
  auto our_array = std::make_shared<Owned<ArrowArray>>(array);
  if (our_array->release == nullptr) return Invalid("the Arrow array has already been released");
  TW_ASSIGN_OR_RETURN(auto layout, LayoutOf(our_schema, options));
  TW_RETURN_IF_ERROR(CheckRows(*our_array, options.first_row));
  auto state = std::make_shared<State>(std::move(layout), options.first_row);
  state->Add(std::move(our_array));
  return ArrowColumns(std::move(state));
}

absl::StatusOr<ArrowColumns> ArrowColumns::Import(ArrowArrayStream* stream,
                                                  const ArrowOptions& options) {
  TW_ASSIGN_OR_RETURN(ArrowReader reader, ArrowReader::Open(stream, options));
  ArrowColumns all = reader.Empty();
  while (true) {
    TW_ASSIGN_OR_RETURN(const std::optional<ArrowColumns> batch, reader.Next());
    if (!batch) return all;
    all.state_->Add(batch->state_->chunks[0].array);
  }
}

const std::vector<std::string>& ArrowColumns::names() const { return state_->layout->names; }
int64_t ArrowColumns::rows() const { return state_->rows; }
int64_t ArrowColumns::first_row() const { return state_->first_row; }

absl::StatusOr<NestedTensor> ArrowColumns::Get(std::string_view name) const {
  const auto count = std::ranges::count(names(), name);
  if (count > 1) return Invalid("{} columns are named '{}'", count, name);
  if (count == 0 && name.empty()) {
    return Invalid("the Arrow data has fields, so take them as columns: {}",
                   absl::StrJoin(names(), ", "));
  }
  if (count == 0) {
    return absl::NotFoundError(
        fmt::format("there is no column '{}' among: {}", name, absl::StrJoin(names(), ", ")));
  }
  absl::StatusOr<NestedTensor> column =
      state_->Convert(*std::ranges::find(state_->layout->columns, name, &arrow::Column::name));
  return column.ok() || name.empty() ? column : Labelled(fmt::format("column {}", name), column);
}

absl::StatusOr<ArrowReader> ArrowReader::Open(ArrowArrayStream* stream,
                                              const ArrowOptions& options) {
  auto ours = std::make_unique<Owned<ArrowArrayStream>>(stream);
  if (ours->release == nullptr) return Invalid("the Arrow stream has already been released");
  ArrowSchema schema = {};
  if (const int code = ours->get_schema(ours.get(), &schema); code != 0) {
    return StreamError(*ours, code, options.first_row);
  }
  TW_ASSIGN_OR_RETURN(auto layout, LayoutOf(Owned<ArrowSchema>(&schema), options));
  return ArrowReader(std::make_shared<State>(
      State{std::move(ours), absl::OkStatus(), std::move(layout), options.first_row}));
}

ArrowColumns ArrowReader::Empty() const {
  return ArrowColumns(std::make_shared<ArrowColumns::State>(state_->layout, state_->next_row));
}

absl::StatusOr<std::optional<ArrowColumns>> ArrowReader::Next() {
  State& state = *state_;
  while (state.stream != nullptr) {
    ArrowArray next = {};
    if (const int code = state.stream->get_next(state.stream.get(), &next); code != 0) {
      state.status = StreamError(*state.stream, code, state.next_row);
      break;
    }
    if (next.release == nullptr) break;
    auto array = std::make_shared<Owned<ArrowArray>>(&next);
    state.status = CheckRows(*array, state.next_row);
    if (!state.status.ok()) break;
    if (array->length == 0) continue;
    ArrowColumns batch = Empty();
    state.next_row += array->length;
    batch.state_->Add(std::move(array));
    return batch;
  }
  state.stream = nullptr;
  TW_RETURN_IF_ERROR(state.status);
  return std::nullopt;
}

absl::StatusOr<NestedTensor> FromArrow(ArrowSchema* schema, ArrowArray* array,
                                       const ArrowOptions& options) {
  return OnlyColumn(ArrowColumns::Import(schema, array, options));
}

absl::StatusOr<NestedTensor> FromArrow(ArrowArrayStream* stream, const ArrowOptions& options) {
  return OnlyColumn(ArrowColumns::Import(stream, options));
}

}  // namespace tensorwise
