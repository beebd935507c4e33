#include "tensorwise/bench/agreement.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>

#include "fmt/format.h"

namespace tensorwise::bench {
namespace {

template <typename T>
void Check(std::string_view engine, const Rounding& rounding, const NestedTensor& layout,
           const Tensor& result, const Tensor& expected) {
  const absl::Span<const T> actual_values = result.elements<T>();
  const absl::Span<const T> expected_values = expected.elements<T>();
  const double floor = rounding.cancels ? 1 : 0;
  const double epsilon = rounding.exact ? 0 : std::numeric_limits<T>::epsilon();
  for (int64_t member = 0; member < layout.members(); ++member) {
    // Baselines add in one running sum a lane, whose error grows with the length. The epsilon of an
    // integer is 0.
    const auto length =
        static_cast<double>(rounding.offsets[member + 1] - rounding.offsets[member]);
    const double tolerance = epsilon * (1000 + length / 8);
    const int64_t begin = layout.ElementOffset(member);
    const int64_t end = layout.ElementOffset(member + 1);
    for (int64_t i = begin; i < end; ++i) {
      const auto actual = static_cast<double>(actual_values[i]);
      const auto wanted = static_cast<double>(expected_values[i]);
      const bool agree = std::isfinite(wanted)
                             ? std::abs(actual - wanted) <= tolerance * (std::abs(wanted) + floor)
                             : actual == wanted || (std::isnan(actual) && std::isnan(wanted));
      if (agree) continue;
      throw std::runtime_error(
          fmt::format("member {} (length {}), value {}: {} gives {} but tensorwise gave {}", member,
                      length, i - begin, engine, actual_values[i], expected_values[i]));
    }
  }
}

}  // namespace

void CheckAgreement(std::string_view engine, const Workload& workload, const Value& result,
                    const Tensor& expected) {
  CheckAgreement(engine, {.offsets = workload.offsets.data(), .cancels = workload.program.cancels},
                 result.nested(), result.values(), expected);
}

void CheckAgreement(std::string_view engine, const Rounding& rounding, const NestedTensor& layout,
                    const Tensor& actual, const Tensor& expected) {
  switch (expected.dtype()) {
    case DType::kFloat32:
      return Check<float>(engine, rounding, layout, actual, expected);
    case DType::kFloat64:
      return Check<double>(engine, rounding, layout, actual, expected);
    case DType::kInt64:
      return Check<int64_t>(engine, rounding, layout, actual, expected);
    default:
      throw std::runtime_error(fmt::format("no baseline gives {}", DTypeName(expected.dtype())));
  }
}

}  // namespace tensorwise::bench
