// A .npz file is a zip archive of .npy files. It is read with libzip because minizip 1.1, which
// distributions ship, misreads ZIP64.
#include <zip.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <ostream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tensorwise/nested/buffer.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/io/binary.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

constexpr std::string_view kEntryExtension = ".npy";

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::Status ZipError(zip_error_t* error) {
  const int code = zip_error_code_zip(error);
  if (code == ZIP_ER_MEMORY) return absl::ResourceExhaustedError("zip: out of memory");
  if (code == ZIP_ER_NOZIP) return Invalid("it is cut short, or is not a zip archive");
  return Invalid("zip: {}", zip_error_strerror(error));
}

// Takes over `source`, which is null if there was no memory for it.
absl::StatusOr<Zip> OpenZip(zip_source_t* source, int flags) {
  zip_error_t error;
  zip_error_init_with_code(&error, ZIP_ER_MEMORY);
  const absl::Cleanup cleaner = [&] { zip_error_fini(&error); };
  zip_t* const zip = source != nullptr ? zip_open_from_source(source, flags, &error) : nullptr;
  if (zip != nullptr) return Zip(zip, zip_discard);
  zip_source_free(source);
  return ZipError(&error);
}

absl::StatusOr<Bytes> Extract(zip_t* zip, zip_uint64_t index, size_t archive_size) {
  zip_stat_t entry;
  if (zip_stat_index(zip, index, 0, &entry) != 0) return ZipError(zip_get_error(zip));
  // Nothing is allocated for a size that cannot be true. Deflate shrinks 1032 times at most.
  const uint64_t most = entry.comp_method == ZIP_CM_STORE     ? archive_size
                        : entry.comp_method == ZIP_CM_DEFLATE ? archive_size * 1032
                                                              : INT64_MAX / 2;
  if (entry.size > most) return Invalid("zip: its size, {}, cannot be true", entry.size);
  const auto size = static_cast<int64_t>(entry.size);
  const std::shared_ptr<void> buffer = AllocateBuffer(size + 1);
  if (buffer == nullptr) return OutOfMemory(size);

  zip_file_t* const file = zip_fopen_index(zip, index, 0);
  if (file == nullptr) return ZipError(zip_get_error(zip));
  const absl::Cleanup closer = [file] { zip_fclose(file); };
  // The checksum is compared only by a read that finds the end, so there is a byte to spare. A
  // piece is still in the cache when its checksum is taken.
  constexpr int64_t kPiece = int64_t{256} << 10;
  char* const data = static_cast<char*>(buffer.get());
  int64_t done = 0;
  while (done <= size) {
    const int64_t count = zip_fread(file, data + done, std::min(kPiece, size + 1 - done));
    if (count < 0) return ZipError(zip_file_get_error(file));
    if (count == 0) break;
    done += count;
  }
  if (done != size) return Invalid("zip: it does not have the {} bytes that it claims", size);
  return Bytes{{data, entry.size}, buffer};
}

struct OpenArchive {
  Bytes bytes;
  Zip zip = {nullptr, zip_discard};
  std::vector<zip_uint64_t> indices;
  Mutex mutex;
};

// Lets libzip write a new archive to a std::ostream.
zip_int64_t WriteToStream(void* stream, void* data, zip_uint64_t size, zip_source_cmd_t command) {
  std::ostream& out = *static_cast<std::ostream*>(stream);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
      zip_stat_init(static_cast<zip_stat_t*>(data));
      return sizeof(zip_stat_t);
    case ZIP_SOURCE_WRITE:
      return out.write(static_cast<const char*>(data), size) ? static_cast<int64_t>(size) : -1;
    case ZIP_SOURCE_SEEK_WRITE: {
      const auto& [offset, whence] = *static_cast<const zip_source_args_seek_t*>(data);
      return whence == SEEK_SET && out.seekp(offset) ? 0 : -1;
    }
    case ZIP_SOURCE_TELL_WRITE:
      return out.tellp();
    case ZIP_SOURCE_ERROR:
      static_cast<int*>(data)[0] = ZIP_ER_SEEK;
      static_cast<int*>(data)[1] = ESPIPE;
      return 2 * sizeof(int);
    default:
      return 0;
  }
}

// `header` and `tensor` must last until the archive is closed.
absl::Status AddEntry(zip_t* zip, const std::string& name, std::string& header,
                      const Tensor& tensor) {
  if (name.size() > UINT16_MAX) return Invalid("a name is too long for a zip archive");
  const zip_buffer_fragment_t fragments[] = {
      {reinterpret_cast<uint8_t*>(header.data()), header.size()},
      {static_cast<uint8_t*>(const_cast<void*>(tensor.data())),
       static_cast<uint64_t>(tensor.byte_size())}};
  zip_source_t* const source =
      zip_source_buffer_fragment(zip, fragments, tensor.size() > 0 ? 2 : 1, 0);
  const int64_t index =
      source != nullptr ? zip_file_add(zip, name.c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
  if (index < 0) zip_source_free(source);
  // 1 January 1980, so that the same values give the same bytes.
  constexpr uint16_t kDate = (1 << 5) | 1;
  const bool added = index >= 0 && zip_set_file_compression(zip, index, ZIP_CM_STORE, 0) == 0 &&
                     zip_file_set_dostime(zip, index, 0, kDate, 0) == 0;
  return added ? absl::OkStatus() : ZipError(zip_get_error(zip));
}

}  // namespace

absl::StatusOr<ArrayFile> OpenNpz(const Bytes& bytes) {
  if (bytes.view.empty()) return Invalid("the file is empty");
  const auto archive = std::make_shared<OpenArchive>();
  archive->bytes = bytes;
  TW_ASSIGN_OR_RETURN(archive->zip, OpenZip(zip_source_buffer_create(bytes.view.data(),
                                                                     bytes.view.size(), 0, nullptr),
                                            ZIP_RDONLY));
  zip_t* const zip = archive->zip.get();

  ArrayFile file;
  const int64_t entries = zip_get_num_entries(zip, 0);
  for (int64_t index = 0; index < entries; ++index) {
    const char* const found = zip_get_name(zip, index, 0);
    if (found == nullptr) return ZipError(zip_get_error(zip));
    const std::string_view name = found;
    // macOS keeps each file's attributes in a folder of the archive, under the same extension.
    if (!name.ends_with(kEntryExtension) || name.starts_with("__MACOSX/")) continue;
    file.names.emplace_back(name.substr(0, name.size() - kEntryExtension.size()));
    archive->indices.push_back(index);
  }
  if (entries > 0 && file.names.empty()) return Invalid("the zip archive holds no .npy files");
  if (const char* const comment = zip_get_archive_comment(zip, nullptr, 0)) {
    for (const absl::string_view line : absl::StrSplit(comment, '\n')) {
      const std::pair<std::string, std::string> entry =
          absl::StrSplit(line, absl::MaxSplits('=', 1));
      file.metadata.insert(entry);
    }
  }
  file.read = [archive](size_t index) -> absl::StatusOr<Tensor> {
    const std::scoped_lock lock(archive->mutex);
    TW_ASSIGN_OR_RETURN(const Bytes entry, Extract(archive->zip.get(), archive->indices[index],
                                                   archive->bytes.view.size()));
    return ReadNpy(entry, /*writable=*/true);
  };
  return file;
}

absl::Status WriteNpz(const NamedArrays& arrays, const Metadata& metadata, std::ostream& out) {
  std::vector<std::string> headers(arrays.size());
  TW_ASSIGN_OR_RETURN(Zip zip, OpenZip(zip_source_function_create(WriteToStream, &out, nullptr),
                                       ZIP_CREATE | ZIP_TRUNCATE));
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto& [name, tensor] = arrays[i];
    TW_ASSIGN_OR_RETURN(headers[i], NpyHeader(tensor));
    TW_RETURN_IF_ERROR(
        AddEntry(zip.get(), fmt::format("{}{}", name, kEntryExtension), headers[i], tensor));
  }
  const std::string comment = absl::StrJoin(metadata, "\n", absl::PairFormatter("="));
  if (zip_set_archive_comment(zip.get(), comment.data(), comment.size()) != 0 ||
      zip_close(zip.get()) != 0) {
    return ZipError(zip_get_error(zip.get()));
  }
  std::ignore = zip.release();  // Closing freed it.
  return absl::OkStatus();
}

}  // namespace tensorwise
