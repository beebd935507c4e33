// RapidJSON's reader and buffer, but throwing std::bad_alloc where its own would write through a
// null pointer. Not installed.
#pragma once

#include <cstddef>
#include <new>

#include "rapidjson/reader.h"
#include "rapidjson/stringbuffer.h"

namespace tensorwise {

// Both grow a stack, which only ever reallocates.
struct JsonAllocator : rapidjson::CrtAllocator {
  void* Realloc(void* old, size_t old_size, size_t size) {
    void* const grown = CrtAllocator::Realloc(old, old_size, size);
    if (grown == nullptr && size > 0) throw std::bad_alloc();
    return grown;
  }
};

using JsonReader = rapidjson::GenericReader<rapidjson::UTF8<>, rapidjson::UTF8<>, JsonAllocator>;
using JsonBuffer = rapidjson::GenericStringBuffer<rapidjson::UTF8<>, JsonAllocator>;

}  // namespace tensorwise
