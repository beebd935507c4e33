// Results that overlap an argument are right, or refused with the arguments untouched.
#include <cstring>

#include "tensorwise/tests/stress/programs.h"

namespace tensorwise {
namespace {

// Like `value`, but with its elements at `data`.
Value PlacedAt(const Value& value, void* data) {
  const Tensor values = Must(Tensor::Borrow(value.dtype(), value.values().shape(), data));
  if (!value.is_nested()) return values;
  const NestedTensor& nested = value.nested();
  return Must(
      NestedTensor::Create(values, nested.members(), nested.member_shape(), nested.ragged_axes()));
}

TEST(OverlapTest, IsRefusedWhereverItCouldMatter) {
  std::vector<Function> functions;
  for (const char* source : kStressPrograms) functions.push_back(CompileThere(source));
  functions.push_back(CompileThere("x[::-1], len(y)"));
  functions.push_back(Must(CompileThere("keep(x.size > 2); sum(x * x * y)").ValueAndGrad({"x"})));
  const Named original = StressBatch(2, 80, 50);
  std::vector<int64_t> arena(1 << 14);
  std::byte* const middle = reinterpret_cast<std::byte*>(arena.data() + arena.size() / 2);
  for (const Function& function : functions) {
    const std::vector<Value> wanted = Must(function.Run(ArgumentsOf(original)));
    for (const auto& [name, argument] : original) {
      const int64_t size = argument.values().byte_size();
      Named batch = original;
      batch.at(name) = PlacedAt(argument, middle);
      for (size_t i = 0; i < wanted.size(); ++i) {
        SCOPED_TRACE(fmt::format("result {} of {} on {}", i, function.source(), name));
        const int64_t before = -((wanted[i].values().byte_size() + 7) & -8);
        const int64_t after = (size + 7) & -8;
        for (const int64_t shift : {before, before + 8, int64_t{0}, after - 8, after}) {
          std::memcpy(middle, argument.values().data(), size);
          std::vector<Value> results = Must(function.Run(ArgumentsOf(original)));
          results[i] = PlacedAt(wanted[i], middle + shift);
          const absl::Status status = function.RunInto(ArgumentsOf(batch), results);
          if (status.ok()) {
            EXPECT_TRUE(BytesOf(results) == BytesOf(wanted)) << shift;
            continue;
          }
          EXPECT_TRUE(shift != before && shift != after) << status;
          EXPECT_THAT(status.ToString(), testing::HasSubstr("overlaps the argument " + name));
          EXPECT_EQ(std::memcmp(middle, argument.values().data(), size), 0);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tensorwise
