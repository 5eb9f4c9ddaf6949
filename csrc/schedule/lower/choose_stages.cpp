#include "schedule/lower/choose_stages.h"

#include <algorithm>

namespace braid::schedule {
namespace {

using ir::Value;

constexpr int64_t kFreeCost = 4;         // about what storing a value and loading it again costs
constexpr int64_t kFreeScalarCost = 24;  // a scalar is computed once a kernel
constexpr int64_t kMaxInlinedSize = 96;  // bounds compile time a kernel, and recursion depth
constexpr size_t kMaxContexts = 16;      // a node that is wanted in more ways counts as repeated

bool is_leaf(Value value) { return value->operands.empty(); }

/// Which nodes are so cheap, from the leaves up, that every user may compute them again.
std::vector<bool> find_free_nodes(const ir::Graph& graph, const ir::Uses& uses) {
  struct Cone {
    int64_t cost = 0;
    int64_t streams = 0;  ///< arrays that it reads
  };
  constexpr Cone kCostly{1000, 1000};

  std::vector<Cone> cones(graph.nodes().size(), kCostly);
  std::vector<bool> free(graph.nodes().size());
  for (const Value value : uses.live()) {
    if (!is_leaf(value) && !value->is<ir::View, ir::Elementwise>()) continue;
    Cone cone{.streams = value->is<ir::Input, ir::Weight>() ? 1 : 0};
    if (const auto* kind = value->as<ir::Elementwise>()) cone.cost = ir::traits(kind->op).cost;
    for (const Value operand : value->operands) {
      cone.cost = std::min(cone.cost + cones[operand->id].cost, kCostly.cost);
      cone.streams = std::min(cone.streams + cones[operand->id].streams, kCostly.streams);
    }
    const bool scalar = same(value->numel(), 1);
    free[value->id] =
        scalar ? cone.cost <= kFreeScalarCost : cone.cost <= kFreeCost && cone.streams <= 1;
    // A scalar is computed once for a whole row, so its users pay a small part of its cost.
    cones[value->id] = scalar && free[value->id] ? Cone{cone.cost / 8, 0} : cone;
  }
  return free;
}

/// One way in which a node is evaluated: by one stage, through one chain of views.
struct Context {
  Fingerprint path;
  int64_t elements;
};

/// The evaluations that a node's users ask of it.
struct Demand {
  std::vector<Context> contexts;
  bool countless = false;

  void add(const Context& context) {
    if (countless || std::ranges::count(contexts, context.path, &Context::path) > 0) return;
    contexts.push_back(context);
    countless = contexts.size() > kMaxContexts;
  }

  /// Overlaps of up to a quarter, as at the borders of a stencil, cost less than a buffer does.
  bool repeats(int64_t elements) const {
    int64_t total = 0;
    for (const Context& context : contexts) total += context.elements;
    return countless || total > elements + elements / 4;
  }
};

/// A concatenation that only feeds a larger buffer is written straight into that.
bool is_written_in_place(Value concat, const ir::Uses& uses) {
  Value user = uses.sole_user(concat);
  while (user && is_bijective_view(user)) user = uses.sole_user(user);
  return user && user->is<ir::Concat, ir::Copy>();
}

/// Whether `user` evaluates an operand once in full, whatever is asked of `user` itself.
bool reads_whole(Value user, size_t operand) {
  return !user->is<ir::Elementwise, ir::View>() && !(user->is<ir::Gather>() && operand > 0);
}

void pass_demand_on(Value user, const Demand& demand, std::vector<Demand>& demands) {
  for (size_t i = 0; i < user->operands.size(); ++i) {
    const Value operand = user->operands[i];
    Demand& wanted = demands[operand->id];
    if (reads_whole(user, i)) {
      wanted.add({Fingerprint().add(user->id, i), operand->numel().typical()});
      continue;
    }
    wanted.countless |= demand.countless;
    for (Context context : demand.contexts) {
      if (user->is<ir::View>()) context.path.add(user->id);
      wanted.add(context);
    }
  }
}

void stage_repeated_work(const ir::Graph& graph, const ir::Uses& uses,
                         std::vector<bool>& is_stage) {
  const std::vector<bool> free = find_free_nodes(graph, uses);
  std::vector<Demand> demands(graph.nodes().size());
  for (auto it = uses.live().rbegin(); it != uses.live().rend(); ++it) {
    const Value value = *it;
    if (value->loop != ir::kNoLoop) {
      // A loop's body is lowered apart, and all its steps want what it reads.
      for (const Value operand : value->operands) demands[operand->id].countless = true;
      continue;
    }
    Demand demand = std::move(demands[value->id]);
    if (value->is<ir::Elementwise, ir::Gather>()) {
      is_stage[value->id] = !free[value->id] && demand.repeats(value->numel().typical());
    } else if (value->is<ir::Concat>()) {
      is_stage[value->id] = !is_written_in_place(value, uses);
    } else {
      is_stage[value->id] = !is_leaf(value) && !value->is<ir::View>();
    }
    if (is_stage[value->id]) demand = {{{Fingerprint().add(value->id), value->numel().typical()}}};
    pass_demand_on(value, demand, demands);
  }
}

/// The nodes that would be inlined along with `root`, each counted once.
int64_t count_inlined(Value root, const std::vector<bool>& is_stage) {
  std::vector<Value> found{root};
  for (size_t i = 0; i < found.size() && std::ssize(found) <= kMaxInlinedSize; ++i) {
    for (const Value operand : found[i]->operands) {
      if (!is_stage[operand->id] && !is_leaf(operand) && std::ranges::count(found, operand) == 0)
        found.push_back(operand);
    }
  }
  return std::ssize(found);
}

void stage_large_expressions(const ir::Uses& uses, std::vector<bool>& is_stage) {
  std::vector<int64_t> sizes(is_stage.size());  // at most: shared operands count more than once
  for (const Value value : uses.live()) {
    if (is_stage[value->id] || is_leaf(value) || value->loop != ir::kNoLoop) continue;
    const bool is_concat = value->is<ir::Concat>();  // whose pieces each have a nest
    int64_t size = 1;
    for (const Value operand : value->operands) {
      size = is_concat ? std::max(size, sizes[operand->id] + 1) : size + sizes[operand->id];
    }
    if (size > kMaxInlinedSize && !is_concat) size = count_inlined(value, is_stage);
    is_stage[value->id] = size > kMaxInlinedSize;
    sizes[value->id] = is_stage[value->id] ? 0 : size;
  }
}

}  // namespace

Stages choose_stages(const ir::Graph& graph, const ir::Uses& uses) {
  Stages stages{std::vector<bool>(graph.nodes().size()),
                std::vector<int32_t>(graph.nodes().size())};
  stage_repeated_work(graph, uses, stages.is_stage);
  stage_large_expressions(uses, stages.is_stage);

  for (auto user = uses.live().rbegin(); user != uses.live().rend(); ++user) {
    const int32_t id = (*user)->id;
    const int32_t reader = stages.is_stage[id] ? id : stages.last_reader[id];
    for (const Value operand : (*user)->operands) {
      stages.last_reader[operand->id] = std::max(stages.last_reader[operand->id], reader);
    }
  }
  return stages;
}

}  // namespace braid::schedule
