#include "tensorwise/nested/ragged_axis.h"

#include <algorithm>
#include <thread>

#include "absl/base/config.h"
#include "tensorwise/nested/axis_cache.h"
#include "tensorwise/nested/foreign_offsets.h"
#include "tensorwise/nested/memory.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise {
namespace {

Ints Offsets(const RaggedAxis& axis) { return {axis.offsets().begin(), axis.offsets().end()}; }

int64_t Longest(const Ints& lengths, int64_t begin, int64_t end) {
  begin = std::max<int64_t>(begin, 0);
  end = std::min(end, std::ssize(lengths));
  return begin < end ? *std::max_element(lengths.begin() + begin, lengths.begin() + end) : 0;
}

TEST(RaggedAxis, RefusesBadInput) {
  Ints late(100, 1);
  late[70] = late[90] = -1;
  ExpectRefusals({
      {RaggedAxis::FromOffsets({}), "offsets are empty"},
      {RaggedAxis::FromOffsets({-1, 2}), "member 0: offset -1 is negative"},
      {RaggedAxis::FromOffsets({0, 5, 3, 2}), "member 1: offsets decrease from 5 to 3"},
      {RaggedAxis::FromOffsets({0, 5, INT64_MIN, 7}), "member 1: offsets decrease"},
      {RaggedAxis::FromLengths({5, -1}), "member 1: length -1 is negative"},
      {RaggedAxis::FromLengths(late), "member 70:"},
      {RaggedAxis::FromLengths({1, INT64_MAX, INT64_MAX, 2}),
       "member 1: length 9223372036854775807 makes the total overflow"},
      {Axis({1, 2}).Range(1, 3), "not a range of 2 members"},
      {ProductAxis(Axis({1, 2}), Axis({1})), "has 2 members but another has 1"},
      {ProductAxis(Axis({1, kHuge}), Axis({1, kHuge})), "member 1: with extents"},
      {ProductAxis(Axis({kHuge, kHuge}), Axis({1 << 22, 1 << 22})), "member 1: with extents"},
  });
}

TEST(RaggedAxis, CopiesItsOffsets) {
  Ints offsets = {3, 5, 5, 9};
  const RaggedAxis axis = Must(RaggedAxis::FromOffsets(offsets));
  offsets[1] = -100;
  EXPECT_EQ(Offsets(axis), (Ints{3, 5, 5, 9}));
  EXPECT_EQ(axis.members(), 3);
  EXPECT_EQ(axis.total(), 6);
  EXPECT_EQ(axis.max_length(), 4);
  EXPECT_EQ(Axis({}).max_length(), 0);
}

TEST(RaggedAxis, RangesAndBoundsAgreeWithALoop) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    Ints lengths(Draw(random, 0, 400));
    for (int64_t& length : lengths) length = Draw(random, 0, 1000);
    RaggedAxis axis = Axis(lengths);
    for (int depth = 0; depth < 3; ++depth) {
      const int64_t begin = Draw(random, 0, axis.members() / 2);
      const int64_t end = Draw(random, begin, axis.members());
      const int64_t margin = end - begin < 32 ? 0 : 31;
      ASSERT_GE(LengthBound(axis, begin, end), Longest(lengths, begin, end));
      ASSERT_LE(LengthBound(axis, begin, end), axis.max_length());
      if (depth == 0 || margin == 0) {
        ASSERT_LE(LengthBound(axis, begin, end), Longest(lengths, begin - margin, end + margin));
      }

      const int64_t* shared = axis.offsets().data() + begin;
      axis = Must(axis.Range(begin, end));
      lengths = Ints(lengths.begin() + begin, lengths.begin() + end);
      ASSERT_EQ(axis.offsets().data(), shared);
      ASSERT_EQ(axis.max_length(), Longest(lengths, 0, end - begin));
      ASSERT_EQ(Offsets(Must(axis.Rebased())), Offsets(Axis(lengths)));
    }
  }
}

TEST(RaggedAxis, FindsTheFirstDifferenceAnywhere) {
  const RaggedAxis shifted = Must(Axis(Ints(75, 2)).Range(5, 75));
  for (int64_t member = 0; member < 70; ++member) {
    Ints lengths(70, 2);
    EXPECT_EQ(shifted.FirstDifference(Axis(lengths)), std::nullopt);
    ++lengths[member];
    // The totals stay equal.
    if (member < 69) --lengths[member + 1];
    EXPECT_EQ(shifted.FirstDifference(Axis(lengths)), member);
  }
}

TEST(RaggedAxis, ChecksForeignOffsets) {
  const auto rebased = [](const Ints& offsets) {
    return RebasedAxis({reinterpret_cast<const char*>(offsets.data()), 8}, std::ssize(offsets) - 1);
  };
  EXPECT_EQ(Offsets(Must(rebased({2, 5, 5}))), (Ints{0, 3, 3}));
  ExpectRefusals({
      {rebased({-1, 2}), "an offset is negative"},
      {rebased({1, INT64_MIN}), "an offset is negative"},
      {rebased({1, 3, 2}), "member 1: offsets decrease from 3 to 2"},
      {rebased({1, INT64_MIN, 2}), "offsets decrease"},
  });
}

TEST(RaggedAxis, RemembersDerivedAxes) {
  const RaggedAxis x = Must(RaggedAxis::FromOffsets({1, 3, 6}));
  const RaggedAxis y = Axis({4, 0});
  const RaggedAxis product = Must(ProductAxis(x, y));
  const RaggedAxis rebased = Must(x.Rebased());
  EXPECT_EQ(Offsets(product), (Ints{0, 8, 8}));
  EXPECT_EQ(Offsets(Must(ProductAxis(x, x))), (Ints{0, 4, 13}));
  EXPECT_EQ(Must(ProductAxis(x, y)).offsets().data(), product.offsets().data());
  EXPECT_EQ(Must(x.Rebased()).offsets().data(), rebased.offsets().data());
  // A new axis may have the address of a dead one.
  for (int64_t n = 0; n < 10; ++n) EXPECT_EQ(Must(ProductAxis(x, Axis({n, n}))).total(), 5 * n);
}

#ifndef ABSL_HAVE_ADDRESS_SANITIZER
TEST(RaggedAxis, ProductsFormNoCycles) {
  const Ints lengths(10000, 1);
  ReleasePooledMemory();
  Axis(lengths);
  const int64_t one_axis = PooledBytes();
  {
    const RaggedAxis x = Axis(lengths);
    Must(ProductAxis(Must(ProductAxis(x, x)), x));
  }
  EXPECT_EQ(PooledBytes(), 3 * one_axis);
}
#endif

TEST(RaggedAxis, IsSharedByThreads) {
  const RaggedAxis shared = Axis({1, 2, 3});
  const auto work = [&] {
    for (int64_t n = 0; n < 2000; ++n) {
      ASSERT_EQ(shared.FirstDifference(Axis({1, 2, 3})), std::nullopt);
      ASSERT_EQ(Must(ProductAxis(shared, shared)).total(), 14);
      ASSERT_EQ(Must(ProductAxis(shared, Axis({n, n, n}))).total(), 6 * n);
    }
  };
  std::thread other(work);
  work();
  other.join();
}

}  // namespace
}  // namespace tensorwise
