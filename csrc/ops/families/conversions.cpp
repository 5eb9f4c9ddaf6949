#include "ir/quantization.h"
#include "ops/families.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

Tensor converted_copy(const Tensor& x, DType type, MemoryFormat format) {
  Value converted = x.read(type);
  // A matrix of bytes is a quantised weight whose scale comes later, so products read it as it is.
  if (x.dtype() == DType::Int8 && type == DType::Float32 && x.rank() == 2 && converted->is_constant)
    converted =
        ir::dequantize({}, x.sizes(), x.read(), ir::full(*converted->graph, 1.0, type, {1, 1}), {});
  return make_tensor(converted, strides_like(x, format));
}

Argument convert(const Call& call) {
  const Tensor& x = call.self();
  const DType type = call.has("other") ? call["other"].tensor().dtype()
                                       : call.optional("dtype").dtype_or(x.dtype());
  const MemoryFormat format =
      call.optional("memory_format").memory_format_or(MemoryFormat::Preserve);
  const bool must_copy = call.flag("copy");
  const bool has_format = format == MemoryFormat::Preserve || format == suggest_memory_format(x);
  return type == x.dtype() && has_format && !must_copy ? x : converted_copy(x, type, format);
}

Tensor copy_into(const Tensor& target, const Tensor& source) {
  require_no_partial_overlap(target, source);
  target.write(source.read());
  return target;
}

Tensor fill(const Tensor& target, const Argument& value) {
  target.write(value.like(target.read()));
  return target;
}

}  // namespace

void define_conversions(Table& table) {
  table.begin_heading("Conversions and assignment");
  table
      .define(
          "to.dtype to.device to.other to.dtype_layout to.prim_Device to.prim_dtype "
          "to.prim_other",
          convert)
      .aliasing(Aliasing::ViewOrCopy);
  table.define("as_tensor", convert).aliasing(Aliasing::ViewOrCopy);
  table.define("type_as", convert).aliasing(Aliasing::Undeclared);
  table.define("_to_copy", [](const Call& call) {
    return converted_copy(call.self(), call["dtype"].dtype_or(call.self().dtype()),
                          call["memory_format"].memory_format_or(MemoryFormat::Preserve));
  });
  table.define("cpu resolve_conj resolve_neg conj lift_fresh",
               [](const Call& call) { return call.self(); });
  table
      .define("contiguous",
              [](const Call& call) {
                return contiguous(call.self(),
                                  call["memory_format"].memory_format_or(MemoryFormat::Contiguous));
              })
      .aliasing(Aliasing::ViewOrCopy);
  table.define("clone lift_fresh_copy", [](const Call& call) {
    const MemoryFormat usual =
        call.has("memory_format") ? MemoryFormat::Preserve : MemoryFormat::Contiguous;
    return clone(call.self(), call.optional("memory_format").memory_format_or(usual));
  });
  table.define("copy_ copy_.Tensor",
               [](const Call& call) { return copy_into(call.self(), call[1].tensor()); });
  table.define("copy", [](const Call& call) {
    return copy_into(clone_for_writing(call.self()), call[1].tensor());
  });
  table.define("fill_.Scalar fill_.Tensor",
               [](const Call& call) { return fill(call.self(), call[1]); });
  table.define("fill.Scalar fill.Tensor",
               [](const Call& call) { return fill(clone(call.self()), call[1]); });
  table.define("zero_", [](const Call& call) { return fill(call.self(), int64_t{0}); });
}

}  // namespace braid::ops
