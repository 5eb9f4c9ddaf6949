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
  Importer(const Signature& signature, Plan& plan, ir::Graph& graph, StandIns& stand_ins,
           Variables& variables);

  /// Must be called for each root in order.
  Evaluated next_root(bool feeds_read);

  Evaluated constant(const c10::IValue& value);

 private:
  struct Placement {
    std::shared_ptr<ops::Storage> storage;
    int64_t offset = 0;
  };

  Evaluated next_leaf(bool feeds_read);
  Evaluated container(StandIns::Original original,
                      const std::function<Evaluated(const c10::IValue&)>& import_element);
  Evaluated other(StandIns::Original original);
  Evaluated tensor(StandIns::Original original, Placement placement,
                   std::optional<ir::Scalar> number);
  std::shared_ptr<ops::Storage> input_storage(size_t leaf, int64_t length);
  void place_overlapping_leaves();

  const std::vector<const c10::IValue*>& leaves_;
  Plan& plan_;
  ir::Graph& graph_;
  StandIns& stand_ins_;
  Variables& variables_;
  size_t next_leaf_ = 0;
  std::unordered_map<size_t, Placement> placements_;
};

}  // namespace braid::runtime
