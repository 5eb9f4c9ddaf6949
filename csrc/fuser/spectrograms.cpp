#include "fuser/spectrograms.h"

#include <ATen/ATen.h>

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using at::Tensor;
using std::optional;
using torch::jit::Use;
using torch::jit::WithInsertPoint;

Tensor real_stft(const Tensor& x, int64_t length, optional<int64_t> hop, optional<int64_t> width,
                 const optional<Tensor>& window, bool is_normalized, optional<bool> is_one_sided) {
  return at::view_as_real(at::stft(x, length, hop, width, window, is_normalized, is_one_sided,
                                   /*return_complex=*/true));
}

Tensor real_istft(const Tensor& real, const Tensor& imaginary, int64_t length,
                  optional<int64_t> hop, optional<int64_t> width, const optional<Tensor>& window,
                  bool is_centered, bool is_normalized, optional<bool> is_one_sided,
                  optional<int64_t> samples) {
  return at::istft(at::complex(real, imaginary), length, hop, width, window, is_centered,
                   is_normalized, is_one_sided, samples);
}

bool is_given_as(const Node* node, const char* name, const IValue& value) {
  return node->hasNamedInput(name) && runtime::constant_of(node->namedInput(name)) == value;
}

bool only_rearranges(const Node* node) {
  const bool changes_dtype =
      node->kind() == aten::view && node->input(1)->type()->kind() != c10::TypeKind::ListType;
  return !changes_dtype && is_one_of(node, {aten::reshape, aten::view, aten::transpose,
                                            aten::permute, aten::slice, aten::select, aten::narrow,
                                            aten::squeeze, aten::unsqueeze, aten::flatten});
}

/// Whether a use of a complex tensor can be given its two parts instead.
bool takes_parts(const Use& use) {
  const Node* user = use.user;
  if (use.offset != 0 || runtime::has_outs(user)) return false;
  if (only_rearranges(user)) return std::ranges::all_of(user->output()->uses(), takes_parts);
  return is_one_of(user, {aten::abs, aten::angle, aten::size, aten::dim});
}

void give_parts(Node* user, Value* real, Value* imaginary) {
  if (is_one_of(user, {aten::size, aten::dim})) {
    user->replaceInput(0, real);
    return;
  }
  Graph& graph = *user->owningGraph();
  const WithInsertPoint before(user);
  if (only_rearranges(user)) {
    const auto rearranged = [&](Value* part) {
      Node* copy = graph.insertNode(graph.createClone(user, [](Value* input) { return input; }));
      copy->replaceInput(0, part);
      return copy->output()->setType(c10::TensorType::get());
    };
    real = rearranged(real);
    imaginary = rearranged(imaginary);
    while (user->output()->hasUses()) give_parts(user->output()->uses()[0].user, real, imaginary);
  } else {
    const Symbol kind = user->kind() == aten::abs ? aten::hypot : aten::atan2;
    user->output()->replaceAllUsesWith(
        graph.insert(kind, {imaginary, real}, {}, user->sourceRange()));
  }
  user->destroy();
}

Value* insert_like(Node* original, const char* kind, at::ArrayRef<Value*> inputs) {
  Graph& graph = *original->owningGraph();
  Node* node = graph.insertNode(graph.create(Symbol::fromQualString(kind), inputs));
  return node->setSourceRange(original->sourceRange())->output();
}

void rewrite_stft(Node* node) {
  const auto is_real_view = [](const Node* user) {
    return is_one_of(user, {aten::view_as_real, aten::real, aten::imag});
  };
  const bool is_complex = is_given_as(node, "return_complex", true);
  const bool is_plain =
      !node->hasNamedInput("center") &&
      (!node->hasNamedInput("align_to_window") || is_given_as(node, "align_to_window", {}));
  const bool ends_in_reals =
      is_complex ? std::ranges::all_of(
                       node->output()->uses(),
                       [&](const Use& use) { return is_real_view(use.user) || takes_parts(use); })
                 : is_given_as(node, "return_complex", false);
  if (!is_plain || !ends_in_reals) return;

  Graph& graph = *node->owningGraph();
  const WithInsertPoint before(node);
  Value* pairs = insert_like(node, "braid::stft", node->inputs().slice(0, 7));
  const auto part = [&](int64_t which) { return graph.insert(aten::select, {pairs, -1, which}); };
  while (is_complex && node->output()->hasUses()) {
    Node* user = node->output()->uses()[0].user;
    if (!is_real_view(user)) {
      give_parts(user, part(0), part(1));
      continue;
    }
    user->output()->replaceAllUsesWith(
        user->kind() == aten::view_as_real ? pairs : part(user->kind() == aten::imag));
    user->destroy();
  }
  node->output()->replaceAllUsesWith(pairs);
  node->destroy();
}

void rewrite_istft(Node* node) {
  Node* maker = node->input(0)->node();
  if (!is_one_of(maker, {aten::complex, aten::polar, aten::view_as_complex}) ||
      runtime::has_outs(maker) || node->input(0)->uses().size() != 1 ||
      !is_given_as(node, "return_complex", false))
    return;

  // A new complex tensor does not see later writes to its parts, so they are read in its place.
  Graph& graph = *node->owningGraph();
  std::vector<Value*> inputs;
  {
    const WithInsertPoint before(maker);
    if (maker->kind() == aten::view_as_complex) {
      Value* parts = graph.insert(aten::unbind, {maker->input(0), -1});
      inputs = graph.insertNode(graph.createListUnpack(parts, 2))->outputs().vec();
    } else if (maker->kind() == aten::complex) {
      for (Value* part : maker->inputs()) inputs.push_back(graph.insert(aten::clone, {part}));
    } else {
      for (const Symbol wave : {aten::cos, aten::sin})
        inputs.push_back(
            graph.insert(aten::mul, {maker->input(0), graph.insert(wave, {maker->input(1)})}));
    }
  }
  const WithInsertPoint before(node);
  inputs.insert(inputs.end(), node->inputs().begin() + 1, node->inputs().end() - 1);
  node->output()->replaceAllUsesWith(insert_like(node, "braid::istft", inputs));
  node->destroy();
  maker->destroy();
}

}  // namespace

void define_spectrogram_ops(torch::Library& library) {
  library.def(
      "stft(Tensor self, int n_fft, int? hop_length, int? win_length, Tensor? window, "
      "bool normalized, bool? onesided) -> Tensor",
      &real_stft);
  library.def(
      "istft(Tensor self, Tensor imaginary, int n_fft, int? hop_length, int? win_length, "
      "Tensor? window, bool center, bool normalized, bool? onesided, int? length) -> Tensor",
      &real_istft);
}

void make_spectrograms_real(Graph& graph) {
  std::vector<Node*> transforms;
  walk(graph.block(), [&](Node* node) {
    if (is_one_of(node, {aten::stft, aten::istft})) transforms.push_back(node);
  });
  for (Node* node : transforms)
    node->kind() == aten::stft ? rewrite_stft(node) : rewrite_istft(node);
}

}  // namespace braid::fuser
