#include "runtime/nodes.h"

#include <algorithm>
#include <sstream>

namespace braid::runtime {
namespace {

struct HostKinds {
  Kinds structural = parse_kinds(
      "prim::Constant prim::GetAttr prim::ListConstruct prim::ListUnpack prim::TupleConstruct "
      "prim::TupleUnpack prim::TupleSlice prim::ConstantChunk prim::isinstance "
      "prim::unchecked_cast "
      "prim::Uninitialized prim::RaiseException warn");

  /// Only their overloads that take no tensor.
  Kinds pure = parse_kinds(
      "Bool Float Int Size __and__ __or__ __xor__ __not__ __lshift__ __rshift__ __is__ __isnot__ "
      "eq ne lt le gt ge add sub mul div floordiv __round_to_zero_floordiv remainder fmod divmod "
      "pow "
      "neg prim::abs fabs prim::min prim::max floor ceil round sqrt exp expm1 log log10 log1p sin "
      "cos "
      "tan tanh asin acos atan atan2 erf copysign isnan isinf isfinite gcd "
      "__range_length __derive_index prim::rangelist _infer_size broadcast_shapes "
      "len __getitem__ __contains__ select slice list copy sum all any index count sorted "
      "prim::TupleIndex append extend insert pop reverse clear Delete _set_item add_ "
      "_unwrap_optional prim::unchecked_unwrap_optional format str lower startswith endswith "
      "device prim::type is_grad_enabled is_autocast_enabled is_autocast_cpu_enabled is_scripting");

  Kinds metadata = parse_kinds(
      "size sym_size stride sym_stride dim numel sym_numel len element_size is_contiguous "
      "is_floating_point is_complex prim::shape prim::dtype prim::device prim::layout "
      "prim::requires_grad prim::is_cpu prim::is_cuda prim::is_xpu prim::is_mps prim::is_meta "
      "prim::is_nested prim::is_sparse prim::is_quantized prim::is_mkldnn");

  Kinds reads = parse_kinds("Int Float Bool item IntImplicit FloatImplicit ScalarImplicit");
};

const HostKinds& kinds() {
  static const auto* const all = new HostKinds();
  return *all;
}

bool mentions(const c10::TypePtr& type, c10::TypeKind kind) {
  return type->kind() == kind ||
         std::ranges::any_of(type->containedTypes(),
                             [&](const auto& inner) { return mentions(inner, kind); });
}

bool mentions(const c10::FunctionSchema& schema, c10::TypeKind kind) {
  const auto does = [&](const c10::Argument& argument) { return mentions(argument.type(), kind); };
  return std::ranges::any_of(schema.arguments(), does) ||
         std::ranges::any_of(schema.returns(), does);
}

}  // namespace

Kinds parse_kinds(const char* names) {
  Kinds kinds;
  std::istringstream words(names);
  for (std::string word; words >> word;)
    kinds.insert(word.find("::") == std::string::npos ? c10::Symbol::aten(word)
                                                      : c10::Symbol::fromQualString(word));
  return kinds;
}

std::string key_of(const c10::FunctionSchema& schema) {
  return schema.overload_name().empty() ? schema.name()
                                        : schema.name() + "." + schema.overload_name();
}

const ops::Entry* entry_of(const Node* node) {
  if (is_structural(node->kind())) return nullptr;
  const c10::FunctionSchema* schema = node->maybeSchema();
  return schema != nullptr ? ops::op_table().find(key_of(*schema)) : nullptr;
}

bool is_structural(c10::Symbol kind) { return kinds().structural.contains(kind); }

bool is_host_op(const Node* node) {
  using enum c10::TypeKind;
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (schema == nullptr || mentions(*schema, DictType) || mentions(*schema, ComplexType))
    return false;
  return (mentions(*schema, TensorType) ? kinds().metadata : kinds().pure).contains(node->kind());
}

bool is_read(const Node* node) {
  return kinds().reads.contains(node->kind()) && node->maybeSchema() != nullptr &&
         mentions(node->schema(), c10::TypeKind::TensorType);
}

bool writes_first_argument(const Node* node) {
  const auto& arguments = node->schema().arguments();
  const c10::AliasInfo* alias = arguments.empty() ? nullptr : arguments[0].alias_info();
  return alias != nullptr && alias->isWrite();
}

std::vector<c10::Symbol> host_kinds() {
  std::vector<c10::Symbol> all;
  for (const Kinds* set : {&kinds().structural, &kinds().pure, &kinds().metadata, &kinds().reads})
    all.insert(all.end(), set->begin(), set->end());
  return all;
}

ops::Argument plain_argument(const c10::IValue& value, ops::Variable* variable) {
  if (value.isNone()) return {};
  if (value.isBool()) return {value.toBool(), variable};
  if (value.isInt()) return {value.toInt(), variable};
  if (value.isDouble()) return {value.toDouble(), variable};
  if (value.isString()) return value.toStringRef();
  if (value.isDevice()) return ops::Device{value.toDevice().is_cpu()};
  unsupported("it takes a {}", value.tagKind());
}

}  // namespace braid::runtime
