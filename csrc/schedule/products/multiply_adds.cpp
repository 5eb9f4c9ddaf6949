#include "schedule/products/multiply_adds.h"

#include <array>

namespace braid::schedule {
namespace {

using enum ir::DType;

constexpr auto kMultiplyAdds = std::to_array<ir::MultiplyAdd>({
    {.name = "f32", .a = Float32, .b = Float32, .sum = Float32},
    {.name = "f32_by_f16", .a = Float32, .b = Float32, .stored_b = Float16, .sum = Float32},
    {.name = "f32_by_bf16", .a = Float32, .b = Float32, .stored_b = BFloat16, .sum = Float32},
    // A vector has half as many lanes.
    {.name = "f64", .a = Float64, .b = Float64, .sum = Float64, .time = 2},
    // Two terms in the time of one. Intel's is far slower: the 1.7 was measured on Emerald Rapids.
    {.name = "bf16_dot",
     .a = BFloat16,
     .b = BFloat16,
     .sum = Float32,
     .terms = 2,
     .feature = "avx512bf16",
     .vector_bytes = 64,
     .instruction = "llvm.x86.avx512bf16.dpbf16ps.512",
     .time = 0.5,
     .time_on_intel = 1.7},
});

}  // namespace

std::span<const ir::MultiplyAdd> multiply_adds() { return kMultiplyAdds; }

bool is_available(const ir::MultiplyAdd& way, const Target& target) {
  return (way.feature.empty() || target.features.contains(way.feature)) &&
         (way.vector_bytes == 0 || way.vector_bytes == target.vector_bytes);
}

double relative_time(const ir::MultiplyAdd& way, const Target& target) {
  return target.is_intel ? way.time_on_intel : way.time;
}

}  // namespace braid::schedule
