// The disk cache: whatever happens to its files, a read gives the right entry or none.
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "tensorwise/jit/disk_cache.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise::jit {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "tensorwise-test-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    root = name;
    folder = root / "a/cache";
  }
  void TearDown() override { fs::remove_all(root); }

  fs::path OnlyFile() const { return fs::directory_iterator(folder)->path(); }

  fs::path root;
  fs::path folder;
};

TEST_F(DiskCacheTest, KeepsEntriesPrivately) {
  const DiskCache cache(folder);
  EXPECT_EQ(cache.Read("key"), std::nullopt);
  cache.Write("key", "value");
  EXPECT_EQ(DiskCache(folder).Read("key"), "value");
  EXPECT_EQ(cache.Read("other"), std::nullopt);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder.parent_path()).permissions(), fs::perms::owner_all);
  fs::permissions(OnlyFile(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(cache.Read("key"), std::nullopt);
}

TEST_F(DiskCacheTest, AnyDamageIsAMiss) {
  const DiskCache cache(folder);
  cache.Write("key", "value");
  const fs::path file = OnlyFile();
  const std::string whole(std::istreambuf_iterator<char>(std::ifstream(file).rdbuf()), {});
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, i), whole + "x"}) {
      std::ofstream(file) << damaged;
      EXPECT_EQ(cache.Read("key"), std::nullopt) << damaged;
    }
  }
  fs::remove(file);
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  EXPECT_EQ(cache.Read("key"), std::nullopt);
  cache.Write("key", "value");
  EXPECT_EQ(cache.Read("key"), "value");
}

TEST_F(DiskCacheTest, AFolderThatCannotBeWrittenIsAMiss) {
  std::ofstream(root / "a") << "a file where the folder should be";
  const DiskCache cache(folder);
  cache.Write("key", "value");
  EXPECT_EQ(cache.Read("key"), std::nullopt);
}

TEST_F(DiskCacheTest, StaysInsideItsBoundAndLeavesOtherFiles) {
  const DiskCache cache(folder, 10'000);
  fs::create_directories(folder);
  std::ofstream(folder / "notes") << "mine";
  for (int i = 0; i < 30; ++i) {
    cache.Write(std::to_string(i), std::string(1000, 'x'));
    // File times are too coarse to order writes this close together.
    for (const auto& entry : fs::directory_iterator(folder)) {
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::minutes(1));
    }
    EXPECT_NE(cache.Read("0"), std::nullopt);
  }
  cache.Write("too large", std::string(10'000, 'x'));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 10);
  EXPECT_NE(cache.Read("29"), std::nullopt);
  EXPECT_EQ(cache.Read("1"), std::nullopt);
  EXPECT_TRUE(fs::exists(folder / "notes"));
}

TEST_F(DiskCacheTest, ReadersNeverSeeHalfAWrite) {
  const DiskCache cache(folder);
  const std::string value(100'000, 'v');
  cache.Write("key", value);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&] {
      for (int i = 0; i < 30; ++i) {
        cache.Write("key", value);
        EXPECT_TRUE(cache.Read("key") == value);
      }
    });
  }
}

}  // namespace
}  // namespace tensorwise::jit
