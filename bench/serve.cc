#include "tensorwise/bench/serve.h"

#include <iostream>
#include <stdexcept>
#include <string>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "tensorwise/bench/contest.h"
#include "tensorwise/bench/gpu/contest.h"
#include "tensorwise/bench/must.h"
#include "tensorwise/bench/named_values.h"
#include "tensorwise/bench/structure/events.h"
#include "tensorwise/bench/structure/list_contest.h"
#include "tensorwise/bench/structure/query_contest.h"
#include "tensorwise/bench/suite.h"

namespace tensorwise::bench {
namespace {

void Send(std::string_view name, const Tensor& tensor) {
  std::cout << fmt::format("{} {} {}\n", name, DTypeName(tensor.dtype()),
                           fmt::join(tensor.shape(), " "));
  std::cout.write(static_cast<const char*>(tensor.data()), tensor.byte_size());
}

void ServeFrom(const Engine& ours, const NamedValues& data) {
  Sampler sampler(ours.forms.front(), ours.clock);
  for (const auto& [name, value] : data) {
    Send(name, value.values());
    if (OffsetsOf(value) != nullptr) Send(name + ".offsets", Tensor::Of(value.nested().offsets()));
  }
  std::cout << '\n' << std::flush;

  for (std::string line; std::getline(std::cin, line);) {
    std::cout << fmt::format("{}\n", sampler.Sample()) << std::flush;
  }
}

template <typename AnyContest>
void ServeCore(const AnyContest& contest) {
  const auto flat = [](const Tensor& values) { return Must(values.Reshape({values.size()})); };
  const Workload& workload = contest.workload();
  NamedValues data = {{"offsets", Tensor::Of(workload.offsets)},
                      {"x", flat(workload.x.values())},
                      {"expected", flat(contest.expected())}};
  if (workload.y) data.push_back({"y", flat(workload.y->values())});
  ServeFrom(contest.Tensorwise(), data);
}

}  // namespace

void Serve(const Settings& settings) {
  const std::string& name = settings.serve;
  for (const CoreCase& core : CoreCases()) {
    if (CaseName(core.program, core.shape) != name) continue;
#ifdef TENSORWISE_BENCH_CUDA
    if (settings.cuda) return ServeCore(gpu::Contest(core.program, core.shape));
#endif
    return ServeCore(Contest(core.program, core.shape, settings.target));
  }
  if (settings.cuda) throw std::runtime_error(fmt::format("a GPU has no case {} to serve", name));
  for (const Query& query : Queries()) {
    if (query.name() != name) continue;
    fmt::print(stderr, "  {}\n", DescribeEvents(settings.events));
    const QueryContest contest(query, settings);
    return ServeFrom(contest.Tensorwise(), contest.data());
  }
  for (const ListProgram& program : ListPrograms()) {
    if (program.name != name) continue;
    const ListContest contest(program, settings);
    return ServeFrom(contest.Tensorwise(), contest.data());
  }
  throw std::runtime_error(fmt::format("there is no case {} to serve", name));
}

}  // namespace tensorwise::bench
