#include "runtime/planning/exporter.h"

#include <unordered_set>

#include "ops/call.h"

namespace braid::runtime {
namespace {

class Exporter {
 public:
  Exporter(StandIns& stand_ins, Plan& plan, ir::Graph& graph)
      : stand_ins_(stand_ins), plan_(plan), graph_(graph) {}

  size_t piece_for(const Evaluated& evaluated) {
    const c10::IValue& value = evaluated.value;
    if (evaluated.variable != nullptr) return add(Results::Number{evaluated.variable->place()});
    if (!value.isTensor() && !is_container(value) && !value.isCapsule())
      return add(Results::Constant{value});
    const void* identity = value.internalToPointer();
    if (const auto known = pieces_.find(identity); known != pieces_.end()) return known->second;
    const size_t piece =
        value.isTensor() ? tensor_piece(stand_ins_.tensor_behind(value)) : object_piece(value);
    return pieces_[identity] = piece;
  }

  /// A new container with the elements that the stand-in has now.
  size_t contents_piece(const c10::IValue& container) {
    std::vector<size_t> elements;
    for (size_t index = 0; index < elements_of(container).size(); ++index)
      elements.push_back(piece_for(stand_ins_.element(container, index)));
    if (container.isList())
      return add(Results::List{std::move(elements), container.toList().elementType()});
    const c10::TupleTypePtr type = container.toTupleRef().type();
    return add(Results::Tuple{std::move(elements), type->schema() ? type : nullptr});
  }

 private:
  struct Buffer {
    size_t index;
    size_t first_piece;
  };

  size_t add(Results::Piece piece) {
    plan_.results.pieces.push_back(std::move(piece));
    return plan_.results.pieces.size() - 1;
  }

  size_t original_piece(const StandIns::Original& original) {
    return original.leaf ? add(Results::Leaf{*original.leaf})
                         : add(Results::Constant{original.value});
  }

  size_t object_piece(const c10::IValue& value) {
    const StandIns::Import* import = stand_ins_.import_behind(value);
    // A constant list is copied, so that no caller can change the graph.
    if (import == nullptr || (!import->original.leaf && is_container(value)))
      return contents_piece(value);
    return original_piece(import->original);
  }

  size_t tensor_piece(const ops::Tensor& tensor) {
    if (tensor.source() < 0) return new_tensor_piece(tensor);
    const StandIns::Source& source = stand_ins_.sources()[tensor.source()];
    const size_t base = original_piece(source.original);
    if (tensor.is_same(source.tensor)) return base;
    ir::Geometry geometry = tensor.geometry();
    geometry.offset -= source.geometry.offset;
    return add(Results::View{base, std::move(geometry), tensor.is_detached()});
  }

  size_t new_tensor_piece(const ops::Tensor& tensor) {
    const Buffer next{plan_.buffer_bytes.size(), plan_.results.pieces.size()};
    const auto [place, is_new] = buffers_.try_emplace(tensor.storage().get(), next);
    if (is_new) {
      const ir::Value contents = tensor.storage()->contents();
      plan_.buffer_bytes.push_back(contents->numel() * ir::size_of(contents->dtype));
      if (contents->numel() > 0) graph_.add_output(contents);
    }
    return add(
        Results::NewTensor{place->second.index, tensor.geometry(),
                           c10::scalarTypeToTypeMeta(scalar_type_of(tensor.dtype())),
                           is_new ? std::nullopt : std::optional(place->second.first_piece)});
  }

  StandIns& stand_ins_;
  Plan& plan_;
  ir::Graph& graph_;
  std::unordered_map<const void*, size_t> pieces_;
  std::unordered_map<const ops::Storage*, Buffer> buffers_;
};

}  // namespace

void export_results(std::span<const Evaluated> outputs, StandIns& stand_ins, Plan& plan,
                    ir::Graph& graph) {
  Exporter exporter(stand_ins, plan, graph);
  for (const Evaluated& output : outputs)
    plan.results.outputs.push_back(exporter.piece_for(output));

  for (const StandIns::Import& import : stand_ins.imports())
    if (import.is_written)
      plan.results.assignments.push_back(
          {exporter.piece_for({import.stand_in}), exporter.contents_piece(import.stand_in)});

  std::unordered_set<const ops::Storage*> seen;
  for (const StandIns::Source& source : stand_ins.sources()) {
    ops::require(source.tensor.geometry() == source.geometry,
                 "an input's shape is changed in place");
    const ops::Storage* storage = source.tensor.storage().get();
    if (storage->is_written() && seen.insert(storage).second) graph.add_effect(storage->contents());
  }
  plan.writes_inputs = !seen.empty();
}

}  // namespace braid::runtime
