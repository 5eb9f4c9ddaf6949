#include "runtime/planning/describe_history.h"

#include <ranges>
#include <unordered_set>

#include "ir/gradients/differentiate.h"
#include "ops/gradients.h"

namespace braid::runtime {
namespace {

using ops::require;
using ops::Tensor;
using NodeIds = std::unordered_set<int32_t>;

/// The value that a chain of views and rules shows.
ir::Value viewed(ir::Value value) {
  while (value->is<ir::View, ir::Tracked>()) value = value->operands[0];
  return value;
}

class Historian {
 public:
  Historian(const Tape& tape, const StandIns& stand_ins)
      : tape_(tape), boundary_(tape.boundary()), stand_ins_(stand_ins) {}

  PlannedHistory describe() {
    classify_ports();
    form_nodes();
    for (const Tensor& input : std::span(boundary_).first(tape_.input_count()))
      history().writes.push_back(input.storage()->is_written());
    history().copies = history().writes;
    if (tape_.expects_backward() && !results_.empty()) choose_what_to_keep();
    return std::move(planned_);
  }

 private:
  History& history() { return planned_.history; }

  void classify_ports() {
    std::vector<int64_t> ports;
    for (int64_t port = 0; port < std::ssize(boundary_); ++port) {
      const Tensor& x = boundary_[port];
      if (x.needs_gradient() && port_of_.emplace(x.identity(), port).second) ports.push_back(port);
    }
    for (const int64_t port : ports) {
      const Tensor& x = boundary_[port];
      if (ops::has_distinct_elements(x.geometry())) source_ports_.emplace(x.memory()->id, port);
      Tensor base = x.base();
      while (base && !port_of_.contains(base.identity())) base = base.base();
      if (base) {
        planned_.bases.emplace(x.identity(), base);
      } else if (!x.is_variable()) {
        add_result(port);
      } else if (const auto* original = stand_ins_.original_of(x);
                 original == nullptr || !original->value.toTensor().requires_grad()) {
        planned_.variables.push_back(x);
      }
    }
    for (const int64_t port : source_ports_ | std::views::values)
      stops_.push_back(boundary_[port].memory());
  }

  void add_result(int64_t port) {
    const Tensor& x = boundary_[port];
    // A later write to one of them would have to change the history of the other.
    const auto overlaps = [&](int64_t other) { return may_overlap(x, boundary_[other]); };
    require((x.source() < 0 || stand_ins_.original_of(x) != nullptr) &&
                std::ranges::none_of(results_, overlaps),
            "results that need gradients are views of a tensor that is no result");
    results_.push_back(port);
  }

  /// What gradients flow through from a result, as far as the next tensors of the boundary.
  std::vector<ir::Value> upstream_of(int64_t result) const {
    return ir::upstream_of(differentiated_inputs(*boundary_[result].memory()), stops_);
  }

  /// Takes the results in program order. One joins the node of an earlier one with which it shares
  /// work, unless that would put it before one of its sources.
  void form_nodes() {
    std::ranges::sort(results_, {}, [&](int64_t port) { return boundary_[port].memory()->id; });
    std::vector<History::Node>& nodes = history().nodes;
    std::unordered_map<int32_t, size_t> node_of_work;
    std::unordered_map<int64_t, size_t> node_of_result;
    for (const int64_t result : results_) {
      const std::vector<ir::Value> upstream = upstream_of(result);
      std::vector<int64_t> sources;
      size_t earliest = 0;
      std::optional<size_t> shared;
      for (const ir::Value value : upstream) {
        if (const auto source = source_ports_.find(value->id); source != source_ports_.end()) {
          sources.push_back(source->second);
          if (const auto maker = node_of_result.find(root_port(source->second));
              maker != node_of_result.end())
            earliest = std::max(earliest, maker->second + 1);
        } else if (const auto work = node_of_work.find(value->id); work != node_of_work.end()) {
          shared = std::max(shared.value_or(0), work->second);
        }
      }
      const size_t index = shared && *shared >= earliest ? *shared : nodes.size();
      History::Node& node = index < nodes.size() ? nodes[index] : nodes.emplace_back();
      node.results.push_back(result);
      for (const int64_t source : sources)
        if (std::ranges::count(node.sources, source) == 0) node.sources.push_back(source);
      node_of_result[result] = index;
      for (const ir::Value value : upstream)
        if (!value->is<ir::View, ir::Tracked>()) node_of_work[value->id] = index;
    }
  }

  /// The port of the tensor whose history a view has.
  int64_t root_port(int64_t port) const {
    Tensor x = boundary_[port];
    while (planned_.bases.contains(x.identity())) x = planned_.bases.at(x.identity());
    return port_of_.at(x.identity());
  }

  /// Differentiates each node as its backward plan will, to see what that reads.
  void choose_what_to_keep() {
    ir::Graph& graph = *boundary_[results_[0]].memory()->graph;
    const int64_t first_gradient = std::ssize(graph.nodes());
    NodeIds costly;
    for (const Tape::Costly& result : tape_.costly()) costly.insert(result.value->id);

    NodeIds read;
    NodeIds read_by_gradients;
    for (History::Node& node : history().nodes) {
      node.reads_data = false;
      std::vector<ir::Value> pending = trial_gradients(node, graph);
      for (NodeIds seen; !pending.empty();) {
        const ir::Value value = pending.back();
        pending.pop_back();
        if (!seen.insert(value->id).second) continue;
        read.insert(value->id);
        node.reads_data |=
            value->id < first_gradient && (value->is<ir::Input>() || costly.contains(value->id));
        if (costly.contains(value->id)) continue;
        for (const ir::Value operand : value->operands) {
          pending.push_back(operand);
          if (value->id >= first_gradient) read_by_gradients.insert(viewed(operand)->id);
        }
      }
    }

    for (const auto& [name, value, strides] : tape_.costly()) {
      if (!read.contains(value->id)) continue;
      history().saved.push_back(name);
      planned_.saved.push_back(ops::make_tensor(ir::without_gradient(value), strides));
    }
    // Eager too objects if what a derivative reads is overwritten, and nobody writes to a parameter
    // before its gradient is there. Any other input is read only to compute something again.
    for (size_t port = 0; port < tape_.input_count(); ++port) {
      const int32_t memory = boundary_[port].storage()->contents()->id;
      const at::Tensor& real = stand_ins_.original_of(boundary_[port])->value.toTensor();
      if (read.contains(memory) && !read_by_gradients.contains(memory) &&
          !(real.requires_grad() && real.is_leaf()))
        history().copies[port] = true;
    }
  }

  std::vector<ir::Value> trial_gradients(const History::Node& node, ir::Graph& graph) const {
    std::vector<ir::Seed> seeds;
    for (const int64_t port : node.results) {
      const Tensor& x = boundary_[port];
      const ir::Value unknown = ir::input(graph, kUnusedSlot + port, x.dtype(), x.numel());
      seeds.push_back({x.read(), ir::reshape(unknown, x.sizes())});
    }
    const std::vector<ir::Value> sources =
        c10::fmap(node.sources, [&](int64_t port) { return boundary_[port].memory(); });
    return ir::differentiate(seeds, sources, sources);
  }

  static constexpr int64_t kUnusedSlot = int64_t{1} << 32;

  const Tape& tape_;
  const std::vector<Tensor>& boundary_;
  const StandIns& stand_ins_;
  PlannedHistory planned_;
  std::unordered_map<const void*, int64_t> port_of_;  ///< a tensor's first, if it needs a gradient
  std::vector<int64_t> results_;                      ///< the ports that get autograd nodes
  std::map<int32_t, int64_t> source_ports_;           ///< by the id of the tensor's memory
  std::vector<ir::Value> stops_;                      ///< those memories
};

}  // namespace

PlannedHistory describe_history(const Tape& tape, const StandIns& stand_ins) {
  return Historian(tape, stand_ins).describe();
}

}  // namespace braid::runtime
