#pragma once

#include <utility>

#include "ops/entry.h"

namespace braid::ops {

/// One entry for each op that Braid compiles, evaluates on the host, or knows better than its
/// schema.
class Table {
 public:
  /// By qualified name, such as "aten::add".
  using Entries = std::map<std::string, Entry, std::less<>>;

  /// Says more about the schemas just named. Each method applies to those named before it.
  class Definition {
   public:
    Definition(Table& table, std::vector<std::string> schemas)
        : table_(table), schemas_(std::move(schemas)) {}

    /// Also defines `name_.overload`, which stores the result into its first argument.
    Definition& in_place();
    /// The same, for in-place schemas whose names do not follow that rule.
    Definition& in_place(std::string_view schemas);
    /// Also defines `name_.overload`, which gives its first argument the resulting view's geometry.
    Definition& in_place_view();
    Definition& in_place_view(std::string_view schemas);
    Definition& only_if(const Condition& condition);
    Definition& measured_by(const Measure& measure);

    // These state the facts of an Entry.
    Definition& on_host(Host how);
    Definition& autocast(Autocast rule, std::optional<Condition> unless = {});
    Definition& aliasing(Aliasing rule) { return set(&Entry::aliasing, rule); }
    Definition& writes(const UndeclaredWrites& writes) { return set(&Entry::writes, writes); }
    Definition& effect(Effect effect, std::optional<Condition> unless = {});
    Definition& keeps_dtype_and_shape() { return set(&Entry::keeps_dtype_and_shape, true); }
    Definition& computes_sizes() { return set(&Entry::computes_sizes, true); }
    Definition& is_rare() { return set(&Entry::is_rare, true); }

   private:
    template <typename T>
    Definition& set(T Entry::* fact, const T& value) {
      for (const std::string& schema : schemas_) table_.entry_for(schema).*fact = value;
      return *this;
    }
    std::vector<std::string> in_place_names() const;
    Definition& derive(Lowering (*adapt)(Lowering), const std::vector<std::string>& schemas);

    Table& table_;
    std::vector<std::string> schemas_;
  };

  /// Titles the overloads that follow, in the list of supported ops.
  void begin_heading(std::string_view title) { heading_ = title; }

  /// `schemas` are separated by spaces, each `name` or `name.overload`, in `aten::` unless it says
  /// otherwise: "mul.Tensor mul.Scalar multiply.Tensor".
  Definition define(std::string_view schemas, const Lowering& lowering);
  /// Names ops in the same way, to state facts about them without giving a lowering.
  Definition describe(std::string_view names);

  /// `schema` is qualified: "aten::add.Tensor" or "aten::relu".
  const Overload* find(std::string_view schema) const;
  const Entries& entries() const { return entries_; }

 private:
  Entry& entry_for(std::string_view schema);
  void add(std::string_view schema, Overload overload);

  Entries entries_;
  std::string_view heading_;
};

const Table& op_table();

using NamedArguments = std::vector<std::pair<std::string_view, Argument>>;

/// Lowers the op `schema` as a step of another, in the graph and the modes of `outer`.
Argument run(const Call& outer, std::string_view schema, NamedArguments arguments);

}  // namespace braid::ops
