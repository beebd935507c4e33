#include <vector>

#include "tensorwise/bench/gpu/stream.h"
#include "tensorwise/bench/structure/events.h"
#include "tensorwise/bench/structure/list_contest.h"
#include "tensorwise/bench/structure/query_contest.h"
#include "tensorwise/bench/suite.h"

namespace tensorwise::bench {
namespace {

// On a GPU, the CPU's baseline only checks our result.
template <typename AnyContest>
std::vector<Timing> RaceByHand(const AnyContest& contest, [[maybe_unused]] bool cuda) {
  std::vector<Engine> engines = {contest.Tensorwise(), contest.HandFused()};
#ifdef TENSORWISE_BENCH_CUDA
  if (cuda) {
    engines.pop_back();
    engines.front().clock = gpu::SecondsOnDevice;
  }
#endif
  return Race(engines);
}

}  // namespace

Suite StructureSuite(const Settings& settings) {
  Table queries = {.title = "The ADL queries on a million events",
                   .note = DescribeEvents(settings.events)};
  for (const Query& query : Queries()) {
    const auto measure = [=] { return RaceByHand(QueryContest(query, settings), settings.cuda); };
    queries.cases.push_back({query.name(), measure});
  }

  Table lists = {"Gathering, pairing, filtering, scanning and sorting"};
  for (const ListProgram& program : ListPrograms()) {
    const auto measure = [=] { return RaceByHand(ListContest(program, settings), settings.cuda); };
    lists.cases.push_back({std::string(program.name), measure});
  }
  return {queries, lists};
}

}  // namespace tensorwise::bench
