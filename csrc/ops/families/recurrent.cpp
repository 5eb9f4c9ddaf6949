#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/product.h"
#include "ops/views.h"

// A layer projects the inputs of all its steps in one product. The steps are then written out one
// after another: each is a product with the hidden state, and the gates.

namespace braid::ops {
namespace {

/// A plan takes time and memory for each step that it writes out, over all layers and directions.
constexpr int64_t kMostSteps = 8192;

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

void check_shapes(Cell cell, const Weights& weights, Value x, const State& state) {
  const int64_t batch = x->shape[x->rank() - 2];
  const int64_t width = state.back()->shape.back();
  const int64_t outputs = weights.projection ? state[0]->shape.back() : width;
  const int64_t gates = width * (cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1);
  const auto check = [&](Value value, const Shape& shape) {
    require(!value || (value->shape == shape && value->dtype == x->dtype),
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
  const int64_t width = state.back()->shape[1];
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

/// Runs over x[time, batch, features] from `state`, which it advances, and gives every output.
Value run_direction(Cell cell, const Weights& weights, Value x, State& state, bool is_reversed) {
  check_shapes(cell, weights, x, state);
  const Value from_input = project_input(cell, weights, x);
  const int64_t steps = x->shape[0];
  std::vector<Value> outputs(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = is_reversed ? steps - 1 - i : i;
    state = step(cell, weights, ir::select_index(from_input, 0, time), state);
    outputs[time] = state[0];
  }
  return stack(outputs);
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

Argument run_layers(const Call& call, Cell cell) {
  require(!call["train"].boolean() || call["dropout"].real() == 0, "it applies dropout");
  require(call.self().rank() == 3 && call.self().numel() > 0,
          "the input is empty or not of rank 3");
  const int64_t time_axis = call["batch_first"].boolean() ? 1 : 0;
  const int64_t directions = call["bidirectional"].boolean() ? 2 : 1;
  const State initial = read_state(call, cell, 3);
  const int64_t count = initial.front()->shape[0];
  require(count > 0 && count == initial.back()->shape[0] && count % directions == 0 &&
              count / directions == call["num_layers"].integer(),
          "the states do not match the layers");
  require(call.self().size(time_axis) <= kMostSteps / count, "it takes more than {} steps",
          kMostSteps);
  const std::vector<Weights> weights = read_weights(call, cell, count);

  Value x = ir::transpose(call.self().read(), 0, time_axis);
  std::vector<std::vector<Value>> finals(initial.size());
  for (int64_t first = 0; first < count; first += directions) {
    std::vector<Value> outputs;
    for (int64_t k = first; k < first + directions; ++k) {
      State state;
      for (const Value all : initial) state.push_back(ir::select_index(all, 0, k));
      outputs.push_back(run_direction(cell, weights[k], x, state, /*is_reversed=*/k > first));
      for (size_t i = 0; i < state.size(); ++i) finals[i].push_back(state[i]);
    }
    x = ir::concat(outputs, 2);
  }
  Argument::List results = {transpose(make_tensor(x), 0, time_axis)};
  for (const std::vector<Value>& states : finals) results.emplace_back(make_tensor(stack(states)));
  return results;
}

Argument run_cell(const Call& call, Cell cell) {
  const Value x = call.self().read();
  require(x->rank() == 2, "the input is not a matrix");
  const auto read = [&](std::string_view name) {
    return read_optional(call[name].optional_tensor());
  };
  const Weights weights{read("w_ih"), read("w_hh"), read("b_ih"), read("b_hh")};
  State state = read_state(call, cell, 2);
  check_shapes(cell, weights, x, state);
  state = step(cell, weights, project_input(cell, weights, x), state);
  if (cell != Cell::Lstm) return make_tensor(state[0]);
  return Argument::List{make_tensor(state[0]), make_tensor(state[1])};
}

}  // namespace

void define_recurrent(Table& table) {
  table.begin_heading("Recurrent layers");
  for (const auto& [name, cell] : {std::pair{"rnn_tanh", Cell::Tanh},
                                   {"rnn_relu", Cell::Relu},
                                   {"gru", Cell::Gru},
                                   {"lstm", Cell::Lstm}}) {
    table
        .define(fmt::format("{}.input", name),
                [cell](const Call& call) { return run_layers(call, cell); })
        .autocast(Autocast::InnerSteps)
        .effect(Effect::Random, /*unless=*/is_false("train"));
    table
        .define(fmt::format("{}_cell", name),
                [cell](const Call& call) { return run_cell(call, cell); })
        .autocast(Autocast::InnerSteps);
  }
}

}  // namespace braid::ops
