#include "tensorwise/cuda/routines/source.h"

#include "tensorwise/cuda/emitter.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::cuda::routines {
namespace {

constexpr std::string_view kParametersText =
#include "routines/parameters.inc"
    ;
constexpr std::string_view kSegmentsText =
#include "routines/segments.inc"
    ;
constexpr std::string_view kScanText =
#include "routines/scan.inc"
    ;
constexpr std::string_view kScatterText =
#include "routines/scatter.inc"
    ;
constexpr std::string_view kSortText =
#include "routines/sort.inc"
    ;
constexpr std::string_view kTakeText =
#include "routines/take.inc"
    ;

constexpr int64_t kScatteredItemBytes = 24;

std::string DefineElement(char kind, DType dtype) {
  return fmt::format("using Element = {}{};\n", kind, 8 * SizeOf(dtype));
}

std::string DefineElement(DType dtype) {
  TW_CHECK(dtype != DType::kFloat16 && dtype != DType::kBFloat16);
  return DefineElement(IsFloat(dtype) ? 'f' : IsSignedInteger(dtype) ? 'i' : 'u', dtype);
}

Source ScanSource(const std::string& element, std::string_view kind, int64_t total_bytes) {
  return {
      fmt::format("{}#define TW_SCAN {}\n#define TW_TOTAL_BYTES {}\n", element, kind, total_bytes),
      kScanText,
      {"total_chunks", "scan_chunks"},
      total_bytes};
}

Source SortSource(DType dtype, bool places, bool descending) {
  const int64_t item_bytes = places ? 16 : SizeOf(dtype);
  return {fmt::format("{}#define TW_PLACES {:d}\n#define TW_DESCENDING {:d}\n"
                      "#define TW_ITEM_BYTES {}\n",
                      DefineElement(dtype), places, descending, item_bytes),
          kSortText,
          {"make_runs", "merge_runs"},
          item_bytes};
}

Source MainSource(const jit::RoutineCall& call) {
  const DType dtype = call.dtype;
  const int64_t factor_bytes = IsFloat(dtype) ? 16 : 8;
  switch (call.routine) {
    case ops::Routine::kScan:
      if (call.op == ops::Op::kAdd) return ScanSource(DefineElement(dtype), "Sum", 8);
      if (call.op == ops::Op::kMultiply)
        return ScanSource(DefineElement(dtype), "Product", factor_bytes);
      TW_CHECK(call.op == ops::Op::kMinimum || call.op == ops::Op::kMaximum);
      return ScanSource(DefineElement(dtype), call.op == ops::Op::kMinimum ? "Minimum" : "Maximum",
                        SizeOf(dtype));
    case ops::Routine::kLinearScan:
      return ScanSource(DefineElement(dtype), "Linear", factor_bytes + 8);
    case ops::Routine::kSort:
    case ops::Routine::kArgsort:
    case ops::Routine::kTop:
      return SortSource(dtype, call.routine == ops::Routine::kArgsort,
                        call.routine == ops::Routine::kTop);
    case ops::Routine::kCompress:
      return ScanSource(DefineElement('u', dtype), "Compress", 8);
    case ops::Routine::kTake:
      return {DefineElement('u', dtype), kTakeText, {"take"}};
    case ops::Routine::kScatter:
      return {
          fmt::format("{}#define TW_ITEM_BYTES {}\n", DefineElement(dtype), kScatteredItemBytes),
          kScatterText,
          {"make_items", "count_digits", "move_items", "find_rows", "sum_chunks", "sum_rows"},
          kScatteredItemBytes};
  }
  TW_UNREACHABLE();
}

}  // namespace

std::string Source::Text() const {
  return fmt::format("{}{}{}{}{}", Prelude(), kParametersText, definitions, kSegmentsText, body);
}

std::vector<Source> SourcesFor(const jit::RoutineCall& call) {
  std::vector<Source> sources = {MainSource(call)};
  if (call.routine == ops::Routine::kScan && call.op == ops::Op::kMultiply && IsFloat(call.dtype)) {
    sources.push_back(ScanSource(DefineElement(call.dtype), "OutOfRange", 4));
  }
  return sources;
}

}  // namespace tensorwise::cuda::routines
