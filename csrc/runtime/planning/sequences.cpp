#include "runtime/planning/sequences.h"

#include <algorithm>
#include <ranges>

#include "ops/call.h"
#include "ops/views.h"
#include "runtime/nodes.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using ops::require;
using Inputs = std::span<const IValue>;
namespace aten = c10::aten;
namespace prim = c10::prim;

bool has_sequence(const IValue& value) {
  return value.isList() && std::ranges::any_of(value.toListRef(), sequence_in);
}

void assign(const IValue& list, std::vector<IValue> elements) {
  list.toList().clear();
  for (IValue& element : elements) list.toList().push_back(std::move(element));
}

ir::Size length_of(const IValue& list) {
  ir::Size length = 0;
  for (const IValue& element : list.toListRef()) {
    const Sequence* sequence = sequence_in(element);
    length += sequence != nullptr ? sequence->stacked.size(0) : 1;
  }
  return length;
}

std::vector<IValue> reversed(const IValue& list) {
  std::vector<IValue> elements;
  for (const IValue& element : list.toListRef() | std::views::reverse) {
    const Sequence* sequence = sequence_in(element);
    if (sequence == nullptr) {
      elements.push_back(element);
      continue;
    }
    auto flipped = c10::make_intrusive<Sequence>(sequence->stacked, sequence->is_view);
    flipped->is_reversed = !sequence->is_reversed;
    elements.push_back(IValue::make_capsule(std::move(flipped)));
  }
  return elements;
}

ir::Value with_first_axis_at(ir::Value x, int64_t axis) {
  ir::Axes order = ir::all_axes(x->rank());
  std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
  return ir::permute(x, order);
}

/// `stack`, or else `cat`.
ops::Tensor join(const IValue& list, int64_t dim, bool stacks, const StandIns& stand_ins) {
  std::vector<ir::Value> pieces;
  int64_t axis = 0;
  for (const IValue& element : list.toListRef()) {
    const Sequence* sequence = sequence_in(element);
    const ops::Tensor stacked =
        sequence != nullptr ? sequence->stacked : unsqueeze(stand_ins.tensor_behind(element), 0);
    const int64_t rank = stacked.rank() - (stacks ? 0 : 1);
    require(rank > 0 && !stacked.is_empty(), "it joins empty or 0-dim tensors");
    // Below rank 4 the result is contiguous, whatever the pieces' layouts are.
    require(rank < 4 || is_contiguous(select(stacked, 0, 0)), "it joins permuted tensors");
    axis = ops::wrap_axis(dim, rank);

    ir::Value piece = stacked.read();
    if (sequence != nullptr && sequence->is_reversed) piece = ir::flip(piece, 0);
    piece = with_first_axis_at(piece, axis);
    if (!stacks) {
      ir::Shape shape = piece->shape;
      shape[axis] *= shape[axis + 1];
      shape.erase(shape.begin() + axis + 1);
      piece = ir::reshape(piece, shape);
    }
    require(pieces.empty() || (piece->dtype == pieces[0]->dtype && rank == pieces[0]->rank()),
            "it joins tensors of different dtypes or ranks");
    pieces.push_back(piece);
  }
  return ops::make_tensor(ir::concat(std::move(pieces), axis));
}

/// These move elements from list to list, or hand a list on, and count nothing.
bool only_moves(const Node* node) {
  switch (node->kind()) {
    case aten::append:
    case aten::add:
    case aten::add_:
    case aten::list:
    case aten::copy:
    case prim::ListConstruct:
    case prim::TupleConstruct:
    case prim::unchecked_cast:
    case prim::Loop: return true;
    default: return node->kind() == c10::Symbol::aten("extend");
  }
}

bool is_reversing_slice(const Node* node, Inputs inputs) {
  return node->kind() == aten::slice && inputs[1].isNone() && inputs[2].isNone() &&
         inputs[3].isInt() && inputs[3].toInt() == -1;
}

std::optional<IValue> unbind(Inputs inputs, StandIns& stand_ins) {
  const ops::Tensor& x = stand_ins.tensor_behind(inputs[0]);
  const int64_t dim = pinned(inputs[1]).toInt();
  if (same(x.size(dim), 0) || same(x.size(dim), 1)) return std::nullopt;
  ir::Axes order = ir::all_axes(x.rank());
  const auto moved = order.begin() + ops::wrap_axis(dim, x.rank());
  std::rotate(order.begin(), moved, moved + 1);
  return list_of(c10::TensorType::get(), {make_sequence(permute(x, order), /*is_view=*/true)});
}

}  // namespace

IValue make_sequence(ops::Tensor stacked, bool is_view) {
  return IValue::make_capsule(c10::make_intrusive<Sequence>(std::move(stacked), is_view));
}

const Sequence* sequence_in(const IValue& value) {
  return value.isCapsule() ? dynamic_cast<const Sequence*>(value.toCapsule().get()) : nullptr;
}

const Sequence* only_sequence_in(const IValue& list) {
  return list.isList() && list.toListRef().size() == 1 ? sequence_in(list.toListRef()[0]) : nullptr;
}

void spell_out(const IValue& list, StandIns& stand_ins) {
  if (!has_sequence(list)) return;
  std::vector<IValue> elements;
  for (const IValue& element : list.toListRef()) {
    const Sequence* sequence = sequence_in(element);
    if (sequence == nullptr) {
      elements.push_back(element);
      continue;
    }
    require(sequence->is_view, "it takes apart the list that a loop has filled");
    const ops::Call outer{*sequence->stacked.storage()->contents()->graph};
    std::vector<ops::Tensor> views =
        run(outer, "aten::unbind.int", {{"self", sequence->stacked}, {"dim", int64_t{0}}})
            .tensors();
    if (sequence->is_reversed) std::ranges::reverse(views);
    for (const ops::Tensor& view : views) elements.push_back(stand_ins.stand_in_for(view));
  }
  assign(list, std::move(elements));
}

std::optional<std::vector<IValue>> evaluate_on_sequences(const Node* node, Inputs inputs,
                                                         StandIns& stand_ins,
                                                         Variables& variables) {
  using Outputs = std::vector<IValue>;
  static const c10::Symbol kReverse = c10::Symbol::aten("reverse");
  const c10::Symbol kind = node->kind();
  if (kind == aten::unbind && overload_of(node) != nullptr) {
    if (std::optional<IValue> list = unbind(inputs, stand_ins)) return Outputs{*std::move(list)};
  }
  if (only_moves(node) || std::ranges::none_of(inputs, has_sequence)) return std::nullopt;

  const IValue& list = inputs[0];
  if (kind == aten::len) return Outputs{variables.from_size(length_of(list))};
  if (kind == kReverse) {
    assign(list, reversed(list));
    return Outputs{};
  }
  if (is_reversing_slice(node, inputs))
    return Outputs{list_of(list.toList().elementType(), reversed(list))};
  if ((kind == aten::stack || kind == aten::cat) && overload_of(node) != nullptr) {
    const int64_t dim = pinned(inputs[1]).toInt();
    return Outputs{stand_ins.stand_in_for(join(list, dim, kind == aten::stack, stand_ins))};
  }
  for (const IValue& input : inputs) spell_out(input, stand_ins);
  return std::nullopt;
}

}  // namespace braid::runtime
