#include "tensorwise/tests/jit/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <deque>
#include <memory>
#include <optional>

#include "tensorwise/cuda/device.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/ops/interpreter.h"
#include "tensorwise/ops/program.h"

namespace tensorwise {
namespace {

using ops::Literal;

Value GuardedLike(const Value& value, Guard guard) {
  const Tensor values = MakeTensor(value.dtype(), value.values().shape(), [] { return 77; }, guard);
  if (!value.is_nested()) return values;
  const NestedTensor& nested = value.nested();
  return Must(
      NestedTensor::Create(values, nested.members(), nested.member_shape(), nested.ragged_axes()));
}

// Empty if they agree.
std::string Difference(const Tensor& got, const Tensor& wanted, Tolerance tolerance) {
  if (got.dtype() != wanted.dtype() || got.shape() != wanted.shape()) {
    return fmt::format("{}{}, not {}{}", DTypeName(got.dtype()), ShapeText(got.shape()),
                       DTypeName(wanted.dtype()), ShapeText(wanted.shape()));
  }
  for (int64_t i = 0; i < got.size(); ++i) {
    const Literal a = Literal::Load(got.dtype(), got.data(), i);
    const Literal b = Literal::Load(got.dtype(), wanted.data(), i);
    if (a == b) continue;
    const double x = a.AsDouble();
    const double y = b.AsDouble();
    const bool near = std::isfinite(y)
                          ? std::abs(x - y) <= tolerance.absolute + tolerance.relative * std::abs(y)
                          : std::isnan(x) && std::isnan(y);
    if (IsFloat(got.dtype()) && near) continue;
    return fmt::format("element {} of {} is {}, not {}", i, ShapeText(got.shape()), a.ToString(),
                       b.ToString());
  }
  return "";
}

}  // namespace

std::vector<Argument> ArgumentsOf(const Named& named) {
  std::vector<Argument> arguments;
  for (const auto& [name, value] : named) arguments.emplace_back(name, value);
  return arguments;
}

Device TestDevice() {
  const char* name = std::getenv("TENSORWISE_TEST_DEVICE");
  if (name == nullptr) return {};
  if (std::string_view(name) != "cuda")
    throw std::runtime_error("the test device can only be cuda");
  return Must(CudaDevice());
}

Value Moved(const Value& value, Device device) {
  const Tensor values = Must(value.values().To(device));
  if (!value.is_nested()) return values;
  const NestedTensor& nested = value.nested();
  return Must(
      NestedTensor::Create(values, nested.members(), nested.member_shape(), nested.ragged_axes()));
}

Named Moved(const Named& named, Device device) {
  Named moved;
  for (const auto& [name, value] : named) moved.emplace(name, Moved(value, device));
  return moved;
}

absl::StatusOr<std::vector<Value>> RunThere(const Function& function, Arguments arguments) {
  std::deque<Value> values;
  std::vector<Argument> moved(arguments.begin(), arguments.end());
  for (Argument& argument : moved) {
    if (argument.number() != nullptr) continue;
    const Value value =
        argument.nested() != nullptr ? Value(*argument.nested()) : Value(*argument.tensor());
    argument = Argument(argument.name(), values.emplace_back(Moved(value, TestDevice())));
  }
  absl::StatusOr<std::vector<Value>> results = function.Run(moved);
  if (!results.ok()) return results;
  for (Value& result : *results) {
    EXPECT_EQ(result.device(), TestDevice());
    result = Must(result.To(Device()));
  }
  return results;
}

Function CompileThere(std::string_view source, CpuTarget target) {
  return Must(Compile(source, {.cpu_target = target, .disk_cache = false, .device = TestDevice()}));
}

// Asks the CPU, not the compiler, whose failures would otherwise pass for a missing target.
std::vector<TestTarget> HostTargets() {
  if (!TestDevice().is_cpu()) return {{CpuTarget::kHost, "CUDA"}};
#ifdef __x86_64__
  std::vector<TestTarget> targets;
  if (__builtin_cpu_supports("avx512vl")) targets.push_back({CpuTarget::kAvx512, "AVX-512"});
  if (__builtin_cpu_supports("avx2")) targets.push_back({CpuTarget::kAvx2, "AVX2"});
  targets.push_back({CpuTarget::kSse2, "SSE2"});
  return targets;
#else
  return {{CpuTarget::kHost, "host"}};
#endif
}

Source WholeNumbers(std::mt19937_64& random, int64_t low, int64_t high) {
  return [&random, low, high] { return static_cast<double>(Draw(random, low, high)); };
}

Source Fractions(std::mt19937_64& random, double low, double high) {
  return [&random, low, high] {
    return low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
  };
}

Ints DrawLengths(std::mt19937_64& random, int64_t members, int64_t shortest, int64_t longest) {
  Ints lengths(members);
  for (int64_t& length : lengths) length = Draw(random, shortest, longest);
  return lengths;
}

Tensor GuardedZeros(DType dtype, const Shape& shape, Guard guard) {
  const int64_t page = getpagesize();
  const int64_t size = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  const int64_t bytes = size * SizeOf(dtype);
  const int64_t usable = (bytes + page - 1) / page * page;
  auto* start = static_cast<char*>(
      mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (start == MAP_FAILED || mprotect(start + page, usable, PROT_READ | PROT_WRITE) != 0) {
    throw std::runtime_error("cannot map a guarded tensor");
  }
  const std::shared_ptr<void> owner(start, [=](void* all) { munmap(all, usable + 2 * page); });
  void* data = start + page + (guard == Guard::kAfter ? usable - bytes : 0);
  return Must(Tensor::Borrow(dtype, shape, data, owner));
}

Tensor MakeTensor(DType dtype, const Shape& shape, const Source& source, Guard guard) {
  Tensor tensor = GuardedZeros(dtype, shape, guard);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = source();
    (IsInteger(dtype) ? Literal::Integer(dtype, std::llround(value)) : Literal::Float(dtype, value))
        .Store(tensor.mutable_data(), i);
  }
  return tensor;
}

NestedTensor MakeNested(DType dtype, const Shape& shape, const std::vector<Ints>& lengths,
                        const Source& source, Guard guard) {
  NestedTensor::Axes axes;
  for (const Ints& axis : lengths) axes.push_back(Must(RaggedAxis::FromLengths(axis)));
  const int64_t members = std::ssize(lengths[0]);
  const int64_t size = Must(NestedTensor::Allocate(dtype, members, shape, axes)).values().size();
  return Must(NestedTensor::Create(MakeTensor(dtype, {size}, source, guard), members, shape, axes));
}

NestedTensor Counting(const Ints& lengths, Shape row) {
  row.insert(row.begin(), std::accumulate(lengths.begin(), lengths.end(), int64_t{0}));
  return Must(NestedTensor::FromLengths(Iota(row), lengths));
}

std::vector<Tensor> TensorsOf(const Value& value) {
  if (!value.is_nested()) return {value.tensor()};
  std::vector<Tensor> members;
  members.reserve(value.nested().members());
  for (int64_t m = 0; m < value.nested().members(); ++m) {
    members.push_back(Must(value.nested().Member(m)));
  }
  return members;
}

std::string BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

void ExpectSameBitsAtAnyThreads(const std::string& source, const Named& batch) {
  ExpectSameBitsAtAnyThreads(CompileThere(source), batch);
}

void ExpectSameBitsAtAnyThreads(const Function& function, const Named& batch) {
  std::vector<std::string> bytes;
  for (const int threads : {1, 2, 7}) {
    std::optional<Threads> setting;
    if (TestDevice().is_cpu()) setting.emplace(threads);
    bytes.emplace_back();
    for (const Value& result : Must(RunThere(function, ArgumentsOf(batch)))) {
      bytes.back() += BytesOf(result.values());
    }
    EXPECT_TRUE(bytes.back() == bytes[0]) << function.source() << " on " << threads << " threads";
  }
}

absl::StatusOr<ops::Graph> GraphOf(const Function& function, const Named& arguments) {
  ops::Program program = Must(ops::ParseProgram(function.source()));
  for (const auto& [names, cotangents, with_value] : function.derivatives()) {
    program = Must(ops::Derive(std::move(program), {names, cotangents, with_value}));
  }
  std::vector<ops::Input> inputs;
  for (const std::string& name : program.parameters) {
    const Value& value = arguments.at(name);
    inputs.push_back({name, value.is_nested() ? ops::InputKind::kNested : ops::InputKind::kTensor,
                      value.dtype(),
                      value.is_nested() ? value.nested().member_shape() : value.tensor().shape()});
  }
  return ops::BuildGraph(program, inputs);
}

absl::StatusOr<std::vector<std::vector<Tensor>>> Interpret(const Function& function,
                                                           const Named& arguments) {
  const absl::StatusOr<ops::Graph> graph = GraphOf(function, arguments);
  if (!graph.ok()) return graph.status();
  std::vector<Value> values;
  for (const ops::Input& input : graph->inputs) values.push_back(arguments.at(input.name));
  int64_t members = 1;
  for (const auto& [name, value] : arguments) {
    if (value.is_nested()) members = value.nested().members();
  }
  return ops::Interpret(*graph, values, members);
}

bool ExpectAgrees(const std::string& source, const Named& named, Tolerance tolerance,
                  CpuTarget target, Guard guard) {
  return ExpectAgrees(CompileThere(source, target), named, tolerance, guard);
}

bool ExpectAgrees(const Function& function, const Named& named, Tolerance tolerance, Guard guard) {
  SCOPED_TRACE(function.source());
  const Named moved = Moved(named, TestDevice());
  const std::vector<Argument> arguments = ArgumentsOf(moved);
  const auto expected = Interpret(function, named);
  const auto fresh = RunThere(function, arguments);
  EXPECT_EQ(fresh.status(), expected.status());
  if (!fresh.ok() || !expected.ok()) return false;

  std::vector<Value> results;
  for (const Value& result : *fresh)
    results.push_back(Moved(GuardedLike(result, guard), TestDevice()));
  EXPECT_EQ(function.RunInto(arguments, results), absl::OkStatus());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Moved(results[i], Device());
    EXPECT_TRUE(BytesOf(results[i].values()) == BytesOf((*fresh)[i].values())) << "result " << i;
    const std::vector<Tensor> members = TensorsOf(results[i]);
    EXPECT_EQ(members.size(), expected->at(i).size());
    for (size_t m = 0; m < members.size(); ++m) {
      const std::string difference = Difference(members[m], (*expected)[i].at(m), tolerance);
      if (difference.empty()) continue;
      ADD_FAILURE() << "result " << i << ", member " << m << ": " << difference;
      break;
    }
  }
  return true;
}

}  // namespace tensorwise
