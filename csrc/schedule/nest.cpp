#include "schedule/nest.h"

#include <bit>
#include <cmath>

namespace braid::schedule {
namespace {

/// By bits, so that -0 is not 0 and a NaN is itself.
bool same_literal(const ir::Scalar& a, const ir::Scalar& b) {
  const auto bits = [](auto number) { return std::bit_cast<int64_t>(number); };
  return std::visit(bits, a) == std::visit(bits, b);
}

bool same_expr(const Expr& a, const Expr& b) {
  return a.kind == b.kind && a.dtype == b.dtype && a.op == b.op && a.access == b.access &&
         a.member == b.member && a.operands == b.operands && same_literal(a.literal, b.literal);
}

/// `wanted` says which of the source's expressions to copy.
void copy_into(Nest& target, const Nest& source, const std::vector<bool>& wanted,
               const std::function<ExprId(const Expr&)>& resolve) {
  std::vector<ExprId> ids(source.exprs.size(), kNone);
  for (size_t id = 0; id < source.exprs.size(); ++id) {
    if (!wanted[id]) continue;
    Expr expr = source.exprs[id];
    if (resolve && expr.kind == Expr::Kind::Load) ids[id] = resolve(expr);
    if (ids[id] != kNone) continue;
    for (ExprId& operand : expr.operands) operand = ids[operand];
    if (expr.access != kNone) expr.access = target.add(source.accesses[expr.access]);
    ids[id] = target.add(expr);
  }
  for (Store store : source.stores) {
    store.access = target.add(source.accesses[store.access]);
    for (ExprId& value : store.values) value = ids[value];
    if (store.shift != kNone) store.shift = ids[store.shift];
    target.stores.push_back(std::move(store));
  }
}

}  // namespace

int64_t Access::loop_with_stride(int64_t stride) const {
  const auto found = std::ranges::find_if(strides, [&](const auto& s) { return same(s, stride); });
  return found != strides.end() ? found - strides.begin() : kNone;
}

bool Access::operator==(const Access& other) const {
  return buffer == other.buffer && group == other.group && same(offset, other.offset) &&
         same(strides, other.strides);
}

ir::Shape Nest::extents() const {
  ir::Shape shape;
  shape.reserve(loops.size());
  for (const Loop& loop : loops) shape.push_back(loop.extent);
  return shape;
}

ir::Size Nest::iterations() const {
  ir::Size product = 1;
  for (const Loop& loop : loops) product *= loop.extent;
  return product;
}

ir::Size Nest::extent_of(Loop::Kind kind) const {
  ir::Size product = 1;
  for (const Loop& loop : loops) {
    if (loop.kind == kind) product *= loop.extent;
  }
  return product;
}

ir::Size Nest::footprint(const Access& access) const {
  ir::Size product = 1;
  for (int64_t l = 0; l < rank(); ++l) {
    if (access.follows(l)) product *= loops[l].extent;
  }
  return product;
}

bool Nest::reduces() const { return std::ranges::any_of(loops, &Loop::is_reduced); }

bool Nest::is_ordered() const {
  return scatters() || std::ranges::count(exprs, Expr::Kind::Scan, &Expr::kind) > 0;
}

bool Nest::loads(BufferId buffer) const {
  return std::ranges::any_of(exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && accesses[expr.access].buffer == buffer;
  });
}

int64_t Nest::cost() const {
  int64_t total = kMemoryCost * std::ssize(stores);
  for (const Expr& expr : exprs) total += expr.cost();
  return total;
}

int32_t Nest::add(const Access& access) {
  const auto known = std::ranges::find(accesses, access);
  const auto index = static_cast<int32_t>(known - accesses.begin());
  if (known == accesses.end()) accesses.push_back(access);
  return index;
}

ExprId Nest::add(const Expr& expr) {
  const auto known = std::ranges::find_if(exprs, [&](const Expr& e) { return same_expr(e, expr); });
  const auto index = static_cast<ExprId>(known - exprs.begin());
  if (known == exprs.end()) exprs.push_back(expr);
  return index;
}

void Nest::erase_loop(int64_t loop) {
  loops.erase(loops.begin() + loop);
  for (Access& access : accesses) access.strides.erase(access.strides.begin() + loop);
}

void Nest::split_loop(const ir::Split& split) {
  for (Access& access : accesses) access.strides = ir::split_axis(geometry(access), split).strides;
  loops[split.axis].extent = *exact_quotient(loops[split.axis].extent, split.factor);
  loops.insert(loops.begin() + split.axis + 1, {split.factor, loops[split.axis].kind});
}

void Nest::reorder_loops(const ir::Axes& order) {
  for (Access& access : accesses) access.strides = geometry(access).permuted(order).strides;
  std::vector<Loop> reordered;
  reordered.reserve(order.size());
  for (const int64_t loop : order) reordered.push_back(loops[loop]);
  loops = std::move(reordered);
}

void Nest::coalesce_loops() {
  for (int64_t l = rank() - 1; l >= 0; --l) {
    if (same(loops[l].extent, 1)) erase_loop(l);
  }
  for (int64_t inner = rank() - 1; inner > 0; --inner) {
    const auto continues = [&](const Access& access) {
      return same(access.strides[inner - 1], access.strides[inner] * loops[inner].extent);
    };
    if (loops[inner - 1].kind == loops[inner].kind && std::ranges::all_of(accesses, continues)) {
      loops[inner].extent *= loops[inner - 1].extent;
      erase_loop(inner - 1);
    }
  }
}

void Nest::prune() {
  std::vector<bool> needed(exprs.size());
  for (const Store& store : stores) {
    for (const ExprId value : store.values) needed[value] = true;
    if (store.shift != kNone) needed[store.shift] = true;
  }
  for (auto id = std::ssize(exprs) - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const ExprId operand : exprs[id].operands) needed[operand] = true;
  }
  Nest pruned{.loops = loops, .vector = vector};
  copy_into(pruned, *this, needed, {});
  *this = std::move(pruned);
}

ir::Axes memory_order(const Nest& nest) {
  // Among equals a store has the first say, since scattered writes cost more than scattered reads.
  ir::Axes voters = ir::all_axes(std::ssize(nest.accesses));
  std::erase_if(voters, [&](int64_t a) { return nest.accesses[a].buffer == kNone; });
  std::ranges::sort(voters, {}, [&](int64_t a) {
    const bool stored = std::ranges::count(nest.stores, a, &Store::access) > 0;
    return std::tuple(-nest.footprint(nest.accesses[a]).mean(), !stored, a);
  });
  const auto compare = [&](int64_t a, int64_t b) {
    for (const int64_t voter : voters) {
      const Access& access = nest.accesses[voter];
      const double difference =
          std::abs(access.strides[a].mean()) - std::abs(access.strides[b].mean());
      if (access.follows(a) && access.follows(b) && difference != 0) return difference;
    }
    return 0.0;
  };

  // An insertion sort, because the order is partial: a loop moves out past those that it outranks.
  ir::Axes order;
  for (int64_t loop = 0; loop < nest.rank(); ++loop) {
    auto place = std::ssize(order);
    for (auto i = place - 1; i >= 0; --i) {
      const double verdict = compare(loop, order[i]);
      if (verdict < 0) break;
      if (verdict > 0) place = i;
    }
    order.insert(order.begin() + place, loop);
  }
  return order;
}

void append(Nest& target, const Nest& source, const std::function<ExprId(const Expr&)>& resolve) {
  copy_into(target, source, std::vector<bool>(source.exprs.size(), true), resolve);
}

Nest copy_nest(const ir::Shape& extents, ir::DType dtype, const Access& from, const Access& to) {
  Nest nest;
  for (const ir::Size& extent : extents) nest.loops.push_back({extent});
  const ExprId value =
      nest.add({.kind = Expr::Kind::Load, .dtype = dtype, .access = nest.add(from)});
  nest.stores.push_back({nest.add(to), {value}});
  return nest;
}

}  // namespace braid::schedule
