#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

/// One axis's share of eager's list, which starts from the last axis. A negative amount crops.
struct Margins {
  int64_t axis;
  int64_t before;
  int64_t after;
};

std::vector<Margins> margins_of(const Call& call) {
  const std::vector<int64_t> amounts = call[1].integers();
  const int64_t rank = call.self().rank();
  require(
      amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * rank &&
          std::ranges::all_of(amounts, [](int64_t n) { return n > INT32_MIN && n < INT32_MAX; }),
      "padding {} does not suit rank {}", amounts, rank);
  std::vector<Margins> margins;
  for (int64_t k = 0; 2 * k < std::ssize(amounts); ++k)
    margins.push_back({rank - 1 - k, amounts[2 * k], amounts[2 * k + 1]});
  return margins;
}

Tensor pad_with_constant(const Call& call) {
  Tensor x = call.self();
  const std::vector<Margins> margins = margins_of(call);
  bool grows = false;
  for (const auto& [axis, before, after] : margins) {
    const int64_t start = std::max<int64_t>(-before, 0);
    x = narrow(x, axis, start, x.size(axis) - start + std::min<int64_t>(after, 0));
    grows = grows || before > 0 || after > 0;
  }
  if (!grows) return clone(x);

  const Argument fill = call["value"].is_none() ? Argument(0.0) : call["value"];
  fill.require_within(call.graph, x.dtype());
  Value value = x.read();
  for (const auto& [axis, before, after] : margins)
    value = ir::pad(value, axis, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0),
                    ir::convert(fill.scalar(), x.dtype()));
  return make_tensor(value, suggest_memory_format(call.self()));
}

enum class Mode : uint8_t { Reflect, Replicate, Circular };

/// The `length` elements that `mode` puts before x, or after it.
Value border(Value x, int64_t axis, int64_t length, Mode mode, bool is_before) {
  const int64_t size = x->shape[axis];
  if (mode == Mode::Replicate) {
    Shape shape = x->shape;
    shape[axis] = length;
    return ir::expand(ir::slice(x, axis, is_before ? 0 : size - 1, 1), checked_shape(shape));
  }
  require(length <= size - (mode == Mode::Reflect), "padding {} is too wide for size {}", length,
          size);
  if (mode == Mode::Circular) return ir::slice(x, axis, is_before ? size - length : 0, length);
  return ir::flip(ir::slice(x, axis, is_before ? 1 : size - 1 - length, length), axis);
}

Value crop(Value x, int64_t axis, int64_t before, int64_t after) {
  const Value kept =
      ir::pad(x, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), {});
  require(kept->numel() > 0, "the padding crops everything");
  return kept;
}

/// Every side and corner is cut from x itself, so that no half-padded copy is made.
Value with_borders(Value x, std::span<const Margins> margins, Mode mode) {
  if (margins.empty()) return x;
  const auto [axis, before, after] = margins.back();
  // Circular padding crops first and then wraps round. The other modes pad first and then crop.
  if (mode == Mode::Circular) x = crop(x, axis, before, after);
  std::vector<Value> pieces{x};
  if (before > 0) pieces.insert(pieces.begin(), border(x, axis, before, mode, true));
  if (after > 0) pieces.push_back(border(x, axis, after, mode, false));
  for (Value& piece : pieces) piece = with_borders(piece, margins.first(margins.size() - 1), mode);
  const Value padded = ir::concat(std::move(pieces), axis);
  return mode == Mode::Circular ? padded : crop(padded, axis, before, after);
}

Tensor pad_from_edges(const Call& call, Mode mode, int64_t padded_axes) {
  const Tensor& x = call.self();
  const std::vector<Margins> margins = margins_of(call);
  const int64_t others = x.rank() - padded_axes;
  require(std::ssize(margins) == padded_axes && padded_axes >= 1 && padded_axes <= 3 &&
              (others == 1 || others == 2),
          "the padding does not suit rank {}", x.rank());
  require(x.numel() > 0 && (x.dtype() != DType::Bool || mode == Mode::Circular),
          "the tensor is empty or bool");

  const Value value = with_borders(x.read(), margins, mode);
  const bool keeps_format = mode != Mode::Circular && others == 2;
  return make_tensor(value, keeps_format ? suggest_memory_format(x) : MemoryFormat::Contiguous);
}

Argument pad(const Call& call) {
  const std::string& mode = call["mode"].string();
  if (mode == "constant") return pad_with_constant(call);
  require(call["value"].is_none() || call["value"].real() == 0,
          "only constant padding takes a value");
  const int64_t padded_axes = std::ssize(call[1].list()) / 2;
  if (mode == "reflect") return pad_from_edges(call, Mode::Reflect, padded_axes);
  if (mode == "replicate") return pad_from_edges(call, Mode::Replicate, padded_axes);
  require(mode == "circular", "mode '{}' is unknown", mode);
  return pad_from_edges(call, Mode::Circular, padded_axes);
}

}  // namespace

void define_padding(Table& table) {
  table.begin_heading("Copies");
  const Condition is_constant{
      "mode", [](const Argument& mode) { return mode.string() == "constant"; }, "'constant'"};
  table.define("pad", pad).autocast(Autocast::InnerSteps, /*unless=*/is_constant);
  table.define("constant_pad_nd", pad_with_constant);
  for (const int64_t axes : {1, 2, 3}) {
    table
        .define(fmt::format("reflection_pad{}d", axes),
                [axes](const Call& call) { return pad_from_edges(call, Mode::Reflect, axes); })
        .autocast(Autocast::ToFloat32);
    table
        .define(fmt::format("replication_pad{}d", axes),
                [axes](const Call& call) { return pad_from_edges(call, Mode::Replicate, axes); })
        .autocast(Autocast::ToFloat32);
  }
}

}  // namespace braid::ops
