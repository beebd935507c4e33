#include "tensorwise/nn/factorization.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::nn {
namespace {

constexpr int64_t kMostFeatures = int64_t{1} << 30;
// A mode's product fills vectors with the modes after it, so the last ones are joined until they
// have this many elements (tucker/large).
constexpr int64_t kVectorLanes = 16;

absl::Status CheckFactor(const Tensor& factor, std::string_view name, int rank,
                         std::string_view layout) {
  if (factor.rank() != rank || factor.size() == 0) {
    return Invalid("{} must be {}, and not empty, but has the shape [{}]", name, layout,
                   fmt::join(factor.shape(), ", "));
  }
  if (IsFloat(factor.dtype())) return absl::OkStatus();
  return Invalid("{} must be floats, not {}", name, DTypeName(factor.dtype()));
}

absl::Status AddMode(int64_t& features, int64_t size) {
  if (size > kMostFeatures / features) return Invalid("the layer has over 2^30 features on a side");
  features *= size;
  return absl::OkStatus();
}

// What Tucker and CP share. `extra` comes after the factors.
absl::StatusOr<Factorization> OfModes(absl::Span<const Tensor> factors, int output_modes,
                                      const Tensor& extra) {
  if (output_modes < 1 || output_modes >= std::ssize(factors)) {
    return Invalid("output_modes is {}, but each side needs at least one of the {} factors",
                   output_modes, factors.size());
  }
  Factorization made = {.factors = {factors.begin(), factors.end()}};
  made.factors.push_back(extra);
  for (int i = 0; i < std::ssize(factors); ++i) {
    TW_RETURN_IF_ERROR(CheckFactor(factors[i], fmt::format("factor {}", i), 2, "[size, rank]"));
    TW_RETURN_IF_ERROR(AddMode(i < output_modes ? made.out : made.in, factors[i].shape()[0]));
  }
  return made;
}

// One axis of `y`, and the matrix, [to, from], that it is multiplied by.
struct Mode {
  std::string matrix;
  int64_t from;
  int64_t to;
};

void JoinLastModes(std::vector<Mode>& modes) {
  const auto size = [](const Mode& mode) { return std::max(mode.from, mode.to); };
  while (modes.size() > 1 && size(modes.back()) < kVectorLanes) {
    const Mode last = modes.back();
    Mode& before = modes[modes.size() - 2];
    if (size(before) * size(last) > 4 * kVectorLanes) return;
    before = {fmt::format("({}[:, None, :, None] * {}[:, None]).reshape({}, -1)", before.matrix,
                          last.matrix, before.to * last.to),
              before.from * last.from, before.to * last.to};
    modes.pop_back();
  }
}

// Statements that multiply each row of `y` along all its modes, in the cheapest order.
std::string ModeProducts(const std::vector<Mode>& modes, double& multiply_adds) {
  std::vector<size_t> order(modes.size());
  std::iota(order.begin(), order.end(), 0);
  // Exchanging two neighbours in the order shows which should come first.
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return 1 / static_cast<double>(modes[i].from) - 1 / static_cast<double>(modes[i].to);
  });
  std::vector<int64_t> extents;
  extents.reserve(modes.size());
  for (const Mode& mode : modes) extents.push_back(mode.from);
  std::string source;
  for (const size_t i : order) {
    int64_t before = 1;
    int64_t after = 1;
    for (size_t other = 0; other < modes.size(); ++other) {
      if (other != i) (other < i ? before : after) *= extents[other];
    }
    source += fmt::format("y = einsum('naib,ji->najb', y.reshape(len(y), {}, {}, {}), {})\n",
                          before, modes[i].from, after, modes[i].matrix);
    multiply_adds +=
        static_cast<double>(before * after * modes[i].from) * static_cast<double>(modes[i].to);
    extents[i] = modes[i].to;
  }
  return source;
}

// [product of the sizes, rank], from the factors in [begin, end).
std::string KhatriRao(std::string_view name, int begin, int end, int64_t rank) {
  std::string source = fmt::format("{} = f{}\n", name, begin);
  for (int i = begin + 1; i < end; ++i) {
    source += fmt::format("{0} = ({0}[:, None] * f{1}).reshape(-1, {2})\n", name, i, rank);
  }
  return source;
}

// Applies the cores from the first or from the last. The modes that are done are the output's.
Factorization AlongTrain(Factorization train, bool forwards) {
  int64_t done = 1;
  int64_t left = train.in;
  for (int step = 0; step < train.steps; ++step) {
    const int i = forwards ? step : train.steps - 1 - step;
    const Shape& core = train.factors[i].shape();
    left /= core[2];
    train.apply += forwards
                       ? fmt::format(
                             "y = einsum('narib,rois->naosb', y.reshape(len(y), {}, {}, {}, {}), "
                             "w{})\n",
                             done, core[0], core[2], left, i)
                       : fmt::format(
                             "y = einsum('naisb,rois->narob', y.reshape(len(y), {}, {}, {}, {}), "
                             "w{})\n",
                             left, core[2], core[3], done, i);
    train.multiply_adds +=
        static_cast<double>(done * left) * static_cast<double>(train.factors[i].size());
    done *= core[1];
  }
  return train;
}

}  // namespace

absl::StatusOr<Factorization> Tucker(const Tensor& core, absl::Span<const Tensor> factors,
                                     int output_modes) {
  TW_ASSIGN_OR_RETURN(Factorization made, OfModes(factors, output_modes, core));
  const int count = static_cast<int>(factors.size());
  TW_RETURN_IF_ERROR(CheckFactor(core, "the core", count, fmt::format("of {} axes", count)));
  std::vector<Mode> all;
  std::vector<Mode> outputs;
  std::vector<Mode> inputs;
  int64_t output_rank = 1;
  for (int i = 0; i < count; ++i) {
    const int64_t size = factors[i].shape()[0];
    const int64_t rank = factors[i].shape()[1];
    if (rank != core.shape()[i]) {
      return Invalid("factor {0} has rank {1}, but axis {0} of the core has length {2}", i, rank,
                     core.shape()[i]);
    }
    all.push_back({fmt::format("f{}", i), rank, size});
    if (i < output_modes) {
      outputs.push_back(all.back());
      output_rank *= rank;
    } else {
      inputs.push_back({fmt::format("f{}.T", i), size, rank});
    }
  }
  double once = 0;
  made.rebuild = fmt::format("y = f{}.reshape(1, -1)\n{}y.reshape({}, -1)", count,
                             ModeProducts(all, once), made.out);

  std::vector<std::string> prepared = {fmt::format("f{}.reshape({}, -1)", count, output_rank)};
  for (std::vector<Mode>* side : {&inputs, &outputs}) {
    JoinLastModes(*side);
    for (Mode& mode : *side) {
      prepared.push_back(mode.matrix);
      mode.matrix = fmt::format("w{}", prepared.size() - 1);
    }
  }
  made.prepare = fmt::format("{}", fmt::join(prepared, ", "));
  made.steps = static_cast<int>(prepared.size());
  made.multiply_adds = static_cast<double>(core.size());
  made.apply = ModeProducts(inputs, made.multiply_adds);
  made.apply += fmt::format("y = y.reshape(len(y), {}) @ w0.T\n", core.size() / output_rank);
  made.apply += ModeProducts(outputs, made.multiply_adds);
  return made;
}

absl::StatusOr<Factorization> Cp(const Tensor& weights, absl::Span<const Tensor> factors,
                                 int output_modes) {
  TW_ASSIGN_OR_RETURN(Factorization made, OfModes(factors, output_modes, weights));
  TW_RETURN_IF_ERROR(CheckFactor(weights, "the weights", 1, "[rank]"));
  const int count = static_cast<int>(factors.size());
  const int64_t rank = weights.size();
  for (int i = 0; i < count; ++i) {
    if (factors[i].shape()[1] != rank) {
      return Invalid("factor {} has rank {}, but there are {} weights", i, factors[i].shape()[1],
                     rank);
    }
  }
  // Two thin matrices take fewer multiply-adds than the factors one by one.
  const std::string sides =
      KhatriRao("u", 0, output_modes, rank) + KhatriRao("v", output_modes, count, rank);
  made.rebuild = fmt::format("{}(u * f{}) @ v.T", sides, count);
  made.prepare = fmt::format("{}v.T, u * f{}", sides, count);
  made.apply = "y = y @ w0.T\ny = y @ w1.T\n";
  made.steps = 2;
  made.multiply_adds = static_cast<double>(rank) * static_cast<double>(made.in + made.out);
  return made;
}

absl::StatusOr<Factorization> TensorTrain(absl::Span<const Tensor> cores) {
  if (cores.empty()) return Invalid("a tensor train needs at least one core");
  Factorization made = {.factors = {cores.begin(), cores.end()}};
  int64_t rank = 1;
  for (const Tensor& core : cores) {
    const int i = made.steps++;
    TW_RETURN_IF_ERROR(CheckFactor(core, fmt::format("core {}", i), 4,
                                   "[rank, output size, input size, next rank]"));
    if (core.shape()[0] != rank) {
      return Invalid("core {} must start with rank {}, not {}", i, rank, core.shape()[0]);
    }
    rank = core.shape()[3];
    TW_RETURN_IF_ERROR(AddMode(made.out, core.shape()[1]));
    TW_RETURN_IF_ERROR(AddMode(made.in, core.shape()[2]));
    made.rebuild += i == 0
                        ? "y = f0[0]\n"
                        : fmt::format("y = einsum('abr,rois->aobis', y, f{}).reshape({}, {}, -1)\n",
                                      i, made.out, made.in);
    made.prepare += fmt::format("{}f{}", i == 0 ? "" : ", ", i);
  }
  if (rank != 1) return Invalid("the last core must end with rank 1, not {}", rank);
  made.rebuild += fmt::format("y.reshape({}, -1)", made.out);
  return std::ranges::min({AlongTrain(made, true), AlongTrain(made, false)}, {},
                          &Factorization::multiply_adds);
}

}  // namespace tensorwise::nn
