#include "runtime/planning/planner.h"

#include <torch/csrc/jit/ir/constants.h>

#include "runtime/autocast.h"
#include "runtime/nodes.h"
#include "runtime/planning/exporter.h"
#include "runtime/planning/host_ops.h"
#include "runtime/planning/importer.h"

namespace braid::runtime {
namespace {

using ops::require;
using torch::jit::Block;
using Values = c10::ArrayRef<const torch::jit::Value*>;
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
  if (!bumps_versions) return index == 0 && writes_first_argument(node);
  return std::ranges::count(arguments, call.names[index]) > 0 &&
         !(unless && unless->holds(call[unless->argument]));
}

class Planner {
 public:
  Planner(const Subgraph& subgraph, const Signature& signature, UnfinishedPlan& plan)
      : subgraph_(subgraph),
        plan_(plan),
        stand_ins_(plan.guards),
        variables_(plan),
        importer_(signature, plan, stand_ins_, variables_) {}

  void walk(const CompileOptions& options, const Weights& weights) {
    modes_ = plan_.guards.modes.for_lowering(options.rounding);
    for (const Subgraph::Root& root : subgraph_.roots)
      roots_.push_back(importer_.next_root(root.feeds_read));
    for (const Subgraph::Weight& weight : weights.unpacked())
      importer_.next_unpacked_weight(weight);
    const std::vector<Evaluated> outputs =
        run(subgraph_.graph->block(), std::span(roots_).first(subgraph_.input_count));
    current_ = nullptr;
    export_results(outputs, stand_ins_, plan_);
  }

  /// The node being evaluated, which is to blame if the walk throws.
  const Node* current() const { return current_; }

 private:
  std::vector<Evaluated> run(const Block* block, std::span<const Evaluated> inputs) {
    bind(block->inputs(), inputs);
    for (const Node* node : block->nodes()) {
      if (node->kind() == prim::Constant) continue;
      current_ = node;
      unrolled_nodes_ += loop_depth_ > 0;
      bind(node->outputs(), evaluate(node));
    }
    return look_up(block->outputs());
  }

  std::vector<Evaluated> evaluate(const Node* node) {
    if (node->kind() == prim::GetAttr)
      if (const auto root = subgraph_.root_of.find(node->output()); root != subgraph_.root_of.end())
        return {roots_[root->second]};

    const std::vector<Evaluated> inputs = look_up(node->inputs());
    switch (node->kind()) {
      case prim::If: return run(node->blocks()[inputs[0].pinned().toBool() ? 0 : 1], {});
      case prim::Loop: return unroll(node, inputs);
      case prim::ConstantChunk: return chunk(node, inputs[0]);
      case c10::aten::warn:
        plan_.computation.warnings.push_back(warning_from(node, inputs[0].value.toStringRef()));
        return {};
      default:
        if (const auto origin = subgraph_.origin_of.find(node); origin != subgraph_.origin_of.end())
          return lower(node, origin->second, inputs);
        return evaluate_on_host(node, inputs, stand_ins_, variables_);
    }
  }

  /// A loop takes (trip count, condition, carried...), and its body maps (iteration, carried...) to
  /// (condition, carried...).
  std::vector<Evaluated> unroll(const Node* loop, const std::vector<Evaluated>& inputs) {
    const int64_t trips = inputs[0].pinned().toInt();
    std::vector<Evaluated> state(inputs.begin() + 1, inputs.end());
    ++loop_depth_;
    for (int64_t trip = 0; trip < trips && state[0].pinned().toBool(); ++trip) {
      current_ = loop;
      require(++unrolled_nodes_ <= kMostUnrolledNodes, "it unrolls to more than {} nodes",
              kMostUnrolledNodes);
      state[0] = {trip};
      state = run(loop->blocks()[0], state);
    }
    --loop_depth_;
    state.erase(state.begin());
    return state;
  }

  std::vector<Evaluated> chunk(const Node* node, const Evaluated& input) {
    const ops::Argument chunks = ops::run({plan_.graph, modes_}, "aten::chunk",
                                          {{"self", stand_ins_.to_argument(input)},
                                           {"chunks", node->i(c10::attr::chunks)},
                                           {"dim", node->i(c10::attr::dim)}});
    std::vector<Evaluated> pieces;
    for (const ops::Tensor& piece : chunks.tensors())
      pieces.push_back({stand_ins_.stand_in_for(piece)});
    require(pieces.size() == node->outputs().size(), "there are only {} chunks", pieces.size());
    return pieces;
  }

  std::vector<Evaluated> lower(const Node* node, int32_t origin,
                               const std::vector<Evaluated>& inputs) {
    const c10::FunctionSchema& schema = node->schema();
    ops::Call call{plan_.graph, modes_};
    for (const c10::Argument& parameter : schema.arguments())
      call.names.push_back(parameter.name());
    for (const Evaluated& input : inputs) call.arguments.push_back(stand_ins_.to_argument(input));

    std::optional<torch::jit::Stack> known = known_operands(inputs);
    plan_.graph.set_origins({origin});
    apply_autocast(plan_.guards.modes, node, call);
    const ops::Argument result = overload_of(node)->lower(call);
    for (int index = 0; index < std::ssize(inputs); ++index)
      if (call[index].is_tensor() && bumps_version(node, call, index))
        note_write(call[index].tensor());

    std::vector<Evaluated> outputs;
    for (size_t index = 0; const c10::Argument& returned : schema.returns())
      outputs.push_back({stand_ins_.from_argument(
          schema.returns().size() == 1 ? result : result.list().at(index++), returned.type())});
    if (known && result.is_tensor() && result.tensor().rank() == 0 &&
        !stand_ins_.known_tensor(outputs[0].value))
      fold(node, *std::move(known), result.tensor());
    return outputs;
  }

  /// The node's real operands, if it works on 0-dim tensors whose numbers are known.
  std::optional<torch::jit::Stack> known_operands(const std::vector<Evaluated>& inputs) const {
    if (inputs.empty() || !inputs[0].value.isTensor()) return std::nullopt;
    torch::jit::Stack stack;
    for (const auto& [value, variable] : inputs) {
      if (variable != nullptr || value.isList()) return std::nullopt;
      if (!value.isTensor()) {
        stack.push_back(value);
      } else if (std::optional<at::Tensor> known = stand_ins_.known_tensor(value)) {
        stack.emplace_back(*std::move(known));
      } else {
        return std::nullopt;
      }
    }
    return stack;
  }

  /// torch.jit.trace records size arithmetic on 0-dim tensors, and later nodes need its results as
  /// numbers.
  void fold(const Node* node, torch::jit::Stack operands, const ops::Tensor& result) {
    if (ir::is_half(result.dtype()) || (result.source() >= 0 && !writes_first_argument(node)))
      return;
    result.write(ir::full(plan_.graph,
                          item_of(run_operator(node, std::move(operands))[0].toTensor()),
                          result.dtype()));
  }

  void note_write(const ops::Tensor& tensor) {
    if (tensor.source() < 0) return;
    const StandIns::Original& original = stand_ins_.imported_tensors()[tensor.source()].original;
    if (!original.leaf) return;
    require(plan_.guards.modes.is_inference_mode || !original.value.toTensor().is_inference(),
            "it writes to an inference tensor outside inference mode");
    plan_.computation.bumped_leaves.push_back(*original.leaf);
  }

  void bind(Values values, std::span<const Evaluated> results) {
    invariant(values.size() == results.size(), "a node gives as many values as it has outputs");
    for (size_t index = 0; index < values.size(); ++index)
      environment_[values[index]] = results[index];
  }

  /// A constant is imported at its first use, so one in a branch not taken can be of any kind.
  std::vector<Evaluated> look_up(Values values) {
    std::vector<Evaluated> found;
    found.reserve(values.size());
    for (const torch::jit::Value* value : values) {
      auto place = environment_.find(value);
      if (place == environment_.end()) {
        const std::optional<c10::IValue> constant = torch::jit::toIValue(value);
        require(constant.has_value(), "it takes a function");
        place = environment_.emplace(value, importer_.constant(*constant)).first;
      }
      found.push_back(place->second);
    }
    return found;
  }

  const Subgraph& subgraph_;
  UnfinishedPlan& plan_;
  StandIns stand_ins_;
  ScalarVariables variables_;
  Importer importer_;
  ops::Modes modes_;
  std::vector<Evaluated> roots_;
  std::unordered_map<const torch::jit::Value*, Evaluated> environment_;
  const Node* current_ = nullptr;
  int loop_depth_ = 0;
  int64_t unrolled_nodes_ = 0;
};

}  // namespace

void walk_subgraph(const Subgraph& subgraph, const Signature& signature,
                   const CompileOptions& options, const Weights& weights, UnfinishedPlan& plan) {
  plan.guards.modes = signature.modes();
  plan.guards.signature = signature.words();
  Planner planner(subgraph, signature, plan);
  try {
    planner.walk(options, weights);
  } catch (const Unsupported& refusal) {
    const Node* node = planner.current();
    plan.refusal = {node != nullptr
                        ? fmt::format("{}: {}", node->kind().toUnqualString(), refusal.what())
                        : refusal.what(),
                    node};
  }
}

}  // namespace braid::runtime
