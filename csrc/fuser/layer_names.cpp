#include "fuser/layer_names.h"

namespace braid::fuser {
namespace {

constexpr std::string_view kPrefix = "__module.";

std::string path_to(const Value* module) {
  const Node* read = module->node();
  if (read->kind() != prim::GetAttr) return "";
  const std::string owner = path_to(read->input());
  return owner + (owner.empty() ? "" : ".") + read->s(attr::name);
}

}  // namespace

torch::jit::ScopePtr scope_for(const std::string& layer) {
  const auto root = c10::make_intrusive<torch::jit::Scope>();
  return layer.empty() ? root : root->push(Symbol::scope(std::string(kPrefix) + layer));
}

torch::jit::ScopePtr scope_for_call(Graph& graph, at::ArrayRef<Value*> arguments) {
  const bool calls_module = !arguments.empty() && arguments[0]->type()->is_module();
  return calls_module ? scope_for(path_to(arguments[0])) : graph.current_scope();
}

std::string layer_of(const torch::jit::ScopePtr& scope) {
  if (!scope || scope->isBlank()) return "";
  const std::string name = scope->name().toUnqualString();
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : "";
}

}  // namespace braid::fuser
