#pragma once

#include <functional>
#include <unordered_map>

#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// Brings the call's arguments and the graph's constants into a plan. Throws Unsupported for a
/// tensor that the plan cannot take.
class Importer {
 public:
  /// If the plan has overlaps, the tensors that share memory share one storage.
  Importer(const Signature& signature, UnfinishedPlan& plan, StandIns& stand_ins,
           ScalarVariables& variables);

  /// Must be called for each root in order.
  Evaluated next_root(bool feeds_read);

  /// Must be called for each unpacked weight in order, after the roots.
  void next_unpacked_weight(const Subgraph::Weight& weight);

  Evaluated constant(const c10::IValue& value);

 private:
  struct Placement {
    std::shared_ptr<ops::Storage> storage;
    int64_t offset = 0;
  };

  void require_usable(const at::Tensor& tensor) const;
  Evaluated next_leaf(bool feeds_read);
  Evaluated container(StandIns::Original original,
                      const std::function<Evaluated(const c10::IValue&)>& import_element);
  Evaluated other(StandIns::Original original);
  Evaluated tensor(StandIns::Original original, Placement placement,
                   std::optional<ir::Scalar> number);
  std::shared_ptr<ops::Storage> input_storage(size_t leaf, int64_t length);
  void place_overlapping_leaves();

  const std::vector<const c10::IValue*>& leaves_;
  UnfinishedPlan& plan_;
  StandIns& stand_ins_;
  ScalarVariables& variables_;
  size_t next_leaf_ = 0;
  std::unordered_map<size_t, Placement> placements_;
  std::unordered_map<const c10::TensorImpl*, Evaluated> unpacked_weights_;
};

}  // namespace braid::runtime
