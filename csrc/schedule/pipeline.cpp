#include "schedule/pipeline.h"

#include <algorithm>

#include "ir/print.h"
#include "schedule/assign_launches.h"
#include "schedule/loops/fuse_nests.h"
#include "schedule/loops/split_reductions.h"
#include "schedule/loops/vectorize.h"
#include "schedule/lower/lower.h"
#include "schedule/plan_memory.h"
#include "schedule/print.h"
#include "schedule/products/absorb_affine.h"
#include "schedule/products/block_products.h"
#include "schedule/products/fuse_products.h"
#include "schedule/products/lay_out_products.h"
#include "schedule/products/merge_siblings.h"
#include "schedule/rewrite/simplify.h"
#include "support/log.h"

namespace braid::schedule {
namespace {

/// Shows a program after each pass, when TORCH_BRAID_LOG asks for the IR.
class Trace {
 public:
  template <typename Program>
  void after(std::string_view pass, const Program& program) {
    if (!logging(Log::Ir)) return;
    std::string text = print(program);
    log_section(fmt::format("after {}", pass), text == last_ ? "(unchanged)" : text);
    last_ = std::move(text);
  }

 private:
  std::string last_;
};

bool has_products(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const ir::Node& n) { return n.is<ir::MatMul, ir::Convolution>(); });
}

}  // namespace

std::unique_ptr<ir::Graph> rewrite(const ir::Graph& graph, const Config& config) {
  Trace trace;
  trace.after("tracing", graph);
  std::unique_ptr<ir::Graph> current;
  const auto run = [&](std::string_view name, auto pass, const auto&... arguments) {
    current = pass(current ? *current : graph, arguments...);
    trace.after(name, *current);
  };

  run("simplify", simplify);
  if (!has_products(*current)) return current;
  run("absorb_affine", absorb_affine);
  run("merge_siblings", merge_siblings);  // after the biases, which merge with their weights
  run("lay_out_products", lay_out_products, config);
  return current;
}

Schedule make_schedule(const ir::Graph& graph, const Config& config) {
  Trace trace;
  Schedule schedule = lower(graph);
  trace.after("lower", schedule);
  const auto run = [&](std::string_view name, auto pass, const auto&... arguments) {
    pass(schedule, arguments...);
    trace.after(name, schedule);
  };

  run("split_reductions", split_reductions, config);
  run("fuse_nests", fuse_nests);
  run("fuse_products", fuse_products);  // after the nests, so that a whole chain is one epilogue
  run("block_products", block_products, config);
  run("vectorize", vectorize, config);  // after blocking, which sets the strides of tiles
  run("assign_launches", assign_launches);
  run("plan_memory", plan_memory);
  return schedule;
}

}  // namespace braid::schedule
