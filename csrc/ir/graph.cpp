#include "ir/graph.h"

#include <algorithm>
#include <bit>

#include "ir/verify.h"
#include "support/overloaded.h"

namespace braid::ir {
namespace {

Fingerprint fingerprint_of(const Node& node) {
  Fingerprint key;
  key.add(node.kind.index(), node.dtype, node.shape);
  for (const Value operand : node.operands) key.add(operand->fingerprint);

  const auto add_geometry = [&](const Geometry& g) { key.add(g.sizes, g.strides, g.offset); };
  const auto add_indexing = [&](const Indexing& i) { key.add(i.indexed, i.walks); };
  std::visit(
      Overloaded{
          [&](const Input& k) { key.add(k.slot); },
          [&](const Weight& k) { key.add(std::bit_cast<uintptr_t>(k.data)); },
          [&](const Literal& k) { std::visit([&](auto number) { key.add(number); }, k.value); },
          [&](const Iota&) {},
          [&](const Elementwise& k) { key.add(k.op); },
          [&](const View& k) { add_geometry(k.geometry); },
          [&](const Reduce& k) { key.add(k.op, k.axes); },
          [&](const Scan& k) { key.add(k.op, k.axis); },
          [&](const Concat& k) { key.add(k.axis); },
          [&](const Gather& k) { add_indexing(k.indexing); },
          [&](const Copy& k) { key.add(k.owner); },
          [&](const Update& k) { add_geometry(k.window); },
          [&](const Scatter& k) {
            add_geometry(k.window);
            add_indexing(k.indexing);
            key.add(k.accumulate);
          },
          [&](const ArgSort& k) { key.add(k.descending, k.method); },
          [&](const MatMul&) {},
          [&](const Product& k) {
            key.add(k.form, k.batch_rank, k.row_rank, k.width, k.winograd_tile, k.members);
          },
          [&](const Convolution& k) {
            const Window& w = k.window;
            key.add(w.stride, w.padding, w.dilation, w.groups, w.transposed);
          },
      },
      node.kind);
  return key;
}

bool is_constant(const Node& node) {
  if (node.is<Input, Update, Scatter>()) return false;
  if (node.is<Copy>() && node.as<Copy>()->owner != 0) return false;
  return std::ranges::all_of(node.operands, [](Value operand) { return operand->is_constant; });
}

}  // namespace

void merge_origins(Origins& into, const Origins& more) {
  for (const int32_t origin : more) {
    const auto place = std::ranges::lower_bound(into, origin);
    if (place == into.end() || *place != origin) into.insert(place, origin);
  }
}

bool is_bijective_view(Value value) {
  const auto* view = value->as<View>();
  return view != nullptr && value->numel() == value->operands[0]->numel() &&
         view->geometry.is_dense();
}

Value Graph::add(Kind kind, DType dtype, Shape shape, std::vector<Value> operands) {
  Node node{this,
            static_cast<int32_t>(nodes_.size()),
            std::move(kind),
            dtype,
            std::move(shape),
            std::move(operands)};
  node.fingerprint = fingerprint_of(node);

  Node*& known = known_[node.fingerprint];
  if (known == nullptr) {
    verify(node);
    node.is_constant = is_constant(node);
    known = &nodes_.emplace_back(std::move(node));
  }
  if (!known->is<Input, Weight, Literal, Iota, View>()) merge_origins(known->origins, origins_);
  return Value(known);
}

}  // namespace braid::ir
