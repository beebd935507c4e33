#include "tensorwise/bench/structure/list_contest.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "fmt/format.h"
#include "tensorwise/bench/agreement.h"
#include "tensorwise/bench/forms.h"
#include "tensorwise/bench/must.h"

namespace tensorwise::bench {

ListContest::ListContest(const ListProgram& program, const Settings& settings)
    : program_(program),
      target_(settings.target),
      inputs_(program.inputs()),
      on_device_(OnDevice(inputs_, DeviceOf(settings))),
      function_(Must(Compile(program.source, {.cpu_target = target_, .disk_cache = false}))),
      arguments_(ArgumentsFor(function_, on_device_)),
      expected_(Must(Must(function_(arguments_)).To(Device()))),
      result_(Must(function_(arguments_))) {}

bool ListContest::FindsLengths() const {
  return (sse2::kListKernels.*program_.kernel).count != nullptr;
}

Engine ListContest::Tensorwise() const {
  // The constructor made `expected_` by this very call.
  if (FindsLengths()) return {"tensorwise", {[this] { Must(function_.Run(arguments_).status()); }}};
  const Call call = [this] { Must(function_.RunInto(arguments_, {&result_, 1})); };
  if (result_.device().is_cpu()) Check("tensorwise", call, result_.values(), nullptr);
  return {"tensorwise", {call}};
}

Engine ListContest::HandFused() const {
  const Value& x = inputs_.front().value;
  const Value& y = inputs_.back().value;
  const int64_t members = x.nested().members();
  const Tensor values = Must(FindsLengths() ? x.values().Clone() : result_.values().To(Device()));
  const Tensor offsets = Tensor::Of(std::vector<int64_t>(members + 1));
  const Batch batch = {
      .offsets = OffsetsOf(x),
      .x = x.values().data(),
      .y = y.values().data(),
      .result = values.mutable_data(),
      .y_offsets = OffsetsOf(y),
      .result_offsets = FindsLengths() ? offsets.mutable_elements<int64_t>().data() : nullptr};

  Engine engine = {"hand_fused"};
  for (const Baselines* build : BaselinesFor(target_)) {
    for (bool balanced : {true, false}) {
      const auto on_all = [&](MemberKernel kernel) {
        return InParallel(members, Grain(members, x.values().size()), balanced,
                          [=](int64_t begin, int64_t end) { kernel(batch, begin, end); });
      };
      const ListKernel kernel = build->lists.*program_.kernel;
      const Call count = kernel.count != nullptr ? on_all(kernel.count) : Call();
      for (MemberKernel way : kernel.write) {
        if (way == nullptr) continue;
        // It holds `values` to keep them alive.
        engine.forms.emplace_back([count, write = on_all(way), offsets, values] {
          if (count) {
            count();
            const absl::Span<int64_t> ends = offsets.mutable_elements<int64_t>();
            std::partial_sum(ends.begin(), ends.end(), ends.begin());
          }
          write();
        });
        Check(engine.name, engine.forms.back(), values, batch.result_offsets);
      }
    }
  }
  return engine;
}

NamedValues ListContest::data() const {
  NamedValues data = inputs_;
  data.push_back({"expected", expected_});
  return data;
}

void ListContest::Check(const std::string& engine, const Call& form, const Tensor& values,
                        int64_t* offsets) const {
  const NestedTensor& expected = expected_.nested();
  // A huge number, so that a value left unwritten is found.
  std::memset(values.mutable_data(), 0x7f, values.byte_size());
  if (offsets != nullptr) std::fill_n(offsets + 1, expected.members(), 0);
  form();
  for (int64_t member = 0; offsets != nullptr && member < expected.members(); ++member) {
    const int64_t length = offsets[member + 1] - offsets[member];
    const int64_t wanted = expected.ElementOffset(member + 1) - expected.ElementOffset(member);
    if (length == wanted) continue;
    throw std::runtime_error(fmt::format("member {}: {} gives {} values but tensorwise gave {}",
                                         member, engine, length, wanted));
  }
  CheckAgreement(engine,
                 {.offsets = OffsetsOf(inputs_.front().value),
                  .exact = program_.exact,
                  .cancels = program_.cancels},
                 expected, values, expected.values());
}

}  // namespace tensorwise::bench
