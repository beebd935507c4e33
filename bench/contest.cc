#include "tensorwise/bench/contest.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "tensorwise/bench/agreement.h"
#include "tensorwise/bench/forms.h"
#include "tensorwise/bench/must.h"

namespace tensorwise::bench {
namespace {

// `limit` divides the inputs among threads in whole pages.
constexpr int64_t kPageBytes = 4096;

void CopyByLibrary(const char* from, char* to, int64_t size) { std::memcpy(to, from, size); }

}  // namespace

Contest::Contest(const Program& program, const BatchShape& shape, CpuTarget target)
    : workload_(MakeWorkload(program, shape)),
      arguments_(workload_.arguments()),
      function_(Must(Compile(program.source, {.cpu_target = target, .disk_cache = false}))),
      result_(Must(function_(arguments_))),
      expected_(Must(result_.values().Clone())),
      baselines_(BaselinesFor(target)) {}

Engine Contest::Tensorwise(std::string name) const {
  const Call call = [this] { Must(function_.RunInto(arguments_, {&result_, 1})); };
  return Checked({std::move(name), {call}});
}

// The constructor made `expected_` by this very call.
Engine Contest::TensorwiseAllocating() const {
  return {"tensorwise_allocating", {[this] { Must(function_(arguments_).status()); }}};
}

Engine Contest::PerTensorLoop() const {
  return Baseline("per_tensor_loop", [](const Baselines& build) { return build.per_tensor_loop; });
}

Engine Contest::HandFused() const {
  return Baseline("hand_fused", [](const Baselines& build) { return build.hand_fused; });
}

Engine Contest::Baseline(std::string name, Kernels (*choose)(const Baselines&)) const {
  const Batch batch = {.offsets = workload_.offsets.data(),
                       .x = workload_.x.values().data(),
                       .y = workload_.y ? workload_.y->values().data() : nullptr,
                       .result = result_.values().mutable_data()};
  const int64_t members = workload_.members();
  const int64_t grain = Grain(members, workload_.x.values().size());

  Engine engine = {std::move(name)};
  for (const Baselines* build : baselines_) {
    const MemberKernel kernel = choose(*build).*workload_.program.kernel;
    const auto body = [=](int64_t begin, int64_t end) { kernel(batch, begin, end); };
    for (bool balanced : {true, false}) {
      engine.forms.push_back(InParallel(members, grain, balanced, body));
    }
  }
  return Checked(std::move(engine));
}

Engine Contest::Limit() const {
  const Traffic& traffic = baselines_.front()->traffic;
  const auto* x = static_cast<const char*>(workload_.x.values().data());
  const auto* y = static_cast<const char*>(workload_.y ? workload_.y->values().data() : nullptr);
  auto* result = static_cast<char*>(result_.values().mutable_data());
  const int64_t input_bytes = workload_.x.values().byte_size();
  const int64_t result_bytes = result_.values().byte_size();

  Engine engine = {"limit"};
  const auto add_forms = [&](auto on_bytes) {
    const auto on_pages = [=](int64_t begin, int64_t end) {
      on_bytes(begin * kPageBytes, std::min(end * kPageBytes, input_bytes));
    };
    const int64_t pages = (input_bytes + kPageBytes - 1) / kPageBytes;
    for (bool balanced : {true, false}) {
      engine.forms.push_back(InParallel(pages, /*grain=*/16, balanced, on_pages));
    }
  };

  if (y == nullptr && result_bytes == input_bytes) {
    for (auto copy : {traffic.copy, traffic.stream, CopyByLibrary}) {
      add_forms([=](int64_t begin, int64_t end) { copy(x + begin, result + begin, end - begin); });
    }
    return engine;
  }
  add_forms([=](int64_t begin, int64_t end) {
    // A lone input is read as two halves, since two streams keep more loads in flight.
    const int64_t size = end - begin;
    const char digest = y != nullptr ? traffic.read(x + begin, y + begin, size)
                                     : traffic.read(x + begin, x + begin + size / 2, size / 2);
    const int64_t first = begin * result_bytes / input_bytes;
    std::memset(result + first, digest, end * result_bytes / input_bytes - first);
  });
  return engine;
}

Engine Contest::Checked(Engine engine) const {
  const Tensor& values = result_.values();
  for (const Call& form : engine.forms) {
    // A huge number in every dtype, so that a value left unwritten is found.
    std::memset(values.mutable_data(), 0x7f, values.byte_size());
    form();
    CheckAgreement(engine.name, workload_, result_, expected_);
  }
  return engine;
}

}  // namespace tensorwise::bench
