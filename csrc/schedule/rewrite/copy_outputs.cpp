#include "schedule/rewrite/copy_outputs.h"

#include <map>

#include "ir/build.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {

std::unique_ptr<ir::Graph> copy_outputs(const ir::Graph& graph) {
  std::multimap<int32_t, size_t> slots;
  for (const ir::Value output : graph.outputs()) slots.emplace(output->id, slots.size());

  std::vector<ir::Value> copies(slots.size());
  auto result = Rewriter::apply(graph, [&](Rewriter& rewriter, ir::Value old) {
    const ir::Value value = rewriter.keep(old);
    rewriter.stand_for({});
    for (auto [it, end] = slots.equal_range(old->id); it != end; ++it)
      copies[it->second] = ir::owned_copy(value);
    return value;
  });
  result->set_outputs(std::move(copies));
  return result;
}

}  // namespace braid::schedule
