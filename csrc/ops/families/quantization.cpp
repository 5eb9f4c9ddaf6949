// Braid's own ops, which every kind of quantised model is translated to. Their definitions in ATen
// are in fuser/precision/quantization_ops.cpp.

#include "ir/quantization.h"

#include <cmath>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/layout.h"
#include "support/arithmetic.h"

namespace braid::ops {
namespace {

Value real(Value x) { return ir::cast(x, DType::Float32); }

/// Scales or zero points, with the rank of the shape whose blocks they serve.
Value blocks_of(const Argument& argument, const Shape& shape) {
  if (argument.is_none()) return {};
  Shape blocks = argument.tensor().sizes();
  require(blocks.size() <= shape.size(), "{} has more axes than {}", blocks, shape);
  blocks.insert(blocks.begin(), shape.size() - blocks.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Size& count = blocks[axis];
    if (same(count, 1)) continue;
    count = guard(count == shape[axis]) ? shape[axis] : Size(count.fixed());
    require(same(count, shape[axis]) || (guard(count > 0) && same(shape[axis] % count.fixed(), 0)),
            "blocks of {} do not fill {}", blocks, shape);
  }
  return ir::reshape(argument.tensor().read(), blocks);
}

/// Null for a weight of zeros, which most symmetric schemes hold all the same.
Value zero_points_of(const Call& call, const Shape& shape) {
  const Value blocks = blocks_of(call["zero_points"], shape);
  const Value memory = blocks ? call["zero_points"].tensor().storage()->contents() : Value();
  if (!memory || !memory->is<ir::Weight>()) return blocks;
  const std::span bytes(static_cast<const char*>(memory->as<ir::Weight>()->data),
                        ir::size_of(memory->dtype, memory->numel().fixed()));
  return std::ranges::count(bytes, 0) == std::ssize(bytes) ? Value() : blocks;
}

ir::Dequantize kind_of(const Call& call, ir::Packing packing) {
  return {packing, call.flag("has_small_pairs"), call.flag("lowers_products")};
}

/// Gives the integers as floats, not yet clamped.
Value in_steps(Value x, const Argument& scales, const Argument& zero_points) {
  const Value steps = round(x * ir::spread(1 / real(blocks_of(scales, x->shape)), x->shape));
  if (zero_points.is_none()) return steps;
  return steps + ir::spread(real(blocks_of(zero_points, x->shape)), x->shape);
}

Argument quantize(const Call& call) {
  const Tensor& x = call.self();
  const DType type = call["dtype"].dtype();
  require_float(x.dtype());
  require(!ir::is_float(type) && type != DType::Bool, "the dtype is not an integer");
  Value steps = in_steps(x.read(DType::Float32), call["scales"], call["zero_points"]);
  const ir::Scalar least = call["least"].scalar();
  const ir::Scalar greatest = call["greatest"].scalar();
  if (!ir::is_byte(type) || least != ir::lowest(type) || greatest != ir::highest(type))
    steps = clamp(steps, least, greatest);
  return make_tensor(ir::is_byte(type) ? ir::quantize(steps, type) : ir::cast(steps, type),
                     strides_like(x));
}

Argument dequantize(const Call& call) {
  const Tensor& x = call.self();
  const Value result =
      ir::dequantize(kind_of(call, ir::Packing::None), x.sizes(), x.read(),
                     blocks_of(call["scales"], x.sizes()), zero_points_of(call, x.sizes()));
  const bool is_narrow = ir::is_byte(x.dtype()) || x.dtype() == DType::BFloat16;
  return make_tensor(is_narrow || x.is_empty() ? result : ir::as_quantized(result)->formula(),
                     strides_like(x));
}

Argument dequantize_packed(const Call& call) {
  const Tensor& packed = call.self();
  const Tensor& scales = call["scales"].tensor();
  require(
      ir::is_byte(packed.dtype()) && packed.rank() == 4 && scales.rank() == 2 && !packed.is_empty(),
      "it is not a packed matrix");
  const bool has_nibbles = packed.dtype() == DType::UInt8;
  const int64_t rows = scales.size(0).fixed();
  const int64_t steps = packed.size(1).fixed();
  const Shape stored{round_up(rows, ir::kPackedRows) / ir::kSliver, steps, ir::kSliver,
                     ir::kBytesInALane};
  require(guard_equal(packed.sizes(), stored), "a packed matrix has shape {}", packed.sizes());
  const Shape shape{rows, steps * ir::kBytesInALane * (has_nibbles ? 2 : 1)};
  return make_tensor(
      ir::dequantize(kind_of(call, has_nibbles ? ir::Packing::Nibbles : ir::Packing::Bytes), shape,
                     ir::reshape(packed.read(), stored), blocks_of(call["scales"], shape),
                     zero_points_of(call, shape)));
}

/// Bytes cannot hold a NaN, so one makes the group run the op's definition, which keeps it.
Argument through_bytes(const Call& call) {
  const Tensor& x = call.self();
  require_float(x.dtype());
  const Value given = x.read(DType::Float32);
  const Value zero_point = blocks_of(call["zero_point"], x.sizes());
  const Value steps = fma(call.flag("is_finite") ? given : check_finite(given),
                          1 / real(blocks_of(call["scales"], x.sizes())), real(zero_point));
  const Value result = ir::dequantize({}, x.sizes(), ir::quantize(steps, DType::UInt8),
                                      blocks_of(call["result_scales"], x.sizes()), zero_point);
  return make_tensor(ir::cast(result, x.dtype()), strides_like(x));
}

/// The float of the given type whose bytes, lowest first, start at a column of `rows`.
Value float_at(Value rows, const Size& column, DType type) {
  const int64_t fraction_bits = type == DType::Float32 ? 23 : 10;
  const int64_t exponents = type == DType::Float32 ? 255 : 31;
  Value word = ir::full(*rows->graph, 0, DType::Int64);
  for (int64_t byte = ir::size_of(type); byte-- > 0;)
    word = word * 256 + ir::cast(ir::slice(rows, 1, column + byte, 1), DType::Int64);
  const Value exponent = apply(ir::Op::Shr, word, fraction_bits) & exponents;
  const int64_t one = int64_t{1} << fraction_bits;
  const Value digits = (word & (one - 1)) + where(exponent > 0, ir::literal_like(word, one), 0);
  const Value power =
      ir::cast(maximum(exponent, 1) - (exponents / 2 + fraction_bits), DType::Float64);
  const Value size = real(ir::cast(digits, DType::Float64) * ir::apply(ir::Op::Exp2, {power}));
  const Value special = where(equal(digits, one), ir::literal_like(size, kInfinity), std::nan(""));
  const Value magnitude = where(equal(exponent, exponents), special, size);
  return where(word > (exponents + 1) * one - 1, -magnitude, magnitude);
}

/// Each row of a quantised table ends in its scale and its offset.
Lowering unpacking_rows(DType factors, bool has_nibbles) {
  return [=](const Call& call) {
    const Tensor& table = call.self();
    const int64_t bytes = ir::size_of(factors);
    require(table.dtype() == DType::UInt8 && table.rank() == 2 && guard(table.size(1) > 2 * bytes),
            "it is not a quantised table");
    const Value rows = table.read();
    const Size width = table.size(1) - 2 * bytes;
    Value values = ir::slice(rows, 1, 0, width);
    if (has_nibbles) {
      const Value halves =
          ir::concat({ir::unsqueeze(values & 15, 2), ir::unsqueeze(values / 16, 2)}, 2);
      values = ir::reshape(halves, {table.size(0), 2 * width});
    }
    return make_tensor(
        fma(real(values), float_at(rows, width, factors), float_at(rows, width + bytes, factors)));
  };
}

Argument integer_product(const Call& call) {
  const Tensor& a = call.self();
  const Tensor& b = call[1].tensor();
  require(ir::is_byte(a.dtype()) && b.dtype() == DType::Int8 && a.rank() == 2 && b.rank() == 2,
          "the operands are not matrices of bytes");
  require(b.size(0).fixed() <= ir::kLongestExactSum, "its sums may overflow");
  return make_tensor(
      ir::matmul(a.read(), ir::reshape(b.read(), ir::as_sizes(ir::fixed(b.sizes())))));
}

}  // namespace

void define_quantization(Table& table) {
  table.begin_heading("Quantisation");
  table.define("braid::quantize", quantize);
  table.define("braid::dequantize", dequantize);
  table.define("braid::dequantize_packed", dequantize_packed);
  table.define("braid::through_bytes", through_bytes);
  table.define("quantized::embedding_bag_byte_unpack", unpacking_rows(DType::Float32, false));
  table.define("quantized::embedding_bag_4bit_unpack", unpacking_rows(DType::Float16, true));
  table.describe("braid::observe_range braid::observe_error").aliasing(Aliasing::OnlyReads);
  table.define("_int_mm", integer_product);
}

}  // namespace braid::ops
