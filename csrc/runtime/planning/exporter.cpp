#include "runtime/planning/exporter.h"

#include <algorithm>
#include <unordered_set>

#include "ir/uses.h"
#include "ops/call.h"
#include "runtime/planning/describe_history.h"
#include "runtime/planning/sequences.h"

namespace braid::runtime {
namespace {

bool may_fault(ir::Value value) {
  if (value->is(ir::Op::CheckIndex) || value->is(ir::Op::CheckFinite)) return true;
  if (ir::is_float(value->dtype) || !(value->is(ir::Op::Div) || value->is(ir::Op::Rem)))
    return false;
  const std::optional<ir::Scalar> divisor = ir::as_literal(value->operands[1]);
  return !divisor || *divisor == ir::Scalar(int64_t{0});
}

class Exporter {
 public:
  Exporter(StandIns& stand_ins, UnfinishedPlan& plan)
      : stand_ins_(stand_ins), computation_(plan.computation), graph_(plan.graph) {}

  /// Comes before all else, because a view takes its history from its base as that is then.
  void add_history(PlannedHistory planned, const std::vector<ops::Tensor>& boundary) {
    bases_ = std::move(planned.bases);
    const auto item_of = [&](const ops::Tensor& x) { return item_for(stand_ins_.stand_in_for(x)); };
    const auto item_at = [&](int64_t port) { return item_of(boundary[port]); };
    for (const ops::Tensor& variable : planned.variables) add(Results::Variable{item_of(variable)});
    for (size_t index = 0; const History::Node& node : planned.history.nodes) {
      add(Results::Derivation{index++, c10::fmap(node.results, item_at),
                              c10::fmap(node.sources, item_at),
                              c10::fmap(std::exchange(planned.saved, {}), item_of)});
    }
    if (!planned.history.nodes.empty())
      computation_.history = std::make_shared<History>(std::move(planned.history));
  }

  size_t item_for(const c10::IValue& value) {
    if (ScalarVariable* variable = variable_in(value))
      return add(Results::Number{variable->place()});
    if (!value.isTensor() && !is_container(value) && !value.isCapsule())
      return add(Results::Constant{value});
    const void* identity = value.internalToPointer();
    if (const auto known = items_.find(identity); known != items_.end()) return known->second;
    const size_t item =
        value.isTensor() ? tensor_item(stand_ins_.tensor_behind(value)) : object_item(value);
    return items_[identity] = item;
  }

  /// A new container with the elements that the stand-in has now.
  size_t contents_item(const c10::IValue& container) {
    std::vector<size_t> elements;
    if (container.isList()) spell_out(container, stand_ins_);
    for (const c10::IValue& element : elements_of(container)) elements.push_back(item_for(element));
    if (container.isList())
      return add(Results::List{std::move(elements), container.toList().elementType()});
    const c10::TupleTypePtr type = container.toTupleRef().type();
    return add(Results::Tuple{std::move(elements), type->schema() ? type : nullptr});
  }

 private:
  struct Buffer {
    size_t index;
    size_t first_item;
  };

  size_t add(Results::Item item) {
    computation_.results.items.push_back(std::move(item));
    return computation_.results.items.size() - 1;
  }

  size_t original_item(const StandIns::Original& original) {
    return original.leaf ? add(Results::Leaf{*original.leaf})
                         : add(Results::Constant{original.value});
  }

  size_t object_item(const c10::IValue& value) {
    const StandIns::ImportedObject* import = stand_ins_.import_behind(value);
    // A constant list is copied, so that no caller can change the graph.
    if (import == nullptr || (!import->original.leaf && is_container(value)))
      return contents_item(value);
    return original_item(import->original);
  }

  size_t tensor_item(const ops::Tensor& tensor) {
    if (const auto base = bases_.find(tensor.identity()); base != bases_.end()) {
      return view_item(tensor, item_for(stand_ins_.stand_in_for(base->second)),
                       base->second.geometry().offset, /*is_detached=*/false);
    }
    if (tensor.source() < 0) return new_tensor_item(tensor);
    const StandIns::ImportedTensor& source = stand_ins_.imported_tensors()[tensor.source()];
    const size_t base = original_item(source.original);
    if (tensor.is_same(source.tensor)) return base;
    return view_item(tensor, base, source.geometry.offset,
                     tensor.is_detached() || tensor.is_variable());
  }

  size_t view_item(const ops::Tensor& tensor, size_t base, const ir::Size& base_offset,
                   bool is_detached) {
    ir::Geometry geometry = tensor.geometry();
    geometry.offset -= base_offset;
    return add(Results::View{base, computation_.results.add_window(geometry), is_detached});
  }

  size_t new_tensor_item(const ops::Tensor& tensor) {
    const Buffer next{computation_.buffer_bytes.size(), computation_.results.items.size()};
    const auto [place, is_new] = buffers_.try_emplace(tensor.storage().get(), next);
    if (is_new) {
      const ir::Value contents = tensor.storage()->contents();
      computation_.buffer_bytes.push_back(contents->numel() * ir::size_of(contents->dtype));
      if (!ir::guard_empty(contents->shape)) graph_.add_output(contents);
    }
    return add(Results::NewTensor{place->second.index,
                                  computation_.results.add_window(tensor.geometry()),
                                  c10::scalarTypeToTypeMeta(scalar_type_of(tensor.dtype())),
                                  is_new ? std::nullopt : std::optional(place->second.first_item)});
  }

  StandIns& stand_ins_;
  Computation& computation_;
  ir::Graph& graph_;
  std::unordered_map<const void*, size_t> items_;
  std::unordered_map<const ops::Storage*, Buffer> buffers_;
  std::unordered_map<const void*, ops::Tensor> bases_;
};

}  // namespace

void export_gradients(std::span<const c10::IValue> gradients, StandIns& stand_ins,
                      UnfinishedPlan& plan) {
  Computation& computation = plan.computation;
  Exporter exporter(stand_ins, plan);
  for (const c10::IValue& gradient : gradients)
    computation.results.outputs.push_back(exporter.item_for(gradient));
  computation.bumped_leaves.clear();
  computation.warnings.clear();

  // The writes that the walk met are no effects here, but one that is read still takes place.
  const ir::Uses uses(plan.graph);
  for (const ir::Value value : uses.live()) {
    if (!value->is<ir::Input>()) continue;
    const auto [kind, index] = computation.slots[value->as<ir::Input>()->slot];
    if (kind == Computation::Slot::Kind::Leaf) computation.read_leaves.insert(index);
  }
}

void export_results(std::span<const c10::IValue> outputs, const Tape& tape, StandIns& stand_ins,
                    UnfinishedPlan& plan) {
  Computation& computation = plan.computation;
  Exporter exporter(stand_ins, plan);
  if (tape.is_running()) exporter.add_history(describe_history(tape, stand_ins), tape.boundary());
  for (const c10::IValue& output : outputs)
    computation.results.outputs.push_back(exporter.item_for(output));

  for (const StandIns::ImportedObject& import : stand_ins.imported_objects())
    if (import.is_written)
      computation.results.assignments.push_back(
          {exporter.item_for(import.stand_in), exporter.contents_item(import.stand_in)});

  std::unordered_set<const ops::Storage*> seen;
  for (const StandIns::ImportedTensor& source : stand_ins.imported_tensors()) {
    ops::require(same(source.tensor.geometry(), source.geometry),
                 "an input's shape is changed in place");
    const ops::Storage* storage = source.tensor.storage().get();
    if (!storage->is_written()) continue;
    computation.written_leaves.push_back(*source.original.leaf);
    if (seen.insert(storage).second) plan.graph.add_effect(storage->contents());
  }
  ops::require(!computation.history || !plan.guards.overlaps || plan.guards.overlaps->empty(),
               "it writes to inputs that share memory, where a gradient is needed");
  computation.needs_undo_log =
      !seen.empty() && std::ranges::any_of(ir::Uses(plan.graph).live(), may_fault);
}

}  // namespace braid::runtime
