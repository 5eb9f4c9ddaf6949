#include "codegen/kernels/nest_kernel.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/kernels/nest_emitter.h"

namespace braid::codegen {
namespace {

using schedule::Expr;
using schedule::Nest;

int64_t bits_of(const Expr& literal) {
  if (const auto* integer = std::get_if<int64_t>(&literal.literal)) return *integer;
  const double real = std::get<double>(literal.literal);
  if (literal.dtype == ir::DType::Float64) return std::bit_cast<int64_t>(real);
  return std::bit_cast<uint32_t>(static_cast<float>(real));
}

/// Integer divisors, shifts and exponents make for much better code when they are known. So do the
/// small whole bounds of ReLU and its kin, which then need no test for NaN.
bool is_worth_baking(const Expr& user, const Expr& literal) {
  using enum ir::Op;
  if (const auto* bound = std::get_if<double>(&literal.literal)) {
    constexpr double kBoundOfRelu6 = 6;
    return (user.op == Min || user.op == Max) && std::abs(*bound) <= kBoundOfRelu6 &&
           *bound == std::trunc(*bound);
  }
  return user.op == Div || user.op == Rem || user.op == Pow || user.op == Shl || user.op == Shr;
}

std::vector<bool> find_baked_literals(const Nest& nest) {
  std::vector<bool> baked(nest.exprs.size());
  for (const Expr& expr : nest.exprs) {
    if (expr.kind != Expr::Kind::Apply) continue;
    const Expr& last = nest.exprs[expr.operands.back()];
    if (last.kind == Expr::Kind::Literal && is_worth_baking(expr, last))
      baked[expr.operands.back()] = true;
  }
  return baked;
}

std::string key_of(const Nest& nest, const std::vector<bool>& baked) {
  const schedule::Vectorization& v = nest.vector;
  std::string key =
      fmt::format("nest {} {}x{} {} {} ", v.loop, v.unroll, v.lanes, v.wide_folds, v.kept);
  auto out = std::back_inserter(key);
  for (const schedule::Loop& loop : nest.loops) key += loop.is_reduced() ? 'r' : 'p';
  for (const schedule::Access& access : nest.accesses) {
    fmt::format_to(out, " {}:", access.group);
    for (int64_t l = 0; l < nest.rank(); ++l)
      key += is_stride_baked(nest, access, l) ? to_string(access.strides[l]) : "s";
  }
  for (size_t id = 0; id < nest.exprs.size(); ++id) {
    const Expr& e = nest.exprs[id];
    fmt::format_to(out, " {}.{}.{}{}{}.{}", static_cast<int>(e.kind), ir::name_of(e.dtype),
                   ir::traits(e.op).name, e.operands, e.access, e.member);
    if (baked[id]) fmt::format_to(out, "={}", bits_of(e));
  }
  for (const schedule::Store& s : nest.stores)
    fmt::format_to(out, " {}{}{}{}", s.access, s.values, s.shift,
                   s.fold ? ir::traits(*s.fold).name : "=");
  return key;
}

}  // namespace

Source nest_kernel(const Nest& nest) {
  std::vector<bool> baked = find_baked_literals(nest);
  std::string key = key_of(nest, baked);
  return {std::move(key),
          [&nest, baked = std::move(baked)](llvm::Module& module, const std::string& name) {
            emit_nest(module, name, nest, baked);
          }};
}

size_t nest_parameter_count(const Nest& nest) {
  return ParameterLayout{nest}.first_literal() +
         std::ranges::count(nest.exprs, Expr::Kind::Literal, &Expr::kind);
}

void nest_parameters(const Nest& nest, const ir::Binding& sizes, std::span<int64_t> parameters) {
  const ParameterLayout layout{nest};
  for (size_t a = 0; a < nest.accesses.size(); ++a) {
    for (size_t l = 0; l < nest.loops.size(); ++l)
      parameters[layout.stride(a, l)] = sizes[nest.accesses[a].strides[l]];
  }
  parameters[layout.kept_bytes()] = sizes[nest.vector.kept_bytes];
  size_t word = layout.first_literal();
  for (const Expr& expr : nest.exprs) {
    if (expr.kind == Expr::Kind::Literal) parameters[word++] = bits_of(expr);
  }
}

int64_t nest_scratch_bytes(const Nest& nest, const ir::Binding& sizes) {
  return std::ssize(nest.vector.kept) * sizes[nest.vector.kept_bytes];
}

}  // namespace braid::codegen
