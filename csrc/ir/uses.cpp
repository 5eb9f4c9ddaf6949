#include "ir/uses.h"

#include <algorithm>

namespace braid::ir {

Uses::Uses(const Graph& graph) : users_(graph.nodes().size()), escapes_(graph.nodes().size()) {
  for (const Value output : graph.outputs()) escapes_[output->id] = true;
  for (const Value effect : graph.effects()) escapes_[effect->id] = true;

  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Value user(&*node);
    if (!escapes(user) && users(user).empty()) continue;
    live_.push_back(user);
    for (const Value operand : user->operands) {
      std::vector<Value>& known = users_[operand->id];
      if (known.empty() || known.back() != user) known.push_back(user);
    }
  }
  std::ranges::reverse(live_);
}

}  // namespace braid::ir
