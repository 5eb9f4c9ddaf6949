#include "ir/gradients/gradient_sum.h"

#include <algorithm>

#include "ir/formula.h"

namespace braid::ir {
namespace {

/// Up to here, overlapping windows are added one tap after another, each of which vectorises.
constexpr int64_t kMostTaps = 7;

/// Some adjacent columns of a matrix that holds all of a value.
struct Columns {
  Size rows;
  Size pitch;
  Size first;
  Size width;
};

std::optional<Columns> as_columns(const Geometry& part, const Size& count) {
  const Geometry window = part.coalesced();
  const bool is_wide = window.rank() > 0 && same(window.strides.back(), 1);
  const int64_t row_axes = window.rank() - (is_wide ? 1 : 0);
  if (row_axes > 1) return std::nullopt;
  const Columns columns{.rows = row_axes == 1 ? window.sizes[0] : 1,
                        .pitch = row_axes == 1 ? window.strides[0] : count,
                        .first = window.offset,
                        .width = is_wide ? window.sizes.back() : 1};
  const bool fits = same(columns.rows * columns.pitch, count) &&
                    surely(columns.first + columns.width <= columns.pitch);
  return fits ? std::optional(columns) : std::nullopt;
}

}  // namespace

void GradientSum::add(Value term) {
  add(Geometry::contiguous(of_->shape).expanded(term->shape), term);
}

void GradientSum::add(Geometry window, Value term) {
  term = cast(term, compute_type(of_->dtype));
  Axes repeated;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const Size size = window.sizes[axis];
    if (same(size, 1)) continue;
    if (same(window.strides[axis], 0)) {
      repeated.push_back(axis);
      window.sizes[axis] = 1;
    } else if (guard(window.strides[axis] < 0)) {
      window = window.sliced(axis, size - 1, size, -1);
      term = flip(term, axis);
    }
  }
  if (!repeated.empty()) term = reduce(Op::Add, term, repeated);

  const Axes order = window.memory_order();
  window = window.permuted(order);
  term = permute(term, order);
  if (window.is_contiguous() && can_assume(window.numel() == of_->numel())) {
    term = reshape(term, of_->shape);
    whole_ = whole_ ? whole_ + term : term;
  } else if (window.may_self_overlap()) {
    add_overlapping(window, term);
  } else if (const auto twin = std::ranges::find_if(
                 parts_, [&](const Part& part) { return same(part.window, window); });
             twin != parts_.end()) {
    twin->term = twin->term + term;
  } else {
    parts_.push_back({std::move(window), term});
  }
}

void GradientSum::add_overlapping(const Geometry& window, Value term) {
  for (int64_t axis = window.rank() - 1; axis >= 0; --axis) {
    const int64_t taps = window.sizes[axis].constant().value_or(0);
    const bool meets_neighbour =
        window.axes(std::max<int64_t>(axis - 1, 0), window.rank()).may_self_overlap();
    if (taps < 2 || taps > kMostTaps || !meets_neighbour) continue;
    for (int64_t tap = 0; tap < taps; ++tap)
      add(window.selected(axis, tap), select_index(term, axis, tap));
    return;
  }
  scattered_.push_back({Geometry::contiguous({of_->numel()}),
                        {view(iota(*of_->graph, {of_->numel()}), window)},
                        {.indexed = {0}, .walks = std::vector<int64_t>(window.rank(), -1)},
                        term});
}

void GradientSum::add(std::vector<Value> indices, Indexing indexing, Value term) {
  scattered_.push_back(
      {Geometry::contiguous(of_->shape), std::move(indices), std::move(indexing), term});
}

void GradientSum::add(const GradientSum& other) {
  if (other.whole_) add(other.whole_);
  for (const auto& [window, term] : other.parts_) add(window, term);
  scattered_.insert(scattered_.end(), other.scattered_.begin(), other.scattered_.end());
}

Value GradientSum::zeros(const Shape& shape) const {
  return full(*of_->graph, int64_t{0}, compute_type(of_->dtype), shape);
}

/// Null unless the parts are distinct columns of one matrix, as the pieces of a split are.
Value GradientSum::parts_side_by_side() const {
  std::vector<std::pair<Columns, Value>> placed;
  for (const auto& [window, term] : parts_) {
    const std::optional<Columns> columns = as_columns(window, of_->numel());
    if (!columns) return {};
    placed.emplace_back(*columns, term);
  }
  std::ranges::sort(placed, {}, [](const auto& x) { return x.first.first.mean(); });

  const Size rows = placed.front().first.rows;
  const Size pitch = placed.front().first.pitch;
  std::vector<Value> pieces;
  Size end = 0;
  for (const auto& [columns, term] : placed) {
    if (!same(columns.pitch, pitch) || !surely(end <= columns.first)) return {};
    pieces.push_back(zeros({rows, columns.first - end}));
    pieces.push_back(reshape(term, {rows, columns.width}));
    end = columns.first + columns.width;
  }
  pieces.push_back(zeros({rows, pitch - end}));
  return reshape(concat(std::move(pieces), 1), of_->shape);
}

Value GradientSum::total() const {
  const Value joined = parts_.empty() ? Value() : parts_side_by_side();
  Value sum = whole_ && joined ? whole_ + joined : whole_ ? whole_ : joined;
  if (!sum) sum = zeros(of_->shape);
  const bool has_loose_parts = !parts_.empty() && !joined;
  if (!has_loose_parts && scattered_.empty()) return sum;

  sum = owned_copy(sum);
  if (has_loose_parts) {
    for (const auto& [window, term] : parts_) sum = update(sum, window, view(sum, window) + term);
  }
  for (const auto& [table, indices, indexing, term] : scattered_)
    sum = scatter(sum, table, term, indices, indexing, Op::Add);
  return sum;
}

}  // namespace braid::ir
