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
  Size before;
  Size after;
};

std::vector<Margins> margins_of(const Call& call) {
  const Shape amounts = call[1].sizes();
  const int64_t rank = call.self().rank();
  const auto is_valid = [](const Size& n) { return guard(n > INT32_MIN) && guard(n < INT32_MAX); };
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * rank &&
              std::ranges::all_of(amounts, is_valid),
          "padding {} does not suit rank {}", amounts, rank);
  std::vector<Margins> margins;
  for (int64_t k = 0; 2 * k < std::ssize(amounts); ++k)
    margins.push_back({rank - 1 - k, amounts[2 * k], amounts[2 * k + 1]});
  return margins;
}

// Padding up to a multiple adds nothing in some calls. These two do not ask whether it does.
Size added(const Size& amount) { return guard(amount < 0) ? 0 : amount; }
Size cropped(const Size& amount) { return guard(amount < 0) ? -amount : 0; }

/// Whether eager, having nothing to add, returns a clone of x. Where that has the layout of a
/// padded result, the answer is no unless it is sure, which spares a guard.
bool only_clones(const Tensor& x, std::span<const Margins> margins, MemoryFormat format) {
  const bool layouts_agree = same(strides_like(x), strides_for(x.sizes(), format));
  const auto adds_nothing = [&](const Size& amount) {
    return layouts_agree ? surely(amount <= 0) : guard(amount <= 0);
  };
  return std::ranges::all_of(
      margins, [&](const Margins& m) { return adds_nothing(m.before) && adds_nothing(m.after); });
}

Tensor pad_with_constant(const Call& call) {
  Tensor x = call.self();
  const MemoryFormat format = suggest_memory_format(x);
  const std::vector<Margins> margins = margins_of(call);
  for (const auto& [axis, before, after] : margins)
    x = narrow(x, axis, cropped(before), x.size(axis) - cropped(before) - cropped(after));
  if (only_clones(x, margins, format)) return clone(x);

  const Argument fill = call["value"].is_none() ? Argument(0.0) : call["value"];
  fill.require_within(call.graph, x.dtype());
  Value value = x.read();
  for (const auto& [axis, before, after] : margins)
    value =
        ir::pad(value, axis, added(before), added(after), ir::convert(fill.scalar(), x.dtype()));
  return make_tensor(value, format);
}

enum class Mode : uint8_t { Reflect, Replicate, Circular };

/// The `length` elements that `mode` puts before x, or after it.
Value border(Value x, int64_t axis, const Size& length, Mode mode, bool is_before) {
  const Size size = x->shape[axis];
  if (mode == Mode::Replicate) return ir::slice(x, axis, is_before ? 0 : size - 1, length, 0);
  require(guard(length <= size - (mode == Mode::Reflect)), "padding {} is too wide for size {}",
          length, size);
  if (mode == Mode::Circular) return ir::slice(x, axis, is_before ? size - length : 0, length);
  return ir::slice(x, axis, is_before ? length : size - 2, length, -1);
}

Value crop(Value x, int64_t axis, const Size& before, const Size& after) {
  const Size kept = x->shape[axis] - cropped(before) - cropped(after);
  require(guard(kept > 0), "the padding crops everything");
  return ir::slice(x, axis, cropped(before), kept);
}

/// Every side and corner is cut from x itself, so that no half-padded copy is made.
Value with_borders(Value x, std::span<const Margins> margins, Mode mode) {
  if (margins.empty()) return x;
  const auto [axis, before, after] = margins.back();
  // Circular padding crops first and then wraps round. The other modes pad first and then crop.
  if (mode == Mode::Circular) x = crop(x, axis, before, after);
  std::vector<Value> pieces{x};
  if (!surely(added(before) == 0))
    pieces.insert(pieces.begin(), border(x, axis, before, mode, true));
  if (!surely(added(after) == 0)) pieces.push_back(border(x, axis, after, mode, false));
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
  require(!x.is_empty() && (x.dtype() != DType::Bool || mode == Mode::Circular),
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
