// What only a producer in C can do. The Python tests prove the layouts against pyarrow's.
#include "tensorwise/nested/io/arrow.h"

#include "tensorwise/nested/io/arrow_abi.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise {
namespace {

// Members of 2, 0 and 1 rows of 2, in Arrow's structs. `owner` is held by what they own.
struct Exported {
  Exported() {
    const Tensor values = Must(Tensor::Borrow(DType::kInt64, {3, 2}, owner->data(), owner));
    EXPECT_TRUE(ToArrow(Must(NestedTensor::FromLengths(values, {2, 0, 1})), &schema, &array).ok());
  }

  std::shared_ptr<Ints> owner = std::make_shared<Ints>(Ints{0, 1, 2, 3, 4, 5});
  ArrowSchema schema;
  ArrowArray array;
};

TEST(ArrowTest, AStreamGoesBothWays) {
  Exported exported;
  ArrowArrayStream stream;
  ASSERT_TRUE(ToArrow(Must(FromArrow(&exported.schema, &exported.array)), &stream).ok());
  std::optional<NestedTensor> back = Must(FromArrow(&stream));
  EXPECT_EQ(back->offsets(), (Ints{0, 2, 2, 3}));
  EXPECT_EQ(back->values().data(), exported.owner->data());
  EXPECT_FALSE(back->values().writable());
  ExpectRefusals({{FromArrow(&stream), "already been released"}});
  EXPECT_EQ(exported.owner.use_count(), 2);
  back.reset();
  EXPECT_EQ(exported.owner.use_count(), 1);
}

TEST(ArrowTest, WhatIsMalformedIsRefusedAndReleased) {
  static constexpr int32_t kNegative[] = {-1, 0, 0, 0};
  const std::pair<void (*)(ArrowSchema&, ArrowArray&), const char*> faults[] = {
      {[](ArrowSchema& schema, ArrowArray&) { schema.n_children = 0; }, "a child is missing"},
      {[](ArrowSchema& schema, ArrowArray&) { schema.format = "+w:x"; }, "unknown type"},
      {[](ArrowSchema&, ArrowArray& array) { array.n_children = 0; }, "a child is missing"},
      {[](ArrowSchema&, ArrowArray& array) { array.buffers[1] = nullptr; }, "a buffer is missing"},
      {[](ArrowSchema&, ArrowArray& array) { array.length = -1; }, "cannot have -1 rows"},
      {[](ArrowSchema&, ArrowArray& array) { array.offset = -1; }, "out of range"},
      {[](ArrowSchema&, ArrowArray& array) { array.children[0]->length = 2; }, "past the end of 2"},
      {[](ArrowSchema& schema, ArrowArray& array) {
         schema.format = "+l";
         array.buffers[1] = kNegative;
       },
       "row 10 has a negative offset"}};
  for (const auto& [plant, words] : faults) {
    Exported exported;
    plant(exported.schema, exported.array);
    ExpectRefusals({{FromArrow(&exported.schema, &exported.array, {.first_row = 10}), words}});
    EXPECT_EQ(exported.schema.release, nullptr);
    EXPECT_EQ(exported.owner.use_count(), 1) << words;
  }
}

}  // namespace
}  // namespace tensorwise
