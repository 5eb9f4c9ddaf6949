#include "schedule/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace braid::schedule {
namespace {

std::string describe(const Access& access, ExprId shift = kNone) {
  std::vector<std::string> terms;
  for (size_t loop = 0; loop < access.strides.size(); ++loop) {
    const int64_t stride = access.strides[loop];
    if (stride == 1) terms.push_back(fmt::format("i{}", loop));
    if (stride != 1 && stride != 0) terms.push_back(fmt::format("{} i{}", stride, loop));
  }
  if (shift != kNone) terms.push_back(fmt::format("e{}", shift));
  if (access.offset != 0 || terms.empty()) terms.push_back(fmt::format("{}", access.offset));
  const std::string position = fmt::format("{}", fmt::join(terms, " + "));
  return access.buffer == kNone ? position : fmt::format("b{}[{}]", access.buffer, position);
}

std::string describe(const Nest& nest, const Expr& expr) {
  const std::string_view op = ir::traits(expr.op).name;
  switch (expr.kind) {
    case Expr::Kind::Literal:
      return std::visit([](auto number) { return fmt::format("{}", number); }, expr.literal);
    case Expr::Kind::Apply: return fmt::format("{}(e{})", op, fmt::join(expr.operands, ", e"));
    case Expr::Kind::Reduce: return fmt::format("reduce {}(e{})", op, expr.operands[0]);
    case Expr::Kind::Scan: return fmt::format("scan {}(e{})", op, expr.operands[0]);
    default: break;
  }
  const Access& access = nest.accesses[expr.access];
  const std::string member = access.group > 1 ? fmt::format(".{}", expr.member) : "";
  return describe(access, expr.is_indirect() ? expr.operands[0] : kNone) + member;
}

std::string describe(const Nest& nest) { return print(nest); }

std::string describe(const Sort& sort) {
  return fmt::format("b{} = first {} of argsort(b{})\n", sort.result, sort.count,
                     sort.source.buffer);
}

std::string describe(const Pipeline& pipeline) {
  std::string text;
  for (const Product& p : pipeline.products) {
    text += fmt::format(
        "b{} = product(b{}, b{}) batches={} groups={} m={} n={} k={} width={} winograd={} "
        "block={}x{}x{}\n",
        p.result, p.a.buffer, p.b.buffer, p.batches(), p.groups(), p.rows(), p.columns, p.depth(),
        p.layout.width, p.layout.winograd_tile, p.blocking.rows, p.blocking.columns,
        p.blocking.depth);
    if (p.epilogue) text += "then " + print(*p.epilogue);
  }
  return text;
}

}  // namespace

std::string print(const Nest& nest) {
  std::string text = "for";
  for (int64_t l = 0; l < nest.rank(); ++l) {
    const Loop& loop = nest.loops[l];
    text += fmt::format(" i{}<{}{}", l, loop.extent, loop.is_reduced() ? ":reduced" : "");
    if (l == nest.vector.loop) text += fmt::format(":{}x{}", nest.vector.unroll, nest.vector.lanes);
  }
  text += "\n";
  for (size_t id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    const bool kept = std::ranges::count(nest.vector.kept, static_cast<ExprId>(id)) > 0;
    text += fmt::format("  e{}: {} = {}{}\n", id, ir::name_of(expr.dtype), describe(nest, expr),
                        kept ? " kept" : "");
  }
  for (const Store& store : nest.stores) {
    text += fmt::format("  {} {} e{}\n", describe(nest.accesses[store.access], store.shift),
                        store.accumulate ? "+=" : "=", fmt::join(store.values, ", e"));
  }
  return text;
}

std::string print(const Schedule& schedule) {
  std::string text;
  for (const Step& step : schedule.steps) {
    text += fmt::format("launch {}: ", step.launch);
    text += std::visit([](const auto& work) { return describe(work); }, step.work);
  }
  return text + fmt::format("arena: {} bytes\n", schedule.arena_bytes);
}

}  // namespace braid::schedule
