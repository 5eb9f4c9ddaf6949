#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "fuser/graphs.h"

namespace braid::fuser {

/// Something that nodes read and write: the tensors of one alias class, its lists, dicts and
/// objects, or the sequence of visible effects.
using Resource = size_t;

struct Access {
  Resource resource;
  bool writes;
};

/// Sorts a graph's values into classes that may share memory, from the ops' schemas, in linear
/// time. (Torch's AliasDb is quadratic, and believes schemas that are wrong.) Whatever comes from
/// outside the graph, inputs and attributes alike, may share memory with anything else that does.
class Aliases {
 public:
  explicit Aliases(Graph& graph);

  /// Whether the graph writes to the value through a name that derives from it.
  bool is_written(const Value* value) const;

  /// Also counts writes to anything from outside, if the value meets the outside.
  bool may_change(const Value* value) const;

  /// Whether the value is a list or dict that may gain, lose or swap elements.
  bool is_edited(const Value* value) const;

  /// Whether the value may be seen after the call: returned, stored, or given to unknown code.
  bool escapes(const Value* value) const;

  bool is_external(const Value* value) const;

  /// Whether a prim::GetAttr gives the same object wherever in the graph it runs.
  bool is_fixed_attribute(const Node* node) const;

  /// What a node does, not counting its blocks, to the resources that any node writes.
  std::vector<Access> accesses(Node* node) const;

 private:
  enum Trait : uint8_t { kTensorWritten = 1, kContainerEdited = 2, kExternal = 4, kEscapes = 8 };
  struct Write {
    const Value* value;
    Trait trait;
  };

  void analyse(Node* node);
  void analyse_control_flow(Node* node);
  void analyse_schema(Node* node, const c10::FunctionSchema& schema);
  void share_storage(const Value* constant);
  void merge(const Value* a, const Value* b);
  void merge_all(Node* node);
  void mark(const Value* value, uint8_t traits);
  void write(const Node* node, const Value* value, Trait trait);
  size_t class_of(const Value* value) const;
  uint8_t traits_of(const Value* value) const;
  uint8_t changes_to(const Value* value) const;
  Resource resource(const Value* value, Trait trait) const;
  void add_reads(const Value* value, std::vector<Access>& accesses) const;

  mutable std::vector<size_t> parents_;  ///< a union-find forest over Value::unique()
  std::vector<uint8_t> traits_;          ///< valid at the roots
  uint8_t external_changes_ = 0;
  bool calls_unknown_code_ = false;
  std::unordered_map<const Node*, std::vector<Write>> writes_;
  std::unordered_set<const Value*> bundles_;
  std::unordered_set<std::string> assigned_attributes_;
  std::unordered_map<const void*, const Value*> constant_storages_;
};

}  // namespace braid::fuser
