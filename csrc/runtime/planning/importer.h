#pragma once

#include <functional>
#include <unordered_map>

#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// Brings the call's arguments and the graph's constants into a plan. Throws Unsupported for a
/// tensor that the plan cannot take.
class Importer {
 public:
  Importer(const Signature& signature, StandIns& stand_ins, Variables& variables);

  /// The stand-in of each root. If the plan has overlaps, the tensors that share memory share one
  /// storage.
  std::vector<c10::IValue> roots(const Subgraph& subgraph,
                                 std::span<const Subgraph::Weight> unpacked_weights);

  c10::IValue constant(const c10::IValue& value);

 private:
  /// What is known of a leaf before it gets a stand-in.
  struct Leaf {
    std::string name;
    Subgraph::Use use;
    ir::Geometry geometry;
    std::shared_ptr<ops::Storage> storage;
  };

  void describe_next_leaf(const std::string& name, Subgraph::Use use);
  ir::Geometry free_geometry(const at::Tensor& tensor, const std::string& name);
  void place_overlapping_leaves();
  std::shared_ptr<ops::Storage> input_storage(size_t leaf, const ir::Size& length);
  bool needs_gradient(const at::Tensor& tensor) const;

  c10::IValue next_leaf();
  c10::IValue container(StandIns::Original original,
                        const std::function<c10::IValue(const c10::IValue&)>& import_element);
  c10::IValue other(StandIns::Original original);
  c10::IValue tensor(StandIns::Original original, std::shared_ptr<ops::Storage> storage,
                     const ir::Geometry& geometry, std::optional<ir::Scalar> number);

  const Signature& signature_;
  UnfinishedPlan& plan_;
  StandIns& stand_ins_;
  Variables& variables_;
  std::vector<Leaf> leaves_;
  size_t first_weight_leaf_ = 0;
  size_t next_leaf_ = 0;
  std::unordered_map<const c10::TensorImpl*, c10::IValue> unpacked_weights_;
};

}  // namespace braid::runtime
