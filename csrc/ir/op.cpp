#include "ir/op.h"

#include <array>
#include <cstddef>

namespace braid::ir {

const OpTraits& traits(Op op) {
  // In the order of the enum.
  static constexpr auto kTraits = std::to_array<OpTraits>({
      {"cast", 1, 1},     {"select", 3, 1},       {"add", 2, 1},         {"sub", 2, 1},
      {"mul", 2, 1},      {"neg", 1, 1},          {"abs", 1, 1},         {"min", 2, 2},
      {"max", 2, 2},      {"eq", 2, 1},           {"ne", 2, 1},          {"lt", 2, 1},
      {"le", 2, 1},       {"div", 2, 8},          {"rem", 2, 30},        {"pow", 2, 60},
      {"not", 1, 1},      {"and", 2, 1},          {"or", 2, 1},          {"xor", 2, 1},
      {"shl", 2, 2},      {"shr", 2, 2},          {"check_index", 2, 3}, {"fma", 3, 1},
      {"copysign", 2, 2}, {"floor", 1, 1},        {"ceil", 1, 1},        {"trunc", 1, 1},
      {"round", 1, 1},    {"sqrt", 1, 10},        {"exp", 1, 14},        {"exp2", 1, 12},
      {"expm1", 1, 18},   {"log", 1, 20},         {"log2", 1, 20},       {"log10", 1, 20},
      {"log1p", 1, 26},   {"sin", 1, 24},         {"cos", 1, 24},        {"tan", 1, 34},
      {"asin", 1, 30},    {"acos", 1, 30},        {"atan", 1, 28},       {"atan2", 2, 40},
      {"hypot", 2, 24},   {"sinh", 1, 30},        {"cosh", 1, 26},       {"tanh", 1, 22},
      {"asinh", 1, 44},   {"acosh", 1, 44},       {"atanh", 1, 36},      {"erf", 1, 24},
      {"erfc", 1, 40},    {"softmax_exp", 1, 12}, {"sigmoid", 1, 22},    {"normal_cdf", 1, 22},
  });
  static_assert(kTraits.size() == static_cast<size_t>(Op::NormalCdf) + 1);
  return kTraits[static_cast<size_t>(op)];
}

}  // namespace braid::ir
