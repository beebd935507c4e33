#include "tensorwise/nested/nested_tensor.h"

#include <cmath>

#include "tensorwise/nested/format.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise {
namespace {

using Ragged = std::vector<int>;
using List = std::vector<Tensor>;

List IotaList(const std::vector<Shape>& shapes) {
  List list;
  int64_t next = 0;
  for (const Shape& shape : shapes) {
    list.push_back(Iota(shape, next));
    next += list.back().size();
  }
  return list;
}

void ExpectMembers(const NestedTensor& nested, const List& list) {
  ASSERT_EQ(nested.members(), std::ssize(list));
  Ints shapes;
  for (int64_t m = 0; m < nested.members(); ++m) {
    const Tensor member = Must(nested.Member(m));
    ASSERT_EQ(member.shape(), list[m].shape());
    ASSERT_EQ(Elements(member), Elements(list[m]));
    shapes.insert(shapes.end(), member.shape().begin(), member.shape().end());
  }
  EXPECT_EQ(Elements(Must(nested.shapes())), shapes);
}

TEST(NestedTensor, RefusesBadInput) {
  using N = NestedTensor;
  constexpr DType kByte = DType::kInt8;
  const N pair = Must(N::FromLengths(Iota({3}), {1, 2}));
  const N floats = Must(N::FromStacked(Tensor::Of<float>({1})));
  ExpectRefusals({
      {N::Create(Iota({4}), -1, {}, {}), "members, -1, is negative"},
      {N::Create(Iota({4}), 1, {-2}, {}), "negative extent"},
      {N::Create(Iota({4}), 1, Shape(17, 1), {}), "rank 17"},
      {N::Create(Iota({4}), 1, {kRagged}, {}), "needs 1 ragged axes but has 0"},
      {N::Create(Iota({4}), 1, {kRagged}, {Axis({1, 1})}), "has 2 members but the tensor has 1"},
      {N::Create(Iota({5}), 3, {2}, {}), "member 2: it ends at element 6, past the 5 values"},
      {N::Create(Iota({5}), 3, {2, kRagged}, {Axis({1, 2, 1})}), "member 1: it ends at element 6"},
      {N::Create(Iota({5}), 2, {kRagged, kRagged}, {Axis({1, 2}), Axis({2, 2})}), "member 1:"},
      {N::Allocate(kByte, kHuge, {kHuge}, {}), "overflows"},
      {N::Allocate(kByte, 0, {kHuge, kHuge}, {}), "overflows"},
      {N::Allocate(kByte, 2, {kRagged, 0, kHuge}, {Axis({1, kHuge})}), "member 1: int8["},
      {N::Allocate(kByte, 2, Shape(3, kRagged), {Axis({1, 0}), Axis({1, kHuge}), Axis({1, kHuge})}),
       "member 1: int8[0, "},
      {N::Allocate(kByte, 1, {kRagged}, {Axis({kHuge << 10})}),
       "RESOURCE_EXHAUSTED: out of memory"},
      {N::FromOffsets(Iota({}), {0}), "rank 0"},
      {N::FromOffsets(Iota({4, 0}), {0, 2, 5, 6}),
       "member 1: offset 5 is past the end of the 4 rows"},
      {N::FromOffsets(Iota({4}), {5}), "offset 5 is past the end"},
      {N::FromLengths(Iota({4}), {1, 2}), "add up to 3 but values has 4 rows"},
      {N::FromLengths(Iota({4}), {1, 4}), "member 1: offset 5"},
      {N::FromGroupIds(Iota({2}), {0}), "1 ids for 2 rows"},
      {N::FromGroupIds(Iota({3}), {0, 2, 1}), "row 2: ids are not sorted: 1 follows 2"},
      {N::FromGroupIds(Iota({1}), {-1}), "row 0: id -1 is negative"},
      {N::FromGroupIds(Iota({2}), {0, 2}, 2), "row 1: id 2 is out of range for 2 members"},
      {N::FromGroupIds(Iota({1}), {INT64_MAX}), "out of range"},
      {N::FromGroupIds(Iota({1}), {kHuge << 10}), "RESOURCE_EXHAUSTED"},
      {N::FromStacked(Iota({})), "rank 0"},
      {N::FromPadded(Iota({2}), {1, 1}), "must be [members, rows, ...]"},
      {N::FromPadded(Iota({2, 3}), {1}), "1 lengths for 2 members"},
      {N::FromPadded(Iota({2, 3}), {1, 4}), "member 1: length 4 is over the padded length 3"},
      {N::FromPadded(Iota({2, 3}), {-1, 4}), "member 0: length -1 is negative"},
      {N::FromList({Iota({1}), Iota({1, 1})}), "member 1: its rank is 2"},
      {N::FromList({Iota({1}), Tensor::Of<float>({1})}), "member 1: its dtype is float32"},
      {N::FromList(IotaList({{1, 2}, {2, 2}, {1, 3}}), Ragged{0}),
       "member 2: axis 1 is not ragged"},
      {N::FromList({Iota({1})}, Ragged{1}), "ragged axis 1 is out of range"},
      {N::FromList({Iota({1})}, Ragged{0, -1}), "named twice"},
      {N::Concatenate({}), "nothing to concatenate"},
      {N::Concatenate({pair, floats}), "part 1: its dtype"},
      {pair.Member(2), "member 2 is out of range"},
      {pair.Range(-1, 1), "not a range"},
      {pair.Take({0, -1}), "index 1: member -1 is out of range"},
      {pair.ToPadded(0.5), "0.5 does not fit int64"},
  });
}

TEST(NestedTensor, ChoosesItsRaggedAxesAndLayout) {
  const struct {
    std::vector<Shape> shapes;
    std::optional<Ragged> ragged;
    Shape member_shape, values_shape;
    Ints offsets;
  } rows[] = {
      {{{2, 3}, {0, 3}}, {}, {kRagged, 3}, {2, 3}, {0, 2, 2}},
      {{{2, 3}, {2, 3}}, {}, {kRagged, 3}, {4, 3}, {0, 2, 4}},
      {{{2, 0}, {3, 0}}, {}, {kRagged, 0}, {5, 0}, {0, 2, 5}},
      {{{1, 2, 3}, {1, 2, 3}}, {}, {1, kRagged, 3}, {12}, {0, 6, 12}},
      {{{1, 1}, {1, 1}}, {}, {kRagged, 1}, {2, 1}, {0, 1, 2}},
      {{{3, 1, 2}, {3, 2, 4}}, {}, {3, kRagged, kRagged}, {30}, {0, 6, 30}},
      {{{2, 3}, {2, 3}}, Ragged{}, {2, 3}, {2, 2, 3}, {0, 1, 2}},
      {{{2, 3}, {2, 3}}, Ragged{-1}, {2, kRagged}, {12}, {0, 6, 12}},
      {{{}, {}}, {}, {}, {2}, {0, 1, 2}},
      {{}, {}, {kRagged}, {0}, {0}},
  };
  for (const auto& row : rows) {
    const NestedTensor nested = Must(NestedTensor::FromList(IotaList(row.shapes), row.ragged));
    SCOPED_TRACE(ToString(nested));
    EXPECT_EQ(nested.member_shape(), row.member_shape);
    EXPECT_EQ(nested.values().shape(), row.values_shape);
    EXPECT_EQ(nested.offsets(), row.offsets);
  }
}

TEST(NestedTensor, ConstructorsAgree) {
  const List list = IotaList({{2, 2}, {0, 2}, {1, 2}, {0, 2}});
  const Tensor values = Iota({3, 2});
  ExpectMembers(Must(NestedTensor::FromLengths(values, {2, 0, 1, 0})), list);
  ExpectMembers(Must(NestedTensor::FromGroupIds(values, {0, 0, 2}, 4)), list);
  EXPECT_EQ(Must(NestedTensor::FromGroupIds(values, {0, 0, 2})).members(), 3);
  ExpectMembers(Must(NestedTensor::FromStacked(values)), IotaList({{2}, {2}, {2}}));

  const Tensor wider = Iota({6, 2}, -4);
  const NestedTensor inner = Must(NestedTensor::FromOffsets(wider, {2, 4, 4, 5, 5}));
  ExpectMembers(inner, list);
  EXPECT_EQ(inner.values().data(), wider.data());
  EXPECT_EQ(inner.values().shape(), wider.shape());
  ExpectMembers(Must(NestedTensor::FromPadded(Must(inner.ToPadded(-1)), {2, 0, 1, 0})), list);
}

TEST(NestedTensor, AllocatesNothingBeforeTheFirstMember) {
  const RaggedAxis axis = Must(RaggedAxis::FromOffsets({kHuge, kHuge + 2, kHuge + 3}));
  const NestedTensor nested =
      Must(NestedTensor::Allocate(DType::kFloat32, 2, {kRagged, 3}, {axis}));
  EXPECT_EQ(nested.values().shape(), (Shape{3, 3}));
  EXPECT_EQ(nested.offsets(), (Ints{0, 2, 3}));
  EXPECT_EQ(nested.ragged_axes()[0].FirstDifference(axis), std::nullopt);
}

TEST(NestedTensor, ConcatenatesUnlikeParts) {
  const NestedTensor joined =
      Must(NestedTensor::Concatenate({Must(NestedTensor::FromStacked(Iota({2, 1, 2}))),
                                      Must(NestedTensor::FromStacked(Iota({1, 1, 3}, 4)))}));
  EXPECT_EQ(joined.member_shape(), (Shape{1, kRagged}));
  ExpectMembers(joined, IotaList({{1, 2}, {1, 2}, {1, 3}}));
}

// Element by element: a member's value if the index lies within it, else -1.
Ints PadByLoop(const List& list, const Tensor& padded) {
  Ints elements(padded.size());
  for (int64_t flat = 0; flat < padded.size(); ++flat) {
    const Tensor& member = list[flat / (padded.size() / std::ssize(list))];
    int64_t rest = flat, source = 0, stride = 1;
    bool inside = true;
    for (int axis = member.rank() - 1; axis >= 0; --axis) {
      const int64_t index = rest % padded.shape()[axis + 1];
      rest /= padded.shape()[axis + 1];
      inside &= index < member.shape()[axis];
      source += index * stride;
      stride *= member.shape()[axis];
    }
    elements[flat] = inside ? member.elements<int64_t>()[source] : -1;
  }
  return elements;
}

TEST(NestedTensor, EveryLayoutBehavesAsAList) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 500; ++round) {
    Shape fixed(Draw(random, 0, 4));
    Ragged ragged;
    for (int axis = 0; axis < std::ssize(fixed); ++axis) {
      fixed[axis] = Draw(random, round % 4 == 0 ? 0 : 1, 3);
      if (Draw(random, 0, 1) == 1) ragged.push_back(axis);
    }
    std::vector<Shape> shapes(Draw(random, 1, 8), fixed);
    for (Shape& shape : shapes) {
      for (int axis : ragged) shape[axis] = Draw(random, 0, 3);
    }
    const List list = IotaList(shapes);
    const NestedTensor nested = Must(NestedTensor::FromList(list, ragged));
    SCOPED_TRACE(ToString(nested));
    ExpectMembers(nested, list);

    const int64_t begin = Draw(random, 0, nested.members());
    const int64_t end = Draw(random, begin, nested.members());
    const NestedTensor range = Must(nested.Range(begin, end));
    List part(list.begin() + begin, list.begin() + end);
    ExpectMembers(range, part);
    EXPECT_EQ(range.values().elements<int64_t>().data() + range.ElementOffset(0),
              nested.values().elements<int64_t>().data() + nested.ElementOffset(begin));

    const Tensor padded = Must(range.ToPadded(-1));
    EXPECT_EQ(Elements(padded), PadByLoop(part, padded));

    part.insert(part.end(), list.begin(), list.end());
    const NestedTensor joined = Must(NestedTensor::Concatenate({range, nested}));
    ExpectMembers(joined, part);

    Ints indices(Draw(random, 0, 6));
    List taken;
    for (int64_t& index : indices) {
      index = Draw(random, 0, joined.members() - 1);
      taken.push_back(part[index]);
    }
    ExpectMembers(Must(joined.Take(indices)), taken);
  }
}

NestedTensor Grouped(const NestedTensor& nested, const std::vector<Ints>& levels) {
  std::vector<RaggedAxis> axes;
  axes.reserve(levels.size());
  for (const Ints& lengths : levels) axes.push_back(Axis(lengths));
  return Must(nested.WithGroups(axes));
}

std::vector<Ints> GroupOffsets(const NestedTensor& nested) {
  std::vector<Ints> levels;
  for (const RaggedAxis& level : nested.groups()) {
    levels.emplace_back(level.offsets().begin(), level.offsets().end());
  }
  return levels;
}

TEST(Groups, LeaveTheMembersAsTheyAre) {
  const List list = IotaList({{2}, {0}, {1}});
  const NestedTensor plain = Must(NestedTensor::FromList(list));
  const NestedTensor grouped =
      Must(plain.WithGroups({Axis({1, 2}), Must(RaggedAxis::FromOffsets({4, 6, 6, 7}))}));
  ExpectMembers(grouped, list);
  EXPECT_EQ(grouped.values().data(), plain.values().data());
  EXPECT_EQ(GroupOffsets(grouped), (std::vector<Ints>{{0, 1, 3}, {0, 2, 2, 3}}));
  for (const NestedTensor& ungrouped :
       {plain, Grouped(grouped, {}), Must(grouped.Range(0, 3)), Must(grouped.Take({0, 1, 2}))}) {
    EXPECT_TRUE(ungrouped.groups().empty());
  }
  EXPECT_EQ(GroupOffsets(Must(NestedTensor::Concatenate({grouped, Grouped(plain, {{0, 1}, {3}})}))),
            (std::vector<Ints>{{0, 1, 3, 3, 4}, {0, 2, 2, 3, 6}}));
}

TEST(Groups, BecomeMembersWithoutACopy) {
  const NestedTensor pairs = Must(Must(NestedTensor::FromStacked(Iota({5, 2}, -2))).Range(1, 4));
  const NestedTensor stacked = Must(Grouped(pairs, {{1, 2}, {2, 0, 1}}).GroupsAsMembers());
  ExpectMembers(stacked, IotaList({{2, 2}, {0, 2}, {1, 2}}));
  EXPECT_EQ(stacked.member_shape(), (Shape{kRagged, 2}));
  EXPECT_EQ(stacked.values().data(), pairs.values().data());
  EXPECT_EQ(GroupOffsets(stacked), (std::vector<Ints>{{0, 1, 3}}));
}

TEST(Groups, RefuseWhatDoesNotAddUp) {
  const NestedTensor x = Must(NestedTensor::FromLengths(Iota({3}), {3}));
  const NestedTensor deep = Must(NestedTensor::Create(Iota({1}), 1, Shape(16, 1), {}));
  ExpectRefusals({
      {x.WithGroups({Axis({1, 1})}), "level 0 add up to 2 but there are 1 members"},
      {x.WithGroups({Axis({1}), Axis({1, 0})}), "level 0 add up to 1 but there are 2 groups"},
      {x.WithGroups(std::vector(17, Axis({1}))), "0 to 16 levels of groups, not 17"},
      {x.GroupsAsMembers(), "not grouped"},
      {Grouped(x, {{1}}).GroupsAsMembers(), "shape [*] have a ragged axis"},
      {Grouped(deep, {{1}}).GroupsAsMembers(), "rank 17 is over the limit"},
      {NestedTensor::Concatenate({x, Grouped(x, {{1}})}), "part 1: its levels of groups number 1"},
  });
}

TEST(Format, IsShort) {
  const std::pair<Value, std::string> rows[] = {
      {Iota({}, 7), "int64: 7"},
      {Iota({2, 2}), "int64[2, 2]: [[0, 1], [2, 3]]"},
      {Iota({100}), "int64[100]: [0, 1, 2, ..., 97, 98, 99]"},
      {Iota({2, 0}), "int64[2, 0]: [[], []]"},
      {Tensor::Of<bool>({true}), "bool[1]: [True]"},
      {Tensor::Of<int8_t>({65}), "int8[1]: [65]"},
      {Tensor::Of<float>({0.1f, -0.0f, -NAN, INFINITY}), "float32[4]: [0.1, -0.0, nan, inf]"},
      {Tensor::Of<double>({1.0 / 3, 2, 1e30}), "float64[3]: [0.33333333, 2.0, 1e+30]"},
      {Tensor::Of<Float16>({Float16::From(0.1)}), "float16[1]: [0.09998]"},
      {Must(NestedTensor::FromStacked(Iota({2}))), "2 members of int64: [0, 1]"},
      {Must(NestedTensor::FromList({})), "0 members of float64[*]"},
      {Must(NestedTensor::FromLengths(Iota({2}), {2, 0})),
       "2 members of int64[*]:\n  0: [0, 1]\n  1: []"},
      {Must(NestedTensor::FromStacked(Iota({11, 1}))),
       "11 members of int64[1]:\n  0: [0]\n  1: [1]\n  2: [2]\n  ...\n  8: [8]\n  9: [9]\n  10: "
       "[10]"},
      {Grouped(Must(NestedTensor::FromLengths(Iota({3}), {2, 0, 1})), {{1, 2}, {2, 0, 1}}),
       "3 members of int64[*] in 3 groups in 2 groups:\n  0: [[[0, 1], []]]\n  1: [[], [[2]]]"},
      {Grouped(Must(NestedTensor::FromStacked(Iota({20}))), {{20}}),
       "20 members of int64 in 1 group:\n  0: [0, 1, 2, ..., 17, 18, 19]"},
      {Grouped(Must(NestedTensor::FromList({})), {{0}}),
       "0 members of float64[*] in 1 group:\n  0: []"},
  };
  for (const auto& [value, text] : rows) EXPECT_EQ(fmt::format("{}", value), text);
  EXPECT_LT(ToString(Iota(Shape(16, 2))).size(), 2000);
  EXPECT_EQ(fmt::format("{:>6}", DType::kInt8), "  int8");
}

}  // namespace
}  // namespace tensorwise
