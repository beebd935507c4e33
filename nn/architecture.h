// What a model's configuration means: its programs, and the tensors that they are bound to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/nn/checkpoint.h"

namespace tensorwise::nn {

struct Weight {
  std::string parameter;
  // Its name in the checkpoint.
  std::string tensor;
  Shape shape;
  // Unless 0, the program sees it as a matrix of this many rows.
  int64_t rows = 0;
};

// A program of one member, `x`.
struct Recipe {
  // For a profile's rows.
  std::string name;
  std::string source;
  std::vector<Weight> weights;
};

// The steps are `embedding`, `layer` for each layer, `ending`, and then a head if one is asked for.
struct Architecture {
  Checkpoint checkpoint;

  // Of an image or a spectrogram. Empty for text, whose first step also takes `types`.
  Shape input_shape;
  int64_t vocabulary = 0;
  int64_t token_types = 0;
  int64_t max_tokens = 0;

  std::vector<Recipe> embedding;
  // The names of its tensors follow `layer_prefix`, the layer's number and a dot.
  Recipe layer;
  std::string layer_prefix;
  int64_t layers = 0;
  std::vector<Recipe> ending;
  // Or why the model has no such head.
  absl::StatusOr<Recipe> pooled;
  absl::StatusOr<Recipe> logits;
  bool classifies_tokens = false;
};

absl::StatusOr<Architecture> ReadArchitecture(const std::filesystem::path& folder);

}  // namespace tensorwise::nn
