#include <fmt/ranges.h>

#include "ir/build_loop.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/product.h"
#include "ops/views.h"

// A layer projects the inputs of all its steps in one product. A loop then takes the steps: each
// is a product with the hidden state, and the gates.

namespace braid::ops {
namespace {

enum class Cell : uint8_t { Tanh, Relu, Gru, Lstm };

/// The hidden state and, in an LSTM, the cell's memory. Each is [batch, features].
using State = std::vector<Value>;

/// One direction of one layer. The biases and the projection are optional.
struct Weights {
  Value input;
  Value hidden;
  Value input_bias;
  Value hidden_bias;
  Value projection;
};

void check_shapes(Cell cell, const Weights& weights, Value x, const Size& batch,
                  const State& state) {
  const Size width = state.back()->shape.back();
  const Size outputs = weights.projection ? state[0]->shape.back() : width;
  const Size gates = width * (cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1);
  const auto check = [&](Value value, const Shape& shape) {
    require(!value || (guard_equal(value->shape, shape) && value->dtype == x->dtype),
            "a weight or state is not {} of shape {}", ir::name_of(x->dtype), shape);
  };
  require_float(x->dtype);
  check(state.front(), {batch, outputs});
  check(state.back(), {batch, width});
  check(weights.input, {gates, x->shape.back()});
  check(weights.hidden, {gates, outputs});
  check(weights.input_bias, {gates});
  check(weights.hidden_bias, {gates});
  check(weights.projection, {outputs, width});
}

/// The input's share of the gates. It includes the hidden bias too, so that no step need add that,
/// except in a GRU, whose reset gate scales the hidden share.
Value project_input(Cell cell, const Weights& weights, Value x) {
  const Value share = project(x, weights.input, weights.input_bias);
  return cell != Cell::Gru && weights.hidden_bias ? share + widened(weights.hidden_bias) : share;
}

State step(Cell cell, const Weights& weights, Value from_input, const State& state) {
  const Value from_hidden =
      project(state[0], weights.hidden, cell == Cell::Gru ? weights.hidden_bias : Value());
  const Size width = state.back()->shape[1];
  const auto part = [&](Value x, int64_t k) { return ir::slice(x, 1, k * width, width); };
  const auto gate = [&](int64_t k) { return part(from_input, k) + part(from_hidden, k); };
  const auto rounded = [&](Value x) { return ir::cast(x, state[0]->dtype); };

  if (cell == Cell::Tanh) return {rounded(tanh(gate(0)))};
  if (cell == Cell::Relu) return {rounded(relu(gate(0)))};
  if (cell == Cell::Gru) {
    const Value fresh = tanh(fma(sigmoid(gate(0)), part(from_hidden, 2), part(from_input, 2)));
    return {rounded(fma(widened(state[0]) - fresh, sigmoid(gate(1)), fresh))};
  }
  const Value memory = fma(sigmoid(gate(1)), widened(state[1]), sigmoid(gate(0)) * tanh(gate(2)));
  const Value hidden = rounded(sigmoid(gate(3)) * tanh(memory));
  return {weights.projection ? rounded(project(hidden, weights.projection)) : hidden,
          rounded(memory)};
}

State read_state(const Call& call, Cell cell, int64_t rank) {
  State state;
  for (const Tensor& x :
       cell == Cell::Lstm ? call["hx"].tensors() : std::vector{call["hx"].tensor()}) {
    require(x.rank() == rank, "a state is not of rank {}", rank);
    state.push_back(x.read());
  }
  require(cell != Cell::Lstm || state.size() == 2, "an LSTM takes two states");
  return state;
}

Value stack(std::vector<Value> values) {
  for (Value& value : values) value = ir::unsqueeze(value, 0);
  return ir::concat(std::move(values), 0);
}

/// A PackedSequence's rows, [all steps of all sequences, features], as a grid of steps by
/// sequences. Step t takes the next `batch_sizes[t]` rows, for that many of the longest sequences.
class Packing {
 public:
  Packing(Value batch_sizes, const Size& batch, const Size& rows) : rows_(rows) {
    const Size steps = batch_sizes->shape[0];
    const Value counts = checked(batch_sizes, batch);
    const Value sequence = ir::coordinate(*counts->graph, {steps, batch}, 1);
    is_present_ = sequence < ir::unsqueeze(counts, 1);
    row_ = ir::unsqueeze(ir::scan(ir::Op::Add, counts, 0) - counts, 1) + sequence;
  }

  Value is_present() const { return ir::unsqueeze(is_present_, 2); }

  Value to_grid(Value packed) const { return ir::take(packed, 0, row_or(0, rows_)); }

  /// The padding goes to one more row, which is dropped.
  Value to_rows(Value grid) const {
    const Shape shape{rows_ + 1, grid->shape[2]};
    const Value blank = ir::owned_copy(ir::full(*grid->graph, 0.0, grid->dtype, shape));
    const Value filled = ir::scatter(blank, Geometry::contiguous(shape), grid,
                                     {ir::unsqueeze(row_or(rows_, rows_ + 1), 2)},
                                     {.indexed = {0}, .walks = {-1, -1, 1}});
    return ir::slice(filled, 0, 0, rows_);
  }

 private:
  /// A kernel faults, and so leaves the call to eager, unless the counts start at the whole batch,
  /// stay positive, never rise and add up to the rows.
  Value checked(Value counts, const Size& batch) const {
    const Size steps = counts->shape[0];
    const Value whole = ir::reshape(ir::number_like(counts, batch), {1});
    const Value before = ir::concat({whole, ir::slice(counts, 0, 0, steps - 1)}, 0);
    const Value is_valid =
        equal(ir::slice(counts, 0, 0, 1), whole) & (counts > 0) & (counts <= before) &
        equal(ir::reduce(ir::Op::Add, counts, {0}), ir::number_like(counts, rows_));
    return check_index(where(is_valid, counts, -1), whole + 1);
  }

  Value row_or(const Size& padding, const Size& end) const {
    return check_index(where(is_present_, row_, ir::number_like(row_, padding)),
                       ir::number_like(row_, end));
  }

  Size rows_;
  Value is_present_;  ///< [steps, batch]
  Value row_;
};

/// Runs over `from_input`[time, batch, gates] from `state`, which it advances, and gives every
/// output. A sequence keeps its state through the steps in which it is not present.
Value run_direction(const Call& call, Cell cell, const Weights& weights, Value from_input,
                    Value is_present, State& state, bool is_reversed) {
  const auto in_order = [&](Value x) { return is_reversed ? ir::flip(x, 0) : x; };
  ir::LoopBuilder loop(*from_input->graph, from_input->shape[0]);
  // From the second step on, a state needs a gradient if anything that a step reads does.
  std::vector<Value> reads{state.front(),  state.front(),       state.back(),      from_input,
                           weights.hidden, weights.hidden_bias, weights.projection};
  std::erase(reads, Value());
  for (Value& part : state) {
    reads.front() = part;
    part = loop.state(with_gradient(part, reads, nullptr));
  }
  State next = step(cell, weights, loop.element(in_order(from_input)), state);
  for (size_t i = 0; is_present && i < next.size(); ++i) {
    next[i] = where(loop.element(in_order(is_present)), next[i], state[i]);
  }
  loop.finish(next);
  for (size_t i = 0; i < next.size(); ++i) state[i] = loop.last(next[i]);
  if (!loop.stacked(next[0])->needs_gradient) return in_order(loop.stacked(next[0]));
  // The backward pass reads each step's states.
  std::vector<Value> histories;
  for (const Value part : next) histories.push_back(call.keep(loop.stacked(part)));
  return in_order(with_gradient(histories[0], histories, nullptr));
}

/// Shares out the flat list of parameters among `count` directions of layers.
std::vector<Weights> read_weights(const Call& call, Cell cell, int64_t count) {
  const std::vector<Tensor> tensors = call["params"].tensors();
  const bool has_biases = call["has_biases"].boolean();
  const int64_t usual = has_biases ? 4 : 2;
  const bool projects = cell == Cell::Lstm && std::ssize(tensors) == count * (usual + 1);
  require(projects || std::ssize(tensors) == count * usual, "the number of parameters is wrong");
  std::vector<Weights> all;
  for (auto next = tensors.begin(); next != tensors.end();) {
    const auto take_if = [&](bool is_present) { return is_present ? next++->read() : Value(); };
    all.push_back({take_if(true), take_if(true), take_if(has_biases), take_if(has_biases),
                   take_if(projects)});
  }
  return all;
}

/// Takes x[time, batch, features], or else the rows of a packing. Returns the output in the same
/// form, and then the final states.
std::vector<Value> run_layers(const Call& call, Cell cell, Value x, const Packing* packing) {
  require(!call["train"].boolean() || call["dropout"].real() == 0, "it applies dropout");
  const int64_t directions = call["bidirectional"].boolean() ? 2 : 1;
  const State initial = read_state(call, cell, 3);
  const int64_t count = initial.front()->shape[0].fixed();
  require(count > 0 && guard(count == initial.back()->shape[0]) && count % directions == 0 &&
              count / directions == call["num_layers"].integer(),
          "the states do not match the layers");
  const std::vector<Weights> weights = read_weights(call, cell, count);
  const Value is_present = packing != nullptr ? packing->is_present() : Value();
  const Size batch = (is_present ? is_present : x)->shape[1];

  std::vector<std::vector<Value>> finals(initial.size());
  for (int64_t first = 0; first < count; first += directions) {
    // Both directions are projected before either loop, so that the loops can start together.
    std::vector<State> states(directions);
    std::vector<Value> sequences;
    for (int64_t d = 0; d < directions; ++d) {
      for (const Value all : initial) states[d].push_back(ir::select_index(all, 0, first + d));
      check_shapes(cell, weights[first + d], x, batch, states[d]);
      const Value from_input = call.keep(project_input(cell, weights[first + d], x));
      sequences.push_back(ir::copy(is_present ? packing->to_grid(from_input) : from_input));
    }
    for (int64_t d = 0; d < directions; ++d) {
      sequences[d] =
          run_direction(call, cell, weights[first + d], sequences[d], is_present, states[d],
                        /*is_reversed=*/d == 1);
      for (size_t i = 0; i < initial.size(); ++i) finals[i].push_back(states[d][i]);
    }
    x = ir::concat(sequences, 2);
    if (is_present) x = packing->to_rows(x);
  }
  std::vector<Value> results{x};
  for (const std::vector<Value>& states : finals) results.push_back(stack(states));
  return results;
}

Argument::List as_tensors(const std::vector<Value>& values) {
  Argument::List tensors;
  for (const Value value : values) tensors.emplace_back(make_tensor(value));
  return tensors;
}

Argument run_padded(const Call& call, Cell cell) {
  require(call.self().rank() == 3 && !call.self().is_empty(),
          "the input is empty or not of rank 3");
  const int64_t time_axis = call["batch_first"].boolean() ? 1 : 0;
  Argument::List results =
      as_tensors(run_layers(call, cell, ir::transpose(call.self().read(), 0, time_axis), nullptr));
  results[0] = transpose(results[0].tensor(), 0, time_axis);
  return results;
}

Argument run_packed(const Call& call, Cell cell) {
  const Tensor data = call["data"].tensor();
  const Tensor batch_sizes = call["batch_sizes"].tensor();
  require(data.rank() == 2 && !data.is_empty(), "the data are empty or not of rank 2");
  require(batch_sizes.rank() == 1 && !batch_sizes.is_empty() && batch_sizes.dtype() == DType::Int64,
          "the batch sizes are not a list of int64");
  const Size batch = read_state(call, cell, 3).front()->shape[1];
  require(!same(batch, 0), "the state is empty");
  const Packing packing(batch_sizes.read(), batch, data.size(0));
  return as_tensors(run_layers(call, cell, data.read(), &packing));
}

Argument run_cell(const Call& call, Cell cell) {
  const Value x = call.self().read();
  require(x->rank() == 2, "the input is not a matrix");
  const auto read = [&](std::string_view name) {
    return read_optional(call[name].optional_tensor());
  };
  const Weights weights{read("w_ih"), read("w_hh"), read("b_ih"), read("b_hh")};
  State state = read_state(call, cell, 2);
  check_shapes(cell, weights, x, x->shape[0], state);
  state = step(cell, weights, project_input(cell, weights, x), state);
  if (cell != Cell::Lstm) return make_tensor(state[0]);
  return as_tensors(state);
}

}  // namespace

void define_recurrent(Table& table) {
  table.begin_heading("Recurrent layers");
  for (const auto& [name, cell] : {std::pair{"rnn_tanh", Cell::Tanh},
                                   {"rnn_relu", Cell::Relu},
                                   {"gru", Cell::Gru},
                                   {"lstm", Cell::Lstm}}) {
    for (const auto& [overload, run] : {std::pair{"input", &run_padded}, {"data", &run_packed}}) {
      table
          .define(fmt::format("{}.{}", name, overload),
                  [cell, run](const Call& call) { return run(call, cell); })
          .autocast(Autocast::InnerSteps)
          .effect(Effect::Random, /*unless=*/is_false("train"));
    }
    table
        .define(fmt::format("{}_cell", name),
                [cell](const Call& call) { return run_cell(call, cell); })
        .autocast(Autocast::InnerSteps);
  }
}

}  // namespace braid::ops
