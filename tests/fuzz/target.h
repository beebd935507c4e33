// The fuzz targets. Each feeds any bytes to one of our parsers, and aborts unless it refuses them
// with a message or makes something sound of them. scripts/fuzz runs them under libFuzzer, and
// fuzz_test on a few thousand inputs.
#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tensorwise/nested/value.h"

namespace tensorwise::fuzz {

struct Target {
  // Whether the input was accepted.
  bool (*run)(std::string_view input);
  // Inputs that are accepted.
  std::vector<std::string> seeds;
  // What is worth putting into an input.
  std::vector<std::string> words;
};

Target ProgramTarget();
Target EinsumTarget();
Target NpyTarget();
Target SafetensorsTarget();
Target JsonTarget();
Target OffsetsTarget();

struct NamedTarget {
  std::string_view name;
  Target (*make)();
};

inline constexpr NamedTarget kTargets[] = {
    {"program", ProgramTarget},         {"einsum", EinsumTarget}, {"npy", NpyTarget},
    {"safetensors", SafetensorsTarget}, {"json", JsonTarget},     {"offsets", OffsetsTarget}};

// `input` with one small change, which may bring in a word or a piece of a seed.
std::string Mutate(const Target& target, std::string input, std::minstd_rand& random);

// Whether `status` is OK. If not, it must blame the input, and say why.
bool Accepted(const absl::Status& status);

// Whether there are few enough members to visit. Empty ones take no memory, so may be countless.
bool IsSmall(const Value& value);

// The dtype, the groups, and each member's shape and bytes. It reads all that a small value holds.
std::string Contents(const Value& value);

}  // namespace tensorwise::fuzz
