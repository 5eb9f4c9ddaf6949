#include "runtime/gradients/replay.h"

#include <unordered_map>
#include <unordered_set>

#include <torch/csrc/autograd/autograd.h>

#include "runtime/containers.h"
#include "runtime/gradients/request.h"

namespace braid::runtime {
namespace {

using torch::autograd::Edge;
using torch::autograd::Node;
using torch::autograd::variable_list;
using torch::autograd::impl::gradient_edge;

/// Hands gradients on from the replayed sources to the real ones. The first gradients are read
/// here, so that the real tensors' hooks do not run early.
class Junction final : public Node {
 public:
  explicit Junction(torch::autograd::edge_list real) : Node(std::move(real)) {}

  /// Autograd's search skips a node whose number is below that of the node that it looks for.
  void put_below(Node& node) const { node.*(&Junction::topological_nr_) += topological_nr() + 1; }

 private:
  variable_list apply(variable_list&& gradients) override { return std::move(gradients); }
};

/// Makes the results' history end in the real sources, in place of the replayed ones.
void graft(const variable_list& results, const variable_list& sources, const Node& real) {
  const auto junction = c10::make_intrusive<Junction>(real.next_edges());
  std::unordered_map<Edge, Edge> moved;
  for (const at::Tensor& source : sources)
    moved.emplace(gradient_edge(source), Edge(junction, junction->add_input_metadata(source)));

  std::vector<Node*> pending;
  std::unordered_set<Node*> seen;
  const auto visit = [&](const Edge& edge) {
    if (edge.is_valid() && seen.insert(edge.function.get()).second)
      pending.push_back(edge.function.get());
  };
  for (const at::Tensor& result : results) visit(gradient_edge(result));
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    junction->put_below(node);
    for (Edge& edge : node.next_edges()) {
      const auto found = moved.find(edge);
      found != moved.end() ? void(edge = found->second) : visit(edge);
    }
  }
  for (uint32_t i = 0; i < sources.size(); ++i) {
    if (const Edge edge = gradient_edge(sources[i]); edge.function != junction)
      torch::autograd::impl::set_gradient_edge(sources[i], moved.at(edge));
  }
}

}  // namespace

Replay::Run Replay::run_forward(torch::jit::Stack roots) const {
  const at::AutoGradMode records(true);
  Run boundary;
  const auto add = [&](const torch::jit::Stack& values) {
    for (const c10::IValue& value : values)
      for_each_tensor(value, [&](const c10::IValue& x) { boundary.push_back(x.toTensor()); });
  };
  add(roots);
  torch::jit::Stack stack = roots;
  stack.resize(roots.size() + Request::kParts);
  torch::jit::InterpreterState(code_).run(stack);
  add(stack);
  add(roots);
  return boundary;
}

variable_list Replay::pull_back(const Run& run, const History::Node& ports, const Node& node,
                                const variable_list& gradients) {
  variable_list results;
  variable_list given;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined() || !run.at(ports.results[i]).requires_grad()) continue;
    results.push_back(run[ports.results[i]]);
    given.push_back(gradients[i]);
  }
  const variable_list sources =
      c10::fmap(ports.sources, [&](int64_t port) { return run.at(port); });
  graft(results, sources, node);

  // A tensor that was passed twice gets its whole gradient once.
  std::vector<size_t> places;
  variable_list wanted;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!node.task_should_compute_output(i) || gradient_edge(sources[i]).input_nr != i) continue;
    places.push_back(i);
    wanted.push_back(sources[i]);
  }
  variable_list all(sources.size());
  if (results.empty() || wanted.empty()) return all;
  const variable_list found =
      torch::autograd::grad(results, wanted, given, /*retain_graph=*/std::nullopt,
                            /*create_graph=*/at::GradMode::is_enabled(), /*allow_unused=*/true);
  for (size_t i = 0; i < places.size(); ++i) all[places[i]] = found[i];
  return all;
}

}  // namespace braid::runtime
