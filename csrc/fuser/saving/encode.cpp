#include <bit>
#include <cstring>
#include <unordered_map>

#include <ATen/EmptyTensor.h>
#include <torch/csrc/jit/ir/constants.h>

#include "fuser/option_fields.h"
#include "fuser/saving/overloads.h"
#include "fuser/saving/saved_form.h"
#include "support/error.h"

namespace braid::fuser {
namespace {

using format::kTypeTags;
using format::Tag;
using torch::jit::AttributeKind;

void append_number(uint64_t value, std::string& bytes) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

bool can_encode_value(const Value* value) {
  const Node* maker = value->node();
  const bool is_complex = maker->kind() == prim::Constant && maker->hasAttribute(attr::value) &&
                          maker->kindOf(attr::value) == AttributeKind::c;
  return is_plain(value->type()) && !is_complex;
}

bool can_encode_attribute(const Node* node, Symbol name) {
  const AttributeKind kind = node->kindOf(name);
  if (kind == AttributeKind::tys) return std::ranges::all_of(node->tys(name), is_plain);
  return node->kind() == prim::Constant || kind == AttributeKind::i || kind == AttributeKind::s;
}

class Encoder {
 public:
  SavedForm run(Graph& subgraph, const CompileOptions& options) {
    changed_options(options);
    block(subgraph.block());
    return {format::seal({bytes_}), weights_};
  }

 private:
  void number(uint64_t value) { append_number(value, bytes_); }

  void tag(Tag value) { number(static_cast<uint64_t>(value)); }

  void string(std::string_view text) {
    number(text.size());
    bytes_ += text;
  }

  template <typename Items, typename Item>
  void list(const Items& items, void (Encoder::*write)(Item)) {
    number(std::distance(items.begin(), items.end()));
    for (const auto& item : items) (this->*write)(item);
  }

  void type(const TypePtr& type) {
    const auto* found = std::ranges::find(kTypeTags, type->kind());
    invariant(found != kTypeTags.end(), "a group holds only plain types");
    number(found - kTypeTags.begin());
    if (const auto optional = type->cast<c10::OptionalType>()) {
      return list(std::array{optional->getElementType()}, &Encoder::type);
    }
    list(type->containedTypes(), &Encoder::type);
  }

  void definition(const Value* value) {
    numbers_.emplace(value, numbers_.size());
    string(value->hasDebugName() ? value->debugName() : "");
    type(value->type());
  }

  void use(const Value* value) { number(numbers_.at(value)); }

  void tensor(const at::Tensor& tensor) {
    // Torch forgets that a tensor stands for a Python number, and so promotes differently.
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number() && !tensor.is_complex()) {
      tag(Tag::Number);
      return literal(tensor.item());
    }
    const auto [entry, added] =
        weight_numbers_.emplace(tensor.unsafeGetTensorImpl(), weights_.size());
    if (added) weights_.push_back(tensor);
    tag(Tag::Weight);
    number(entry->second);
    list(tensor.layout() == at::kStrided ? tensor.strides() : at::IntArrayRef(), &Encoder::number);
  }

  void literal(const IValue& value) {
    if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) return tag(Tag::None);
    if (value.isTensor()) return tensor(value.toTensor());
    if (value.isBool()) return tag(Tag::Bool), number(value.toBool());
    if (value.isInt()) return tag(Tag::Int), number(value.toInt());
    if (value.isDouble()) return tag(Tag::Float), number(std::bit_cast<uint64_t>(value.toDouble()));
    if (value.isString()) return tag(Tag::String), string(value.toStringRef());
    if (value.isDevice()) return tag(Tag::Device), string(value.toDevice().str());
    if (value.isTuple())
      return tag(Tag::Tuple), list(value.toTupleRef().elements(), &Encoder::literal);
    tag(Tag::List);
    type(value.toList().elementType());
    list(value.toListRef(), &Encoder::literal);
  }

  void changed_options(const CompileOptions& options) {
    auto fields = compile_option_fields();
    std::erase_if(fields, [&](const auto& field) { return field.get(options) == field.get({}); });
    number(fields.size());
    for (const auto& field : fields) {
      string(field.name);
      literal(field.get(options));
    }
  }

  void attribute(Node* node, Symbol name) {
    string(name.toUnqualString());
    if (node->kind() == prim::Constant) return literal(*torch::jit::toIValue(node->output()));
    switch (node->kindOf(name)) {
      case AttributeKind::i: return literal(node->i(name));
      case AttributeKind::s: return literal(node->s(name));
      case AttributeKind::tys: return tag(Tag::Types), list(node->tys(name), &Encoder::type);
      default: broken_invariant("a node in a group has an attribute that cannot be saved");
    }
  }

  void node(Node* node) {
    string(node->kind().toQualString());
    string(overload_name(node));
    const auto place = node->sourceRange().file_line_col();
    string(place ? std::get<0>(*place) : "");
    number(place ? std::get<1>(*place) : 0);
    list(node->inputs(), &Encoder::use);
    number(node->numAttributes());
    for (const Symbol name : node->attributeNames()) attribute(node, name);
    list(node->blocks(), &Encoder::block);
    list(node->outputs(), &Encoder::definition);
  }

  void block(Block* block) {
    list(block->inputs(), &Encoder::definition);
    std::vector<Node*> nodes;
    for (Node* member : block->nodes()) nodes.push_back(member);
    list(nodes, &Encoder::node);
    list(block->outputs(), &Encoder::use);
  }

  std::string bytes_;
  std::vector<at::Tensor> weights_;
  std::unordered_map<const void*, size_t> weight_numbers_;
  ValueMap<size_t> numbers_;
};

}  // namespace

at::Tensor format::seal(const Body& body) {
  std::string bytes(kMagic);
  append_number(body.version, bytes);
  append_number(checksum(body.bytes), bytes);
  bytes += body.bytes;
  // Not through the dispatcher, where a tracer or fake-tensor mode may be listening.
  at::Tensor program = at::detail::empty_cpu({std::ssize(bytes)}, at::kByte);
  std::memcpy(program.data_ptr(), bytes.data(), bytes.size());
  return program;
}

bool can_encode(const Node* node) {
  return std::ranges::all_of(node->inputs(), can_encode_value) &&
         std::ranges::all_of(node->outputs(), can_encode_value) &&
         std::ranges::all_of(node->attributeNames(),
                             [&](Symbol name) { return can_encode_attribute(node, name); }) &&
         format::is_well_formed(node);
}

SavedForm encode(Graph& subgraph, const CompileOptions& options) {
  return Encoder().run(subgraph, options);
}

}  // namespace braid::fuser
