#include "tensorwise/cuda/emitter.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <utility>

#include "fmt/ranges.h"
#include "tensorwise/cuda/frame.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::cuda {
namespace {

using jit::Instruction;
using jit::InstructionId;
using jit::Opcode;
using ops::Op;
// For each lane, a name or a literal.
using Lanes = std::vector<std::string>;

// A short innermost loop is unrolled so that several of its loads are in flight.
constexpr size_t kLongestUnrolled = 48;
constexpr int kUnrolledTurns = 4;

std::string UnsignedOf(int bytes) { return fmt::format("u{}", 8 * bytes); }

// In memory a bool is a byte. The 16-bit floats are integers everywhere.
std::string StoredType(DType dtype) {
  const bool real = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  return fmt::format("{}{}", real ? 'f' : IsSignedInteger(dtype) ? 'i' : 'u', 8 * SizeOf(dtype));
}

std::string TypeOf(DType dtype) { return dtype == DType::kBool ? "bool" : StoredType(dtype); }

// fmt 9 leaves `{:a}` to printf, whose point follows the locale.
std::string HexText(double value) {
  char digits[32];
  char* const end =
      std::to_chars(digits, std::end(digits), std::abs(value), std::chars_format::hex).ptr;
  return (std::signbit(value) ? "-0x" : "0x") + std::string(digits, end);
}

std::string ConstantText(ops::Literal literal) {
  const std::string type = TypeOf(literal.dtype);
  if (type == "bool") return literal.bits != 0 ? "true" : "false";
  if (type[0] != 'f') return fmt::format("{}({:#x}u)", type, literal.bits);
  if (std::isfinite(literal.AsDouble()))
    return fmt::format("{}({})", type, HexText(literal.AsDouble()));
  return fmt::format("Bitcast<{}>({}({:#x}u))", type, UnsignedOf(SizeOf(literal.dtype)),
                     literal.bits);
}

// Unlike a cast, the intrinsics give some value for a float that does not fit.
std::string ConversionText(const std::string& x, DType from, DType to) {
  if (from == DType::kFloat16) return fmt::format("FromHalf({})", x);
  if (to == DType::kFloat16) return fmt::format("ToHalf({})", x);
  if (!IsFloat(from) || IsFloat(to)) return x;
  return fmt::format("__{}2{}{}_rz({})", from == DType::kFloat32 ? "float" : "double",
                     IsSignedInteger(to) ? "" : "u", SizeOf(to) == 8 ? "ll" : "int", x);
}

// Its value is then converted to `result`. `dtype` is that of the last operand.
std::string PrimitiveText(Op op, DType result, DType dtype, const Lanes& x) {
  // Unsigned arithmetic wraps.
  const std::string wrap = IsFloat(dtype) ? "" : UnsignedOf(std::max(4, SizeOf(dtype)));
  auto wrapping = [&](char sign) {
    return fmt::format("{0}({1}) {2} {0}({3})", wrap, x[0], sign, x[1]);
  };
  auto infix = [&](std::string_view sign) { return fmt::format("{} {} {}", x[0], sign, x[1]); };
  auto maths = [&](std::string_view name) {
    return fmt::format("{}{}({})", name, dtype == DType::kFloat32 ? "f" : "", fmt::join(x, ", "));
  };
  const int last_bit = 8 * SizeOf(dtype) - 1;
  // clang-format off
  switch (op) {
    case Op::kAdd: return wrapping('+');
    case Op::kSubtract: return wrapping('-');
    case Op::kMultiply: return wrapping('*');
    case Op::kNegate: return fmt::format("-{}({})", wrap, x[0]);
    case Op::kDivide: return infix("/");
    case Op::kFloatAbs: return maths("fabs");
    case Op::kSqrt: return maths("sqrt");
    case Op::kFloor: return maths("floor");
    case Op::kCeil: return maths("ceil");
    case Op::kTrunc: return maths("trunc");
    case Op::kRound: return maths("rint");
    case Op::kMulAdd: return maths("fma");
    case Op::kLess: return infix("<");
    case Op::kLessEqual: return infix("<=");
    case Op::kEqual: return infix("==");
    case Op::kNotEqual: return infix("!=");
    case Op::kAnd: return infix("&");
    case Op::kOr: return infix("|");
    case Op::kXor: return infix("^");
    case Op::kShiftLeftInRange: return fmt::format("{}({}) << ({} & {})", wrap, x[0], x[1], last_bit);
    case Op::kShiftRightInRange: return fmt::format("{} >> ({} & {})", x[0], x[1], last_bit);
    case Op::kPopCount: return fmt::format("__popc{}({}({}))", SizeOf(dtype) == 8 ? "ll" : "", UnsignedOf(SizeOf(dtype)), x[0]);
    case Op::kSelect: return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    case Op::kConvert: return ConversionText(x[0], dtype, result);
    case Op::kBitcast: return fmt::format("Bitcast<{}>({})", TypeOf(result), x[0]);
    default: TW_UNREACHABLE();
  }
  // clang-format on
}

class SourceWriter {
 public:
  explicit SourceWriter(const jit::Kernel& kernel)
      : kernel_(kernel), values_(kernel.instructions.size()) {}

  std::vector<int> Run(std::string& source) && {
    WriteBlock(kernel_.body);
    // Unless it is told that one block is enough, ptxas spills registers to fit more.
    fmt::format_to(std::back_inserter(source),
                   "\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}(const Frame<{}> "
                   "frame) {{\n{}}}\n",
                   kBlockThreads, kernel_.name, std::max<size_t>(words_.size(), 1), text_);
    return std::move(words_);
  }

 private:
  template <typename... Args>
  void Line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  void WriteBlock(const jit::Block& block) {
    ++depth_;
    for (InstructionId id : block) values_[id.index] = WriteInstruction(id);
    --depth_;
  }

  // A scalar operand serves every lane.
  const std::string& Operand(const Instruction& it, size_t operand, int lane) const {
    const Lanes& lanes = values_[it.operands[operand].index];
    return lanes[lanes.size() == 1 ? 0 : lane];
  }

  Lanes Operands(const Instruction& it, int lane, size_t first = 0) const {
    Lanes all;
    for (size_t i = first; i < it.operands.size(); ++i) all.push_back(Operand(it, i, lane));
    return all;
  }

  static Lanes Each(const Instruction& it, absl::FunctionRef<std::string(int)> text) {
    Lanes lanes;
    for (int lane = 0; lane < it.lanes; ++lane) lanes.push_back(text(lane));
    return lanes;
  }

  // Gives each lane a variable.
  Lanes Define(InstructionId id, absl::FunctionRef<std::string(int)> text) {
    const Instruction& it = kernel_[id];
    return Each(it, [&](int lane) {
      std::string name = fmt::format("v{}", id.index);
      if (it.lanes > 1) name += fmt::format("_{}", lane);
      Line("{} {} = {};", TypeOf(it.dtype), name, text(lane));
      return name;
    });
  }

  Lanes WriteInstruction(InstructionId id) {
    const Instruction& it = kernel_[id];
    switch (it.opcode) {
      case Opcode::kConstant:
        return {ConstantText({it.dtype, it.bits})};
      case Opcode::kIota:
        return Each(it,
                    [&](int lane) { return ConstantText(ops::Literal::Integer(it.dtype, lane)); });
      case Opcode::kPrimitive:
        return Define(id, [&](int lane) {
          return PrimitiveText(it.op, it.dtype, kernel_[it.operands.back()].dtype,
                               Operands(it, lane));
        });
      case Opcode::kRarely:
        return Define(id, [&](int lane) {
          return fmt::format("{} ? rare_{}({}) : {}", Operand(it, 0, lane), ops::OpName(it.op),
                             fmt::join(Operands(it, lane, 2), ", "), Operand(it, 1, lane));
        });
      case Opcode::kSplat:
        return Each(it, [&](int) { return Operand(it, 0, 0); });
      case Opcode::kShuffle:
        return Each(it, [&](int lane) {
          const int width = kernel_[it.operands[0]].lanes;
          return Operand(it, it.picks[lane] / width, it.picks[lane] % width);
        });
      case Opcode::kAny:
        return Define(id, [&](int) {
          return fmt::format("{}", fmt::join(values_[it.operands[0].index], " | "));
        });
      case Opcode::kLoad:
        return Load(id);
      case Opcode::kCall:
        return Define(id, [&](int) { return CallText(it); });
      case Opcode::kLocal:
      case Opcode::kRead:
        return Define(id, [&](int lane) { return Operand(it, 0, lane); });
      default:
        WriteStatement(id);
        return {};
    }
  }

  void WriteStatement(InstructionId id) {
    const Instruction& it = kernel_[id];
    switch (it.opcode) {
      case Opcode::kFrame:
      case Opcode::kFence:
        return;
      case Opcode::kStore:
        return Store(it);
      case Opcode::kAddAt:
        for (int lane = 0; lane < it.lanes; ++lane) {
          Line("if ({}) AddAt({}, {});", MaskOf(it, 1, lane), Element(it, 1, lane),
               Operand(it, 0, lane));
        }
        return;
      case Opcode::kWrite:
        for (int lane = 0; lane < it.lanes; ++lane)
          Line("{} = {};", Operand(it, 0, lane), Operand(it, 1, lane));
        return;
      case Opcode::kDo:
        return Line("{};", CallText(it));
      case Opcode::kBreak:
        return Line("break;");
      case Opcode::kLoop:
        values_[id.index] = {fmt::format("v{}", id.index)};
        Line("#pragma unroll {}", IsShort(it.body) ? kUnrolledTurns : 1);
        Line("for ({0} v{1} = {2}; v{1} < {3}; v{1} += {4}) {{", TypeOf(it.dtype), id.index,
             Operand(it, 0, 0), Operand(it, 1, 0), Operand(it, 2, 0));
        break;
      case Opcode::kIf:
        Line("if ({}) {{", Operand(it, 0, 0));
        break;
      default:
        TW_UNREACHABLE();  // The GPU's schedule makes no lookups and no prefetches.
    }
    WriteBlock(it.body);
    Line("}}");
  }

  // Loads cannot move ahead of the branches in a quad's, so unrolling those would gain nothing.
  bool IsShort(const jit::Block& block) const {
    return block.size() <= kLongestUnrolled && std::ranges::all_of(block, [&](InstructionId id) {
             const Instruction& it = kernel_[id];
             return it.body.empty() && it.callee.empty() && it.lanes == 1;
           });
  }

  std::string CallText(const Instruction& it) const {
    return fmt::format("{}({})", it.callee, fmt::join(Operands(it, 0), ", "));
  }

  // For a load or a store, whose operands from `first` are a base, an index and perhaps a mask.
  std::string MaskOf(const Instruction& it, size_t first, int lane) const {
    return it.operands.size() > first + 2 ? Operand(it, first + 2, lane) : "true";
  }

  bool MovesQuads(const Instruction& it, size_t first) const {
    return it.lanes % kThreadLanes == 0 && kernel_[it.operands[first + 1]].lanes == 1;
  }

  std::string Element(const Instruction& it, size_t first, int lane) const {
    const bool gathers = kernel_[it.operands[first + 1]].lanes > 1;
    return fmt::format("At<{}>({}, {} + {})", StoredType(it.dtype), Operand(it, first, 0),
                       Operand(it, first + 1, lane), gathers ? 0 : lane);
  }

  std::string QuadArguments(const Instruction& it, size_t first, int lane) const {
    return fmt::format("<{}>({}, {} + {}, {}, {}, {}, {}", StoredType(it.dtype),
                       Operand(it, first, 0), Operand(it, first + 1, 0), lane,
                       MaskOf(it, first, lane), MaskOf(it, first, lane + 1),
                       MaskOf(it, first, lane + 2), MaskOf(it, first, lane + 3));
  }

  Lanes Load(InstructionId id) {
    const Instruction& it = kernel_[id];
    if (kernel_[it.operands[0]].opcode == Opcode::kFrame) {
      const auto word = static_cast<int>(kernel_[it.operands[1]].bits);
      auto found = std::ranges::find(words_, word);
      if (found == words_.end()) found = words_.insert(found, word);
      return {fmt::format("frame.words[{}]", found - words_.begin())};
    }
    if (!MovesQuads(it, 0)) {
      // `__ldg` lets the compiler move a load ahead of stores.
      return Define(id, [&](int lane) {
        return fmt::format("{} ? {}({}) : 0", MaskOf(it, 0, lane), it.bits != 0 ? "*" : "__ldg",
                           Element(it, 0, lane));
      });
    }
    for (int lane = 0; lane < it.lanes; lane += kThreadLanes) {
      Line("auto q{}_{} = LoadQuad{});", id.index, lane / kThreadLanes, QuadArguments(it, 0, lane));
    }
    return Define(id, [&](int lane) {
      return fmt::format("q{}_{}.{}", id.index, lane / kThreadLanes, "abcd"[lane % kThreadLanes]);
    });
  }

  void Store(const Instruction& it) {
    const bool quads = MovesQuads(it, 1);
    for (int lane = 0; lane < it.lanes; lane += quads ? kThreadLanes : 1) {
      if (quads) {
        const auto first = values_[it.operands[0].index].begin() + lane;
        Line("StoreQuad{}, {{{}}});", QuadArguments(it, 1, lane),
             fmt::join(first, first + kThreadLanes, ", "));
      } else {
        Line("if ({}) *{} = {};", MaskOf(it, 1, lane), Element(it, 1, lane), Operand(it, 0, lane));
      }
    }
  }

  const jit::Kernel& kernel_;
  std::vector<Lanes> values_;
  std::vector<int> words_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string_view Prelude() {
  return
#include "prelude.inc"
      ;
}

std::vector<int> Emit(const jit::Kernel& kernel, std::string& source) {
  return SourceWriter(kernel).Run(source);
}

}  // namespace tensorwise::cuda
