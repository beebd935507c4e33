// A transformer encoder over a nested batch, with no padding. docs/nn.md lists the models.
//
//   absl::StatusOr<nn::Encoder> encoder = nn::Encoder::Load("all-MiniLM-L6-v2");
//   absl::StatusOr<NestedTensor> vectors = (*encoder)(ids, {.output = nn::EncoderOutput::kPooled});
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/nested/nested_tensor.h"

namespace tensorwise::nn {

enum class EncoderOutput : uint8_t {
  // The last hidden state: [tokens, width].
  kTokens,
  // One vector: as sentence-transformers' modules say if the folder has them, and otherwise the
  // model's own pooler.
  kPooled,
  // The classifier's: [labels], or [tokens, labels] if it classifies tokens.
  kLogits,
};

struct EncoderOptions {
  // The weights are copied to its device, by default the CPU.
  CompileOptions compile;
};

struct EncoderCallOptions {
  EncoderOutput output = EncoderOutput::kTokens;
  // For text, each token's segment, with the lengths of the ids. By default all are 0.
  std::optional<NestedTensor> token_types;
};

// Immutable, cheap to copy and safe to call from many threads. It computes in float32. The first
// call generates machine code; new lengths and member counts never do.
class Encoder {
 public:
  // Reads a Hugging Face folder: config.json, and model.safetensors or its shards. The files are
  // not needed afterwards.
  static absl::StatusOr<Encoder> Load(const std::string& folder,
                                      const EncoderOptions& options = {});

  // A member of `inputs` is a sequence of token ids, an image [channels, height, width] or a
  // spectrogram [frames, mels], on `device()`. The result has the same members and groups.
  absl::StatusOr<NestedTensor> operator()(const NestedTensor& inputs,
                                          const EncoderCallOptions& options = {}) const;

  // Times such a call, with a row for each operation, summed over the layers.
  absl::StatusOr<ProfileReport> Profile(const NestedTensor& inputs,
                                        const EncoderCallOptions& options = {}) const;

  Device device() const;
  // The longest sequence that has positions. An image or a spectrogram always has this many tokens.
  int64_t max_tokens() const;

 private:
  struct State;
  explicit Encoder(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tensorwise::nn
