// The eight queries of the IRIS-HEP benchmark for analysis description languages (ADL).
#pragma once

#include <string>
#include <vector>

namespace tensorwise::bench {

struct Query {
  // From 1.
  int number;
  std::string source;

  std::string name() const { return "adl_q" + std::to_string(number); }
};

std::vector<Query> Queries();

}  // namespace tensorwise::bench
