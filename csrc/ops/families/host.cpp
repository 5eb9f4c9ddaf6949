#include "ops/families.h"

// The ops that need no kernel, and are worked out while a plan is made.

namespace braid::ops {
namespace {

void describe_structure(Table& table) {
  table
      .describe(
          "prim::Constant prim::GetAttr prim::ListConstruct prim::ListUnpack prim::TupleConstruct "
          "prim::TupleUnpack prim::TupleSlice prim::ConstantChunk prim::isinstance "
          "prim::unchecked_cast prim::Uninitialized")
      .on_host(Host::Structure);
  table.describe("prim::RaiseException").on_host(Host::Structure).is_rare();
  table.describe("warn").on_host(Host::Structure).is_rare().aliasing(Aliasing::OnlyReads);
}

void describe_values(Table& table) {
  constexpr std::string_view kLogic =
      "__and__ __or__ __xor__ __not__ __lshift__ __rshift__ __is__ __isnot__ eq ne lt le gt ge";
  constexpr std::string_view kArithmetic =
      "Bool Float Int add sub mul div floordiv __round_to_zero_floordiv remainder fmod divmod pow "
      "neg prim::abs fabs prim::min prim::max floor ceil round gcd __range_length __derive_index";
  constexpr std::string_view kMath =
      "sqrt exp expm1 log log10 log1p sin cos tan tanh asin acos atan atan2 erf copysign isnan "
      "isinf isfinite";
  constexpr std::string_view kContainers =
      "Size prim::rangelist _infer_size broadcast_shapes len __getitem__ __contains__ select slice "
      "list copy sum all any index count sorted prim::TupleIndex append extend insert pop reverse "
      "clear Delete _set_item add_ _unwrap_optional prim::unchecked_unwrap_optional";
  constexpr std::string_view kStrings = "str lower startswith endswith device prim::type";
  constexpr std::string_view kModes =
      "is_grad_enabled is_autocast_enabled is_autocast_cpu_enabled is_scripting";
  for (const std::string_view names : {kLogic, kArithmetic, kMath, kContainers, kStrings, kModes})
    table.describe(names).on_host(Host::Values);
  table.describe("format").on_host(Host::Values).aliasing(Aliasing::OnlyReads).effect(Effect::None);
}

void describe_questions_about_tensors(Table& table) {
  table
      .describe(
          "size sym_size stride sym_stride dim numel sym_numel len element_size is_contiguous "
          "is_floating_point is_complex prim::dtype prim::device prim::layout prim::requires_grad "
          "prim::is_cpu prim::is_cuda prim::is_xpu prim::is_mps prim::is_meta prim::is_nested "
          "prim::is_sparse prim::is_quantized prim::is_mkldnn")
      .on_host(Host::Metadata);
  table.describe("Int Float Bool item IntImplicit FloatImplicit ScalarImplicit")
      .on_host(Host::Element);
}

}  // namespace

void define_host(Table& table) {
  describe_structure(table);
  describe_values(table);
  describe_questions_about_tensors(table);
  table
      .describe(
          "add sub rsub mul div floor_divide remainder fmod neg abs pow sqrt rsqrt reciprocal "
          "floor ceil trunc round to detach clamp minimum maximum eq ne lt le gt ge")
      .computes_sizes();
}

}  // namespace braid::ops
