#include "schedule/loops/interleave.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

constexpr int64_t kMaxUnrolledExprs = 256;  // bounds the time to compile one kernel

/// Writes out `factor` iterations of a loop. A grouped load steps through its group's members.
void unroll(Nest& nest, int64_t loop, int64_t factor) {
  Nest unrolled{.loops = nest.loops, .vector = nest.vector};
  unrolled.loops[loop].extent /= factor;
  for (int64_t i = 0; i < factor; ++i) {
    Nest iteration = nest;
    for (Access& access : iteration.accesses) {
      access.offset += round_down(i, access.group) * access.strides[loop];
      access.strides[loop] *= factor;
    }
    for (Expr& expr : iteration.exprs) {
      if (expr.kind == Expr::Kind::Load) expr.member = i % nest.accesses[expr.access].group;
    }
    append(unrolled, iteration);
  }
  if (same(unrolled.loops[loop].extent, 1)) {
    unrolled.erase_loop(loop);
    if (unrolled.vector.loop > loop) --unrolled.vector.loop;
  }
  nest = std::move(unrolled);
}

bool is_cut_across(const Nest& nest, const Access& access) {
  const ir::Size& stride = access.strides[nest.vector.loop];
  return access.buffer != kNone && (!stride.is_constant() || std::abs(stride.offset()) > kMaxGroup);
}

/// Which member of its group a load is. The members that nobody asked for must lie inside the
/// buffer too, so a load near its end counts as a later one.
std::optional<int64_t> member_of_group(const ir::Geometry& window, int64_t group,
                                       const Buffer& buffer) {
  const ir::Size overshoot = window.last() + group - buffer.length;
  const int64_t aligned = (window.offset.offset() % group + group) % group;
  const int64_t member = overshoot.is_constant() ? std::max(aligned, overshoot.offset()) : aligned;
  const bool fits = can_assume(overshoot <= member) && can_assume(member <= window.first());
  return fits ? std::optional(member) : std::nullopt;
}

void group_loads(Nest& nest, const Schedule& schedule) {
  for (Expr& expr : nest.exprs) {
    if (expr.kind != Expr::Kind::Load || expr.is_indirect()) continue;
    Access access = nest.accesses[expr.access];
    const Buffer& buffer = schedule.buffers[access.buffer];
    const ir::Size stride = access.strides[nest.vector.loop];
    if (!is_groupable(stride) || buffer.space == Buffer::Space::Tile) continue;

    const auto member = member_of_group(nest.geometry(access), stride.fixed(), buffer);
    if (!member) continue;
    access.offset -= *member;
    access.group = stride.fixed();
    expr.access = nest.add(access);
    expr.member = *member;
  }
}

void group_stores(Nest& nest) {
  for (size_t first = 0; first < nest.stores.size(); ++first) {
    Access access = nest.accesses[nest.stores[first].access];
    if (!is_groupable(access.strides[nest.vector.loop]) || access.group > 1) continue;
    const int64_t stride = access.strides[nest.vector.loop].fixed();

    std::vector<ExprId> values;
    std::vector<int32_t> members;
    for (Access next = access; std::ssize(values) < stride; next.offset += 1) {
      const auto store = std::ranges::find_if(
          nest.stores, [&](const Store& s) { return nest.accesses[s.access] == next; });
      if (store == nest.stores.end()) break;
      values.push_back(store->values[0]);
      members.push_back(store->access);
    }
    if (std::ssize(values) < stride) continue;
    access.group = stride;
    nest.stores[first] = {nest.add(access), values};
    std::erase_if(nest.stores,
                  [&](const Store& s) { return std::ranges::count(members, s.access) > 0; });
  }
}

/// Regrouping stores reorders them, which matters if one overwrites another.
bool stores_commute(const Nest& nest, const Schedule& schedule) {
  return std::ranges::none_of(nest.stores, [&](const Store& store) {
    return schedule.buffers[nest.accesses[store.access].buffer].overwritten;
  });
}

}  // namespace

bool is_groupable(const ir::Size& stride) {
  return stride.is_constant() && stride.offset() > 1 && stride.offset() <= kMaxGroup;
}

void unroll_tiny_loops(Nest& nest) {
  for (int64_t loop = nest.rank() - 1; loop >= 0; --loop) {
    if (loop == nest.vector.loop || nest.loops[loop].is_reduced() ||
        !is_groupable(nest.loops[loop].extent))
      continue;
    const int64_t extent = nest.loops[loop].extent.fixed();
    const bool stepped_over = std::ranges::any_of(nest.accesses, [&](const Access& access) {
      return same(access.strides[loop], 1) && is_groupable(access.strides[nest.vector.loop]);
    });
    // Unrolled iterations load before any of them stores, which independent ones do not mind.
    if (stepped_over && extent * std::ssize(nest.exprs) <= kMaxUnrolledExprs)
      unroll(nest, loop, extent);
  }
}

int64_t transposed_loop(const Nest& nest) {
  for (const Access& access : nest.accesses) {
    if (nest.reduces() || !is_cut_across(nest, access)) continue;
    const int64_t along = access.loop_with_stride(access.group > 1 ? kTransposedRows : 1);
    if (along != kNone && along != nest.vector.loop) return along;
  }
  return kNone;
}

std::optional<Nest> unroll_transposed_loop(Nest& nest) {
  const int64_t loop = transposed_loop(nest);
  if (loop == kNone || nest.loops[loop].extent.typical() < kTransposedRows ||
      nest.vector.lanes < kMaxGroup || kTransposedRows * nest.cost() > kMaxUnrolledExprs ||
      std::ranges::any_of(nest.exprs, &Expr::is_indirect)) {
    return std::nullopt;
  }
  Nest rest = nest;
  for (const Expr& expr : nest.exprs) {
    if (expr.kind != Expr::Kind::Load) continue;
    Access& access = nest.accesses[expr.access];
    if (is_cut_across(nest, access) && same(access.strides[loop], 1)) access.group = kMaxGroup;
  }
  const ir::Size done = round_down(nest.loops[loop].extent, kTransposedRows);
  unroll(nest, loop, kTransposedRows);

  rest.loops[loop].extent -= done;
  for (Access& access : rest.accesses) access.offset += done * access.strides[loop];
  return same(rest.loops[loop].extent, 0) ? std::nullopt : std::optional(std::move(rest));
}

void group_accesses(Nest& nest, const Schedule& schedule) {
  group_loads(nest, schedule);
  if (!nest.scatters() && stores_commute(nest, schedule)) group_stores(nest);
  nest.prune();
}

}  // namespace braid::schedule
