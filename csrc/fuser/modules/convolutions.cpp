#include "fuser/modules/convolutions.h"

#include <ATen/ATen.h>

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

std::optional<IValue> constant_argument(const Node* node, const char* name) {
  return runtime::constant_of(node->namedInput(name));
}

Node* sole_user(const Value* value) {
  return value->uses().size() == 1 ? value->uses()[0].user : nullptr;
}

/// One float for each channel, in float64. An absent one is `otherwise`, if that is given.
std::optional<at::Tensor> by_channel(const Node* node, const char* name, int64_t channels,
                                     std::optional<double> otherwise = {}) {
  const std::optional<IValue> given = constant_argument(node, name);
  if (given && given->isNone() && otherwise) return at::full({channels}, *otherwise, at::kDouble);
  if (!given || !given->isTensor()) return std::nullopt;
  const at::Tensor& x = given->toTensor();
  const bool fits = x.defined() && x.dtype() == at::kFloat && x.dim() == 1 && x.size(0) == channels;
  return fits ? std::optional(x.to(at::kDouble)) : std::nullopt;
}

}  // namespace

bool is_plain_convolution(const Node* node) {
  const bool may_transpose = is_one_of(node, {aten::_convolution, aten::convolution});
  if (!may_transpose && !is_one_of(node, {aten::conv1d, aten::conv2d, aten::conv3d})) return false;
  return constant_argument(node, "groups") == IValue(1) &&
         (!may_transpose || constant_argument(node, "transposed") == IValue(false));
}

at::Tensor absorb_batch_norm(Node* constant) {
  const at::Tensor& filters = constant->t(attr::value);
  Node* convolution = sole_user(constant->output());
  Node* norm = convolution != nullptr ? sole_user(convolution->output()) : nullptr;
  if (norm == nullptr || norm->kind() != aten::batch_norm ||
      norm->input(0) != convolution->output() ||
      constant_argument(norm, "training") != IValue(false))
    return filters;

  const int64_t channels = filters.size(0);
  const auto bias = by_channel(convolution, "bias", channels, 0);
  const auto gain = by_channel(norm, "weight", channels, 1);
  const auto shift = by_channel(norm, "bias", channels, 0);
  const auto mean = by_channel(norm, "running_mean", channels);
  const auto variance = by_channel(norm, "running_var", channels);
  const std::optional<IValue> eps = constant_argument(norm, "eps");
  if (!bias || !gain || !shift || !mean || !variance || !eps) return filters;
  const at::Tensor scale = *gain / (*variance + eps->toDouble()).sqrt();
  const at::Tensor scaled = (filters.transpose(0, -1) * scale.to(at::kFloat)).transpose(0, -1);
  if (!scaled.isfinite().all().item<bool>()) return filters;

  const torch::jit::WithInsertPoint before(convolution);
  const at::Tensor new_bias = ((*bias - *mean) * scale + *shift).to(at::kFloat);
  convolution->replaceInput(2, convolution->owningGraph()->insertConstant(new_bias));
  norm->output()->replaceAllUsesWith(convolution->output());
  norm->destroy();
  return scaled;
}

}  // namespace braid::fuser
