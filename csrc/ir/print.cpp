#include "ir/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/uses.h"
#include "support/overloaded.h"

namespace braid::ir {
namespace {

std::string describe(const Geometry& g) {
  return fmt::format("sizes={} strides={} offset={}", g.sizes, g.strides, g.offset);
}

std::string describe(const Indexing& indexing) {
  return fmt::format("indexed={} walks={}", indexing.indexed, indexing.walks);
}

std::string_view name_of(SortMethod method) {
  switch (method) {
    case SortMethod::Stable: return "stable";
    case SortMethod::TopK: return "topk";
    case SortMethod::UnsortedTopK: return "unsorted_topk";
  }
  return {};
}

std::string attributes(const Kind& kind) {
  return std::visit(
      Overloaded{
          [](const Input& k) { return fmt::format("slot={}", k.slot); },
          [](const Literal& k) {
            return std::visit([](auto number) { return fmt::format("{}", number); }, k.value);
          },
          [](const Number& k) { return to_string(k.value); },
          [](const View& k) {
            return fmt::format("strides={} offset={}", k.geometry.strides, k.geometry.offset);
          },
          [](const Reduce& k) { return fmt::format("{} axes={}", traits(k.op).name, k.axes); },
          [](const Scan& k) { return fmt::format("{} axis={}", traits(k.op).name, k.axis); },
          [](const Concat& k) { return fmt::format("axis={}", k.axis); },
          [](const Gather& k) { return describe(k.indexing); },
          [](const Copy& k) { return std::string(k.owner != 0 ? "owned" : ""); },
          [](const Update& k) { return describe(k.window); },
          [](const Scatter& k) {
            return fmt::format("{} {}{}{}", describe(k.window), describe(k.indexing),
                               k.fold ? " " : "", k.fold ? traits(*k.fold).name : "");
          },
          [](const ArgSort& k) {
            return fmt::format("{}{}", name_of(k.method), k.descending ? " descending" : "");
          },
          [](const Dequantize& k) {
            constexpr std::array kPackings{"plain", "packed_bytes", "packed_nibbles"};
            return fmt::format("{}{}{}", kPackings[static_cast<size_t>(k.packing)],
                               k.has_small_pairs ? " small_pairs" : "",
                               k.lowers_products ? " lowers_products" : "");
          },
          [](const Convolution& k) {
            const Window& w = k.window;
            return fmt::format("stride={} padding={} dilation={} groups={}{}", w.stride, w.padding,
                               w.dilation, w.groups, w.transposed ? " transposed" : "");
          },
          [](const Product& k) {
            const ProductLayout& p = k.layout;
            return fmt::format("{} width={} winograd={} members={} by={} batch_rank={} row_rank={}",
                               name_of(p.form), p.width, p.winograd_tile, p.members,
                               p.multiply_add->name, p.batch_rank, p.row_rank);
          },
          [](const State& k) { return fmt::format("loop={} index={}", k.loop, k.index); },
          [](const Element& k) { return fmt::format("loop={}", k.loop); },
          [](const Loop& k) {
            return fmt::format("id={} steps={} states={}", k.id, k.steps, k.states);
          },
          [](const Yielded& k) {
            return fmt::format("index={}{}", k.index, k.stacked ? " stacked" : "");
          },
          [](const auto&) { return std::string(); },
      },
      kind);
}

std::string names(const std::vector<Value>& values) {
  std::string text;
  for (const Value value : values)
    text += fmt::format("{}%{}", text.empty() ? "" : ", ", value->id);
  return text;
}

}  // namespace

std::string_view kind_name(const Node& node) {
  static constexpr std::array<std::string_view, std::variant_size_v<Kind>> kNames = {
      "input",   "weight",  "literal",    "number", "iota",        "",        "view",
      "reduce",  "scan",    "concat",     "gather", "copy",        "update",  "scatter",
      "argsort", "bag_sum", "dequantize", "matmul", "convolution", "product", "state",
      "element", "loop",    "yielded",    "tracked"};
  const auto* elementwise = node.as<Elementwise>();
  return elementwise != nullptr ? traits(elementwise->op).name : kNames[node.kind.index()];
}

std::string print(const Node& node) {
  const std::string extra = attributes(node.kind);
  return fmt::format("%{}: {}{} = {}({}){}{}", node.id, name_of(node.dtype), node.shape,
                     kind_name(node), names(node.operands), extra.empty() ? "" : " ", extra);
}

std::string print(const Graph& graph) {
  const Uses uses(graph);
  std::string text;
  for (const Value value : uses.live()) text += print(*value) + "\n";
  if (!graph.effects().empty()) text += fmt::format("effects {}\n", names(graph.effects()));
  return text + fmt::format("return {}\n", names(graph.outputs()));
}

}  // namespace braid::ir
