#include "schedule/loops/merge_nests.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace braid::schedule {
namespace {

bool stores_to(const Nest& nest, int32_t access) {
  return std::ranges::count(nest.stores, access, &Store::access) > 0;
}

/// The pair of accesses that says most about how the loops correspond: the largest one that carries
/// data from one nest to the other, or else the largest that both make.
std::optional<std::pair<int32_t, int32_t>> find_anchor(const Nest& first, const Nest& second,
                                                       const Schedule& schedule) {
  std::optional<std::pair<int32_t, int32_t>> anchor;
  std::pair<bool, double> best{false, 0};
  for (int32_t a = 0; a < std::ssize(first.accesses); ++a) {
    const Access& x = first.accesses[a];
    for (int32_t b = 0; b < std::ssize(second.accesses); ++b) {
      const Access& y = second.accesses[b];
      if (x.buffer == kNone || y.buffer == kNone ||
          schedule.buffers[x.buffer].storage != schedule.buffers[y.buffer].storage ||
          !same(first.footprint(x), second.footprint(y)))
        continue;
      const bool carries = stores_to(first, a) && !stores_to(second, b) && same(x.offset, y.offset);
      const std::pair merit{carries, first.footprint(x).mean()};
      if (merit > best) std::tie(anchor, best) = std::pair(std::pair(a, b), merit);
    }
  }
  return anchor;
}

/// The anchor's loops by stride, then those that it ignores, with the reduced ones last.
void order_by(Nest& nest, const Access& anchor) {
  ir::Axes order = ir::all_axes(nest.rank());
  std::ranges::sort(order, {}, [&](int64_t l) {
    return std::tuple(-std::abs(anchor.strides[l].mean()), nest.loops[l].is_reduced(), l);
  });
  nest.reorder_loops(order);
}

/// Splits a loop in two, the outer of which has the given extent, if that is one of its factors.
bool split_off(Nest& nest, int64_t loop, const ir::Size& outer) {
  const std::optional<ir::Size> inner = exact_quotient(nest.loops[loop].extent, outer);
  if (!inner || inner->mean() <= 0) return false;
  nest.split_loop({loop, *inner});
  return true;
}

/// Splits loops until the nests agree on them as far as the shorter one goes.
bool refine(Nest& a, Nest& b) {
  for (int64_t l = 0; l < std::min(a.rank(), b.rank()); ++l) {
    if (same(a.loops[l].extent, b.loops[l].extent)) continue;
    if (!split_off(a, l, b.loops[l].extent) && !split_off(b, l, a.loops[l].extent)) return false;
  }
  return true;
}

/// Gives both nests the same loops.
bool align(Nest& a, Nest& b) {
  if (!refine(a, b)) return false;
  Nest& longer = a.rank() > b.rank() || (a.rank() == b.rank() && a.reduces()) ? a : b;
  Nest& shorter = &longer == &a ? b : a;
  const bool same_domain = a.rank() == b.rank();
  if (!same_domain && shorter.reduces()) return false;
  for (int64_t l = 0; l < longer.rank(); ++l) {
    const bool reduced = longer.loops[l].is_reduced();
    if (!same_domain && reduced != (l >= shorter.rank())) return false;
    if (shorter.reduces() && reduced != shorter.loops[l].is_reduced()) return false;
  }
  shorter.loops = longer.loops;
  for (Access& access : shorter.accesses) access.strides.resize(longer.rank());
  return true;
}

/// Whether each store meets the memory of any other access in its own iteration only, and no load
/// is left that wants what the nest stores.
bool iterations_are_independent(const Nest& nest, const Schedule& schedule) {
  for (const Store& store : nest.stores) {
    const Access& written = nest.accesses[store.access];
    const auto shares_memory = [&](const Access& other) {
      return other.buffer != kNone &&
             schedule.buffers[other.buffer].storage == schedule.buffers[written.buffer].storage;
    };
    const auto overlaps = [&](const Access& other) {
      return ir::may_overlap(nest.geometry(written), nest.geometry(other));
    };
    const auto coincides = [&](const Access& other) {
      return same(other.strides, written.strides) && same(other.offset, written.offset);
    };
    for (const Expr& expr : nest.exprs) {
      if (expr.kind != Expr::Kind::Load || !shares_memory(nest.accesses[expr.access])) continue;
      const Access& read = nest.accesses[expr.access];
      const bool reads_older = read.buffer < written.buffer;
      if (expr.is_indirect() || (overlaps(read) && !(reads_older && coincides(read)))) return false;
    }
    for (const Store& another : nest.stores) {
      const Access& other = nest.accesses[another.access];
      if (other.buffer != written.buffer && shares_memory(other) && overlaps(other) &&
          !coincides(other))
        return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Nest> merge_nests(Nest first, Nest second, const Schedule& schedule) {
  if (first.is_ordered() || second.is_ordered()) return std::nullopt;
  first.coalesce_loops();
  second.coalesce_loops();
  for (const Nest* nest : {&first, &second}) {
    invariant(nest->reduces() || std::ranges::none_of(nest->exprs, &Expr::is_fold),
              "a fold has a loop to run over");
  }
  if (const auto anchor = find_anchor(first, second, schedule)) {
    order_by(first, first.accesses[anchor->first]);
    order_by(second, second.accesses[anchor->second]);
  }
  if (!align(first, second)) return std::nullopt;

  append(first, second, [&](const Expr& load) {
    for (const Store& store : first.stores) {
      if (!load.is_indirect() && first.accesses[store.access] == second.accesses[load.access])
        return store.values[0];
    }
    return kNone;
  });
  if (!iterations_are_independent(first, schedule)) return std::nullopt;
  first.reorder_loops(memory_order(first));
  first.coalesce_loops();
  return first;
}

}  // namespace braid::schedule
