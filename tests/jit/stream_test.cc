// Streams against one call on all their members.
#include "tensorwise/jit/stream.h"

#include "tensorwise/nested/format.h"
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

using testing::HasSubstr;

Named BatchOf(const Named& all, int64_t begin, int64_t end) {
  Named batch;
  for (const auto& [name, value] : all) {
    if (value.is_nested()) batch.emplace(name, Must(value.nested().Range(begin, end)));
  }
  return Moved(batch, TestDevice());
}

// The batches end at `cuts`. If `forked`, each goes to a stream of its own, by way of Save.
absl::StatusOr<std::vector<Value>> RunInBatches(const Function& function, const Named& all,
                                                const Ints& cuts, bool forked) {
  const Stream opened = Must(Stream::Open(function, ArgumentsOf(BatchOf(all, 0, 0))));
  auto resend = [&](const Stream& stream) {
    Stream copy = opened;
    EXPECT_EQ(copy.Restore(Must(stream.Save())), absl::OkStatus());
    return copy;
  };
  Stream stream = opened;
  std::vector<std::vector<NestedTensor>> parts(stream.per_member().size());
  for (int pass = 0; pass < stream.passes(); ++pass) {
    const Stream before = stream;
    for (int64_t begin = 0; const int64_t end : cuts) {
      Stream fork = resend(Must(before.Fork(begin)));
      const auto results = (forked ? fork : stream).Add(ArgumentsOf(BatchOf(all, begin, end)));
      if (!results.ok()) return results.status();
      if (absl::Status merged = forked ? stream.Merge(resend(fork)) : absl::OkStatus();
          !merged.ok())
        return merged;
      for (size_t i = 0; i < parts.size(); ++i) {
        if ((*results)[i]) parts[i].push_back((*results)[i]->nested());
      }
      begin = end;
    }
    EXPECT_EQ(stream.EndPass(), absl::OkStatus());
  }
  const absl::StatusOr<Stream::Results> shared = stream.Finish();
  if (!shared.ok()) return shared.status();
  std::vector<Value> results;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Value result = (*shared)[i] ? *(*shared)[i] : Must(NestedTensor::Concatenate(parts[i]));
    EXPECT_EQ(result.device(), TestDevice());
    results.push_back(Must(result.To(Device())));
  }
  return results;
}

// In full, for tensors as small as these.
std::string Shown(const absl::StatusOr<std::vector<Value>>& results) {
  if (!results.ok()) return results.status().ToString();
  std::string text;
  for (const Value& result : *results) text += ToString(result) + "\n";
  return text;
}

const Named& StreamArguments() {
  static const Named& named = *new Named{{"x", Counting({2, 0, 3, 1, 1, 4, 0, 2})},
                                         {"e", Counting({3, 3, 3, 3, 3, 3, 3, 3})},
                                         {"w", Iota({3})}};
  return named;
}

struct StreamCase {
  std::string source;
  int passes;
  // Whether it is worth the emulator's time too.
  bool on_gpu = false;
};

TEST(StreamTest, GivesWhatOneCallGives) {
  const StreamCase cases[] = {
      {"x * 2 + member_index(), batch_mean(len(x)), batch_min(min(x)), batch_max(sum(x))", 1, true},
      {"keep(len(x) > 1); batch_histogram(x, 3, 0, 9), batch_mean(member_index())", 1, true},
      {"keep(len(x) > 2); e - batch_mean(e), batch_sum(e) + w", 2, true},
      {"keep(member_index() % 3 == 1); sort(-x)", 1},
      {"keep(sum(x) > 3); batch_histogram(sum(x), 2, 0, 20, 0.5), batch_max(any(x == 4))", 1},
      {"batch_max(log(1.0 - len(x) % 4 // 3 * 2)), batch_min(uint8(len(x) + 1))", 1},
      {"m = batch_mean(len(x)); batch_mean((len(x) - m)**2), sum(x)", 2},
      {"d = len(x) - batch_min(len(x)); d / batch_max(d)", 3},
      {"x[:batch_max(len(x)) - 3], arange(batch_sum(len(x)) - 9)", 2},
      {"sum(e * batch_sum(e)) if batch_sum(len(x)) > 5 else 0", 2},
      {"len(batch_sum(e)), arange(len(batch_max(e))) + len(x)", 2},
      {"batch_sum(arange(w[2]) * len(x)), batch_sum(w), batch_sum(e[:, None] * e)", 1},
      {"keep(len(x) > 9); batch_sum(e), batch_mean(len(x)), x", 1},
      {"w * 2", 1},
      {"x.ndim", 1},
      // These fail.
      {"x[0 if member_index() > 4 else -1] if member_index() != 1 else 0", 1, true},
      {"keep(len(x) > 0); x[1]", 1},
      {"keep(member_index() > 1); x + e", 1},
      {"k = batch_min(len(x)); x[k] if member_index() > 3 else 0", 2},
      {"w[batch_sum(len(x))]", 1},
  };
  for (const auto& [source, passes, on_gpu] : cases) {
    if (!on_gpu && !TestDevice().is_cpu()) continue;
    SCOPED_TRACE(source);
    const Named& all = StreamArguments();
    Function function = CompileThere(source);
    if (std::ranges::count(function.parameters(), "w") > 0) {
      function = Must(function.Bind({{"w", Moved(all.at("w"), TestDevice())}}));
    }
    const std::string expected = Shown(Must(Compile(source)).Run(ArgumentsOf(all)));
    EXPECT_EQ(Must(Stream::Open(function, ArgumentsOf(BatchOf(all, 0, 1)))).passes(), passes);
    for (const Ints& cuts : {Ints{8}, Ints{0, 2, 2, 3, 7, 8, 8}, Ints{1, 2, 3, 4, 5, 6, 7, 8}}) {
      EXPECT_EQ(Shown(RunInBatches(function, all, cuts, /*forked=*/false)), expected);
      EXPECT_EQ(Shown(RunInBatches(function, all, cuts, /*forked=*/true)), expected);
    }
  }
}

TEST(StreamTest, ATotalsShapeMustHoldAcrossBatches) {
  const Named all = {{"x", Counting({2, 2, 0, 1, 2})}};
  const Function sum = CompileThere("keep(len(x) > 0); batch_sum(x)");
  // Wherever the cuts are, the same member is at fault.
  for (const Ints& cuts : {Ints{5}, Ints{2, 4, 5}, Ints{2, 5}, Ints{3, 5}, Ints{1, 5}}) {
    EXPECT_THAT(Shown(RunInBatches(sum, all, cuts, /*forked=*/false)), HasSubstr("member 3: "));
  }
}

TEST(StreamTest, RefusesMisuseAndGoesOn) {
  if (!TestDevice().is_cpu()) GTEST_SKIP();
  const NestedTensor x = Counting({2, 1});
  const Function centre = Must(Compile("len(x) - batch_mean(len(x)), batch_sum(len(x))"));
  Stream stream = Must(Stream::Open(centre, {{"x", x}}));
  Must(stream.Add({{"x", x}}));
  Stream second = stream;
  ASSERT_EQ(second.EndPass(), absl::OkStatus());
  auto of = [](absl::Status status) {
    return status.ok() ? absl::StatusOr<int>(0) : std::move(status);
  };
  ExpectRefusals({
      {Stream::Open(Must(Compile("x")), {{"x", 1}}), "bind the shared one x first"},
      {Stream::Open(Must(Compile("1")), {}), "a stream needs a nested argument"},
      {Stream::Open(centre, {}), "no argument is given for 'x'"},
      {stream.Add({{"x", Counting({1}, {2})}}),
       "in the batch from member 2: x is int64[*, 2] but was int64[*]"},
      {stream.Finish(), "only 0 of the stream's 2 passes have ended"},
      {stream.Fork(-1), "a fork cannot start at member -1"},
      {of(Must(stream.Fork(1)).EndPass()), "this fork lacks the first 1 members"},
      {of(stream.Merge(Must(stream.Fork(3)))), "starts at member 3 but member 2 comes next"},
      {of(stream.Merge(second)), "only forks of one pass of one stream"},
      {of(second.EndPass()), "had 2 members when it was first read, and now has 0"},
      {of(stream.Restore({})), "not what the same stream saved"},
      {of(Must(Stream::Open(Must(Compile("batch_sum(len(x))")), {{"x", x}}))
              .Restore(Must(stream.Save()))),
       "not what the same stream saved"},
  });
  ASSERT_EQ(stream.EndPass(), absl::OkStatus());
  EXPECT_EQ(ToString(*Must(stream.Add({{"x", x}}))[0]), "2 members of float64: [0.5, -0.5]");
  ASSERT_EQ(stream.EndPass(), absl::OkStatus());
  EXPECT_EQ(ToString(*Must(stream.Finish())[1]), "int64: 3");
  ExpectRefusals({{stream.Add({{"x", x}}), "the stream's last pass has ended"}});
}

}  // namespace
}  // namespace tensorwise
