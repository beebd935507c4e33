// Opens NVIDIA's libraries at run time, so that ours loads on machines that lack them.
#pragma once

#include <dlfcn.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwise/nested/status.h"

// The toolkit's headers make many names macros for a later symbol, such as `cuMemFree_v2`. Going
// through them pins each function to the version whose signature was compiled.
#define TW_SYMBOL_NAME(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared.
#define TW_IMPORT(name) decltype(&::name) name = Import<decltype(&::name)>(TW_SYMBOL_NAME(name))
// NOLINTEND(bugprone-macro-parentheses)

namespace tensorwise::cuda {

// A base for a table of TW_IMPORTs. The library is never closed.
struct Library {
  explicit Library(void* handle) : handle(handle) {}

  template <typename Function>
  Function Import(const char* name) {
    void* const symbol = dlsym(handle, name);
    if (symbol == nullptr) missing = name;
    return reinterpret_cast<Function>(symbol);
  }

  // Opens another library in this one's folder, if it is there.
  void TryOpeningBeside(const std::string& name) const;

  void* handle;
  // A function that the library lacks, if any.
  std::string missing;
};

// Looks where the loader does, and then in the toolkit that this was built with.
absl::StatusOr<void*> FindInToolkit(const std::string& name);

template <typename Table>
absl::StatusOr<const Table*> OpenInToolkit(const std::string& name) {
  TW_ASSIGN_OR_RETURN(void* const handle, FindInToolkit(name));
  auto table = std::make_unique<const Table>(handle);
  if (table->missing.empty()) return table.release();
  return absl::UnavailableError(fmt::format("{} lacks {}", name, table->missing));
}

}  // namespace tensorwise::cuda
