#include "fuser/modules/panels.h"

#include <ATen/ATen.h>
#include <c10/util/strides.h>

#include "codegen/host.h"
#include "engine/memory.h"
#include "fuser/group_node.h"
#include "fuser/modules/convolutions.h"
#include "schedule/products/product_builder.h"

namespace braid::fuser {
namespace {

// Smaller matrices gain more from being merged with their siblings than their copies cost.
constexpr int64_t kLeastMatrixBytes = 1 << 20;
constexpr int64_t kLeastFilterBytes = 1 << 18;

Symbol unpack_kind() {
  static const Symbol kind = Symbol::fromQualString("braid::unpack_panels");
  return kind;
}

at::Tensor unpack_panels(const at::Tensor& panels) {
  TORCH_CHECK(panels.dim() >= 3, "panels of shape ", panels.sizes(), " are not a weight's");
  return panels.movedim({-1, -2}, {1, 2}).clone(at::MemoryFormat::Contiguous).flatten(0, 1);
}

/// What a weight is to the node that uses it.
enum class Role : uint8_t {
  None,
  OutputsFirst,  ///< [outputs, inputs, taps...]
  InputsFirst,   ///< [inputs, outputs]
};

Role role_in(const torch::jit::Use& use) {
  const Node* user = use.user;
  if (use.offset == 1 && (user->kind() == aten::linear || is_plain_convolution(user)))
    return Role::OutputsFirst;
  const bool is_right = user->kind() == aten::addmm
                            ? use.offset == 2
                            : is_one_of(user, {aten::mm, aten::matmul}) && use.offset == 1;
  return is_right && use.user->input(use.offset)->node()->t(attr::value).dim() == 2
             ? Role::InputsFirst
             : Role::None;
}

/// The constants of a graph that hold one storage.
struct Holders {
  at::Tensor weight;
  std::vector<Node*> constants;
  std::optional<Role> role;  ///< None unless all uses agree

  void add(Node* constant) {
    if (constants.empty()) weight = constant->t(attr::value);
    constants.push_back(constant);
    for (const torch::jit::Use& use : constant->output()->uses()) {
      const Role here = constant->t(attr::value).is_same(weight) ? role_in(use) : Role::None;
      role = role.value_or(here) == here ? here : Role::None;
    }
  }

  at::Tensor outputs_first() const { return role == Role::InputsFirst ? weight.t() : weight; }

  bool can_be_packed(int64_t width) const {
    // The layout of a filter decides that of the convolution's result.
    const bool has_plain_layout =
        weight.dim() == 2 ||
        (weight.dim() > 2 && weight.strides() == c10::contiguous_strides(weight.sizes()));
    return role.value_or(Role::None) != Role::None && has_plain_layout &&
           weight.dtype() == at::kFloat && weight.is_cpu() &&
           outputs_first().size(0) % width == 0 &&
           std::cmp_greater_equal(weight.nbytes(),
                                  weight.dim() == 2 ? kLeastMatrixBytes : kLeastFilterBytes);
  }
};

std::vector<Holders> holders_in(Graph& graph) {
  std::vector<Holders> all;
  std::unordered_map<const void*, size_t> places;
  walk(graph.block(), [&](Node* node) {
    if (node->kind() != prim::Constant || !is_tensor(node->output()) ||
        !node->hasAttribute(attr::value) || !node->t(attr::value).has_storage())
      return;
    const auto [place, is_new] =
        places.try_emplace(node->t(attr::value).storage().unsafeGetStorageImpl(), all.size());
    if (is_new) all.emplace_back();
    all[place->second].add(node);
  });
  return all;
}

void replace(Node* constant, const at::Tensor& panels, bool is_transposed) {
  Graph& graph = *constant->owningGraph();
  const torch::jit::WithInsertPoint before(constant);
  Value* matrix = graph.insert(unpack_kind(), {graph.insertConstant(panels)});
  constant->output()->replaceAllUsesWith(is_transposed ? graph.insert(aten::t, {matrix}) : matrix);
  constant->destroy();
}

}  // namespace

void define_panel_ops(torch::Library& library) {
  library.def(
      torch::schema("unpack_panels(Tensor panels) -> Tensor", c10::AliasAnalysisKind::FROM_SCHEMA));
  library.impl("unpack_panels", c10::DispatchKey::CompositeExplicitAutograd, &unpack_panels);
}

bool unpacks_panels(const Node* node) { return node->kind() == unpack_kind(); }

bool holds_panels(const Module& module) {
  bool found = false;
  for (const Module& part : module.modules()) {
    for (const torch::jit::Method& method : part.get_methods()) {
      if (!method.function().isGraphFunction()) continue;
      for (const Node* group : groups_in(*method.graph()))
        walk(group_of(group)->subgraph()->block(),
             [&](Node* node) { found |= unpacks_panels(node); });
    }
  }
  return found;
}

void unpack_all_panels(Graph& graph) {
  std::vector<Node*> nodes;
  walk(graph.block(), [&](Node* node) {
    if (unpacks_panels(node) && node->input()->node()->kind() == prim::Constant)
      nodes.push_back(node);
  });
  for (Node* node : nodes) {
    Node* panels = node->input()->node();
    const torch::jit::WithInsertPoint before(node);
    node->output()->replaceAllUsesWith(graph.insertConstant(unpack_panels(panels->t(attr::value))));
    node->destroy();
    if (!panels->hasUses()) panels->destroy();
  }
}

PanelPacker::PanelPacker(const Module& module) {
  for (const IValue& attribute : module.attributes())
    if (attribute.isTensor()) own_.try_emplace(attribute.unsafeToTensorImpl());
}

void PanelPacker::pack(Graph& graph) {
  const int64_t width = schedule::fastest_width(codegen::host_target(), ir::DType::Float32);
  std::vector<Holders> layers = holders_in(graph);
  std::erase_if(layers, [&](const Holders& x) {
    return !own_.contains(x.weight.unsafeGetTensorImpl()) || !x.can_be_packed(width);
  });

  if (layers.empty()) return;

  // One allocation lets them all lie in huge pages, with none half empty.
  int64_t bytes = 0;
  for (const Holders& layer : layers) bytes += static_cast<int64_t>(layer.weight.nbytes());
  const std::shared_ptr<std::byte> memory = engine::allocate(bytes);
  std::byte* next = memory.get();
  const c10::InferenceMode as_other_weights(false);
  const at::NoGradGuard no_gradients;
  for (const Holders& layer : layers) {
    const at::Tensor weight = layer.constants.size() == 1 && layer.weight.dim() > 2
                                  ? absorb_batch_norm(layer.constants[0])
                                  : layer.outputs_first();
    const at::Tensor cut = weight.unflatten(0, {-1, width}).movedim({1, 2}, {-1, -2});
    // Another method may have packed the same weight.
    at::Tensor& panels = own_.at(layer.weight.unsafeGetTensorImpl());
    if (!panels.defined() || !panels.equal(cut)) {
      panels = at::from_blob(next, cut.sizes(), [memory](void*) {}, at::kFloat).copy_(cut);
      next += panels.nbytes();
    }
    for (Node* constant : layer.constants)
      replace(constant, panels, layer.role == Role::InputsFirst);
  }
}

}  // namespace braid::fuser
