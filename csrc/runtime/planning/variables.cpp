#include "runtime/planning/variables.h"

#include <algorithm>

#include "ops/size_tensors.h"
#include "runtime/nodes.h"
#include "runtime/planning/size_arithmetic.h"
#include "support/overloaded.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using ir::DType;
using ir::Size;
namespace aten = c10::aten;

/// An integer past this is a seed or stands for "no limit", and arithmetic on it would overflow.
constexpr int64_t kLargestSymbol = int64_t{1} << 40;

bool is_integer(const IValue& value) { return present(value).isInt(); }

/// Whether the value is an integer that the tensors' extents alone decide.
bool is_size(const IValue& value) {
  const ScalarVariable* variable = variable_in(value);
  return variable != nullptr ? variable->as<Size>() != nullptr : value.isInt();
}

bool fits_a_register(const IValue& value) {
  return value.isInt() || value.isDouble() || value.isBool() || value.isTensor();
}

/// An op that returns a Scalar may give an integer on one call and a float on the next. That of a
/// tensor follows from its dtype.
bool has_fixed_type(const Node* node) {
  return node->schema().returns()[0].type()->kind() != c10::TypeKind::NumberType || is_read(node);
}

/// A float that is made of integers and literals, as a formula in float64; otherwise null.
ir::Value formula_of(const IValue& number, ir::Graph& graph) {
  if (is_integer(number)) return ir::number(graph, size_of(number), DType::Float64);
  if (number.isDouble()) return ir::full(graph, number.toDouble(), DType::Float64);
  const ScalarVariable* variable = variable_in(number);
  const auto* operation = variable ? variable->as<ScalarVariable::Operation>() : nullptr;
  if (operation == nullptr) return {};
  const auto& [node, operands] = *operation;
  if (node->kind() == aten::Float) return formula_of(operands[0], graph);
  if (node->kind() != aten::mul && node->kind() != aten::div) return {};
  const ir::Value a = formula_of(operands[0], graph);
  const ir::Value b = a ? formula_of(operands[1], graph) : a;
  return b ? ir::apply(node->kind() == aten::mul ? ir::Op::Mul : ir::Op::Div, {a, b}) : b;
}

[[noreturn]] void refuse_counter() { unsupported("it depends on which step of a loop it is in"); }

}  // namespace

void ScalarVariable::pin() {
  if (const auto* size = as<Size>()) {
    size->fixed();
  } else {
    owner_.plan().guards.scalars.expect(place(), present_);
  }
}

ir::Value ScalarVariable::load(double limit) {
  if (const auto* counter = as<Counter>()) {
    const double ends =
        std::max(std::abs(counter->first.range().least), std::abs(counter->first.range().most));
    const double steps = counter->step->operands[0]->shape[0].range().most;
    if (ends + steps * static_cast<double>(std::abs(counter->stride)) > limit) refuse_counter();
    return ir::number_like(counter->step, counter->first) + counter->step * counter->stride;
  }
  owner_.plan().guards.scalars.bound(place(), limit);
  return owner_.load(place(), present_.isInt() ? DType::Int64 : DType::Float64);
}

std::optional<Size> ScalarVariable::size() {
  Guards& guards = owner_.plan().guards;
  if (const auto* size = as<Size>()) return guards.symbols->simplified(*size);
  if (symbol_) return guards.symbols->simplified(*symbol_);
  if (present_.isInt() &&
      (present_.toInt() > kLargestSymbol || present_.toInt() < -kLargestSymbol)) {
    pin();
    return present_.toInt();
  }
  const auto* operation = as<Operation>();
  if (const auto size = operation != nullptr ? size_from(*operation) : std::nullopt) return size;
  if (!present_.isInt()) return std::nullopt;
  guards.scalars.add(ScalarProgram::Symbol{place()});
  return symbol_ = guards.symbols->declare(present_.toInt(), name_);
}

std::optional<Size> ScalarVariable::size_from(const Operation& operation) {
  const c10::Symbol kind = operation.node->kind();
  if (present_.isInt() && std::ranges::all_of(operation.operands, is_integer)) {
    return apply_to_sizes(kind, c10::fmap(operation.operands, size_of));
  }
  if (kind != aten::Int && kind != aten::Float && kind != aten::floor && kind != aten::ceil)
    return std::nullopt;
  const ir::Value real = formula_of(operation.operands[0], owner_.plan().graph);
  if (!real) return std::nullopt;
  if (kind == aten::Float) return ops::size_held_by(real);
  const ir::Value whole = kind == aten::Int ? real : kind == aten::floor ? floor(real) : ceil(real);
  return ops::size_held_by(ir::cast(whole, DType::Int64));
}

ScalarProgram::Register ScalarVariable::place() {
  if (place_) return *place_;
  ScalarProgram& program = owner_.plan().guards.scalars;
  const auto place_of = [&](const IValue& operand) {
    ScalarVariable* variable = variable_in(operand);
    return variable != nullptr ? variable->place() : program.add(operand);
  };
  place_ = std::visit(
      Overloaded{[&](const auto& source) { return program.add(source); },
                 [&](const Operation& operation) {
                   return program.add(ScalarProgram::Operation{
                       operation.node->getOperation(), c10::fmap(operation.operands, place_of)});
                 },
                 [](const Counter&) -> ScalarProgram::Register { refuse_counter(); }},
      source_);
  return *place_;
}

ScalarVariable* variable_in(const IValue& value) {
  return value.isCapsule() ? dynamic_cast<ScalarVariable*>(value.toCapsule().get()) : nullptr;
}

const IValue& present(const IValue& value) {
  const ScalarVariable* variable = variable_in(value);
  return variable != nullptr ? variable->present() : value;
}

IValue pinned(const IValue& value) {
  if (ScalarVariable* variable = variable_in(value)) {
    variable->pin();
    return variable->present();
  }
  if (!is_container(value) || !holds_anywhere(value, variable_in)) return value;
  std::vector<IValue> elements = c10::fmap(elements_of(value), pinned);
  return value.isList() ? list_of(value.toList().elementType(), std::move(elements))
                        : tuple_of(value.toTupleRef().type(), std::move(elements));
}

Size size_of(const IValue& integer) {
  ScalarVariable* variable = variable_in(integer);
  return variable != nullptr ? variable->size().value() : integer.toInt();
}

const ScalarVariable::Counter* counter_in(const IValue& value) {
  const ScalarVariable* variable = variable_in(value);
  return variable != nullptr ? variable->as<ScalarVariable::Counter>() : nullptr;
}

void Variables::begin_walk(UnfinishedPlan& plan) {
  plan_ = &plan;
  extents_taken_ = 0;
  visits_.clear();
  loaded_.clear();
}

Size Variables::next_extent(int64_t value, std::string name) {
  ir::Symbols& symbols = *plan_->guards.symbols;
  if (extents_taken_ == extents_.size()) {
    extents_.push_back(symbols.declare(value, std::move(name)));
    plan_->guards.extent_count = extents_.size();
  }
  return symbols.simplified(extents_[extents_taken_++]);
}

IValue Variables::from_leaf(size_t leaf, const IValue& number, std::string name) {
  IValue& variable = leaves_[leaf];
  if (variable.isNone()) variable = make(ScalarProgram::Leaf{leaf}, number, std::move(name));
  return variable;
}

IValue Variables::from_size(const Size& size) {
  return size.is_constant() ? size.offset() : make(size, size.at_hand());
}

IValue Variables::from_counter(const ScalarVariable::Counter& counter) {
  return make(counter, counter.first.at_hand());
}

IValue Variables::from_operation(const Node* node, std::span<const IValue> operands,
                                 IValue result) {
  const int64_t visit = visits_[node]++;
  if (std::ranges::none_of(operands, variable_in)) return result;
  if (std::ranges::any_of(operands, counter_in)) {
    if (std::optional<IValue> counter = count_on(node, operands)) return *std::move(counter);
    refuse_counter();
  }
  if ((result.isInt() || result.isBool()) && std::ranges::all_of(operands, is_size)) {
    std::vector<Size> sizes;
    std::ranges::transform(operands, std::back_inserter(sizes), size_of);
    if (const std::optional<Size> size = apply_to_sizes(node->kind(), sizes))
      return result.isBool() ? result : from_size(*size);
  }
  const auto is_simple = [](const IValue& x) {
    return fits_a_register(present(x)) || x.isNone() || x.isString();
  };
  if (!fits_a_register(result) || !has_fixed_type(node) ||
      !std::ranges::all_of(operands, is_simple)) {
    std::ranges::for_each(operands, pinned);
    return result;
  }
  IValue& variable = operations_[{node, visit}];
  if (variable.isNone()) {
    variable = make(ScalarVariable::Operation{node, {operands.begin(), operands.end()}}, result,
                    name_of(node->output()));
    // Even if nothing reads the result, the op may raise for another call's numbers.
    if (!result.isTensor()) variable_in(variable)->place();
  }
  return variable;
}

/// A sum of counters and sizes, or a multiple of a counter, is a counter too.
std::optional<IValue> Variables::count_on(const Node* node, std::span<const IValue> operands) {
  const c10::Symbol kind = node->kind();
  const bool scales = kind == aten::mul || kind == aten::__derive_index;
  if (!std::ranges::all_of(operands, is_integer) ||
      (scales ? std::ranges::count_if(operands, counter_in) > 1
              : kind != aten::add && kind != aten::sub && kind != aten::neg)) {
    return std::nullopt;
  }
  const auto at_step = [&](int64_t step) {
    std::vector<Size> sizes;
    for (const IValue& operand : operands) {
      const auto* counter = counter_in(operand);
      sizes.push_back(counter ? counter->first + counter->stride * step : size_of(operand));
    }
    return apply_to_sizes(kind, sizes).value();
  };
  const Size first = at_step(0);
  const int64_t stride = (at_step(1) - first).fixed();
  if (stride == 0) return from_size(first);
  return from_counter(
      {first, stride, counter_in(*std::ranges::find_if(operands, counter_in))->step});
}

ir::Value Variables::load(ScalarProgram::Register place, DType type) {
  ir::Value& loaded = loaded_[place];
  if (!loaded) {
    std::vector<Computation::Slot>& slots = plan_->computation.slots;
    loaded = ir::reshape(ir::input(plan_->graph, std::ssize(slots), type, 1), {});
    slots.push_back({Computation::Slot::Kind::Register, place});
  }
  return loaded;
}

IValue Variables::make(ScalarVariable::Source source, IValue present, std::string name) {
  return IValue::make_capsule(c10::make_intrusive<ScalarVariable>(
      *this, std::move(source), std::move(present), std::move(name)));
}

}  // namespace braid::runtime
