#include "tensorwise/nested/io/text_file.h"

#include <new>

#include "rapidjson/encodedstream.h"
#include "rapidjson/memorystream.h"
#include "tensorwise/nested/io/input_file.h"
#include "tensorwise/nested/io/json_library.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

// Windows PowerShell redirects output as UTF-16.
bool ConvertUtf16(std::string& text) {
  if (text.size() % 2 != 0) return false;
  rapidjson::MemoryStream bytes(text.data(), text.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(bytes);
  JsonBuffer output;
  while (input.Peek() != 0) {
    using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
    if (!Transcoder::Transcode(input, output)) return false;
  }
  if (bytes.Tell() != text.size()) return false;
  text.assign(output.GetString(), output.GetSize());
  return true;
}

}  // namespace

bool IsUtf8(std::string_view text) {
  rapidjson::MemoryStream bytes(text.data(), text.size());
  for (unsigned character = 0; bytes.Tell() < text.size();) {
    if (!rapidjson::UTF8<>::Decode(bytes, &character)) return false;
  }
  return true;
}

absl::StatusOr<TextFile> TextFile::Read(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const Bytes bytes, ReadBytes(path));
  return Decode(path, bytes.view);
}

absl::StatusOr<TextFile> TextFile::Decode(const std::string& path, std::string_view bytes) try {
  const size_t null = IsUtf16(bytes) ? bytes.npos : bytes.find('\0');
  TextFile file{path, std::string(bytes.substr(0, null))};
  if (null != bytes.npos) {
    return file.ErrorAt(&file.text[null], "a null byte: this is not a UTF-8 text file");
  }
  if (IsUtf16(file.text) && !ConvertUtf16(file.text)) {
    return Invalid("{}: broken UTF-16; save the file as UTF-8", path);
  }
  if (file.text.starts_with(kByteOrderMark)) file.text.erase(0, kByteOrderMark.size());
  return file;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(fmt::format("{}: the file does not fit in memory", path));
}

int64_t TextFile::LineOf(const char* place) const {
  int64_t line = 1;
  for (const char* c = text.c_str(); c < place; ++c)
    line += *c == '\n' || (*c == '\r' && c[1] != '\n');
  return line;
}

absl::Status TextFile::ErrorAt(const char* place, std::string_view message) const {
  return Invalid("{}:{}: {}", path, LineOf(place), message);
}

}  // namespace tensorwise
