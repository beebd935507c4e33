// The targets for programs and einsum strings.
#include <algorithm>
#include <fstream>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/einsum_string.h"
#include "tensorwise/ops/op_table.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/tests/fuzz/target.h"

namespace tensorwise::fuzz {
namespace {

using ops::InputKind;

const ops::Input kArgumentTypes[] = {
    {"", InputKind::kNested, DType::kFloat32, {kRagged}},
    {"", InputKind::kNested, DType::kFloat32, {kRagged, 3}},
    {"", InputKind::kNested, DType::kInt32, {kRagged}},
    {"", InputKind::kTensor, DType::kFloat32, {3, 3}},
    {"", InputKind::kNumber, DType::kInt64, {}},
    {"", InputKind::kNested, DType::kFloat32, {3, kRagged, kRagged}},
    {"", InputKind::kTensor, DType::kFloat32, {2, 3, 3, 3}},
    {"", InputKind::kNested, DType::kFloat64, {kRagged, kRagged}},
    {"", InputKind::kNested, DType::kBool, {kRagged}},
    {"", InputKind::kNested, DType::kUInt64, {}},
    {"", InputKind::kNested, DType::kBFloat16, {kRagged, 0}},
    {"", InputKind::kNested, DType::kInt8, {1, kRagged}},
    {"", InputKind::kTensor, DType::kFloat16, {3}},
    {"", InputKind::kTensor, DType::kUInt8, {0}},
    {"", InputKind::kNumber, DType::kFloat64, {}},
    {"", InputKind::kNumber, DType::kBool, {}},
};

// An input is a byte whose low bit asks for a gradient, a byte for the type of each of the first
// parameters, and the program.
constexpr size_t kTypeBytes = 3;

bool RunProgram(std::string_view input) {
  if (input.size() <= kTypeBytes) return false;
  const std::string_view source = input.substr(1 + kTypeBytes);
  absl::StatusOr<ops::Program> program = ops::ParseProgram(source);
  if (!Accepted(program.status())) return false;
  std::vector<ops::Input> inputs;
  for (const std::string& name : program->parameters) {
    const auto type = static_cast<uint8_t>(input[1 + inputs.size() % kTypeBytes]);
    inputs.emplace_back(kArgumentTypes[type % std::size(kArgumentTypes)]).name = name;
  }
  if (input[0] % 2 != 0 && !inputs.empty()) {
    program = ops::Derive(*std::move(program), {.arguments = {inputs[0].name}});
    if (!Accepted(program.status())) return false;
  }
  const absl::StatusOr<ops::Graph> graph = ops::BuildGraph(*program, inputs);
  if (!Accepted(graph.status())) return false;
  ops::Verify(*graph);
  TW_CHECK(!graph->outputs.empty() && !ToString(*graph).empty());
  for (const ops::Node& node : graph->nodes) {
    TW_CHECK(ops::SourceSpan{0, static_cast<int32_t>(source.size())}.Contains(node.span));
    TW_CHECK(node.shape.size() <= kMaxRank);
  }
  return true;
}

std::vector<std::string> ConformancePrograms() {
  std::vector<std::string> programs;
  for (const char* name : {"core", "structure", "contraction"}) {
    std::ifstream file(fmt::format("{}/{}.jsonl", TENSORWISE_CONFORMANCE, name));
    TW_CHECK(file.is_open());
    for (std::string line; std::getline(file, line);) {
      const std::vector<std::string> sides = absl::StrSplit(line, R"("program":")");
      const std::string& rest = sides.at(1);
      TW_CHECK(absl::CUnescape(rest.substr(0, rest.find(R"(",")")), &programs.emplace_back()));
    }
  }
  return programs;
}

// Adds `source` with the first types that suit it, if any do, and then its gradient likewise.
void AddProgramSeeds(const std::string& source, std::vector<std::string>& seeds) {
  for (const char* types : {"000", "111", "222", "133", "020", "044", "144", "563", "544", "777"}) {
    if (!RunProgram("0" + (types + source))) continue;
    seeds.push_back("0" + (types + source));
    if (RunProgram("1" + (types + source))) seeds.push_back("1" + (types + source));
    return;
  }
}

std::string EinsumText(const ops::EinsumString& parsed) {
  return absl::StrReplaceAll(fmt::format("{}->{}", fmt::join(parsed.operands, ","), parsed.result),
                             {{".", "..."}});
}

Shape ExtentsOfLabels(std::string_view labels) {
  Shape shape;
  for (const char label : labels) shape.push_back(label == 'i' ? kRagged : label % 5);
  return shape;
}

// Operands that suit the string give a result of the shape that it says.
void CheckEinsumShape(const ops::EinsumString& parsed) {
  std::string source = fmt::format("einsum('{}'", EinsumText(parsed));
  std::vector<ops::Input> inputs;
  std::set<char> labels;
  for (const std::string& operand : parsed.operands) {
    const std::string name = fmt::format("x{}", inputs.size());
    source += ", " + name;
    const bool nested = inputs.empty() || std::ranges::count(operand, 'i') > 0;
    inputs.push_back({name, nested ? InputKind::kNested : InputKind::kTensor, DType::kFloat32,
                      ExtentsOfLabels(operand)});
    if (operand.size() > kMaxRank) return;
    labels.insert(operand.begin(), operand.end());
  }
  const absl::StatusOr<ops::Graph> graph =
      ops::BuildGraph(ops::ParseProgram(source + ")").value(), inputs);
  std::string result = parsed.result;
  const bool has_ellipsis = labels.contains(ops::kEllipsisLabel);
  if (!has_ellipsis) std::erase(result, ops::kEllipsisLabel);
  if (!Accepted(graph.status())) {
    const bool drops_ellipsis = has_ellipsis && result.find(ops::kEllipsisLabel) == result.npos;
    TW_CHECK(drops_ellipsis || labels.size() > kMaxRank || inputs.size() > 16);
    return;
  }
  ops::Verify(*graph);
  Shape shape;
  for (const ops::Dim dim : (*graph)[graph->outputs[0].node].shape) {
    shape.push_back(dim.symbol ? kRagged : dim.fixed);
  }
  TW_CHECK(shape == ExtentsOfLabels(result));
}

bool RunEinsum(std::string_view text) {
  ops::EinsumString parsed;
  try {
    parsed = ops::ParseEinsumString(text);
  } catch (const ops::ProgramError& error) {
    TW_CHECK(error.span && error.span->begin >= 0 && error.span->end <= std::ssize(text));
    return Accepted(error.ToStatus(text));
  }
  const ops::EinsumString again = ops::ParseEinsumString(EinsumText(parsed));
  TW_CHECK(again.operands == parsed.operands && again.result == parsed.result);
  CheckEinsumShape(parsed);
  return true;
}

}  // namespace

Target ProgramTarget() {
  Target target = {RunProgram};
  target.words = absl::StrSplit(
      "x y 0 1 -1 2 3 64 0.5 1e400 2**31 2**48 2**62 2**63 -2**63 2**64 10**30 inf nan None True "
      "False ... () (x,) (0,1) [x,y] x[1:] x[::-1] x[x>0] x[None] x[y] x.T x.shape x.dtype x.size "
      "len(x) sum(x) arange(3) (x@y) 'ij,jk' lambda: lambda~x: ~if~ ~else~ ~and~ ~or~ ~not~ np. "
      "** // << >> <= == != ,axis= ,axis=-1 ,keepdims=True ;y= ;keep(len(x)>1); ,x ,0 ,-1 ,None",
      ' ');
  for (std::string& word : target.words) std::ranges::replace(word, '~', ' ');
  for (const std::string& source : ConformancePrograms()) AddProgramSeeds(source, target.seeds);
  for (const ops::OpRow& row : ops::OpTable()) {
    if (row.group == ops::OpGroup::kHelper) continue;
    target.words.emplace_back(row.name);
    target.words.push_back(fmt::format("{}(x)", row.name));
    for (const char* arguments : {"x", "x, y", "x, 2", "x, 2, 1", "x, y, z", "x, 4, 0, 1"}) {
      AddProgramSeeds(fmt::format("{}({})", row.name, arguments), target.seeds);
    }
  }
  return target;
}

Target EinsumTarget() {
  return {RunEinsum,
          {"ij,jk->ik", "ii", "hij,jhd->ihd", "...ij,...jk", "a,b,c->", " i , i ",
           "ab,bc,cd,de->ea", "i...i->...i", "Aa,,aB->BA"},
          {"...", "->", ",", "i", "j", "k", "ij", "ii", "a,b", "abc"}};
}

}  // namespace tensorwise::fuzz
