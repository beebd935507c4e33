#include "tensorwise/nn/images.h"

#include <utility>

#include "fmt/ranges.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nn/layout.h"

namespace tensorwise::nn {

Quantisers QuantisersOf(LowBitMode mode) {
  return {mode == LowBitMode::kTnn || mode == LowBitMode::kTbn ? "ternary" : "binary",
          mode == LowBitMode::kTnn || mode == LowBitMode::kBtn ? "ternary" : "binary"};
}

absl::StatusOr<NestedTensor> AsImages(const Value& x, ImageLayout layout, int64_t channels) {
  const int channel_axis = layout == ImageLayout::kNchw ? 0 : 2;
  const char* axes_text = channel_axis == 0 ? "channels, height, width" : "height, width, channels";
  if (!x.is_nested() && x.tensor().rank() != 4) {
    return Invalid("a batch must have the axes [images, {}], not the shape {}", axes_text,
                   MemberShapeText(x.tensor().shape()));
  }
  TW_ASSIGN_OR_RETURN(const NestedTensor images, AsMembers(x));
  if (images.rank() != 3) {
    return Invalid("an image must have the axes [{}], not the shape {}", axes_text,
                   MemberShapeText(images.member_shape()));
  }
  for (int64_t member = 0; member < images.members(); ++member) {
    if (const Shape given = images.ShapeOf(member); given[channel_axis] != channels) {
      return Invalid("image {} has the shape {}, but the weights take [{}] with {} channels",
                     member, MemberShapeText(given), axes_text, channels);
    }
  }

  Shape shape = images.member_shape();
  NestedTensor::Axes axes;
  const RaggedAxis* ragged = images.ragged_axes().data();
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t extent = std::exchange(shape[axis], axis == channel_axis ? channels : kRagged);
    const RaggedAxis* given = extent == kRagged ? ragged++ : nullptr;
    if (axis == channel_axis) continue;
    TW_ASSIGN_OR_RETURN(RaggedAxis side, given ? *given : UniformAxis(images.members(), extent));
    axes.push_back(std::move(side));
  }
  TW_ASSIGN_OR_RETURN(Tensor values, UsedValues(images));
  return MembersLike(images, std::move(values), std::move(shape), std::move(axes));
}

absl::StatusOr<Value> BatchedLike(const Value& x, const NestedTensor& results) {
  if (x.is_nested()) return results;
  Shape shape = results.members() > 0 ? results.ShapeOf(0) : results.member_shape();
  for (int64_t& extent : shape) extent = extent == kRagged ? 0 : extent;
  shape.insert(shape.begin(), results.members());
  return results.values().Reshape(shape);
}

}  // namespace tensorwise::nn
