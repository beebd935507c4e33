#include "tensorwise/jit/stream.h"

#include <algorithm>
#include <limits>
#include <new>
#include <utility>

#include "absl/strings/numbers.h"
#include "tensorwise/jit/function_state.h"
#include "tensorwise/jit/run.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/shape.h"

namespace tensorwise {
namespace {

using jit::Cut;
using jit::Snapshot;

// What some run of members gives to a total.
struct Part {
  // The `first_member` where all were dropped, or there were none.
  static constexpr int64_t kNobody = std::numeric_limits<int64_t>::max();

  Tensor value;
  // See ops::Total. 0 for a total that has none.
  int64_t first_member = 0;
};

// Parts are combined by programs, so that they stay on their device.
constexpr std::pair<ops::Op, std::string_view> kMergers[] = {{ops::Op::kAdd, "a + b"},
                                                             {ops::Op::kMinimum, "minimum(a, b)"},
                                                             {ops::Op::kMaximum, "maximum(a, b)"}};

absl::StatusOr<Part> MergeParts(const Function& merger, const Part& earlier, const Part& later) {
  if (earlier.first_member == Part::kNobody) return later;
  if (later.first_member == Part::kNobody) return earlier;
  if (earlier.value.shape() != later.value.shape()) {
    return Invalid("member {}: a batch_ function needs the first member's shape, {}, but has {}",
                   later.first_member, ShapeText(earlier.value.shape()),
                   ShapeText(later.value.shape()));
  }
  // As nested tensors, so that no new shape compiles anything.
  auto flat = [](const Tensor& tensor) -> absl::StatusOr<NestedTensor> {
    TW_ASSIGN_OR_RETURN(const Tensor row, tensor.Reshape({tensor.size()}));
    return NestedTensor::FromStacked(row);
  };
  TW_ASSIGN_OR_RETURN(const NestedTensor a, flat(earlier.value));
  TW_ASSIGN_OR_RETURN(const NestedTensor b, flat(later.value));
  TW_ASSIGN_OR_RETURN(const Value merged, merger({{"a", a}, {"b", b}}));
  TW_ASSIGN_OR_RETURN(Tensor value, merged.values().Reshape(earlier.value.shape()));
  return Part{std::move(value), earlier.first_member};
}

// With none, they do not keep the others' memory alive.
absl::StatusOr<std::vector<Snapshot>> FirstMembers(Arguments arguments, int64_t count) {
  std::vector<Snapshot> snapshots;
  for (const Argument& argument : arguments) {
    const NestedTensor& nested = *argument.nested();
    TW_ASSIGN_OR_RETURN(NestedTensor first, count > 0 ? nested.Range(0, count) : nested.Take({}));
    snapshots.push_back({std::string(argument.name()), std::move(first)});
  }
  return snapshots;
}

// A shared value that changed from batch to batch would make the totals meaningless.
absl::Status CheckAllNested(Arguments arguments) {
  if (arguments.empty()) return Invalid("a stream needs a nested argument");
  for (const Argument& argument : arguments) {
    if (argument.nested() != nullptr) continue;
    return Invalid("a batch can have only nested arguments; bind the shared one{}{} first",
                   argument.name().empty() ? "" : " ", argument.name());
  }
  return absl::OkStatus();
}

}  // namespace

struct Stream::Progress {
  // How many have ended.
  int64_t pass = 0;
  // The members of this pass that `parts` are of.
  int64_t begin = 0;
  int64_t end = 0;
  // Of the whole stream, once a pass has ended.
  int64_t members = 0;
  std::map<int, Tensor> known;
  // For each total that this pass gathers; none before its first batch.
  std::vector<Part> parts;
};

class Stream::Setting {
 public:
  struct Outcome {
    const jit::StreamCode* code;
    std::vector<std::optional<Value>> outputs;
    int64_t members;
  };

  Setting(Function function, std::vector<Snapshot> like)
      : function(std::move(function)), owned(std::move(like)), like(jit::ArgumentsOf(owned)) {}

  absl::StatusOr<const jit::StreamCode*> CodeFor(Cut cut, const Progress& progress) const {
    std::vector<ops::Input> all = types;
    for (const Snapshot& hidden : HiddenInputs(progress)) {
      const Tensor* tensor = std::get_if<Tensor>(&hidden.value);
      all.push_back(
          tensor != nullptr
              ? ops::Input{hidden.name, ops::InputKind::kTensor, tensor->dtype(), tensor->shape()}
              : ops::Input{hidden.name, ops::InputKind::kNumber, DType::kInt64});
    }
    return function.state_->PrepareCut(cut, std::move(all), device);
  }

  // Runs on the members that come after those of `progress`.
  absl::StatusOr<Outcome> Run(Cut cut, const Progress& progress, Arguments arguments,
                              int64_t* at_fault = nullptr) const {
    jit::MatchedArguments matched(function.state_->signature);
    if (absl::Status status = Match(arguments, matched); !status.ok()) {
      return Invalid("in the batch from member {}: {}", progress.end,
                     std::string(status.message()));
    }
    TW_ASSIGN_OR_RETURN(const jit::StreamCode* code, CodeFor(cut, progress));
    const std::vector<Snapshot> hidden = HiddenInputs(progress);
    const std::vector<Argument> hidden_arguments = jit::ArgumentsOf(hidden);
    std::vector<const Argument*> inputs(matched.inputs().begin(), matched.inputs().end());
    for (const Argument& argument : hidden_arguments) inputs.push_back(&argument);
    Outcome outcome{code, {}, matched.members()};
    outcome.outputs.resize(code->code->graph.outputs.size());
    jit::Batch batch{inputs, matched.members(), matched.groups(), progress.end};
    absl::Status status =
        jit::RunPasses(*code->code, batch, {.made = absl::MakeSpan(outcome.outputs)});
    if (at_fault != nullptr) *at_fault = batch.at_fault;
    if (!status.ok()) return status;
    return outcome;
  }

  // Puts into `progress` the parts of the members that follow its own, up to `end`.
  absl::Status Extend(Progress& progress, std::vector<Part> later, int64_t end) const {
    if (!progress.parts.empty() && !later.empty()) {
      TW_ASSIGN_OR_RETURN(const jit::StreamCode* code, CodeFor(Cut::kBatch, progress));
      for (size_t i = 0; i < later.size(); ++i) {
        TW_ASSIGN_OR_RETURN(later[i], MergeParts(mergers.at(code->step.gathered[i].op),
                                                 progress.parts[i], later[i]));
      }
    }
    if (!later.empty()) progress.parts = std::move(later);
    progress.end = end;
    return absl::OkStatus();
  }

  const Function function;
  const std::vector<Snapshot> owned;
  // With no members.
  const std::vector<Argument> like;
  std::vector<ops::Input> types;
  Device device;
  const jit::StreamCode* first_pass = nullptr;
  std::map<ops::Op, Function> mergers;

 private:
  static std::vector<Snapshot> HiddenInputs(const Progress& progress) {
    std::vector<Snapshot> hidden = {{ops::kFirstMemberInput, Number(progress.end)}};
    for (const auto& [total, value] : progress.known) {
      hidden.push_back({ops::TotalInput(total), value});
      for (int axis = 0; axis < value.rank(); ++axis) {
        hidden.push_back({ops::ExtentInput(total, axis), Number(value.shape()[axis])});
      }
    }
    return hidden;
  }

  absl::Status Match(Arguments arguments, jit::MatchedArguments& matched) const {
    TW_RETURN_IF_ERROR(matched.Match(*function.state_->program, arguments));
    TW_RETURN_IF_ERROR(CheckAllNested(arguments));
    if (matched.device() != device) {
      return Invalid("it is on {} but the stream is on {}", matched.device().name(), device.name());
    }
    const std::vector<ops::Input> given = matched.Types();
    const auto [now, before] = std::ranges::mismatch(given, types);
    if (now == given.end() && before == types.end()) return absl::OkStatus();
    if (now == given.end() || before == types.end() || now->name != before->name) {
      return Invalid("it does not shadow the same constants as the others");
    }
    return Invalid("{} is {}{} but was {}{}", now->name, now->dtype, MemberShapeText(now->shape),
                   before->dtype, MemberShapeText(before->shape));
  }
};

Stream::Stream(std::shared_ptr<const Setting> setting, std::shared_ptr<const Progress> progress)
    : setting_(std::move(setting)), progress_(std::move(progress)) {}

absl::StatusOr<Stream> Stream::Open(const Function& function, Arguments like) try {
  jit::MatchedArguments matched(function.state_->signature);
  TW_RETURN_IF_ERROR(matched.Match(*function.state_->program, like));
  TW_RETURN_IF_ERROR(CheckAllNested(like));
  TW_ASSIGN_OR_RETURN(std::vector<Snapshot> empty, FirstMembers(like, 0));
  auto setting = std::make_shared<Setting>(function, std::move(empty));
  setting->types = matched.Types();
  setting->device = matched.device();
  TW_ASSIGN_OR_RETURN(setting->first_pass, setting->CodeFor(Cut::kBatch, {}));
  for (const auto& [op, source] : kMergers) {
    TW_ASSIGN_OR_RETURN(Function merger, Compile(source, function.options()));
    setting->mergers.emplace(op, std::move(merger));
  }
  return Stream(std::move(setting), std::make_shared<Progress>());
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

int Stream::passes() const { return setting_->first_pass->step.passes; }

const std::vector<bool>& Stream::per_member() const { return setting_->first_pass->per_member; }

absl::StatusOr<Stream::Results> Stream::Add(Arguments batch) try {
  if (progress_->pass == passes()) return Invalid("the stream's last pass has ended");
  int64_t at_fault = -1;
  absl::StatusOr<Setting::Outcome> ran = setting_->Run(Cut::kBatch, *progress_, batch, &at_fault);
  if (at_fault > 0 && !ran.ok()) {
    // The members before that one agree with each other, but perhaps not with the earlier batches.
    TW_ASSIGN_OR_RETURN(const std::vector<Snapshot> before, FirstMembers(batch, at_fault));
    TW_RETURN_IF_ERROR(Stream(*this).Add(jit::ArgumentsOf(before)).status());
  }
  TW_ASSIGN_OR_RETURN(Setting::Outcome outcome, std::move(ran));
  const ops::BatchStep& step = outcome.code->step;
  auto output = outcome.outputs.begin();
  Results results(per_member().size());
  for (size_t i = 0; i < results.size() && step.results > 0; ++i) {
    if (per_member()[i]) results[i] = *std::move(*output++);
  }
  std::vector<Part> parts;
  for (const ops::Gathered& gathered : step.gathered) {
    parts.push_back({(*output++)->tensor()});
    if (!gathered.has_first_member) continue;
    TW_ASSIGN_OR_RETURN(const Tensor first, (*output++)->tensor().To(Device()));
    parts.back().first_member = first.elements<int64_t>()[0];
  }
  Progress next = *progress_;
  TW_RETURN_IF_ERROR(setting_->Extend(next, std::move(parts), next.end + outcome.members));
  progress_ = std::make_shared<Progress>(std::move(next));
  return results;
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::Status Stream::EndPass() try {
  // With no batch, each total is what it is for no members.
  Stream ended = *this;
  if (progress_->parts.empty()) TW_RETURN_IF_ERROR(ended.Add(setting_->like).status());
  const Progress& done = *ended.progress_;
  if (done.begin != 0) return Invalid("this fork lacks the first {} members", done.begin);
  if (done.pass > 0 && done.end != done.members) {
    return Invalid("the stream had {} members when it was first read, and now has {}", done.members,
                   done.end);
  }
  TW_ASSIGN_OR_RETURN(const jit::StreamCode* code, setting_->CodeFor(Cut::kBatch, done));
  Progress next{.pass = done.pass + 1, .members = done.end, .known = done.known};
  for (size_t i = 0; i < done.parts.size(); ++i) {
    next.known.emplace(code->step.gathered[i].total, done.parts[i].value);
  }
  progress_ = std::make_shared<Progress>(std::move(next));
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Stream::Results> Stream::Finish() const try {
  if (progress_->pass < passes()) {
    return Invalid("only {} of the stream's {} passes have ended", progress_->pass, passes());
  }
  Results results(per_member().size());
  TW_ASSIGN_OR_RETURN(Setting::Outcome outcome,
                      setting_->Run(Cut::kShared, *progress_, setting_->like));
  auto output = outcome.outputs.begin();
  for (size_t i = 0; i < results.size(); ++i) {
    if (!per_member()[i]) results[i] = *std::move(*output++);
  }
  return results;
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Stream> Stream::Fork(int64_t first_member) const try {
  if (first_member < 0 || first_member > Part::kNobody / 2) {
    return Invalid("a fork cannot start at member {}", first_member);
  }
  return Stream(setting_,
                std::make_shared<Progress>(Progress{progress_->pass, first_member, first_member,
                                                    progress_->members, progress_->known}));
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::Status Stream::Merge(const Stream& later) try {
  const Progress& other = *later.progress_;
  if (later.setting_->first_pass != setting_->first_pass || other.pass != progress_->pass) {
    return Invalid("only forks of one pass of one stream can be merged");
  }
  if (other.begin != progress_->end) {
    return Invalid("the fork starts at member {} but member {} comes next", other.begin,
                   progress_->end);
  }
  Progress next = *progress_;
  TW_RETURN_IF_ERROR(setting_->Extend(next, other.parts, other.end));
  progress_ = std::make_shared<Progress>(std::move(next));
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

// "counts" is the four counts of Progress, then each part's first member.
absl::StatusOr<Stream::Saved> Stream::Save() const try {
  const Progress& progress = *progress_;
  Saved saved;
  std::vector<int64_t> counts = {progress.pass, progress.begin, progress.end, progress.members};
  for (const auto& [total, value] : progress.known) saved.emplace(fmt::to_string(total), value);
  for (size_t i = 0; i < progress.parts.size(); ++i) {
    saved.emplace(fmt::format("part {}", i), progress.parts[i].value);
    counts.push_back(progress.parts[i].first_member);
  }
  saved.emplace("counts", Tensor::Of(std::move(counts)));
  return saved;
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::Status Stream::Restore(const Saved& saved) try {
  absl::Status foreign = Invalid("this is not what the same stream saved");
  if (!saved.contains("counts")) return foreign;
  const absl::Span<const int64_t> counts = saved.at("counts").elements<int64_t>();
  if (counts.size() < 4 || std::ranges::min(counts) < 0 || counts[0] > passes()) return foreign;
  Progress next{counts[0], counts[1], counts[2], counts[3]};
  for (const auto& [name, value] : saved) {
    if (int total = 0; absl::SimpleAtoi(name, &total)) {
      TW_ASSIGN_OR_RETURN(Tensor there, value.To(setting_->device));
      next.known.emplace(total, std::move(there));
    }
  }
  for (const int64_t first_member : counts.subspan(4)) {
    const auto found = saved.find(fmt::format("part {}", next.parts.size()));
    if (found == saved.end()) return foreign;
    TW_ASSIGN_OR_RETURN(Tensor there, found->second.To(setting_->device));
    next.parts.push_back({std::move(there), first_member});
  }
  if (next.pass < passes()) {
    TW_ASSIGN_OR_RETURN(const jit::StreamCode* code, setting_->CodeFor(Cut::kBatch, next));
    if (code->step.passes != passes() - next.pass) return foreign;
    if (!next.parts.empty() && next.parts.size() != code->step.gathered.size()) return foreign;
  } else if (!next.parts.empty()) {
    return foreign;
  }
  progress_ = std::make_shared<Progress>(std::move(next));
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

}  // namespace tensorwise
