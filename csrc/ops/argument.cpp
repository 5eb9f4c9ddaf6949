#include "ops/argument.h"

#include <cmath>

#include "ops/call.h"
#include "ops/promotion.h"
#include "ops/size_tensors.h"

namespace braid::ops {
namespace {

double to_real(ir::Scalar number) {
  return std::visit([](auto x) { return static_cast<double>(x); }, number);
}

/// The range check of eager's Scalar::to, which lets small negative integers wrap into uint8.
bool fits(ir::Scalar number, DType type) {
  const double real = to_real(number);
  const bool is_real = std::holds_alternative<double>(number);
  if (ir::is_float(type)) return !std::isfinite(real) || std::abs(real) <= greatest_finite(type);
  if (type == DType::Bool) return true;
  if (type == DType::Int64) return !is_real || std::abs(real) < 0x1p63;
  const double greatest = to_real(ir::highest(type));
  const double least = type == DType::UInt8 && !is_real ? -greatest : to_real(ir::lowest(type));
  return real >= least && real <= greatest;
}

/// Whether the size is in the type's range, now and in every call that the plan serves.
bool stays_within(const Size& size, DType type) {
  const auto [least, most] = size.range();
  if (fits(least, type) && fits(most, type)) return true;
  const bool is_float = ir::is_float(type);
  const double top = is_float ? greatest_finite(type) : to_real(ir::highest(type));
  const double bottom = is_float ? -top : to_real(ir::lowest(type));
  return guard(size >= static_cast<int64_t>(bottom)) && guard(size <= static_cast<int64_t>(top));
}

Value checked_literal(ir::Graph& graph, ir::Scalar number, DType type) {
  require(fits(number, type), "{} overflows {}", to_real(number), ir::name_of(type));
  return ir::full(graph, ir::convert(number, type), type);
}

Value checked_size(ir::Graph& graph, const Size& size, DType type) {
  return stays_within(size, type) ? ir::number(graph, size, type)
                                  : checked_literal(graph, size.fixed(), type);
}

/// A 0-dim tensor that stands for a number.
Value checked_item(const Tensor& x, DType type) {
  require(x.rank() == 0, "expected a 0-dim tensor, not rank {}", x.rank());
  const Value item = x.read();
  if (const auto number = ir::as_literal(item)) return checked_literal(*item->graph, *number, type);
  const bool is_safe =
      x.dtype() == type || (promote_types(x.dtype(), type) == type &&
                            (type != DType::Float16 || ir::size_of(x.dtype()) <= 2));
  if (is_safe) return ir::cast(item, type);
  const std::optional<Size> size = ir::is_float(x.dtype()) ? std::nullopt : size_held_by(item);
  require(size.has_value(), "a {} tensor may overflow {}", ir::name_of(x.dtype()),
          ir::name_of(type));
  return checked_size(*item->graph, *size, type);
}

}  // namespace

Argument::Argument(Tensor tensor) {
  if (tensor) content_ = std::move(tensor);
}

Argument::Argument(const Size& size) : content_(size) {
  if (const auto constant = size.constant()) content_ = *constant;
}

template <typename T>
const T& Argument::get(std::string_view expected) const {
  require(holds<T>(), "an argument is not {}", expected);
  return std::get<T>(content_);
}

bool Argument::is_always(double number) const {
  return is_number() && !is_variable() && to_real(present_number()) == number;
}

const Tensor& Argument::tensor() const { return get<Tensor>("a tensor"); }
const Argument::List& Argument::list() const { return get<List>("a list"); }
const std::string& Argument::string() const { return get<std::string>("a string"); }
Device Argument::device() const { return get<Device>("a device"); }

std::vector<Tensor> Argument::tensors() const {
  std::vector<Tensor> result;
  for (const Argument& element : list()) result.push_back(element.optional_tensor());
  return result;
}

ir::Scalar Argument::present_number() const {
  if (is_bool()) return int64_t{std::get<bool>(content_)};
  if (holds<int64_t>()) return std::get<int64_t>(content_);
  return get<double>("a number");
}

std::optional<Size> Argument::size_if_whole() const {
  if (holds<Size>()) return std::get<Size>(content_);
  if (variable_ && !is_bool()) return variable_->size();
  if (!is_real()) return integer();
  const double number = real();
  if (number != std::trunc(number) || !fits(number, DType::Int64)) return std::nullopt;
  return static_cast<int64_t>(number);
}

Size Argument::size() const {
  require(!is_real(), "an argument is not an integer");
  const std::optional<Size> size = size_if_whole();
  return size ? *size : integer();
}

Shape Argument::sizes() const {
  if (is_none()) return {};
  if (!is_list()) return {size()};
  Shape result;
  for (const Argument& element : list()) result.push_back(element.size());
  return result;
}

ir::Scalar Argument::scalar() const {
  if (holds<Size>()) return std::get<Size>(content_).fixed();
  if (variable_) variable_->pin();
  return present_number();
}

bool Argument::boolean() const { return real() != 0; }
double Argument::real() const { return to_real(scalar()); }

int64_t Argument::integer() const {
  require(!is_real(), "an argument is not an integer");
  return std::get<int64_t>(scalar());
}

std::vector<int64_t> Argument::integers() const {
  if (is_none()) return {};
  if (!is_list()) return {integer()};
  std::vector<int64_t> result;
  for (const Argument& element : list()) result.push_back(element.integer());
  return result;
}

std::vector<double> Argument::reals() const {
  if (is_none()) return {};
  std::vector<double> result;
  for (const Argument& element : list()) result.push_back(element.real());
  return result;
}

DType Argument::dtype() const {
  const auto type = dtype_from_code(integer());
  if (!type) unsupported("dtype number {} is not compiled", integer());
  return *type;
}

MemoryFormat Argument::memory_format_or(MemoryFormat otherwise) const {
  if (is_none()) return otherwise;
  const int64_t code = integer();
  require(code >= 0 && code <= 3, "{} is not a memory format", code);
  return static_cast<MemoryFormat>(code);
}

Value Argument::value(ir::Graph& graph, DType type) const {
  if (is_tensor()) return checked_item(tensor(), type);
  if (holds<Size>()) return checked_size(graph, size(), type);
  const bool is_checked_each_call = ir::is_float(type) || (type == DType::Int64 && is_integer());
  if (variable_ && !is_bool() && is_checked_each_call && fits(present_number(), type))
    return ir::cast(variable_->load(greatest_finite(type)), type);
  if (variable_ && is_integer()) return checked_size(graph, size(), type);
  return checked_literal(graph, scalar(), type);
}

Tensor Argument::operand(ir::Graph& graph) const {
  if (is_tensor()) return tensor();
  const DType type = is_bool() ? DType::Bool : is_integer() ? DType::Int64 : DType::Float64;
  Tensor number = make_tensor(value(graph, type));
  number.mark_as_wrapped_number();
  return number;
}

std::vector<Tensor> tensors_in(std::span<const Argument> arguments) {
  std::vector<Tensor> found;
  for (const Argument& argument : arguments) {
    if (argument.is_tensor()) found.push_back(argument.tensor());
    if (argument.is_list())
      std::ranges::move(tensors_in(argument.list()), std::back_inserter(found));
  }
  return found;
}

}  // namespace braid::ops
