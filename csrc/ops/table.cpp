#include "ops/table.h"

#include <algorithm>
#include <sstream>

#include <fmt/ranges.h>

#include "ops/formulas.h"
#include "ops/promotion.h"

namespace braid::ops {
namespace {

std::vector<std::string> qualified_schemas(std::string_view schemas) {
  std::vector<std::string> result;
  std::istringstream words{std::string(schemas)};
  for (std::string word; words >> word;)
    result.push_back(word.find("::") == std::string::npos ? "aten::" + word : word);
  return result;
}

std::string in_place_name(std::string schema) {
  return schema.insert(std::min(schema.find('.'), schema.size()), "_");
}

Lowering storing_result(Lowering lowering) {
  return [lowering = std::move(lowering)](const Call& call) -> Argument {
    const Tensor& self = call.self();
    const Tensor result = lowering(call).tensor();
    if (result.is_same(self)) return self;
    require(result.sizes() == self.sizes(), "a result of shape {} does not fit in place into {}",
            result.sizes(), self.sizes());
    require(can_cast(result.dtype(), self.dtype()), "a {} result cannot be stored in place as {}",
            ir::name_of(result.dtype()), ir::name_of(self.dtype()));
    for (const Tensor& source : tensors_in(call.arguments))
      require_no_partial_overlap(self, source);
    self.write(result.read());
    return self;
  };
}

Lowering adopting_geometry(Lowering lowering) {
  return [lowering = std::move(lowering)](const Call& call) -> Argument {
    call.self().set_geometry(lowering(call).tensor().geometry());
    return call.self();
  };
}

void require_plain_cpu_options(const Call& call) {
  constexpr int64_t kStrided = 0;
  for (const Argument& argument : call.arguments)
    require(!argument.is_device() || argument.device().is_cpu, "the device is not the CPU");
  require(call["layout"].integer_or(kStrided) == kStrided, "the layout is not strided");
  for (const std::string_view flag : {"pin_memory", "requires_grad"})
    require(call[flag].is_none() || !call[flag].boolean(), "{} is set", flag);
}

/// Rounds each float32 tensor that the op computes to float16.
Argument lower_and_round(const Lowering& lowering, const Call& call) {
  std::vector<std::pair<const Storage*, Value>> before;
  for (const Tensor& x : tensors_in(call.arguments))
    before.emplace_back(x.storage().get(), x.storage()->contents());

  Argument result = lowering(call);
  for (const Tensor& x : tensors_in(std::span(&result, 1))) {
    const std::pair<const Storage*, Value> after(x.storage().get(), x.storage()->contents());
    if (x.dtype() != DType::Float32 || std::ranges::count(before, after) > 0) continue;
    const Value value = x.read();
    const double limit = greatest_finite(DType::Float16);
    const bool saturates = call.modes.rounding == Rounding::SaturatedFloat16;
    x.write(ir::cast(saturates ? clamp(value, -limit, limit) : value, DType::Float16));
  }
  return result;
}

}  // namespace

Argument Entry::lower(const Call& call) const {
  require_plain_cpu_options(call);
  for (const Condition& condition : conditions)
    require(condition.holds(call[condition.argument]), "{} is not {}", condition.argument,
            condition.expected);
  return call.modes.rounding == Rounding::None ? lowering(call) : lower_and_round(lowering, call);
}

Table::Definition Table::define(std::string_view schemas, const Lowering& lowering) {
  std::vector<std::string> names = qualified_schemas(schemas);
  for (const std::string& name : names) add(name, {family_, lowering});
  return {*this, std::move(names)};
}

void Table::add(const std::string& schema, Entry entry) {
  invariant(entries_.emplace(schema, std::move(entry)).second, schema + " is defined only once");
}

const Entry* Table::find(std::string_view schema) const {
  const auto found = entries_.find(schema);
  return found == entries_.end() ? nullptr : &found->second;
}

Table::Definition& Table::Definition::in_place() {
  return derive(storing_result, in_place_names());
}

Table::Definition& Table::Definition::in_place(std::string_view schemas) {
  return derive(storing_result, qualified_schemas(schemas));
}

Table::Definition& Table::Definition::in_place_view() {
  return derive(adopting_geometry, in_place_names());
}

Table::Definition& Table::Definition::in_place_view(std::string_view schemas) {
  return derive(adopting_geometry, qualified_schemas(schemas));
}

Table::Definition& Table::Definition::only_if(const Condition& condition) {
  for (const std::string& schema : schemas_)
    table_.entries_.at(schema).conditions.push_back(condition);
  return *this;
}

std::vector<std::string> Table::Definition::in_place_names() const {
  std::vector<std::string> names;
  std::ranges::transform(schemas_, std::back_inserter(names), in_place_name);
  return names;
}

Table::Definition& Table::Definition::derive(Lowering (*adapt)(Lowering),
                                             const std::vector<std::string>& schemas) {
  Entry entry = table_.entries_.at(schemas_.front());
  entry.lowering = adapt(std::move(entry.lowering));
  for (const std::string& schema : schemas) table_.add(schema, entry);
  schemas_.insert(schemas_.end(), schemas.begin(), schemas.end());
  return *this;
}

}  // namespace braid::ops
