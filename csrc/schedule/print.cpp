#include "schedule/print.h"

#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "schedule/products/print_plan.h"
#include "support/overloaded.h"

namespace braid::schedule {
namespace {

std::string as_factor(const ir::Size& size) {
  const std::string text = to_string(size);
  return text.find(' ') == std::string::npos ? text : fmt::format("({})", text);
}

std::string describe(const Access& access, ExprId shift = kNone) {
  std::vector<std::string> terms;
  for (int64_t loop = 0; loop < std::ssize(access.strides); ++loop) {
    if (!access.follows(loop)) continue;
    const ir::Size& stride = access.strides[loop];
    terms.push_back(fmt::format("{}i{}", same(stride, 1) ? "" : as_factor(stride) + " ", loop));
  }
  if (shift != kNone) terms.push_back(fmt::format("e{}", shift));
  if (!same(access.offset, 0) || terms.empty()) terms.push_back(to_string(access.offset));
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

std::string describe(const Sort& sort) {
  return fmt::format("b{} = first {} of argsort(b{})\n", sort.result, sort.count,
                     sort.source.buffer);
}

std::string describe(const Bags& bags) {
  return fmt::format("b{} = sums of the rows of b{} at b{}, from b{} to b{}\n", bags.result,
                     bags.table.buffer, bags.indices.buffer, bags.starts.buffer, bags.ends.buffer);
}

std::string describe(const Repeat& repeat, int64_t threads) {
  std::string text =
      fmt::format("repeat {} times, with {} states, from", repeat.steps, repeat.states);
  for (const Repeat::Input& input : repeat.inputs)
    text += fmt::format(" b{}", input.first_step.buffer);
  text += " to";
  for (const Repeat::Output& output : repeat.outputs) text += fmt::format(" b{}", output.buffer);
  std::istringstream body(print(*repeat.body, threads));
  for (std::string line; std::getline(body, line);) text += "\n  | " + line;
  return text + "\n";
}

std::string describe(const Buffer& buffer) {
  if (buffer.previous != kNone) return fmt::format("over b{}", buffer.previous);
  switch (buffer.space) {
    case Buffer::Space::Arena: return "temporary";
    case Buffer::Space::Input: return fmt::format("input {}", buffer.slot);
    case Buffer::Space::Output: return fmt::format("output {}", buffer.slot);
    case Buffer::Space::Weight: return "weight";
    case Buffer::Space::Tile: return "tile";
  }
  return {};
}

std::string describe_buffers(const Schedule& schedule) {
  std::vector<bool> used(schedule.buffers.size());
  for (const Step& step : schedule.steps) {
    for (const BufferId id : reads_of(step)) used[id] = true;
    for (const BufferId id : writes_of(step)) used[id] = true;
  }
  std::string text;
  for (size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    const Buffer& buffer = schedule.buffers[id];
    text += fmt::format("b{}: {}[{}], {}\n", id, ir::name_of(buffer.dtype), buffer.length,
                        describe(buffer));
  }
  return text;
}

}  // namespace

std::string print(const Nest& nest) {
  std::string text = "for";
  for (int64_t l = 0; l < nest.rank(); ++l) {
    const Loop& loop = nest.loops[l];
    text +=
        fmt::format(" i{}<{}{}", l, as_factor(loop.extent), loop.is_reduced() ? ":reduced" : "");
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
    text +=
        fmt::format("  {} {}= e{}\n", describe(nest.accesses[store.access], store.shift),
                    store.fold ? ir::traits(*store.fold).name : "", fmt::join(store.values, ", e"));
  }
  return text;
}

std::string print(const Schedule& schedule, int64_t threads) {
  std::string text = describe_buffers(schedule);
  for (const Step& step : schedule.steps) {
    text += fmt::format("launch {}: ", step.launch);
    text += std::visit(Overloaded{[](const Nest& nest) { return print(nest); },
                                  [&](const ProductPlan& plan) { return print(plan, threads); },
                                  [](const Sort& sort) { return describe(sort); },
                                  [](const Bags& bags) { return describe(bags); },
                                  [&](const Repeat& repeat) { return describe(repeat, threads); }},
                       step.work);
  }
  return text;
}

}  // namespace braid::schedule
