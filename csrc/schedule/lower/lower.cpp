#include "schedule/lower/lower.h"

#include <algorithm>

#include "ir/uses.h"
#include "schedule/lower/choose_stages.h"
#include "schedule/lower/draft.h"
#include "schedule/lower/loop_body.h"
#include "support/error.h"

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Value;
using Space = Buffer::Space;

bool has_unit_stride(const Geometry& geometry) {
  return same(geometry.sizes.back(), 1) || same(geometry.strides.back(), 1);
}

bool repeats_elements(Value view) {
  return view->numel().typical() > view->operands[0]->numel().typical();
}

class Lowering final : public Memory {
 public:
  explicit Lowering(const ir::Graph& graph)
      : uses_(graph), stages_(choose_stages(graph, uses_)), places_(graph.nodes().size()) {
    for (const Value output : graph.outputs())
      output_slots_.emplace(output->id, output_slots_.size());
  }

  Schedule run() && {
    for (const Value value : uses_.live()) {
      if (!stages_.is_stage[value->id] && !value->is<ir::Input, ir::Weight>()) continue;
      Place place = std::visit([&](const auto& kind) { return lower(value, kind); }, value->kind);
      places_[value->id] = std::move(place);
    }
    return std::move(schedule_);
  }

  std::optional<Place> find(Value value) const override { return places_[value->id]; }

  Place strided(Value value) override {
    if (auto place = resolve(value)) return *place;
    // Computing a view's source, and not the view, does not spell out a broadcast.
    if (value->is<ir::View>() && repeats_elements(value)) {
      const Place source = strided(value->operands[0]);
      if (auto window = ir::compose(value->as<ir::View>()->geometry, source.geometry)) {
        return {source.buffer, *window};
      }
    }
    Place place = compute(value);
    places_[value->id] = place;
    return place;
  }

  Place contiguous(Value value) override {
    if (auto place = resolve(value); place && place->geometry.is_contiguous()) return *place;
    if (const auto known = copies_.find(value->id); known != copies_.end()) return known->second;
    Place place = allocate(value, ir::all_axes(value->rank()));
    compute_into(place, value);
    copies_.emplace(value->id, place);
    return place;
  }

 private:
  /// Where the value is, if it is in memory or is a strided view of something that is.
  std::optional<Place> resolve(Value value) const {
    if (places_[value->id] || !value->is<ir::View>()) return places_[value->id];
    const std::optional<Place> source = resolve(value->operands[0]);
    const auto window =
        source ? ir::compose(value->as<ir::View>()->geometry, source->geometry) : std::nullopt;
    return window ? std::optional(Place{source->buffer, *window}) : std::nullopt;
  }

  Place allocate(Value value, const ir::Axes& order) {
    return {schedule_.add_temporary(value->dtype, value->numel()),
            {value->shape, ir::dense_strides(value->shape, order)}};
  }

  void emit(Draft&& draft, const ir::Origins& origins) {
    schedule_.steps.push_back(std::move(draft).finish());
    ir::merge_origins(schedule_.steps.back().origins, origins);
  }

  /// Computes a value in the layout that its loads prefer.
  Place compute(Value value) {
    if (value->is<ir::Concat>()) {
      Place place = allocate(value, Draft(*this, {telling_piece(value)}).preferred_order());
      compute_into(place, value);
      return place;
    }
    Draft draft(*this, {value});
    Place place = allocate(value, draft.preferred_order());
    draft.store(draft.root(0), place);
    emit(std::move(draft), {});
    return place;
  }

  Value telling_piece(Value value) const {
    if (!value->is<ir::Concat>() || find(value)) return value;
    const auto weight = [](Value piece) {
      return piece->is<ir::Literal>() ? 0 : piece->numel().mean();
    };
    return telling_piece(std::ranges::max(value->operands, {}, weight));
  }

  /// The pieces of a concatenation go straight to their part of `place`.
  void compute_into(const Place& place, Value value, ir::Origins origins = {}) {
    if (!find(value) && value->is<ir::Concat>()) {
      ir::merge_origins(origins, value->origins);
      const int64_t axis = value->as<ir::Concat>()->axis;
      ir::Size start = 0;
      for (const Value piece : value->operands) {
        compute_into({place.buffer, place.geometry.sliced(axis, start, piece->shape[axis])}, piece,
                     origins);
        start += piece->shape[axis];
      }
      return;
    }
    if (!find(value) && is_bijective_view(value)) {
      const Value source = value->operands[0];
      const Geometry in_source_order =
          place.geometry.permuted(value->as<ir::View>()->geometry.memory_order());
      if (const auto window = ir::compose(Geometry::contiguous(source->shape), in_source_order)) {
        compute_into({place.buffer, *window}, source, origins);
        return;
      }
    }
    Draft draft(*this, {value});
    draft.store(draft.root(0), place);
    emit(std::move(draft), origins);
  }

  Place lower(Value value, const auto& /*inlinable*/) { return compute(value); }

  Place lower(Value value, const ir::Input& kind) {
    return {schedule_.add_buffer({Space::Input, value->dtype, value->numel(), kind.slot}),
            Geometry::contiguous(value->shape)};
  }

  Place lower(Value value, const ir::Weight& kind) {
    return {schedule_.add_buffer({Space::Weight, value->dtype, value->numel(), 0, kind.data}),
            Geometry::contiguous(value->shape)};
  }

  Place lower(Value value, const ir::Reduce& kind) {
    return fold(value, Expr::Kind::Reduce, kind.op, kind.axes);
  }
  Place lower(Value value, const ir::Scan& kind) {
    return fold(value, Expr::Kind::Scan, kind.op, {kind.axis});
  }

  Place fold(Value value, Expr::Kind kind, ir::Op op, const ir::Axes& axes) {
    Draft draft(*this, value->operands);
    Place place = allocate(value, draft.preferred_order());
    draft.store(draft.fold(kind, op, axes), place);
    emit(std::move(draft), value->origins);
    return place;
  }

  /// Whether the memory under a value, seen through any views, is written later.
  bool is_overwritten(Value value) const {
    while (!find(value) && value->is<ir::View>()) value = value->operands[0];
    return std::ranges::any_of(uses_.users(value), [&](Value user) {
      return user->is<ir::Update, ir::Scatter>() && user->operands[0] == value;
    });
  }

  /// Contiguous memory that stays as it is needs no copy, and a temporary can become the output.
  Place lower(Value value, const ir::Copy& /*kind*/) {
    const Value source = value->operands[0];
    const auto output = output_slots_.find(value->id);
    const bool is_output = output != output_slots_.end();

    std::optional<Place> place = resolve(source);
    if (place && (!place->geometry.is_contiguous() || is_overwritten(source))) place.reset();
    if (place && is_owned_copy(value)) {
      const Buffer& storage = schedule_.storage_of(place->buffer);
      if (!is_output || storage.space != Space::Arena || !same(storage.length, value->numel()))
        place.reset();
    }
    if (!place) {
      place = allocate(value, ir::all_axes(value->rank()));
      if (!is_empty(value->shape)) compute_into(*place, source, value->origins);
    }
    if (is_output) {
      Buffer& storage = schedule_.buffers[schedule_.buffers[place->buffer].storage];
      storage.space = Space::Output;
      storage.slot = output->second;
    }
    return *place;
  }

  /// A loop makes its views anew from their source, so it would not find one that was saved.
  bool can_be_saved_alone(Value value) const {
    return value->is<ir::View>() && std::ranges::none_of(uses_.users(value), [](Value user) {
             return user->loop != ir::kNoLoop || user->is<ir::View, ir::Loop>();
           });
  }

  /// What must be saved for those who read a write's base after it: the views that they look
  /// through, unless the whole base is less.
  std::vector<Value> read_after(Value write) const {
    const Value base = write->operands[0];
    std::vector<Value> views;
    int64_t elements = 0;
    for (const Value user : uses_.users(base)) {
      const int32_t reader = stages_.is_stage[user->id] ? user->id : stages_.last_reader[user->id];
      if (reader <= write->id) continue;
      elements += user->numel().typical();
      if (!can_be_saved_alone(user) || elements >= base->numel().typical()) return {base};
      views.push_back(user);
    }
    return views;
  }

  void set_aside(Value value, const ir::Origins& origins) {
    const Place place = allocate(value, ir::all_axes(value->rank()));
    compute_into(place, value, origins);
    places_[value->id] = place;
  }

  /// The buffer that a write turns its base into.
  Place overwrite(Value write) {
    const Place old = strided(write->operands[0]);
    for (const Value value : read_after(write)) set_aside(value, write->origins);
    Buffer next = schedule_.buffers[old.buffer];
    next.previous = old.buffer;
    return {schedule_.add_buffer(next), old.geometry};
  }

  /// A draft of the operands of a write to `target`. Those that would read an element which another
  /// iteration writes are computed beforehand.
  Draft draft_write(Value write, const Place& target) {
    const std::vector<Value> values(write->operands.begin() + 1, write->operands.end());
    Draft draft(*this, values);
    const Nest& nest = draft.nest();
    const BufferId old = schedule_.buffers[target.buffer].previous;
    const auto conflicts = [&](const Expr& expr) {
      if (expr.kind != Expr::Kind::Load || nest.accesses[expr.access].buffer != old) return false;
      if (expr.is_indirect() || write->is<ir::Scatter>()) return true;
      const Geometry read = nest.geometry(nest.accesses[expr.access]);
      const Geometry written = nest.geometry(draft.access_to(target));
      return !same(read, written) && ir::may_overlap(read, written);
    };
    if (std::ranges::none_of(nest.exprs, conflicts)) return draft;

    for (const Value value : values) set_aside(value, write->origins);
    return {*this, values};
  }

  Place lower(Value value, const ir::Update& kind) {
    Place whole = overwrite(value);
    const Place target{whole.buffer, kind.window};
    Draft draft = draft_write(value, target);
    draft.store(draft.root(0), target);
    emit(std::move(draft), value->origins);
    return whole;
  }

  Place lower(Value value, const ir::Scatter& kind) {
    Place whole = overwrite(value);
    const Place table{whole.buffer, kind.window};
    Draft draft = draft_write(value, table);
    draft.scatter(table, kind.indexing, kind.fold);
    emit(std::move(draft), value->origins);
    return whole;
  }

  Place lower(Value value, const ir::ArgSort& kind) {
    const Place source = contiguous(value->operands[0]);
    Place place = allocate(value, ir::all_axes(value->rank()));
    schedule_.steps.push_back(
        {Sort{source, place.buffer, value->shape.back(), kind}, value->origins});
    return place;
  }

  Place lower(Value value, const ir::BagSum& /*kind*/) {
    const std::vector<Value>& operands = value->operands;
    Bags bags{product_operand(operands[0]), contiguous(operands[1]), contiguous(operands[2]),
              contiguous(operands[3])};
    if (operands.size() > 4) bags.factors = contiguous(operands[4]);
    Place place = allocate(value, ir::all_axes(2));
    bags.result = place.buffer;
    schedule_.steps.push_back({std::move(bags), value->origins});
    return place;
  }

  /// Micro-kernels take any strides but the last.
  Place product_operand(Value value) {
    if (auto place = resolve(value); place && has_unit_stride(place->geometry)) return *place;
    const auto* view = value->as<ir::View>();
    const auto is_zero = [](const ir::Size& stride) { return same(stride, 0); };
    if (view == nullptr || std::ranges::none_of(view->geometry.strides, is_zero) ||
        !repeats_elements(value) || !has_unit_stride(view->geometry))
      return contiguous(value);
    const Value source = value->operands[0];
    Place place{contiguous(source).buffer, view->geometry};
    place.geometry.offset += contiguous(source).geometry.offset;
    return place;
  }

  Place lower(Value value, const ir::Product& kind) {
    using enum ir::Product::Role;
    ProductPlaces operands{product_operand(ir::operand_of(value, A)),
                           product_operand(ir::operand_of(value, B))};
    if (const Value bias = ir::operand_of(value, Bias)) operands.bias = contiguous(bias);
    if (const Value b = ir::operand_of(value, WinogradB)) operands.winograd_b = contiguous(b);
    if (kind.layout.stretch != 0) {
      const auto place_of = [&](auto role) { return contiguous(ir::operand_of(value, role)); };
      operands.factors = {place_of(AScales), place_of(ATerms), std::nullopt, place_of(BTerms)};
      if (ir::operand_of(value, BScales)) operands.factors->b_scales = place_of(BScales);
    }

    Place place = allocate(value, ir::all_axes(value->rank()));
    schedule_.buffers[place.buffer].is_product = true;
    schedule_.steps.push_back({lower_product(kind.layout, operands, place), value->origins});
    return place;
  }

  Repeat::Input loop_input(Value value) {
    if (value->is<ir::State>()) return {contiguous(value->operands[0]), 0};
    if (!value->is<ir::Element>()) return {contiguous(value), 0};
    const Value sequence = value->operands[0];
    Place place = strided(sequence);
    if (!place.geometry.selected(0, 0).is_contiguous()) place = contiguous(sequence);
    return {{place.buffer, place.geometry.selected(0, 0)}, place.geometry.strides[0]};
  }

  /// It settles the places of the loop's Yielded nodes, and has none of its own.
  Place lower(Value value, const ir::Loop& kind) {
    const LoopBody body = extract_body(value);
    Repeat repeat{.steps = kind.steps,
                  .states = kind.states,
                  .body = std::make_shared<Schedule>(schedule::lower(*body.graph))};
    for (const Value input : body.inputs) repeat.inputs.push_back(loop_input(input));

    const std::vector<Value>& results = uses_.users(value);
    for (const Value yield : body.graph->outputs()) {
      const bool stacked = std::ranges::any_of(results, [&](Value result) {
        const auto* wanted = result->as<ir::Yielded>();
        return wanted->index == std::ssize(repeat.outputs) && wanted->stacked;
      });
      const ir::Size length = (stacked ? kind.steps : 2) * yield->numel();
      repeat.outputs.push_back(
          {schedule_.add_temporary(yield->dtype, length), yield->numel(), stacked});
    }
    for (const Value result : results) {
      const auto* wanted = result->as<ir::Yielded>();
      const Repeat::Output& output = repeat.outputs[wanted->index];
      Place place{output.buffer, Geometry::contiguous(result->shape)};
      if (output.stacked && !wanted->stacked)
        place.geometry.offset = (kind.steps - 1) * output.length;
      places_[result->id] = place;
    }
    schedule_.steps.push_back({std::move(repeat), body.origins});
    ir::merge_origins(schedule_.steps.back().origins, value->origins);
    return {kNone};
  }

  Place lower(Value value, const ir::Yielded& /*kind*/) { return strided(value); }

  static Place lower(Value /*value*/, const ir::Tracked& /*kind*/) {
    broken_invariant("gradient rules are dropped before lowering");
  }

  ir::Uses uses_;
  Stages stages_;
  std::unordered_map<int32_t, int64_t> output_slots_;
  std::vector<std::optional<Place>> places_;
  std::unordered_map<int32_t, Place> copies_;
  Schedule schedule_;
};

}  // namespace

Schedule lower(const ir::Graph& graph) { return Lowering(graph).run(); }

}  // namespace braid::schedule
