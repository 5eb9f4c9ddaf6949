#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "ops/call.h"

namespace braid::ops {

/// An op's formula. Several results are returned as an Argument::List.
using Lowering = std::function<Argument(const Call&)>;

/// What an argument must be, as a constant of the graph, for the op to join a group.
struct Condition {
  std::string_view argument;
  bool (*holds)(const Argument&);
  std::string_view expected;  ///< completes "train is not constant ...", as "false" does
};

struct Entry {
  std::string_view family;
  Lowering lowering;
  std::vector<Condition> conditions;

  /// Runs the lowering, after the checks that all ops share.
  Argument lower(const Call& call) const;
};

class Table {
 public:
  using Entries = std::map<std::string, Entry, std::less<>>;

  /// Qualifies the entries that `define` just made.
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

   private:
    std::vector<std::string> in_place_names() const;
    Definition& derive(Lowering (*adapt)(Lowering), const std::vector<std::string>& schemas);

    Table& table_;
    std::vector<std::string> schemas_;
  };

  /// Titles the entries that follow, for the list of supported ops.
  void begin_family(std::string_view title) { family_ = title; }

  /// `schemas` are separated by spaces, each `name` or `name.overload`, in `aten::` unless it says
  /// otherwise: "mul.Tensor mul.Scalar multiply.Tensor".
  Definition define(std::string_view schemas, const Lowering& lowering);

  /// `schema` is qualified: "aten::add.Tensor" or "aten::relu".
  const Entry* find(std::string_view schema) const;
  const Entries& entries() const { return entries_; }

 private:
  void add(const std::string& schema, Entry entry);

  Entries entries_;
  std::string_view family_;
};

/// Every op that Braid compiles.
const Table& op_table();

}  // namespace braid::ops
