// The engines that can run one list program.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensorwise/bench/baselines/kernels.h"
#include "tensorwise/bench/named_values.h"
#include "tensorwise/bench/settings.h"
#include "tensorwise/bench/structure/lists.h"
#include "tensorwise/bench/timing.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::bench {

// As Contest, except where the engines have to work out the result's lengths. Tensorwise then
// allocates its result, and the baseline writes into memory that is large enough for any.
class ListContest {
 public:
  ListContest(const ListProgram& program, const Settings& settings);
  ListContest(const ListContest&) = delete;

  // Function::Run if it has to work out the lengths, and otherwise Function::RunInto.
  Engine Tensorwise() const;
  Engine HandFused() const;

  // The inputs, and tensorwise's result as `expected`.
  NamedValues data() const;

 private:
  bool FindsLengths() const;
  // Runs `form`, which writes `values` and, unless they are null, `offsets`.
  void Check(const std::string& engine, const Call& form, const Tensor& values,
             int64_t* offsets) const;

  ListProgram program_;
  CpuTarget target_;
  NamedValues inputs_;
  NamedValues on_device_;
  Function function_;
  std::vector<Argument> arguments_;
  // On the CPU.
  Value expected_;
  Value result_;
};

}  // namespace tensorwise::bench
