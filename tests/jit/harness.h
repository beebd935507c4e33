// Makes batches, and compares compiled programs with the interpreter.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwise/jit/function.h"
#include "tensorwise/ops/graph.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise {

// A tensor of rank 0 is passed as a tensor, not as a number.
using Named = std::map<std::string, Value>;

std::vector<Argument> ArgumentsOf(const Named& named);

// The CPU, or with TENSORWISE_TEST_DEVICE=cuda the first GPU.
Device TestDevice();
// Unlike `To`, it keeps a nested tensor's offsets, and the values around its members.
Value Moved(const Value& value, Device device);
Named Moved(const Named& named, Device device);
// Runs on the test device, and brings the results back.
absl::StatusOr<std::vector<Value>> RunThere(const Function& function, Arguments arguments);
Function CompileThere(std::string_view source, CpuTarget target = CpuTarget::kHost);

struct TestTarget {
  CpuTarget target;
  std::string name;
};
// Those that this machine can run, widest first. A GPU has one.
std::vector<TestTarget> HostTargets();

// Gives the next element, which is then cast to the tensor's dtype.
using Source = std::function<double()>;
Source WholeNumbers(std::mt19937_64& random, int64_t low, int64_t high);
Source Fractions(std::mt19937_64& random, double low, double high);

Ints DrawLengths(std::mt19937_64& random, int64_t members, int64_t shortest, int64_t longest);

// Where a tensor touches a page that may be neither read nor written.
enum class Guard : uint8_t { kAfter, kBefore };

Tensor GuardedZeros(DType dtype, const Shape& shape, Guard guard);
Tensor MakeTensor(DType dtype, const Shape& shape, const Source& source,
                  Guard guard = Guard::kAfter);
// `lengths` has an entry for each kRagged of `shape`.
NestedTensor MakeNested(DType dtype, const Shape& shape, const std::vector<Ints>& lengths,
                        const Source& source, Guard guard = Guard::kAfter);

// int64 values that count from 0, in rows of the shape `row`.
NestedTensor Counting(const Ints& lengths, Shape row = {});

// The members of a nested value, or the shared one alone.
std::vector<Tensor> TensorsOf(const Value& value);
std::string BytesOf(const Tensor& tensor);

struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// The results on the test device, written into guarded memory, or else the error, must be the
// interpreter's. Gives whether the program ran.
bool ExpectAgrees(const std::string& source, const Named& arguments, Tolerance tolerance = {},
                  CpuTarget target = CpuTarget::kHost, Guard guard = Guard::kAfter);
bool ExpectAgrees(const Function& function, const Named& arguments, Tolerance tolerance = {},
                  Guard guard = Guard::kAfter);

// Of a function that has nothing bound.
absl::StatusOr<ops::Graph> GraphOf(const Function& function, const Named& arguments);
absl::StatusOr<std::vector<std::vector<Tensor>>> Interpret(const Function& function,
                                                           const Named& arguments);

// A GPU has no such setting, but runs its threads in another order each time.
void ExpectSameBitsAtAnyThreads(const std::string& source, const Named& batch);
void ExpectSameBitsAtAnyThreads(const Function& function, const Named& batch);

// Sets the number of threads for its lifetime, unless the tests are on a GPU.
class Threads {
 public:
  explicit Threads(int threads) {
    if (!TestDevice().is_cpu()) return;
    EXPECT_TRUE(SetNumThreads(threads).ok());
    EXPECT_EQ(NumThreads(), threads);
  }
  Threads(const Threads&) = delete;
  ~Threads() { SetNumThreads(0).IgnoreError(); }
};

}  // namespace tensorwise
