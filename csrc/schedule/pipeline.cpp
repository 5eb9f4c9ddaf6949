#include "schedule/pipeline.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "ir/print.h"
#include "schedule/assign_launches.h"
#include "schedule/loops/fuse_nests.h"
#include "schedule/loops/split_reductions.h"
#include "schedule/loops/vectorize.h"
#include "schedule/lower/lower.h"
#include "schedule/plan_memory.h"
#include "schedule/print.h"
#include "schedule/products/absorb_affine.h"
#include "schedule/products/fuse_products.h"
#include "schedule/products/lay_out_products.h"
#include "schedule/products/merge_siblings.h"
#include "schedule/products/plan_products.h"
#include "schedule/rewrite/constants.h"
#include "schedule/rewrite/copy_outputs.h"
#include "schedule/rewrite/drop_gradient_rules.h"
#include "schedule/rewrite/expand_dequantize.h"
#include "schedule/rewrite/share_scatters.h"
#include "schedule/rewrite/simplify.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace braid::schedule {
namespace {

bool is_skipped(std::string_view pass) {
  const char* list = std::getenv("TORCH_BRAID_SKIP");
  return list != nullptr &&
         fmt::format(",{},", list).find(fmt::format(",{},", pass)) != std::string::npos;
}

/// Holds a program, first as a graph and then as a schedule, and runs passes on it. When
/// TORCH_BRAID_LOG asks for the IR, it shows each pass's time and result.
class Passes {
 public:
  Passes(const ir::Graph& graph, const Config& config) : graph_(&graph), config_(config) {
    if (logging(Log::Ir)) show("tracing", {});
  }

  const ir::Graph& graph() const { return *graph_; }
  Schedule result() && { return std::move(*schedule_); }

  /// A pass makes a new graph from a graph, lowers a graph, or changes a schedule.
  template <typename Pass, typename... Arguments>
  void run(std::string_view name, Pass pass, const Arguments&... arguments) {
    check_for_interrupt();
    const auto start = std::chrono::steady_clock::now();
    if constexpr (std::is_invocable_v<Pass, Schedule&, const Arguments&...>) {
      with_loop_bodies(*schedule_, [&](Schedule& schedule) { pass(schedule, arguments...); });
    } else {
      keep(pass(*graph_, arguments...));
    }
    if (logging(Log::Ir)) show(name, std::chrono::steady_clock::now() - start);
  }

  /// A pass that only gains speed. TORCH_BRAID_SKIP can leave it out, to find which one is wrong.
  void optimise(std::string_view name, auto pass, const auto&... arguments) {
    if (!is_skipped(name)) run(name, pass, arguments...);
  }

 private:
  static void with_loop_bodies(Schedule& schedule, const std::function<void(Schedule&)>& pass) {
    for (Step& step : schedule.steps) {
      if (auto* repeat = std::get_if<Repeat>(&step.work)) with_loop_bodies(*repeat->body, pass);
    }
    pass(schedule);
  }

  void keep(Schedule schedule) { schedule_ = std::move(schedule); }
  void keep(std::unique_ptr<ir::Graph> graph) {
    rewritten_ = std::move(graph);
    graph_ = rewritten_.get();
  }

  void show(std::string_view pass, std::chrono::duration<double, std::milli> time) {
    std::string text = schedule_ ? print(*schedule_, config_.threads) : ir::print(*graph_);
    log_section(fmt::format("after {} ({:.2f} ms)", pass, time.count()),
                text == shown_ ? "(unchanged)" : text);
    shown_ = std::move(text);
  }

  const ir::Graph* graph_;
  std::unique_ptr<ir::Graph> rewritten_;
  std::optional<Schedule> schedule_;
  const Config& config_;
  std::string shown_;
};

template <typename... Kinds>
bool has(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const ir::Node& n) { return n.is<Kinds...>(); });
}

/// From what the program computes to how: algorithms, packing and padding, still as IR.
void choose_algorithms(Passes& passes, const Config& config) {
  if (has<ir::Tracked>(passes.graph())) passes.run("drop_gradient_rules", drop_gradient_rules);
  passes.optimise("simplify", simplify);
  if (has<ir::Scatter>(passes.graph())) passes.optimise("share_scatters", share_scatters, config);
  passes.run("copy_outputs", copy_outputs);
  if (has<ir::MatMul, ir::Convolution>(passes.graph())) {
    passes.optimise("absorb_affine", absorb_affine);
    // This comes after the biases, which merge with their weights.
    passes.optimise("merge_siblings", merge_siblings);
    passes.run("lay_out_products", lay_out_products, config);
  }
  if (has<ir::Dequantize>(passes.graph())) passes.run("expand_dequantize", expand_dequantize);
}

Schedule make_steps(Passes passes, const Config& config) {
  passes.run("lower", lower);
  passes.optimise("split_reductions", split_reductions, config);
  passes.optimise("fuse_nests", fuse_nests);
  // This comes after the nests, so that a whole chain of them is one epilogue.
  passes.optimise("fuse_products", fuse_products);
  passes.run("plan_products", plan_products, config);
  passes.run("vectorize", vectorize, config);  // now that the tiles have their strides
  passes.run("assign_launches", assign_launches);
  passes.run("plan_memory", plan_memory);
  return std::move(passes).result();
}

}  // namespace

Schedule make_schedule(const ir::Graph& graph, const Config& config,
                       const EvaluateConstants& evaluate) {
  Passes passes(graph, config);
  choose_algorithms(passes, config);
  if (const std::vector<ir::Value> constants = choose_constants(passes.graph()); !constants.empty())
    passes.run("bind_constants", bind_constants, constants, evaluate(passes.graph(), constants));
  return make_steps(std::move(passes), config);
}

Schedule schedule_constants(const ir::Graph& graph, const std::vector<ir::Value>& constants,
                            const Config& config) {
  const std::unique_ptr<ir::Graph> extracted = extract_constants(graph, constants);
  return make_steps(Passes(*extracted, config), config);
}

}  // namespace braid::schedule
