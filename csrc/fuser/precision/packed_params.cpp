#include "fuser/precision/packed_params.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "fuser/precision/emitter.h"

namespace braid::fuser {
namespace {

using at::Tensor;
using torch::jit::Stack;

Stack ask(const std::string& op, const IValue& packed) {
  Stack stack{packed};
  c10::Dispatcher::singleton().findSchemaOrThrow(("quantized::" + op).c_str(), "").callBoxed(stack);
  return stack;
}

}  // namespace

StoredWeight stored_form(const Tensor& quantized) {
  const Tensor values = quantized.int_repr();
  StoredWeight stored{values};
  if (quantized.qscheme() == at::kPerTensorAffine) {
    stored.scales = at::scalar_tensor(quantized.q_scale(), at::kFloat);
    stored.zero_points = at::scalar_tensor(quantized.q_zero_point(), at::kInt);
  } else {
    std::vector<int64_t> shape(values.dim(), 1);
    shape[quantized.q_per_channel_axis()] = -1;
    stored.scales = quantized.q_per_channel_scales().to(at::kFloat).view(shape);
    stored.zero_points = quantized.q_per_channel_zero_points().view(shape);
  }
  if (!stored.zero_points.any().item<bool>()) stored.zero_points = Tensor();
  const bool is_by_row = stored.scales.dim() == 0 || stored.scales.size(-1) == 1;
  return values.dim() == 2 && is_by_row ? packed(stored) : stored;
}

LayerParams unpack_layer(const IValue& packed, const std::string& op) {
  const Stack parts = ask(op + "_unpack", packed);
  LayerParams params{parts[0].toTensor().detach(), parts[1].toOptional<Tensor>()};
  if (params.bias) params.bias = params.bias->detach();
  if (!op.starts_with("conv")) return params;
  // A 1-d convolution is held as a 2-d one of one row.
  const bool is_1d = op.ends_with("1d");
  const std::string held_as = op.ends_with("3d") ? "conv3d_" : "conv2d_";
  params.window["groups"] = ask(held_as + "groups", packed)[0];
  for (const char* name : {"stride", "padding", "dilation", "output_padding"}) {
    const std::vector<int64_t> numbers = ask(held_as + name, packed)[0].toIntVector();
    params.window[name] = is_1d ? std::vector{numbers.back()} : numbers;
  }
  return params;
}

std::array<LayerParams, 2> unpack_cell(const IValue& packed) {
  // The state is (kind, tensors, doubles, integers, linear layers).
  const IValue state = packed.toObjectRef().type()->getMethod("__getstate__")({packed});
  const auto& parts = state.toTupleRef().elements();
  if (parts[4].toListRef().size() != 2) throw Untranslated();
  return {unpack_layer(parts[4].toListRef()[0], "linear"),
          unpack_layer(parts[4].toListRef()[1], "linear")};
}

Tensor unpack_table(const IValue& packed, bool has_nibbles) {
  const Tensor table = ask("embedding_bag_unpack", packed)[0].toTensor();
  if (table.scalar_type() != (has_nibbles ? at::kQUInt4x2 : at::kQUInt8)) throw Untranslated();
  const Tensor scales = table.q_per_channel_scales().to(at::kFloat);
  const Tensor offsets = -table.q_per_channel_zero_points().to(at::kFloat) * scales;
  const Tensor ends = at::stack({scales, offsets}, 1).to(has_nibbles ? at::kHalf : at::kFloat);
  return at::cat({table.int_repr().view({table.size(0), -1}), ends.view(at::kByte)}, 1);
}

}  // namespace braid::fuser
