#include "ops/table.h"

#include <algorithm>
#include <sstream>

#include <fmt/ranges.h>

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

std::string_view op_name(std::string_view schema) { return schema.substr(0, schema.find('.')); }

std::string overload_name(std::string_view schema) {
  return std::string(schema.substr(std::min(op_name(schema).size() + 1, schema.size())));
}

std::string in_place_name(std::string schema) { return schema.insert(op_name(schema).size(), "_"); }

Lowering storing_result(Lowering lowering) {
  return [lowering = std::move(lowering)](const Call& call) -> Argument {
    const Tensor& self = call.self();
    const Tensor result = lowering(call).tensor();
    if (result.is_same(self)) return self;
    require(guard_equal(result.sizes(), self.sizes()),
            "a result of shape {} does not fit in place into {}", result.sizes(), self.sizes());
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

}  // namespace

Table::Definition Table::define(std::string_view schemas, const Lowering& lowering) {
  std::vector<std::string> names = qualified_schemas(schemas);
  for (const std::string& name : names) add(name, {.lowering = lowering, .heading = heading_});
  return {*this, std::move(names)};
}

Table::Definition Table::describe(std::string_view names) {
  return {*this, qualified_schemas(names)};
}

Entry& Table::entry_for(std::string_view schema) { return entries_[std::string(op_name(schema))]; }

void Table::add(std::string_view schema, Overload overload) {
  const bool is_new =
      entry_for(schema).overloads.emplace(overload_name(schema), std::move(overload)).second;
  if (!is_new) broken_invariant(fmt::format("{} is defined only once", schema));
}

const Overload* Table::find(std::string_view schema) const {
  const auto found = entries_.find(op_name(schema));
  return found == entries_.end() ? nullptr : found->second.find(overload_name(schema));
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
    table_.entry_for(schema).overloads.at(overload_name(schema)).conditions.push_back(condition);
  return *this;
}

Table::Definition& Table::Definition::measured_by(const Measure& measure) {
  for (const std::string& schema : schemas_)
    table_.entry_for(schema).overloads.at(overload_name(schema)).measure = measure;
  return *this;
}

Table::Definition& Table::Definition::on_host(Host how) {
  for (const std::string& schema : schemas_) table_.entry_for(schema).host.push_back(how);
  return *this;
}

Table::Definition& Table::Definition::autocast(Autocast rule, std::optional<Condition> unless) {
  return set(&Entry::autocast, rule).set(&Entry::autocast_unless, unless);
}

Table::Definition& Table::Definition::effect(Effect effect, std::optional<Condition> unless) {
  return set(&Entry::effect, effect).set(&Entry::effect_unless, unless);
}

std::vector<std::string> Table::Definition::in_place_names() const {
  std::vector<std::string> names;
  std::ranges::transform(schemas_, std::back_inserter(names), in_place_name);
  return names;
}

Table::Definition& Table::Definition::derive(Lowering (*adapt)(Lowering),
                                             const std::vector<std::string>& schemas) {
  Overload overload = *table_.find(schemas_.front());
  overload.lowering = adapt(std::move(overload.lowering));
  for (const std::string& schema : schemas) table_.add(schema, overload);
  schemas_.insert(schemas_.end(), schemas.begin(), schemas.end());
  return *this;
}

Argument run(const Call& outer, std::string_view schema, NamedArguments arguments) {
  const Overload* overload = op_table().find(schema);
  require(overload != nullptr, "{} has no lowering", schema);
  Call call{outer.graph, outer.modes};
  for (auto& [name, argument] : arguments) {
    call.names.push_back(name);
    call.arguments.push_back(std::move(argument));
  }
  return overload->lower(call);
}

}  // namespace braid::ops
