// The binary formats, as dense arrays on the CPU. The readers take any bytes at all, and their
// errors leave the file's name to the caller. Not installed.
#pragma once

#include <bit>
#include <cstddef>
#include <functional>
#include <iosfwd>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/nested/io/input_file.h"
#include "tensorwise/nested/tensor.h"

namespace tensorwise {

static_assert(std::endian::native == std::endian::little, "the writers do not swap bytes");

using Metadata = std::map<std::string, std::string>;
using NamedArrays = std::vector<std::pair<std::string, Tensor>>;

// An open file of named arrays.
struct ArrayFile {
  std::vector<std::string> names;
  Metadata metadata;
  // Takes an index of `names`. Safe to call from many threads.
  std::function<absl::StatusOr<Tensor>(size_t)> read;
};

// Borrows from `bytes` if the layout allows, read-only unless they are `writable`.
absl::StatusOr<Tensor> ReadNpy(const Bytes& bytes, bool writable = false);
// What precedes the elements in the file.
absl::StatusOr<std::string> NpyHeader(const Tensor& tensor);

// The metadata is the archive's comment, as lines of key=value. `out` must be able to seek.
absl::StatusOr<ArrayFile> OpenNpz(const Bytes& bytes);
absl::Status WriteNpz(const NamedArrays& arrays, const Metadata& metadata, std::ostream& out);

// The arrays borrow from `bytes`, read-only, unless they are misaligned.
absl::StatusOr<ArrayFile> OpenSafetensors(const Bytes& bytes);
absl::Status WriteSafetensors(const NamedArrays& arrays, const Metadata& metadata,
                              std::ostream& out);

}  // namespace tensorwise
