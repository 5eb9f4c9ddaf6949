#include "schedule/products/multiply_adds.h"

#include <array>

namespace braid::schedule {
namespace {

using enum ir::DType;

/// Where a family of ways runs, and by which instructions.
struct Native {
  std::string_view feature;
  int64_t vector_bytes = 0;
  std::string_view instruction;
  std::string_view pair_adder;
};

constexpr Native kAvx512Vnni{"avx512vnni", 64, "llvm.x86.avx512.vpdpbusd.512"};
constexpr Native kAvxVnni{"avxvnni", 32, "llvm.x86.avx512.vpdpbusd.256"};
constexpr Native kAvx512Words{"avx512bw", 64, "llvm.x86.avx512.pmaddw.d.512"};
constexpr Native kAvx2Words{"avx2", 32, "llvm.x86.avx2.pmadd.wd"};
// These saturate at 16 bits, which two products never reach if b holds nibbles or small pairs.
constexpr Native kAvx512Bytes{"avx512bw", 64, "llvm.x86.avx512.pmaddubs.w.512",
                              kAvx512Words.instruction};
constexpr Native kAvx2Bytes{"avx2", 32, "llvm.x86.avx2.pmadd.ub.sw", kAvx2Words.instruction};
constexpr Native kArmMixedDot{"i8mm", 16, "llvm.aarch64.neon.usdot"};
constexpr Native kArmSignedDot{"dotprod", 16, "llvm.aarch64.neon.sdot"};

constexpr ir::MultiplyAdd kBytes{.a = UInt8, .b = Int8, .sum = Int32, .terms = 4};
// An instruction for signed bytes takes a - 128. The spare registers hold that constant, and what
// it leaves out of each of four vectors of totals.
constexpr ir::MultiplyAdd kShiftedBytes{
    .a = UInt8, .b = Int8, .sum = Int32, .terms = 4, .spare_registers = 5, .shifts_a = true};
constexpr ir::MultiplyAdd kSmallPairs{.a = UInt8,
                                      .b = Int8,
                                      .sum = Int32,
                                      .terms = 4,
                                      .spare_registers = 1,
                                      .needs_small_pairs = true};
// Without VNNI, the instruction for bytes would saturate. So each four of b become two pairs of
// words.
constexpr ir::MultiplyAdd kWords{.a = Int16,
                                 .b = Int16,
                                 .stored_b = Int8,
                                 .sum = Int32,
                                 .terms = 2,
                                 .depth = 4,
                                 .spare_registers = 1};
constexpr ir::MultiplyAdd kNibbles{.a = Int8,
                                   .b = UInt8,
                                   .sum = Int32,
                                   .terms = 4,
                                   .depth = 8,
                                   .b_per_element = 2,
                                   .spare_registers = 3};

constexpr ir::MultiplyAdd row(std::string_view name, ir::MultiplyAdd way, Native on, double time) {
  way.name = name;
  way.feature = on.feature;
  way.vector_bytes = on.vector_bytes;
  way.instruction = on.instruction;
  way.pair_adder = on.pair_adder;
  way.time = way.time_on_intel = time;
  return way;
}

constexpr auto kMultiplyAdds = std::to_array<ir::MultiplyAdd>({
    {.name = "f32", .a = Float32, .b = Float32, .sum = Float32},
    {.name = "f32_by_f16", .a = Float32, .b = Float32, .stored_b = Float16, .sum = Float32},
    {.name = "f32_by_bf16", .a = Float32, .b = Float32, .stored_b = BFloat16, .sum = Float32},
    {.name = "f32_by_i8", .a = Float32, .b = Float32, .stored_b = Int8, .sum = Float32},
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
    // These times were measured on Emerald Rapids, with 128 rows.
    row("bytes_avx512vnni", kBytes, kAvx512Vnni, 0.3),
    row("bytes_avxvnni", kBytes, kAvxVnni, 0.3),
    row("pairs_avx512", kSmallPairs, kAvx512Bytes, 0.75),
    row("pairs_avx2", kSmallPairs, kAvx2Bytes, 0.5),
    row("words_avx512", kWords, kAvx512Words, 1),
    row("words_avx2", kWords, kAvx2Words, 0.8),
    row("words", kWords, {}, 1),
    row("nibbles_avx512vnni", kNibbles, kAvx512Vnni, 0.4),
    row("nibbles_avxvnni", kNibbles, kAvxVnni, 0.4),
    row("nibbles_avx512", kNibbles, kAvx512Bytes, 0.8),
    row("nibbles_avx2", kNibbles, kAvx2Bytes, 0.6),
    row("nibbles", kNibbles, {}, 1),
    // These times are counts of instructions. None was measured.
    row("bytes_i8mm", kBytes, kArmMixedDot, 0.25),
    row("bytes_dotprod", kShiftedBytes, kArmSignedDot, 0.55),
    row("nibbles_dotprod", kNibbles, kArmSignedDot, 0.3),
    // A depthwise convolution has one term for each lane.
    {.name = "single_bytes", .a = UInt8, .b = Int8, .sum = Int32, .time = 2},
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
