#include "tensorwise/jit/kernel_cache.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <utility>

#include "tensorwise/jit/disk_cache.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace jit {
namespace {

constexpr size_t kMostInMemory = 256;

std::atomic<int64_t> compiled_count;
std::atomic<int64_t> loaded_count;

class MemoryCache {
 public:
  std::shared_ptr<const LoadedCode> Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->second;
  }

  void Add(const std::string& key, std::shared_ptr<const LoadedCode> code) {
    // Unloading a GPU's code waits for the GPU, so it must come after the lock is released.
    std::list<Entry> evicted;
    const std::lock_guard lock(mutex_);
    entries_.emplace_front(key, std::move(code));
    if (entries_.size() > kMostInMemory) evicted.splice(evicted.end(), entries_, --entries_.end());
  }

 private:
  using Entry = std::pair<std::string, std::shared_ptr<const LoadedCode>>;
  Mutex mutex_;
  // Most recently used first.
  std::list<Entry> entries_;
};

}  // namespace

CodeOrError FindCode(const std::string& key, bool use_disk,
                     absl::FunctionRef<absl::StatusOr<std::string>()> compile,
                     absl::FunctionRef<CodeOrError(const std::string&)> load) {
  // Never destroyed, since functions in static storage may outlive it.
  static MemoryCache& memory = *new MemoryCache;
  if (std::shared_ptr<const LoadedCode> code = memory.Find(key)) return code;

  const DiskCache disk = use_disk ? DiskCache::DefaultFor(key) : DiskCache("");
  CodeOrError code;
  if (const std::optional<std::string> object = disk.Read(key)) code = load(*object);
  if (code.ok()) {
    ++loaded_count;
  } else {
    TW_ASSIGN_OR_RETURN(const std::string object, compile());
    ++compiled_count;
    code = load(object);
    if (!code.ok()) return code;
    disk.Write(key, object);
  }
  memory.Add(key, *code);
  return code;
}

}  // namespace jit

CompileCounts GetCompileCounts() { return {jit::compiled_count, jit::loaded_count}; }

}  // namespace tensorwise
