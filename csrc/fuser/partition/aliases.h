#pragma once

#include <array>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "fuser/graphs.h"

namespace braid::fuser {

/// Something that nodes read and write: the tensors of one alias class, its lists, dicts and
/// objects, or the sequence of visible effects.
using Resource = size_t;

constexpr Resource kEffects = 0;

struct Access {
  Resource resource;
  bool writes;
};

/// Whether the node's one result is a tensor that shares memory with nothing before it.
bool gives_new_tensor(const Node* node);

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

  /// Whether the node, not counting its blocks, may change what is there before and after the call:
  /// an input, an attribute or a constant.
  bool changes_state(const Node* node) const;

  /// Whether a prim::GetAttr gives the same object wherever in the graph it runs.
  bool is_fixed_attribute(const Node* node) const;

  /// What a node does, not counting its blocks, to the resources that any node writes.
  std::vector<Access> accesses(Node* node) const;

  /// The same, with its blocks.
  std::vector<Access> all_accesses(Node* node) const;

  /// What reading a value reads.
  std::vector<Access> reads(const Value* value) const;

 private:
  /// A value has a class for the tensors that it holds, and another for its lists, dicts and
  /// objects.
  enum Part : uint8_t { kTensors, kContainers };
  enum Trait : uint8_t { kWritten = 1, kExternal = 2, kEscapes = 4, kConstant = 8 };
  struct Write {
    const Value* value;
    Part part;
  };

  static bool has(const Value* value, Part part);

  void analyse(Node* node);
  void analyse_control_flow(Node* node);
  void analyse_schema(Node* node, const c10::FunctionSchema& schema);
  void share_storage(const Value* constant);
  void merge(const Value* a, const Value* b);
  void merge_all(Node* node);
  void mark(const Value* value, uint8_t traits);
  void write(const Node* node, const Value* value, Part part);
  size_t class_of(const Value* value, Part part) const;
  bool has_trait(const Value* value, Part part, Trait trait) const;
  bool may_change(const Value* value, Part part) const;
  Resource resource(const Value* value, Part part) const;
  void add_reads(const Value* value, std::vector<Access>& accesses) const;

  mutable std::vector<size_t> parents_;  ///< a union-find forest over the parts of all values
  std::vector<uint8_t> traits_;          ///< valid at the roots
  std::array<bool, 2> external_written_{};
  bool calls_unknown_code_ = false;
  NodeMap<std::vector<Write>> writes_;
  std::unordered_set<const Value*> bundles_;
  std::unordered_set<std::string> assigned_attributes_;
  std::unordered_map<const void*, const Value*> constant_storages_;
};

}  // namespace braid::fuser
