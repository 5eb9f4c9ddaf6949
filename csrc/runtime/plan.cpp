#include "runtime/plan.h"

#include <algorithm>

namespace braid::runtime {

bool Guards::admit_kind(Signature& call) const {
  const auto& leaves = call.leaves();
  const auto is_unchanged = [&](const Identity& identity) {
    return leaves[identity.first]->isSameIdentity(*leaves[identity.second]) == identity.holds;
  };
  return words == call.words() && modes == call.modes() &&
         std::ranges::all_of(identities, is_unchanged) &&
         (!overlaps || *overlaps == call.overlaps());
}

std::vector<std::string> Plan::free_sizes() const {
  std::vector<std::string> lines;
  for (const ir::Atom& atom : guards.symbols->atoms()) {
    const auto [least, most] = atom.itself.range();
    if (atom.symbol == ir::Atom::kQuotient || atom.replacement || least == most) continue;
    lines.push_back(fmt::format("{} <= {} <= {}", least, atom.name, most));
  }
  return lines;
}

}  // namespace braid::runtime
