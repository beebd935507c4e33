// RapidJSON checks the syntax, without recursion, and reports each token to a handler, which passes
// the ones that matter to JsonColumns. Numbers stay text until their dtype is known.
#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "fmt/ranges.h"
#include "rapidjson/error/en.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/io/json.h"
#include "tensorwise/nested/io/json_column.h"
#include "tensorwise/nested/io/json_library.h"
#include "tensorwise/nested/io/text_file.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

// A stream for RapidJSON's in-place mode that writes nothing: every number and string arrives as a
// piece of the untouched text, escapes and all.
struct TokenStream {
  using Ch = char;

  char Peek() const { return next < end ? *next : '\0'; }
  char Take() { return next < end ? *next++ : '\0'; }
  size_t Tell() const { return next - begin; }
  char* PutBegin() { return const_cast<char*>(next); }
  void Put(char /*decoded*/) {}
  size_t PutEnd(const char* start) { return next - start; }

  const char* begin;
  const char* next;
  const char* end;
};

}  // namespace
}  // namespace tensorwise

// RapidJSON finds the start of a number only in a stream that it copies.
template <>
struct rapidjson::StreamTraits<tensorwise::TokenStream> {
  enum { copyOptimization = 1 };  // NOLINT(readability-identifier-naming)
};

namespace tensorwise {
namespace {

using rapidjson::SizeType;

struct StringDecoder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, StringDecoder> {
  bool String(const char* text, SizeType length, bool /*copy*/) {
    decoded.assign(text, length);
    return true;
  }
  std::string decoded;
};

// `raw` is what stands between the quotes of a valid string.
std::string Unescape(std::string_view raw) {
  const std::string quoted = fmt::format("\"{}\"", raw);
  rapidjson::StringStream stream(quoted.c_str());
  StringDecoder decoder;
  JsonReader().Parse<rapidjson::kParseIterativeFlag>(stream, decoder);
  return decoder.decoded;
}

enum class Framing : uint8_t { kLines, kArray, kSingleItem };

// Finds the items of a file. `Items` is the derived class; it gets Open, Close, Scalar, Other and
// Name for the tokens within items.
template <typename Items>
class Parser : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Items> {
 public:
  // `text` lies in the file's, and for lines is all of it.
  absl::Status Parse(Framing framing, std::string_view text) {
    framing_ = framing;
    if (framing != Framing::kLines) return ParseDocument(text);
    for (const char* start = text.data(); *start != '\0';) {
      std::string_view line(start, std::strcspn(start, "\r\n"));
      start += line.size() + (start[line.size()] != '\0');
      // Files joined by `cat` keep their marks.
      if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
      if (line.find_first_not_of(" \t") != line.npos) TW_RETURN_IF_ERROR(ParseDocument(line));
    }
    return absl::OkStatus();
  }

  // RapidJSON's handler. It reports a bracket before taking it, and anything else after.
  bool StartArray() {
    if (framing_ == Framing::kArray && !in_frame_) return in_frame_ = true;
    ++depth_;
    return Pass(items().Open('['));
  }
  bool EndArray(SizeType /*count*/) { return depth_ == 0 || Close(); }
  bool StartObject() {
    ++depth_;
    return InFrame() && Pass(items().Open('{'));
  }
  bool EndObject(SizeType /*count*/) { return Close(); }
  bool RawNumber(const char* text, SizeType length, bool /*copy*/) {
    return InFrame() && Pass(items().Scalar({text, length}));
  }
  bool Bool(bool value) { return RawNumber(place() - (value ? 4 : 5), value ? 4 : 5, false); }
  bool Null() { return InFrame() && Pass(items().Other("null")); }
  bool String(const char* /*text*/, SizeType /*length*/, bool /*copy*/) {
    return InFrame() && Pass(items().Other("a string"));
  }
  bool Key(const char* text, SizeType length, bool /*copy*/) {
    return Pass(items().Name({text, length}));
  }

 protected:
  const TextFile& file() const { return file_; }
  const char* place() const { return stream_.next; }
  // The brackets open within the item, counting one that is being opened or closed.
  int64_t depth() const { return depth_; }

 private:
  friend Items;
  explicit Parser(const TextFile& file) : file_(file) {}

  Items& items() { return static_cast<Items&>(*this); }

  bool Pass(absl::Status status) {
    if (status.ok()) return true;
    status_ = std::move(status);
    return false;
  }

  bool Close() {
    const bool ok = Pass(items().Close());
    --depth_;
    return ok;
  }

  bool InFrame() {
    if (in_frame_ || framing_ != Framing::kArray) return true;
    return Pass(file_.ErrorAt(
        place(), "a .json file must hold one array; for one item a line, name it .jsonl"));
  }

  absl::Status ParseDocument(std::string_view text) {
    constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseInsituFlag |
                                rapidjson::kParseNumbersAsStringsFlag |
                                rapidjson::kParseNanAndInfFlag;
    stream_ = {text.data(), text.data(), text.data() + text.size()};
    const rapidjson::ParseResult result = reader_.Parse<kFlags>(stream_, items());
    if (!result.IsError() || !status_.ok()) return status_;

    const std::string_view rest = text.substr(result.Offset());
    if (rest.empty() && result.Code() != rapidjson::kParseErrorDocumentEmpty) {
      return file_.ErrorAt(&text[text.find_last_not_of(" \t\r\n")],
                           framing_ == Framing::kLines
                               ? "the line ends inside an item; a file whose items span lines must "
                                 "be one array, named .json"
                               : "the file ends too soon");
    }
    return file_.ErrorAt(rest.data(),
                         SyntaxError(result.Code(), text.substr(0, result.Offset()), rest));
  }

  std::string SyntaxError(rapidjson::ParseErrorCode code, std::string_view before,
                          std::string_view rest) const {
    if (code == rapidjson::kParseErrorDocumentEmpty && rest.empty()) return "the file is empty";
    std::string excerpt(rest.substr(0, std::min<size_t>(rest.find_first_of("\r\n"), 20)));
    std::ranges::replace_if(excerpt, [](char c) { return !absl::ascii_isprint(c); }, '?');
    if (code == rapidjson::kParseErrorNumberTooBig) {
      return fmt::format("the number at '{}' does not fit float64", excerpt);
    }
    std::string_view cause = rapidjson::GetParseError_En(code);
    if (code == rapidjson::kParseErrorDocumentEmpty) cause = "Invalid value.";
    if (code == rapidjson::kParseErrorDocumentRootNotSingular) {
      cause = framing_ == Framing::kLines
                  ? "A line must hold one item."
                  : "A .json file must hold one array; for one item a line, name it .jsonl.";
    }
    if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#')) {
      cause = "JSON has no comments.";
    }
    if ((rest.starts_with(']') || rest.starts_with('}')) &&
        before.substr(0, before.find_last_not_of(" \t\r\n") + 1).ends_with(',')) {
      cause = "JSON allows no comma before a closing bracket.";
    }
    return fmt::format("bad JSON at '{}': {}", excerpt, cause);
  }

  const TextFile& file_;
  Framing framing_ = Framing::kLines;
  // Whether the array around all the items has begun.
  bool in_frame_ = false;
  int64_t depth_ = 0;
  TokenStream stream_ = {};
  JsonReader reader_;
  absl::Status status_;
};

absl::Status NotANumber(const JsonColumn& column, const char* place, std::string_view found) {
  return column.Error(place, fmt::format("expected a number or an array but found {}", found));
}

absl::StatusOr<Value> FinishColumn(const JsonColumn& column, const LoadOptions& options) {
  if (options.nested == false) return column.FinishAsRows(options.dtype);
  return column.Finish(options);
}

class MemberParser : public Parser<MemberParser> {
 public:
  MemberParser(const TextFile& file, std::string_view item, int levels = 0)
      : Parser(file), column_(file, "", item, levels) {}

  absl::Status Open(char bracket) {
    if (bracket == '[') return column_.StartArray(place());
    return Other("an object");
  }
  absl::Status Close() { return column_.EndArray(place()); }
  absl::Status Scalar(std::string_view text) { return column_.Scalar(text); }
  absl::Status Other(std::string_view found) { return NotANumber(column_, place(), found); }
  absl::Status Name(std::string_view /*raw*/) { TW_UNREACHABLE(); }

  const JsonColumn& column() const { return column_; }

 private:
  JsonColumn column_;
};

class RecordParser : public Parser<RecordParser> {
 public:
  RecordParser(const TextFile& file, absl::Span<const DataFile::Field> fields)
      : Parser(file), fields_(fields) {
    columns_.reserve(fields.size());
    for (const DataFile::Field& field : fields) {
      columns_.emplace_back(file, fmt::format("field '{}', ", field.name), "member",
                            field.options.groups.value_or(0));
      by_name_.emplace(field.name, &columns_.back());
    }
  }

  absl::Status Open(char bracket) {
    if (depth() == 1) {
      record_start_ = place();
      names_.clear();
      return bracket == '{' ? absl::OkStatus() : NotARecord("an array");
    }
    if (column_ == nullptr) return absl::OkStatus();
    return bracket == '[' ? column_->StartArray(place()) : Other("an object");
  }

  absl::Status Close() {
    if (depth() == 1) return EndRecord();
    return column_ == nullptr ? absl::OkStatus() : column_->EndArray(place());
  }

  absl::Status Scalar(std::string_view text) {
    if (depth() == 0) return NotARecord(text);
    return column_ == nullptr ? absl::OkStatus() : column_->Scalar(text);
  }

  absl::Status Other(std::string_view found) {
    if (depth() == 0) return NotARecord(found);
    return column_ == nullptr ? absl::OkStatus() : NotANumber(*column_, place(), found);
  }

  absl::Status Name(std::string_view raw) {
    if (depth() > 1) return absl::OkStatus();
    names_.push_back(raw);
    const auto found =
        raw.find('\\') == raw.npos ? by_name_.find(raw) : by_name_.find(Unescape(raw));
    column_ = found == by_name_.end() ? nullptr : found->second;
    if (column_ == nullptr || column_->count() <= records_) return absl::OkStatus();
    return file().ErrorAt(raw.data(),
                          fmt::format("record {} has the field '{}' twice", records_, raw));
  }

  absl::StatusOr<std::map<std::string, Value>> Finish() const {
    std::map<std::string, Value> values;
    for (size_t i = 0; i < fields_.size(); ++i) {
      const auto& [name, options, required] = fields_[i];
      if (!required && columns_[i].count() == 0) continue;
      TW_ASSIGN_OR_RETURN(Value value, FinishColumn(columns_[i], options));
      values.emplace(name, std::move(value));
    }
    return values;
  }

 private:
  absl::Status NotARecord(std::string_view found) const {
    return file().ErrorAt(
        place(),
        fmt::format("expected a record, such as {{\"x\": [1, 2]}}, but found {:.40}", found));
  }

  absl::Status EndRecord() {
    if (records_ == 0) {
      for (std::string_view raw : names_) first_names_.push_back(Unescape(raw));
    }
    for (size_t i = 0; i < fields_.size(); ++i) {
      const int64_t count = columns_[i].count();
      if (count == records_ + 1 || (count == 0 && !fields_[i].required)) continue;
      const std::string& name = fields_[i].name;
      if (!fields_[i].required && std::ranges::count(first_names_, name) == 0) {
        return file().ErrorAt(
            record_start_,
            fmt::format("record {} has the field '{}' but record 0 does not", records_, name));
      }
      return file().ErrorAt(
          record_start_, fmt::format("record {} has no field '{}'; its fields are [{:.1000}]",
                                     records_, name, fmt::format("{}", fmt::join(names_, ", "))));
    }
    ++records_;
    return absl::OkStatus();
  }

  absl::Span<const DataFile::Field> fields_;
  // One for each field.
  std::vector<JsonColumn> columns_;
  absl::flat_hash_map<std::string_view, JsonColumn*> by_name_;
  std::vector<std::string> first_names_;
  int64_t records_ = 0;

  // The record being read. `column_` is null in an ignored field.
  const char* record_start_ = nullptr;
  std::vector<std::string_view> names_;
  JsonColumn* column_ = nullptr;
};

// Stops, with Cancelled, after the first item if that is a record, and otherwise at its start.
class NameParser : public Parser<NameParser> {
 public:
  explicit NameParser(const TextFile& file) : Parser(file) {}

  absl::Status Open(char bracket) { return StopIf(depth() == 1 && bracket != '{'); }
  absl::Status Close() { return StopIf(depth() == 1); }
  absl::Status Scalar(std::string_view /*text*/) { return StopIf(depth() == 0); }
  absl::Status Other(std::string_view /*found*/) { return StopIf(depth() == 0); }
  absl::Status Name(std::string_view raw) {
    if (depth() == 1) names.push_back(Unescape(raw));
    return absl::OkStatus();
  }

  std::vector<std::string> names;

 private:
  static absl::Status StopIf(bool stop) { return stop ? absl::CancelledError() : absl::OkStatus(); }
};

// `text` is an array of items, or else the lines of the whole file.
absl::StatusOr<Value> ParseValue(const TextFile& file, std::string_view text, bool lines,
                                 const LoadOptions& options) {
  const bool nested = options.nested.value_or(true);
  if (nested || lines) {
    MemberParser parser(file, nested ? "member" : "row", options.groups.value_or(0));
    TW_RETURN_IF_ERROR(parser.Parse(lines ? Framing::kLines : Framing::kArray, text));
    return FinishColumn(parser.column(), options);
  }
  MemberParser parser(file, "");
  TW_RETURN_IF_ERROR(parser.Parse(Framing::kSingleItem, text));
  TW_ASSIGN_OR_RETURN(const NestedTensor whole, parser.column().Finish({options.dtype}));
  return whole.Member(0);
}

}  // namespace

absl::StatusOr<JsonFile> JsonFile::Of(TextFile file, bool lines) {
  JsonFile json;
  json.file_ = std::move(file);
  json.lines_ = lines;
  const std::string_view text = json.file_.text;
  json.results_ = FindResults(text);
  for (size_t i = 0; json.results_.size() > 1 && i < json.results_.size(); ++i) {
    json.names_.push_back(ResultName(i));
  }
  if (json.holds_results()) return json;

  // Any other mistake is found by loading, which knows what it expects.
  NameParser parser(json.file_);
  absl::Status status = parser.Parse(lines ? Framing::kLines : Framing::kArray, text);
  if (!parser.names.empty() && !absl::IsCancelled(status)) return status;
  json.names_ = std::move(parser.names);
  return json;
}

absl::StatusOr<Value> JsonFile::Load(const LoadOptions& options) const {
  if (holds_results()) return LoadResult(results_[0], options);
  return ParseValue(file_, file_.text, lines_, options);
}

absl::StatusOr<std::map<std::string, Value>> JsonFile::LoadRecords(
    absl::Span<const DataFile::Field> fields) const {
  RecordParser parser(file_, fields);
  TW_RETURN_IF_ERROR(parser.Parse(lines_ ? Framing::kLines : Framing::kArray, file_.text));
  return parser.Finish();
}

absl::StatusOr<Value> JsonFile::LoadResult(const std::string& name,
                                           const LoadOptions& options) const {
  return LoadResult(results_[std::ranges::find(names_, name) - names_.begin()], options);
}

absl::StatusOr<Value> JsonFile::LoadResult(const Result& result, LoadOptions options) const {
  if (!options.dtype) options.dtype = result.dtype;
  const std::string_view text =
      std::string_view(file_.text).substr(result.begin, result.end - result.begin);
  if (result.nested) return ParseValue(file_, text, /*lines=*/false, options);
  TW_ASSIGN_OR_RETURN(Value array, ParseValue(file_, text, /*lines=*/false,
                                              {.dtype = options.dtype, .nested = false}));
  return Labelled(file_.path, ApplyOptions(std::move(array), options));
}

}  // namespace tensorwise
