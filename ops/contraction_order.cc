#include "tensorwise/ops/contraction_order.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <tuple>

#include "tensorwise/nested/nested_tensor.h"

namespace tensorwise::ops {
namespace {

// The search takes 3^n steps for n operands.
constexpr size_t kMostSearched = 12;
// Lengths and member counts never compile, so the order must suit typical ones.
constexpr double kTypicalLength = 300;
constexpr double kTypicalMembers = 32;
// In multiply-adds, for each element of an intermediate with two ragged axes. Its size grows with
// the square of a member's length, so a wrong guess of that length costs most there.
constexpr double kTwiceRaggedCost = 16;
// For a step with more axes than a value may have. Any order without one is cheaper.
constexpr double kRefusedCost = 1e100;

class OrderSearch {
 public:
  OrderSearch(absl::Span<const Factor> operands, LabelSet result, absl::Span<const Dim> extents)
      : values_(operands.begin(), operands.end()),
        waiting_(operands.size()),
        result_(result),
        extents_(extents) {
    std::iota(waiting_.begin(), waiting_.end(), 0);
    for (size_t k = 0; k < extents.size(); ++k)
      ragged_ |= LabelSet{extents[k].symbol ? 1U : 0} << k;
  }

  std::vector<ContractionStep> Run() && {
    while (waiting_.size() > kMostSearched) TakeGreedyStep();
    SearchSubsets();
    Emit(subsets_.size() - 1);
    return std::move(steps_);
  }

 private:
  // The contraction of some of the waiting values. Bit k of its number stands for the k-th.
  struct Subset {
    // The labels of any of them, and what is left once they are contracted.
    LabelSet all = 0;
    Factor value{};
    double size = 0;
    double cost = 0;
    size_t left = 0;
  };

  // Over the whole batch.
  double Size(Factor value) const {
    return EstimatedSize(value.labels, extents_) * (value.per_member ? kTypicalMembers : 1);
  }

  double StepCost(Factor a, Factor b) const {
    const LabelSet both = a.labels | b.labels;
    return Size({both, a.per_member || b.per_member}) +
           (std::popcount(both) > kMaxRank ? kRefusedCost : 0);
  }

  int AddStep(int left, int right, Factor value) {
    steps_.push_back({left, right, value.labels});
    values_.push_back(value);
    return static_cast<int>(values_.size()) - 1;
  }

  // Takes the pair that shrinks most, of those with a label in common if there are any.
  void TakeGreedyStep() {
    LabelSet once = result_;
    LabelSet twice = 0;
    LabelSet thrice = 0;
    for (int id : waiting_) {
      thrice |= twice & values_[id].labels;
      twice |= once & values_[id].labels;
      once |= values_[id].labels;
    }
    auto joined = [&](Factor a, Factor b) {
      return Factor{(a.labels ^ b.labels) | (a.labels & thrice), a.per_member || b.per_member};
    };
    std::tuple best(true, std::numeric_limits<double>::infinity(), 0.0, size_t{0}, size_t{1});
    for (size_t j = 1; j < waiting_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const Factor a = values_[waiting_[i]];
        const Factor b = values_[waiting_[j]];
        const double cost = StepCost(a, b);
        best = std::min(best, {(a.labels & b.labels) == 0 || cost >= kRefusedCost,
                               Size(joined(a, b)) - Size(a) - Size(b), cost, i, j});
      }
    }
    int& left = waiting_[std::get<3>(best)];
    const auto right = waiting_.begin() + std::get<4>(best);
    left = AddStep(left, *right, joined(values_[left], values_[*right]));
    waiting_.erase(right);
  }

  void SearchSubsets() {
    subsets_.resize(size_t{1} << waiting_.size());
    const size_t whole = subsets_.size() - 1;
    for (size_t set = 1; set <= whole; ++set) {
      const Factor first = values_[waiting_[std::countr_zero(set)]];
      const Subset& rest = subsets_[set & (set - 1)];
      subsets_[set].all = first.labels | rest.all;
      subsets_[set].value.per_member = first.per_member || rest.value.per_member;
    }
    for (size_t set = 1; set <= whole; ++set) {
      Subset& subset = subsets_[set];
      subset.value.labels = subset.all & (subsets_[whole ^ set].all | result_);
      subset.size = Size(subset.value);
      if (std::has_single_bit(set)) continue;
      // The last value is always on the right, so each split is tried once, and of equal orders the
      // one from left to right is found first.
      const size_t others = set ^ std::bit_floor(set);
      subset.left = others;
      subset.cost = std::numeric_limits<double>::infinity();
      for (size_t left = others; left != 0; left = (left - 1) & others) {
        const Subset& a = subsets_[left];
        const Subset& b = subsets_[set ^ left];
        if (a.cost + b.cost + std::max({a.size, b.size, subset.size}) >= subset.cost) continue;
        const double cost = a.cost + b.cost + StepCost(a.value, b.value);
        if (cost < subset.cost) std::tie(subset.cost, subset.left) = std::pair(cost, left);
      }
      if (std::popcount(subset.value.labels & ragged_) > 1) {
        subset.cost += kTwiceRaggedCost * subset.size;
      }
    }
  }

  int Emit(size_t set) {
    if (std::has_single_bit(set)) return waiting_[std::countr_zero(set)];
    const int left = Emit(subsets_[set].left);
    const int right = Emit(set ^ subsets_[set].left);
    return AddStep(left, right, subsets_[set].value);
  }

  std::vector<Factor> values_;
  // The values that no step has taken yet.
  std::vector<int> waiting_;
  LabelSet result_;
  LabelSet ragged_ = 0;
  absl::Span<const Dim> extents_;
  std::vector<Subset> subsets_;
  std::vector<ContractionStep> steps_;
};

}  // namespace

double EstimatedSize(LabelSet labels, absl::Span<const Dim> extents) {
  double size = 1;
  for (; labels != 0; labels &= labels - 1) {
    const Dim dim = extents[std::countr_zero(labels)];
    size *= dim.symbol ? kTypicalLength : static_cast<double>(std::max<int64_t>(dim.fixed, 1));
  }
  return size;
}

size_t SearchCost(size_t operands) {
  size_t splits = 1;
  for (size_t k = 0; k < std::min(operands, kMostSearched); ++k) splits *= 3;
  return (operands * operands * operands + splits) / 16;
}

std::vector<ContractionStep> OrderContraction(absl::Span<const Factor> operands, LabelSet result,
                                              absl::Span<const Dim> extents) {
  return OrderSearch(operands, result, extents).Run();
}

}  // namespace tensorwise::ops
