#include "fuser/modules/freeze.h"

#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>
#include <torch/csrc/jit/ir/constants.h>

#include "fuser/fuse.h"
#include "fuser/modules/private_copy.h"
#include "fuser/partition/aliases.h"
#include "fuser/partition/normalize.h"
#include "fuser/precision/translate_quantized.h"

namespace braid::fuser {
namespace {

using c10::ivalue::Object;

bool is_module(const Value* value) { return value->type()->is_module(); }

/// Visits the address of each storage and container that is part of a value.
void walk_memory(const IValue& value, const std::function<void(const void*)>& visit) {
  walk_parts(value, [&](const IValue& part) {
    if (part.isList()) visit(part.internalToPointer());
    if (part.isTensor() && part.toTensor().defined() && part.toTensor().has_storage()) {
      visit(part.toTensor().storage().unsafeGetStorageImpl());
    }
  });
}

class Freezer {
 public:
  explicit Freezer(const Module& module) : source_(module), methods_(methods_of(module)) {
    do {
      for (Method& method : methods_) {
        method.graph =
            normalize(*method.graph, {.dissolve_groups = true, .open_deferred_calls = true});
      }
    } while (resolve_interfaces());
  }

  Module run(const Settings& settings) {
    // These would rebuild attributes that are about to go.
    std::erase_if(methods_, [](const Method& method) {
      return method.schema.name() == "__getstate__" || method.schema.name() == "__setstate__";
    });
    if (a_module_escapes()) return fused_module(source_, settings);

    for_each_node([&](Node* node) {
      if (node->kind() == prim::SetAttr) assigned_.insert(node->s(attr::name));
    });
    // Flags go first: what a model writes only in training is then seen never to be written.
    fold_attributes([](const IValue& value) {
      return !holds_tensors(value.type()) && !holds_containers(value.type());
    });
    find_changing_memory();
    fold_attributes([&](const IValue& value) { return !changes(value); });
    if (settings.translates_quantized_ops()) unpack_quantized_weights();

    for_each_node([&](Node* node) {
      if (!is_one_of(node, {prim::GetAttr, prim::SetAttr})) return;
      if (const Object* owner = module_at(node->input(0))) kept_[owner].insert(node->s(attr::name));
    });
    Module frozen = pruned(source_);
    for (Method& method : methods_) {
      adopt(*method.graph, frozen);
      method.graph = saveable_fused_copy(*method.graph, settings);
      add_method(frozen, method);
    }
    return frozen;
  }

 private:
  template <typename Visit>
  void for_each_node(const Visit& visit) const {
    for (const Method& method : methods_) walk(method.graph->block(), visit);
  }

  /// Gives each submodule that is declared as an interface its own class, so that calls of it can
  /// be inlined. Says whether there was one. A module that is assigned escapes, so none will
  /// change.
  bool resolve_interfaces() const {
    bool found = false;
    for_each_node([&](Node* node) {
      if (node->kind() != prim::GetAttr || !node->output()->type()->cast<c10::InterfaceType>()) {
        return;
      }
      if (const Object* module = module_at(node->output())) {
        node->output()->setType(module->type());
        found = true;
      }
    });
    return found;
  }

  /// Whether a module is used as a value, by code that may then touch any of its attributes.
  bool a_module_escapes() const {
    bool escapes = false;
    const auto check = [&](const Value* value) {
      escapes |= is_module(value) && std::ranges::any_of(value->uses(), [](const auto& use) {
                   return use.offset != 0 || !is_one_of(use.user, {prim::GetAttr, prim::SetAttr});
                 });
    };
    for (const Method& method : methods_) std::ranges::for_each(method.graph->inputs(), check);
    for_each_node([&](Node* node) { std::ranges::for_each(node->outputs(), check); });
    return escapes;
  }

  const Object* module_at(const Value* value) const {
    if (value == value->owningGraph()->inputs()[0]) return source_._ivalue().get();
    if (!is_module(value)) return nullptr;
    const std::optional<IValue> module = value_read_by(value->node());
    return module ? &module->toObjectRef() : nullptr;
  }

  std::optional<IValue> value_read_by(const Node* node) const {
    const Object* owner = node->kind() == prim::GetAttr ? module_at(node->input()) : nullptr;
    return owner != nullptr ? std::optional(owner->getAttr(node->s(attr::name))) : std::nullopt;
  }

  void fold_attributes(const std::function<bool(const IValue&)>& accept) {
    const auto constant_for = [&](Node* read) -> std::optional<IValue> {
      const std::optional<IValue> value = value_read_by(read);
      if (!value || assigned_.contains(read->s(attr::name)) || !is_plain(value->type()) ||
          !accept(*value)) {
        return std::nullopt;
      }
      stop_gradients(*value);
      return value;
    };
    for (Method& method : methods_) {
      method.graph = normalize(*method.graph, {.attribute = constant_for});
    }
  }

  /// They lie in objects, which no group can hold as constants.
  void unpack_quantized_weights() {
    const auto packed_weights = [&](const Node* read) -> std::optional<IValue> {
      const std::optional<IValue> value = value_read_by(read);
      return value && value->isCustomClass() && !assigned_.contains(read->s(attr::name))
                 ? value
                 : std::nullopt;
    };
    for (Method& method : methods_)
      method.graph = translate_quantized_ops(method.graph, packed_weights);
  }

  static void stop_gradients(const IValue& value) {
    value.visit([](const IValue& part) {
      if (part.isTensor() && part.toTensor().requires_grad()) part.toTensor().detach_();
      return false;
    });
  }

  // What is handed out counts too: the caller may write to it, which a packed copy would miss.
  void find_changing_memory() {
    for (const Method& method : methods_) {
      const Aliases aliases(*method.graph);
      walk(method.graph->block(), [&](Node* node) {
        if (!is_one_of(node, {prim::GetAttr, prim::Constant}) || is_module(node->output())) return;
        const bool read = node->kind() == prim::GetAttr;
        const auto value = read ? value_read_by(node) : torch::jit::toIValue(node->output());
        if (!value) return;
        const bool loose = read && (aliases.escapes(node->output()) || !is_plain(value->type()) ||
                                    assigned_.contains(node->s(attr::name)));
        if (loose || aliases.is_written(node->output())) {
          walk_memory(*value, [&](const void* address) { changing_.insert(address); });
        }
      });
    }
  }

  bool changes(const IValue& value) const {
    bool found = false;
    walk_memory(value, [&](const void* address) { found |= changing_.contains(address); });
    return found;
  }

  Module pruned(const Module& module) {
    const Object* object = module._ivalue().get();
    if (const auto found = pruned_.find(object); found != pruned_.end()) return found->second;
    const auto value_for = [&](const std::string& name) -> std::optional<IValue> {
      if (name != "training" && !kept_[object].contains(name)) return std::nullopt;
      const IValue value = module.attr(name);
      if (value.isTensor()) stop_gradients(value);
      return value.isModule() ? pruned(value.toModule())._ivalue() : value;
    };
    return pruned_[object] = copy_attributes(module, unit_, value_for);
  }

  /// Makes a graph refer to the pruned modules. A tensor constant that it writes to (a trace's
  /// captured state) becomes a buffer, so that copies and saved files each have their own.
  void adopt(Graph& graph, Module& frozen) {
    std::vector<Node*> states;
    walk(graph.block(), [&](Node* node) {
      if (node->kind() == prim::Constant && is_tensor(node->output()) &&
          changes(*torch::jit::toIValue(node->output()))) {
        states.push_back(node);
      }
      if (node->kind() != prim::GetAttr) return;
      if (const Object* module = module_at(node->output())) {
        node->output()->setType(pruned_.at(module).type());
      }
    });
    for (Node* state : states) {
      const std::string name = fmt::format("_state_{}", frozen.type()->numAttributes());
      frozen.register_buffer(name, copy_of_(state->t(attr::value)));
      Node* read = graph.create(prim::GetAttr, {graph.inputs()[0]})->s_(attr::name, name);
      state->output()->replaceAllUsesWith(read->insertBefore(state)->output());
      state->destroy();
    }
  }

  const Module& source_;
  std::vector<Method> methods_;
  UnitPtr unit_ = make_keeper<CompilationUnit>();
  std::unordered_set<std::string> assigned_;
  std::unordered_set<const void*> changing_;
  std::unordered_map<const Object*, std::unordered_set<std::string>> kept_;
  std::unordered_map<const Object*, Module> pruned_;
  TensorCopier copy_of_;
};

}  // namespace

Module freeze_and_fuse(const Module& module, const Settings& settings) {
  return Freezer(module).run(settings);
}

}  // namespace braid::fuser
