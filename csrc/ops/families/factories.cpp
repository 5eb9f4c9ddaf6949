#include <algorithm>
#include <cmath>

#include "ops/families.h"
#include "ops/fraction.h"
#include "ops/promotion.h"

namespace braid::ops {
namespace {

/// The dtype of a tensor made from this number alone.
DType natural_type(const Call& call, const Argument& number) {
  if (number.is_bool()) return DType::Bool;
  return number.is_integer() ? DType::Int64 : call.modes.default_dtype;
}

Tensor filled(const Call& call, const Shape& shape, const Strides& strides, const Argument& fill,
              DType type) {
  return make_tensor(ir::expand(fill.value(call.graph, type), checked_shape(shape)), strides);
}

/// `fill` stands in for the argument "fill_value" where there is none. `empty` fills with zeros.
Lowering of_size(int64_t fill) {
  return [fill](const Call& call) -> Argument {
    const bool has_value = call.has("fill_value");
    const Argument value = has_value ? call["fill_value"] : Argument(fill);
    const DType usual = call.has("self") ? call.self().dtype()
                        : has_value      ? natural_type(call, value)
                                         : call.modes.default_dtype;
    const DType type = call["dtype"].dtype_or(usual);
    const Argument& format = call.optional("memory_format");
    if (!call.has("size"))
      return filled(call, call.self().sizes(),
                    strides_like(call.self(), format.memory_format_or(MemoryFormat::Preserve)),
                    value, type);
    const Shape shape = call["size"].sizes();
    return filled(call, shape,
                  strides_for(shape, format.memory_format_or(MemoryFormat::Contiguous)), value,
                  type);
  };
}

/// `number * scale`, if that is whole in every call, and exact in float64 with room for a
/// difference.
std::optional<Size> in_whole_units(const Argument& number, int64_t scale) {
  constexpr int64_t kExact = int64_t{1} << 52;
  if (const std::optional<Size> whole = number.size_if_whole()) {
    const bool is_exact = guard(*whole > -kExact / scale) && guard(*whole < kExact / scale);
    return is_exact ? std::optional(*whole * scale) : std::nullopt;
  }
  const std::optional<Fraction> fraction = as_fraction(number.real());
  if (!fraction || scale % fraction->denominator != 0) return std::nullopt;
  return fraction->numerator * (scale / fraction->denominator);
}

Size count_steps(const Argument& start, const Argument& end, const Argument& step, bool is_real) {
  // Bounds such as 0.5 are whole in these units, so a size beside them stays free.
  constexpr int64_t kUnitsInOne = 1024;
  const int64_t scale = is_real ? kUnitsInOne : 1;
  const std::optional<Size> first = in_whole_units(start, scale);
  const std::optional<Size> last = in_whole_units(end, scale);
  const std::optional<Size> stride = in_whole_units(step, scale);
  if (first && last && stride) {
    const int64_t sign = guard(*stride < 0) ? -1 : 1;
    const Size distance = (*last - *first) * sign;
    require(guard(*stride != 0) && guard(distance >= 0), "the step does not lead to the end");
    return ceil_div(distance, *stride * sign);
  }
  require(is_real, "the range is too wide");
  const double steps = (end.real() - start.real()) / step.real();
  require(std::isfinite(step.real()) && steps >= 0 && steps < 0x1p52,
          "the step does not lead to the end");
  return static_cast<int64_t>(std::ceil(steps));
}

Argument arange(const Call& call) {
  const Argument start = call.has("start") ? call["start"] : Argument(int64_t{0});
  const Argument step = call.has("step") ? call["step"] : Argument(int64_t{1});
  const Argument& end = call["end"];
  const bool is_real = start.is_real() || end.is_real() || step.is_real();
  const DType type = call["dtype"].dtype_or(is_real ? call.modes.default_dtype : DType::Int64);
  require(type != DType::Bool && (ir::is_float(type) || !is_real), "the bounds do not suit {}",
          ir::name_of(type));
  const Shape shape = checked_shape({count_steps(start, end, step, is_real)});
  const Value index =
      ir::cast(ir::iota(call.graph, shape), is_real ? DType::Float64 : DType::Int64);
  return make_tensor(ir::cast(index * step.like(index) + start.like(index), type));
}

Argument linspace(const Call& call) {
  const DType type = call["dtype"].dtype_or(call.modes.default_dtype);
  require_float(type);
  const Size steps = call["steps"].size().settled();
  const auto bound = [&](std::string_view name) {
    return ir::cast(call[name].value(call.graph, type), ir::compute_type(type));
  };
  const Value start = bound("start");
  const Value end = bound("end");
  const Value index = ir::iota(call.graph, checked_shape({steps}));
  if (guard(steps <= 1)) return make_tensor(ir::cast(ir::expand(start, {steps}), type));

  // Each half counts from its own end, so that both ends are exact.
  const Value step = (end - start) / (steps - 1);
  const Value is_early = index < steps / 2;
  const Value distance = ir::cast(where(is_early, index, index - (steps - 1)), start->dtype);
  return make_tensor(ir::cast(fma(distance, step, where(is_early, start, end)), type));
}

Argument eye(const Call& call) {
  const Size rows = call["n"].size();
  const Shape shape = checked_shape({rows, call.optional("m").size_or(rows)});
  const Value is_diagonal =
      equal(ir::coordinate(call.graph, shape, 0), ir::coordinate(call.graph, shape, 1));
  return make_tensor(ir::cast(is_diagonal, call["dtype"].dtype_or(call.modes.default_dtype)));
}

/// A number, or nested lists of them.
Value from_data(ir::Graph& graph, const Argument& data, DType type) {
  if (!data.is_list()) return data.value(graph, type);
  std::vector<Value> rows;
  for (const Argument& element : data.list()) {
    rows.push_back(ir::unsqueeze(from_data(graph, element, type), 0));
    require(same(rows.back()->shape, rows.front()->shape), "the rows differ in length");
  }
  return ir::concat(std::move(rows), 0);
}

const Argument& first_number(const Argument& data) {
  if (!data.is_list()) return data;
  require(!data.list().empty(), "an empty list has no dtype");
  for (const Argument& element : data.list()) first_number(element);
  return first_number(data.list().front());
}

Argument tensor_from_data(const Call& call) {
  const Argument& first = first_number(call[0]);
  require(first.is_number(), "the data are not numbers");
  const DType own = first.operand(call.graph).dtype();
  // Unlike Python, TorchScript rounds floats to the default dtype on the way to a wider one.
  const Value natural = ir::cast(from_data(call.graph, call[0], own), natural_type(call, first));
  return make_tensor(ir::cast(natural, call["dtype"].dtype_or(natural->dtype)));
}

}  // namespace

void define_factories(Table& table) {
  table.begin_heading("Factories");
  table.define("zeros zeros_like new_zeros empty.memory_format empty_like new_empty", of_size(0));
  table.define("ones ones_like new_ones full full_like new_full", of_size(1));
  table.define("scalar_tensor", [](const Call& call) {
    return filled(call, {}, {}, call[0], call["dtype"].dtype_or(call.modes.default_dtype));
  });
  table.define("arange arange.start arange.start_step", arange);
  table.define("linspace", linspace);
  table.define("eye eye.m", eye);
  table.define("tensor tensor.int tensor.float tensor.bool", tensor_from_data);
  table.define("as_tensor.list as_tensor.int as_tensor.float as_tensor.bool", tensor_from_data);
  table.define("_shape_as_tensor", [](const Call& call) {
    const Shape& sizes = call.self().sizes();
    if (sizes.empty()) return make_tensor(ir::full(call.graph, int64_t{0}, DType::Int64, {0}));
    return make_tensor(
        from_data(call.graph, Argument::List(sizes.begin(), sizes.end()), DType::Int64));
  });
  // Traced size arithmetic starts here, and `size_held_by` reads its results.
  table.define("prim::NumToTensor.Scalar prim::NumToTensor.bool", [](const Call& call) {
    if (call[0].is_integer()) return make_tensor(ir::number(call.graph, call[0].size()));
    const DType type = call[0].is_real() ? DType::Float64 : DType::Bool;
    return make_tensor(ir::full(call.graph, call[0].scalar(), type));
  });
}

}  // namespace braid::ops
