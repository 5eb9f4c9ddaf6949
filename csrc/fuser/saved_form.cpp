// Format 1. A number is a little-endian base-128 varint, a string is its length and its bytes, and
// a list is its length and its items. Values are numbered in the order of their definitions.
//
//   program    "BRAID" version checksum flags block      (the checksum covers what follows it)
//   block      [definition] [node] [value number]
//   node       kind file line [value number] [attribute] [block] [definition]
//   definition name type
//   attribute  name literal
//   type       tag [type]
//   literal    tag and contents; a tensor is the number of a weight, and its strides

#include "fuser/saved_form.h"

#include <bit>
#include <cstring>
#include <unordered_map>

#include <ATen/EmptyTensor.h>
#include <ATen/ScalarOps.h>
#include <ATen/ops/empty_strided.h>
#include <torch/csrc/jit/ir/constants.h>

#include "support/error.h"

namespace braid::fuser {
namespace {

using c10::TypeKind;
using torch::jit::AttributeKind;

constexpr std::string_view kMagic = "BRAID";
constexpr uint64_t kFormatVersion = 1;
constexpr int kDeepestNesting = 200;

// The order of these two lists is part of the format.
constexpr std::array kTypeTags = {
    TypeKind::TensorType, TypeKind::IntType,      TypeKind::FloatType,  TypeKind::BoolType,
    TypeKind::NumberType, TypeKind::NoneType,     TypeKind::StringType, TypeKind::DeviceObjType,
    TypeKind::ListType,   TypeKind::OptionalType, TypeKind::TupleType};
enum class Tag : uint8_t {
  None,
  Bool,
  Int,
  Float,
  String,
  Device,
  List,
  Tuple,
  Weight,
  Number,
  Types
};

// 64-bit FNV-1a.
uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

void require(bool holds, std::string_view fault) {
  TORCH_CHECK(holds, "This Braid model is damaged: ", fault);
}

class Encoder {
 public:
  SavedForm run(Graph& subgraph, const runtime::GroupOptions& options) {
    number(options.strict | options.winograd << 1 | options.half_precision << 2 |
           options.clip_half << 3);
    block(subgraph.block());
    const std::string body = std::exchange(bytes_, std::string(kMagic));
    number(kFormatVersion);
    number(checksum(body));
    bytes_ += body;
    at::Tensor program = at::detail::empty_cpu({std::ssize(bytes_)}, at::kByte);
    std::memcpy(program.data_ptr(), bytes_.data(), bytes_.size());
    return {program, weights_};
  }

 private:
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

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
  std::unordered_map<const Value*, size_t> numbers_;
};

class Decoder {
 public:
  Decoder(std::string_view bytes, const std::vector<at::Tensor>& weights)
      : bytes_(bytes), weights_(weights) {}

  Decoded run() {
    require(bytes_.starts_with(kMagic), "a group's program has the wrong header");
    bytes_.remove_prefix(kMagic.size());
    const uint64_t version = number();
    TORCH_CHECK(version <= kFormatVersion, "This model was saved by a newer Braid, in format ",
                version, "; this one reads formats up to ", kFormatVersion,
                ". Upgrade torch-braid.");
    const uint64_t expected = number();
    require(version > 0 && checksum(bytes_) == expected, "a group's program fails its checksum");
    const uint64_t flags = number();
    block(graph_->block());
    require(bytes_.empty(), "a group's program is too long");
    return {graph_,
            {.strict = (flags & 1) != 0,
             .winograd = (flags & 2) != 0,
             .half_precision = (flags & 4) != 0,
             .clip_half = (flags & 8) != 0}};
  }

 private:
  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      require(!bytes_.empty() && shift < 64, "a group's program is cut short");
      const auto byte = static_cast<uint8_t>(bytes_.front());
      bytes_.remove_prefix(1);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  size_t number_below(size_t bound) {
    const uint64_t value = number();
    require(value < bound, "a group's program holds a number out of range");
    return value;
  }

  std::string string() {
    const size_t size = number_below(bytes_.size());
    require(size <= bytes_.size(), "a group's program is cut short");
    std::string text(bytes_.substr(0, size));
    bytes_.remove_prefix(size);
    return text;
  }

  template <typename Read>
  void repeat(const Read& read) {
    require(++depth_ < kDeepestNesting, "a group's program nests too deeply");
    for (size_t count = number_below(bytes_.size()); count > 0; --count) read();
    --depth_;
  }

  template <typename Item>
  std::vector<Item> list(Item (Decoder::*read)()) {
    std::vector<Item> items;
    repeat([&] { items.push_back((this->*read)()); });
    return items;
  }

  TypePtr type() {
    const TypeKind kind = kTypeTags[number_below(kTypeTags.size())];
    const std::vector<TypePtr> parts = list(&Decoder::type);
    if (kind == TypeKind::TupleType) return c10::TupleType::create(parts);
    const bool wraps = kind == TypeKind::ListType || kind == TypeKind::OptionalType;
    require(parts.size() == (wraps ? 1 : 0), "a group's program holds a malformed type");
    switch (kind) {
      case TypeKind::ListType: return c10::ListType::create(parts[0]);
      case TypeKind::OptionalType: return c10::OptionalType::create(parts[0]);
      case TypeKind::TensorType: return c10::TensorType::get();
      case TypeKind::IntType: return c10::IntType::get();
      case TypeKind::FloatType: return c10::FloatType::get();
      case TypeKind::BoolType: return c10::BoolType::get();
      case TypeKind::NumberType: return c10::NumberType::get();
      case TypeKind::StringType: return c10::StringType::get();
      case TypeKind::DeviceObjType: return c10::DeviceObjType::get();
      default: return c10::NoneType::get();
    }
  }

  void define(Value* value) {
    const std::string name = string();
    values_.push_back(value->setDebugName(name)->setType(type()));
  }

  Value* use() {
    Value* value = values_[number_below(values_.size())];
    require(value != nullptr, "a group's program uses a value outside its block");
    return value;
  }

  int64_t integer() { return static_cast<int64_t>(number()); }

  // Saving merges tensors of equal values, even where their strides differ.
  at::Tensor weight() {
    const at::Tensor& saved = weights_[number_below(weights_.size())];
    const std::vector<int64_t> strides = list(&Decoder::integer);
    if (saved.layout() != at::kStrided || saved.strides() == strides) return saved;
    require(std::ssize(strides) == saved.dim(), "a weight has the wrong shape");
    at::Tensor restrided = at::empty_strided(saved.sizes(), strides, saved.options());
    return restrided.is_non_overlapping_and_dense() ? restrided.copy_(saved) : saved;
  }

  IValue literal() { return literal_with(static_cast<Tag>(number_below(256))); }

  IValue literal_with(Tag tag) {
    switch (tag) {
      case Tag::None: return {};
      case Tag::Bool: return number() != 0;
      case Tag::Int: return integer();
      case Tag::Float: return std::bit_cast<double>(number());
      case Tag::String: return string();
      case Tag::Device: return c10::Device(string());
      case Tag::Tuple: return c10::ivalue::Tuple::create(list(&Decoder::literal));
      case Tag::Weight: return weight();
      case Tag::Number: {
        const auto kind = static_cast<Tag>(number_below(static_cast<size_t>(Tag::String)));
        require(kind != Tag::None, "a group's program holds a malformed number");
        return at::native::wrapped_scalar_tensor(literal_with(kind).toScalar());
      }
      case Tag::List: {
        c10::impl::GenericList items(type());
        repeat([&] {
          items.push_back(literal());
          require(items.get(items.size() - 1).type()->isSubtypeOf(*items.elementType()),
                  "a group's program holds a malformed list");
        });
        return items;
      }
      default: require(false, "a group's program holds an unknown literal"); return {};
    }
  }

  void attribute(Node* node) {
    const Symbol name = Symbol::attr(string());
    const auto tag = static_cast<Tag>(number_below(256));
    if (tag == Tag::Types) {
      node->tys_(name, list(&Decoder::type));
      return;
    }
    const IValue value = literal_with(tag);
    if (value.isNone()) return;
    if (value.isTensor()) {
      node->t_(name, value.toTensor());
    } else if (value.isInt() || value.isBool()) {
      node->i_(name, value.isInt() ? value.toInt() : value.toBool());
    } else if (value.isDouble()) {
      node->f_(name, value.toDouble());
    } else if (value.isString() || value.isDevice()) {
      node->s_(name, value.isString() ? value.toStringRef() : value.toDevice().str());
    } else {
      node->ival_(name, value);
    }
  }

  torch::jit::SourceRange source() {
    const std::string file = string();
    const size_t line = number();
    if (file.empty()) return {};
    auto& source = sources_[{file, line}];
    if (!source) source = std::make_shared<torch::jit::Source>(std::string_view("\n"), file, line);
    return {source, 0, 0};
  }

  void node(Block* block) {
    const std::string kind = string();
    require(kind.find("::") != std::string::npos, "a group's program holds a malformed kind");
    Node* node = block->appendNode(graph_->create(Symbol::fromQualString(kind), 0));
    node->setSourceRange(source());
    repeat([&] { node->addInput(use()); });
    repeat([&] { attribute(node); });
    repeat([&] { this->block(node->addBlock()); });
    repeat([&] { define(node->addOutput()); });
    TORCH_CHECK(node->kind().is_prim() || node->maybeOperator() != nullptr,
                "This Braid model uses ", kind,
                " with arguments that this version of torch does not accept");
  }

  void block(Block* block) {
    const size_t first = values_.size();
    repeat([&] { define(block->addInput()); });
    repeat([&] { node(block); });
    repeat([&] { block->registerOutput(use()); });
    std::fill(values_.begin() + static_cast<int64_t>(first), values_.end(), nullptr);
  }

  std::string_view bytes_;
  const std::vector<at::Tensor>& weights_;
  GraphPtr graph_ = std::make_shared<Graph>();
  std::vector<Value*> values_;
  std::map<std::pair<std::string, size_t>, std::shared_ptr<torch::jit::Source>> sources_;
  int depth_ = 0;
};

}  // namespace

SavedForm encode(Graph& subgraph, const runtime::GroupOptions& options) {
  return Encoder().run(subgraph, options);
}

Decoded decode(const SavedForm& saved) {
  require(saved.program.scalar_type() == at::kByte && saved.program.layout() == at::kStrided,
          "a group's program is not made of bytes");
  const at::Tensor program = saved.program.cpu().contiguous();
  const std::string_view bytes(static_cast<const char*>(program.const_data_ptr()), program.numel());
  return Decoder(bytes, saved.weights).run();
}

void check_signature(const Graph& subgraph, at::ArrayRef<const Value*> inputs,
                     at::ArrayRef<const Value*> outputs) {
  require(inputs.size() == subgraph.inputs().size() && outputs.size() == 1,
          "a group is called with the wrong number of values");
  const auto tuple = outputs[0]->type()->cast<c10::TupleType>();
  const size_t results = subgraph.outputs().size();
  require(results <= 1 || (tuple && tuple->elements().size() == results),
          "a group gives the wrong number of values");
}

}  // namespace braid::fuser
