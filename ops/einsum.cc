#include "tensorwise/ops/einsum.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tensorwise/ops/contraction.h"
#include "tensorwise/ops/contraction_order.h"
#include "tensorwise/ops/einsum_string.h"
#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/limits.h"

namespace tensorwise::ops::builtins {
namespace {

// Gives einsum's letters, and the axes that "..." stands for, labels and extents.
class EinsumLabels {
 public:
  explicit EinsumLabels(GraphBuilder& builder) : builder_(builder) {}

  AxisList OfOperand(const std::string& letters, const Dims& shape) {
    shapes_.push_back(shape);
    const bool open = letters.find(kEllipsisLabel) != std::string::npos;
    const size_t named = letters.size() - (open ? 1 : 0);
    if (open ? named > shape.size() : named != shape.size()) {
      Refuse("einsum has {} for {}", named == 1 ? "1 label" : fmt::format("{} labels", named),
             Operand(shapes_.size() - 1));
    }
    unnamed_ = std::max(unnamed_, shape.size() - named);
    const AxisList labels = Expand(letters, shape.size() - named);
    // The axes of a diagonal do not broadcast against each other.
    Dims own = shape;
    for (size_t k = 0; k < labels.size(); ++k) {
      Dim& first = own[PlaceOf(labels, labels[k])];
      if (Differ(first, own[k])) {
        Refuse("{} has the extents {} and {} in {}", NameOf(labels[k]), first.fixed, own[k].fixed,
               Operand(shapes_.size() - 1));
      }
      first = builder_.SameExtent(first, own[k]);
    }
    for (size_t k = 0; k < labels.size(); ++k) Meet(labels[k], own[PlaceOf(labels, labels[k])]);
    return labels;
  }

  AxisList OfResult(const std::string& letters) {
    if (unnamed_ > 0 && letters.find(kEllipsisLabel) == std::string::npos) {
      Refuse("the result of einsum needs '...', since that stands for axes of an operand");
    }
    return Expand(letters, unnamed_);
  }

  const Dims& extents() const { return extents_; }

 private:
  AxisList Expand(const std::string& letters, size_t unnamed) {
    AxisList labels;
    for (char letter : letters) {
      if (letter != kEllipsisLabel) labels.push_back(LabelOf(letter));
      while (letter == kEllipsisLabel && unnamed > 0) {
        labels.push_back(LabelOf(-static_cast<int>(unnamed--)));
      }
    }
    return labels;
  }

  int LabelOf(int name) {
    const int label = PlaceOf(names_, name);
    if (label < std::ssize(names_)) return label;
    if (label == std::numeric_limits<LabelSet>::digits) {
      Refuse("einsum can have {} labels at most, counting the axes of '...'", label);
    }
    names_.push_back(name);
    extents_.push_back(Dim::Fixed(1));
    sources_.push_back(0);
    return label;
  }

  // Broadcasts a label's extent with the one that it has in the latest operand.
  void Meet(int label, Dim dim) {
    Dim& extent = extents_[label];
    if (dim.IsOne()) return;
    if (!extent.IsOne() && Differ(extent, dim)) {
      Refuse("{} has extent {} in {}, but {} in {}", NameOf(label), extent.fixed,
             Operand(sources_[label]), dim.fixed, Operand(shapes_.size() - 1));
    }
    const Dim met = extent.IsOne() ? dim : builder_.SameExtent(extent, dim);
    if (std::exchange(extent, met) != met) sources_[label] = shapes_.size() - 1;
  }

  std::string NameOf(int label) const {
    return names_[label] < 0 ? fmt::format("axis {} of '...'", names_[label])
                             : fmt::format("the label '{:c}'", names_[label]);
  }

  std::string Operand(size_t index) const {
    return fmt::format("operand {}, of shape {}", index, ShapeForUser(shapes_[index]));
  }

  GraphBuilder& builder_;
  std::vector<Dims> shapes_;
  // The most axes that "..." stands for.
  size_t unnamed_ = 0;
  // For each label: its letter, or its place in "..." from the end; its extent; and the operand
  // that gave that.
  AxisList names_;
  Dims extents_;
  std::vector<size_t> sources_;
};

}  // namespace

Object Einsum(const OpCall& call) {
  const String* text = call.arguments[0].If<String>();
  if (!text) Refuse("einsum needs a string first, as in einsum('ij,jk->ik', a, b)");
  call.builder.Spend(text->text.size() / 8);
  const EinsumString parsed = ParseEinsumString(text->text, text->start);
  const absl::Span<const Object> operands = ItemsOf(call.arguments[1]);
  if (operands.size() != parsed.operands.size()) {
    Refuse("einsum has subscripts for {} operand{}, but got {}", parsed.operands.size(),
           parsed.operands.size() == 1 ? "" : "s", operands.size());
  }
  if (operands.size() > kMaxEinsumOperands) {
    Refuse("einsum can have {} operands at most", kMaxEinsumOperands);
  }
  EinsumLabels names(call.builder);
  std::vector<Array> arrays;
  std::vector<AxisList> labels;
  for (size_t i = 0; i < operands.size(); ++i) {
    arrays.push_back(AsArray(operands[i], "an operand"));
    labels.push_back(names.OfOperand(parsed.operands[i], Dims(call.builder[arrays[i].node].shape)));
  }
  const AxisList result = names.OfResult(parsed.result);
  return Contract(call.builder, names.extents(), std::move(arrays), labels, result);
}

}  // namespace tensorwise::ops::builtins
