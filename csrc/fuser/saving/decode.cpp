#include <bit>
#include <map>

#include <ATen/ScalarOps.h>
#include <ATen/ops/empty_strided.h>

#include "fuser/option_fields.h"
#include "fuser/saving/overloads.h"
#include "fuser/saving/saved_form.h"

namespace braid::fuser {
namespace {

using c10::TypeKind;
using format::kTypeTags;
using format::Tag;

constexpr int kDeepestNesting = 200;

void require(bool holds, std::string_view fault) {
  TORCH_CHECK(holds, "This Braid model is damaged: ", fault);
}

uint64_t take_number(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    require(!bytes.empty(), "a group's program is cut short");
    const auto byte = static_cast<uint8_t>(bytes.front());
    require(shift < 63 || byte <= 1, "a group's program holds a number out of range");
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
}

CompileOptions options_from_flags(uint64_t flags) {
  const auto has = [&](format::Flag flag) { return (flags & flag) != 0; };
  CompileOptions options{.strict = has(format::kStrict), .winograd = has(format::kWinograd)};
  if (has(format::kRoundsToFloat16)) {
    options.rounding = has(format::kSaturates) ? Rounding::SaturatedFloat16 : Rounding::Float16;
  }
  return options;
}

class Decoder {
 public:
  Decoder(const format::Body& body, const std::vector<at::Tensor>& weights)
      : bytes_(body.bytes), version_(body.version), weights_(weights) {}

  Decoded run() {
    const CompileOptions options = version_ > 1 ? named_options() : options_from_flags(number());
    block(graph_->block());
    require(bytes_.empty(), "a group's program is too long");
    return {graph_, options};
  }

 private:
  uint64_t number() { return take_number(bytes_); }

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
    require(name.empty() || name.find_first_not_of("0123456789") != std::string::npos,
            "a value is named by a number");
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

  CompileOptions named_options() {
    const auto& fields = compile_option_fields();
    CompileOptions options;
    repeat([&] {
      const std::string name = string();
      const auto field = std::ranges::find(fields, name, &OptionField<CompileOptions>::name);
      TORCH_CHECK(field != fields.end(), "This model was saved by a newer Braid, with the option '",
                  name, "'. Upgrade torch-braid.");
      const IValue value = literal();
      require(value.type()->isSubtypeOf(*field->type), "an option has the wrong type");
      field->set(options, value);
    });
    return options;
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
    const std::string overload = version_ > 1 ? string() : "";
    Node* node = block->appendNode(graph_->create(Symbol::fromQualString(kind), 0));
    node->setSourceRange(source());
    repeat([&] { node->addInput(use()); });
    repeat([&] { attribute(node); });
    repeat([&] { this->block(node->addBlock()); });
    repeat([&] { define(node->addOutput()); });
    const bool runs = version_ > 1 ? select_overload(node, overload)
                                   : node->kind().is_prim() || node->maybeOperator() != nullptr;
    TORCH_CHECK(runs, "This Braid model uses ", kind, overload.empty() ? "" : ".", overload,
                " with arguments that this version of torch does not accept");
    require(format::is_well_formed(node), "a group's program holds a malformed node");
  }

  void block(Block* block) {
    const size_t first = values_.size();
    repeat([&] { define(block->addInput()); });
    repeat([&] { node(block); });
    repeat([&] { block->registerOutput(use()); });
    std::fill(values_.begin() + static_cast<int64_t>(first), values_.end(), nullptr);
  }

  std::string_view bytes_;
  uint64_t version_;
  const std::vector<at::Tensor>& weights_;
  GraphPtr graph_ = std::make_shared<Graph>();
  std::vector<Value*> values_;
  std::map<std::pair<std::string, size_t>, std::shared_ptr<torch::jit::Source>> sources_;
  int depth_ = 0;
};

}  // namespace

bool format::is_well_formed(const Node* node) {
  const size_t inputs = node->inputs().size();
  const size_t outputs = node->outputs().size();
  const auto has_blocks = [&](size_t count, size_t block_inputs, size_t block_outputs) {
    return node->blocks().size() == count &&
           std::ranges::all_of(node->blocks(), [&](const Block* b) {
             return b->inputs().size() == block_inputs && b->outputs().size() == block_outputs;
           });
  };
  if (node->kind() == prim::If) return inputs == 1 && has_blocks(2, 0, outputs);
  if (node->kind() == prim::Loop) {
    return inputs == outputs + 2 && has_blocks(1, outputs + 1, outputs + 1);
  }
  if (!node->blocks().empty()) return false;
  if (is_one_of(node, {prim::ListUnpack, prim::TupleUnpack, prim::ConstantChunk}))
    return inputs == 1;
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (schema == nullptr || schema->is_varret()) return outputs == 1;
  return outputs == schema->returns().size();
}

format::Body format::unseal(const at::Tensor& program) {
  require(program.scalar_type() == at::kByte && program.layout() == at::kStrided,
          "a group's program is not made of bytes");
  const at::Tensor dense = program.cpu().contiguous();
  std::string_view bytes(static_cast<const char*>(dense.const_data_ptr()), dense.numel());
  require(bytes.starts_with(kMagic), "a group's program has the wrong header");
  bytes.remove_prefix(kMagic.size());
  const uint64_t version = take_number(bytes);
  TORCH_CHECK(version <= kVersion, "This model was saved by a newer Braid, in format ", version,
              "; this one reads formats up to ", kVersion, ". Upgrade torch-braid.");
  const uint64_t expected = take_number(bytes);
  require(version > 0 && checksum(bytes) == expected, "a group's program fails its checksum");
  return {std::string(bytes), version};
}

Decoded decode(const SavedForm& saved) {
  const format::Body body = format::unseal(saved.program);
  return Decoder(body, saved.weights).run();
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
