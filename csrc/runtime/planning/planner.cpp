#include "runtime/planning/planner.h"

#include <torch/csrc/jit/ir/constants.h>

#include "ir/gradients/differentiate.h"
#include "ops/selection.h"
#include "runtime/autocast.h"
#include "runtime/judge.h"
#include "runtime/nodes.h"
#include "runtime/planning/exporter.h"
#include "runtime/planning/host_ops.h"
#include "runtime/planning/importer.h"
#include "runtime/planning/rolled_loop.h"
#include "runtime/planning/sequences.h"
#include "support/interrupt.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using ops::require;
using torch::jit::Block;
using Values = c10::ArrayRef<const torch::jit::Value*>;
using Inputs = std::span<const IValue>;
namespace prim = c10::prim;

/// Unrolling makes a plan as long as the loop, and this many nodes take seconds to plan.
constexpr int64_t kMostUnrolledNodes = 200'000;

c10::Warning warning_from(const Node* node, const std::string& message) {
  const torch::jit::SourceRange range = node->sourceRange();
  const auto place = range.file_line_col();
  // The warning keeps only a pointer to the file's name, which lives as long as the graph.
  const char* file = place ? range.source()->filename()->c_str() : "";
  const auto line = static_cast<uint32_t>(place ? std::get<1>(*place) : 0);
  return {c10::Warning::UserWarning(), {"", file, line}, message, /*verbatim=*/true};
}

/// Whether the op counts as a new version of its argument at `index`.
bool bumps_version(const Node* node, const ops::Call& call, int index) {
  const auto& [arguments, unless, bumps_versions] = entry_of(node).writes;
  if (!bumps_versions) return writes_argument(node, index);
  return std::ranges::count(arguments, call.names[index]) > 0 &&
         !(unless && unless->holds(call[unless->argument]));
}

bool has_tensor_ops(const Block* block) {
  return std::ranges::any_of(block->nodes(), [](const Node* node) {
    return overload_of(node) != nullptr || std::ranges::any_of(node->blocks(), has_tensor_ops);
  });
}

class Planner {
 public:
  Planner(const Subgraph& subgraph, const Signature& signature, const WalkOptions& options,
          Variables& variables)
      : subgraph_(subgraph),
        options_(options),
        plan_(variables.plan()),
        variables_(variables),
        stand_ins_(plan_.guards),
        importer_(signature, stand_ins_, variables),
        tape_(subgraph, stand_ins_) {}

  void walk(const Weights& weights) {
    modes_ = plan_.guards.modes.for_lowering(options_.rounding);
    roots_ = importer_.roots(subgraph_, weights.unpacked());
    if (modes_.grad_enabled) tape_.begin(roots_);
    const std::vector<IValue> outputs =
        run(subgraph_.graph->block(), std::span(roots_).first(subgraph_.input_count));
    current_ = nullptr;
    tape_.end(outputs);
    if (subgraph_.is_backward) return export_gradients(tape_.answer_request(), stand_ins_, plan_);
    try {
      export_results(outputs, tape_, stand_ins_, plan_);
    } catch (const ir::NoGradient&) {
      current_ = subgraph_.origins[plan_.graph.origins().front()];
      throw;
    }
  }

  /// The node being evaluated, which is to blame if the walk throws.
  const Node* current() const { return current_; }

 private:
  std::vector<IValue> run(const Block* block, Inputs inputs) {
    bind(block->inputs(), inputs);
    for (const Node* node : block->nodes()) {
      if (node->kind() == prim::Constant) continue;
      check_for_interrupt();
      current_ = node;
      unrolled_nodes_ += unrolled_depth_ > 0;
      bind(node->outputs(), evaluate(node));
    }
    return look_up(block->outputs());
  }

  std::vector<IValue> evaluate(const Node* node) {
    if (node->kind() == prim::GetAttr)
      if (const auto root = subgraph_.root_of.find(node->output()); root != subgraph_.root_of.end())
        return {roots_[root->second]};
    if (const auto origin = subgraph_.origin_of.find(node); origin != subgraph_.origin_of.end())
      plan_.graph.set_origins({origin->second});

    const std::vector<IValue> inputs = look_up(node->inputs());
    if (rolled_ == nullptr) return evaluate(node, inputs);
    if (std::optional<IValue> entry = rolled_->evaluate(node, inputs)) return {*std::move(entry)};
    std::vector<IValue> outputs = evaluate(node, inputs);
    rolled_->note(node, inputs, outputs);
    return outputs;
  }

  std::vector<IValue> evaluate(const Node* node, Inputs inputs) {
    if (options_.rolls_loops) {
      if (auto outputs = evaluate_on_sequences(node, inputs, stand_ins_, variables_))
        return *std::move(outputs);
    }
    switch (node->kind()) {
      case prim::If: return run(node->blocks()[pinned(inputs[0]).toBool() ? 0 : 1], {});
      case prim::Loop: return loop(node, inputs);
      case prim::ConstantChunk: return chunk(node, inputs[0]);
      case c10::aten::warn:
        plan_.computation.warnings.push_back(warning_from(node, inputs[0].toStringRef()));
        return {};
      default:
        if (subgraph_.origin_of.contains(node)) return lower(node, inputs);
        return evaluate_on_host(node, inputs, stand_ins_, variables_);
    }
  }

  /// A loop takes (trip count, condition, carried...), and its body maps (iteration, carried...) to
  /// (condition, carried...).
  std::vector<IValue> loop(const Node* node, Inputs inputs) {
    const Block* body = node->blocks()[0];
    const bool is_counted = torch::jit::constant_as<bool>(body->outputs()[0]).value_or(false);
    if (!is_counted || !has_tensor_ops(body) || !pinned(inputs[1]).toBool())
      return unroll(node, inputs);

    const ir::Size steps = size_of(inputs[0]);
    const bool may_roll = options_.rolls_loops && rolled_ == nullptr;
    if (may_roll && guard(steps > (steps.is_constant() ? kMostUnrolledSteps : 1)))
      return roll(node, steps, inputs.subspan(2));
    require(steps.is_constant() || guard(steps <= kMostUnrolledSteps),
            "its many steps depend on each other in a way that is not compiled");
    return unroll(node, inputs);
  }

  std::vector<IValue> roll(const Node* loop, const ir::Size& steps, Inputs carried) {
    RolledLoop rolled(steps, stand_ins_, variables_);
    rolled_ = &rolled;
    const std::vector<IValue> next = run(loop->blocks()[0], rolled.enter(carried));
    rolled_ = nullptr;
    current_ = loop;
    std::vector<IValue> outputs = rolled.leave(std::span(next).subspan(1), loop);
    for (const ops::Tensor& tensor : rolled.written()) note_write(tensor);
    return outputs;
  }

  std::vector<IValue> unroll(const Node* loop, Inputs inputs) {
    const int64_t trips = pinned(inputs[0]).toInt();
    std::vector<IValue> state(inputs.begin() + 1, inputs.end());
    ++unrolled_depth_;
    for (int64_t trip = 0; trip < trips && pinned(state[0]).toBool(); ++trip) {
      current_ = loop;
      require(++unrolled_nodes_ <= kMostUnrolledNodes, "it unrolls to more than {} nodes",
              kMostUnrolledNodes);
      state[0] = trip;
      state = run(loop->blocks()[0], state);
    }
    --unrolled_depth_;
    state.erase(state.begin());
    return state;
  }

  std::vector<IValue> chunk(const Node* node, const IValue& input) {
    const ops::Argument chunks = ops::run({plan_.graph, modes_}, "aten::chunk",
                                          {{"self", stand_ins_.to_argument(input)},
                                           {"chunks", node->i(c10::attr::chunks)},
                                           {"dim", node->i(c10::attr::dim)}});
    std::vector<IValue> pieces;
    for (const ops::Tensor& piece : chunks.tensors())
      pieces.push_back(stand_ins_.stand_in_for(piece));
    require(pieces.size() == node->outputs().size(), "there are only {} chunks", pieces.size());
    return pieces;
  }

  std::vector<IValue> lower(const Node* node, Inputs inputs) {
    const c10::FunctionSchema& schema = node->schema();
    ops::Call call{plan_.graph, modes_};
    for (const c10::Argument& parameter : schema.arguments())
      call.names.push_back(parameter.name());
    for (const IValue& input : inputs) call.arguments.push_back(stand_ins_.to_argument(input));

    const std::optional<std::vector<IValue>> on_host = operands_on_host(node, inputs);
    apply_autocast(plan_.guards.modes, node, call);
    require(rolled_ == nullptr ||
                std::ranges::none_of(ops::tensors_in(call.arguments), &ops::Tensor::needs_gradient),
            "a gradient is needed in a loop that is not unrolled");
    const ops::Argument result = modes_.grad_enabled && rolled_ == nullptr
                                     ? tape_.lower(node, call)
                                     : overload_of(node)->lower(call);
    plan_.computation.shapes[node] = shapes_of(call, result);
    for (int index = 0; index < std::ssize(inputs); ++index)
      if (call[index].is_tensor() && bumps_version(node, call, index))
        note_write(call[index].tensor());

    std::vector<IValue> outputs;
    for (size_t index = 0; const c10::Argument& returned : schema.returns())
      outputs.push_back(stand_ins_.from_argument(
          schema.returns().size() == 1 ? result : result.list().at(index++), returned.type()));
    if (on_host && result.is_tensor() && result.tensor().rank() == 0 &&
        !stand_ins_.on_host(outputs[0]))
      fold(node, *on_host, result.tensor());
    return outputs;
  }

  /// The node's operands, if it works on 0-dim tensors whose numbers the host knows.
  std::optional<std::vector<IValue>> operands_on_host(const Node* node, Inputs inputs) const {
    if (inputs.empty() || (!inputs[0].isTensor() && node->kind() != prim::NumToTensor) ||
        has_outs(node))
      return std::nullopt;
    std::vector<IValue> operands;
    for (const IValue& input : inputs) {
      std::optional<IValue> operand =
          input.isTensor() ? stand_ins_.on_host(input) : std::optional(input);
      if (!operand || input.isList() || counter_in(input) != nullptr) return std::nullopt;
      operands.push_back(*std::move(operand));
    }
    return operands;
  }

  /// torch.jit.trace records size arithmetic on 0-dim tensors, and later nodes need its results as
  /// numbers.
  void fold(const Node* node, Inputs operands, const ops::Tensor& result) {
    const bool writes = writes_first_argument(node);
    if (ir::is_half(result.dtype()) || (result.source() >= 0 && !writes) || result.needs_gradient())
      return;
    if (std::ranges::none_of(operands, variable_in)) {
      const IValue real = evaluate_operator(node, operands, variables_);
      result.write(ir::full(plan_.graph, item_of(real.toTensor()), result.dtype()));
    } else if (!writes && (entry_of(node).computes_sizes || node->kind() == prim::NumToTensor)) {
      stand_ins_.set_on_host(result, evaluate_operator(node, operands, variables_));
    }
  }

  void note_write(const ops::Tensor& tensor) {
    if (tensor.source() < 0) return;
    const StandIns::Original& original = stand_ins_.imported_tensors()[tensor.source()].original;
    if (!original.leaf) return;
    require(plan_.guards.modes.is_inference_mode || !original.value.toTensor().is_inference(),
            "it writes to an inference tensor outside inference mode");
    plan_.computation.bumped_leaves.push_back(*original.leaf);
  }

  void bind(Values values, Inputs results) {
    invariant(values.size() == results.size(), "a node gives as many values as it has outputs");
    for (size_t index = 0; index < values.size(); ++index)
      environment_[values[index]] = results[index];
  }

  /// A constant is imported at its first use, so one in a branch not taken can be of any kind.
  std::vector<IValue> look_up(Values values) {
    std::vector<IValue> found;
    found.reserve(values.size());
    for (const torch::jit::Value* value : values) {
      auto place = environment_.find(value);
      if (place == environment_.end()) {
        const std::optional<IValue> constant = torch::jit::toIValue(value);
        require(constant.has_value(), "it takes a function");
        place = environment_.emplace(value, importer_.constant(*constant)).first;
      }
      found.push_back(place->second);
    }
    return found;
  }

  const Subgraph& subgraph_;
  const WalkOptions& options_;
  UnfinishedPlan& plan_;
  Variables& variables_;
  StandIns stand_ins_;
  Importer importer_;
  Tape tape_;
  ops::Modes modes_;
  std::vector<IValue> roots_;
  std::unordered_map<const torch::jit::Value*, IValue> environment_;
  const Node* current_ = nullptr;
  RolledLoop* rolled_ = nullptr;  ///< whose body is being walked
  int unrolled_depth_ = 0;
  int64_t unrolled_nodes_ = 0;
};

}  // namespace

void walk_subgraph(const Subgraph& subgraph, const Signature& signature, const Weights& weights,
                   const WalkOptions& options, Variables& variables) {
  Planner planner(subgraph, signature, options, variables);
  try {
    planner.walk(weights);
  } catch (const Unsupported& refusal) {
    const Node* node = planner.current();
    const bool needs_extent = dynamic_cast<const ops::UnknownExtent*>(&refusal) != nullptr &&
                              overload_of(node)->measure.has_value();
    variables.plan().refusal = {
        node != nullptr ? fmt::format("{}: {}", node->kind().toUnqualString(), refusal.what())
                        : refusal.what(),
        node, needs_extent};
  }
}

}  // namespace braid::runtime
