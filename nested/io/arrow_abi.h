// The layouts that Arrow's C data and stream interfaces fix. Not installed.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "tensorwise/nested/dtype.h"

// In each, `release` is null once the struct has been released or moved from.

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  // -1 if it is not known.
  int64_t null_count;
  // Of item 0 in the buffers, and in the children of a struct or a list of fixed size.
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  // These two give 0 or an errno value.
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

namespace tensorwise::arrow {

inline constexpr int64_t kNullable = 2;

inline constexpr std::pair<DType, std::string_view> kFormats[] = {
    {DType::kBool, "b"},   {DType::kInt8, "c"},    {DType::kInt16, "s"},   {DType::kInt32, "i"},
    {DType::kInt64, "l"},  {DType::kUInt8, "C"},   {DType::kUInt16, "S"},  {DType::kUInt32, "I"},
    {DType::kUInt64, "L"}, {DType::kFloat16, "e"}, {DType::kFloat32, "f"}, {DType::kFloat64, "g"}};

// One of the three structs, which it releases unless that has been done or it was moved from.
template <typename Struct>
struct Owned : Struct {
  Owned() : Struct() {}
  explicit Owned(Struct* from) : Struct(from != nullptr ? *from : Struct()) {
    if (from != nullptr) from->release = nullptr;
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (this->release != nullptr) this->release(this);
  }
};

}  // namespace tensorwise::arrow
