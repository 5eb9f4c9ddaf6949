#include "ops/promotion.h"

#include <algorithm>
#include <limits>

namespace braid::ops {
namespace {

int category(DType type) { return ir::is_float(type) ? 2 : type != DType::Bool; }

}  // namespace

std::optional<DType> dtype_from_code(int64_t code) {
  const auto* row = std::ranges::find(ir::kDTypes, code, &ir::DTypeTraits::torch_code);
  return row != ir::kDTypes.end() ? std::optional(row->type) : std::nullopt;
}

int64_t code_of(DType type) { return ir::traits(type).torch_code; }

double greatest_finite(DType type) {
  switch (type) {
    case DType::Float16: return 65504;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

DType result_type(std::span<const Tensor> operands, DType default_dtype) {
  std::array<std::optional<DType>, 3> by_priority;
  for (const Tensor& x : operands) {
    const bool is_number = x.is_wrapped_number();
    const DType type = is_number && ir::is_float(x.dtype()) ? default_dtype : x.dtype();
    auto& best = by_priority[is_number ? 2 : x.rank() == 0];
    best = promote_types(best.value_or(type), type);
  }
  DType result = DType::Bool;
  for (const auto& type : by_priority)
    if (type && category(*type) > category(result)) result = *type;
  return result;
}

bool can_cast(DType from, DType to) { return category(from) <= category(to); }

}  // namespace braid::ops
