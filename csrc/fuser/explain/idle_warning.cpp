#include "fuser/explain/idle_warning.h"

#include <fmt/format.h>

#include "fuser/explain/explain.h"
#include "fuser/group_node.h"

namespace braid::fuser {
namespace {

bool is_tensor_work(const Node* node) {
  const auto holds_tensor = [](const Value* value) { return holds_tensors(value->type()); };
  const bool is_op = !node->kind().is_prim() || node->kind() == prim::PythonOp;
  return is_op && !is_view(node) && std::ranges::any_of(node->outputs(), holds_tensor);
}

void warn_if_none_has_groups(const std::vector<Graph*>& graphs, const Settings& settings) {
  if (!settings.warns_if_idle || (settings.only && settings.only->empty())) return;
  if (std::ranges::any_of(graphs, [](Graph* graph) { return has_groups(*graph); })) return;
  for (Graph* graph : graphs) {
    if (const std::string reason = why_no_kernel(*graph, settings); !reason.empty())
      return warn_of_no_kernel("graph", reason);
  }
}

}  // namespace

std::string why_no_kernel(Graph& fused, const Settings& settings) {
  for (const Node* group : groups_in(fused)) {
    if (std::string reason = group_of(group)->runner().first_refusal(); !reason.empty())
      return reason;
  }
  const Explanation explanation = explain(fused, settings, {});
  for (const Explanation::Unfused& entry : explanation.unfused) {
    if (!is_tensor_work(entry.node)) continue;
    const std::string kind = entry.node->kind().toQualString();
    return fmt::format("{}{}{}", entry.reason.starts_with(kind) ? "" : kind + ": ", entry.reason,
                       entry.source.empty() ? "" : " (" + entry.source + ")");
  }
  return "";
}

// The line of C++ that warns would tell the user nothing, so the package stands in for it.
void warn_of_no_kernel(std::string_view subject, std::string_view reason) {
  c10::warn(
      {c10::Warning::UserWarning(),
       {"", "torch_braid", 0},
       fmt::format("Braid runs no kernel, and leaves this {} to PyTorch: {}", subject, reason),
       /*verbatim=*/true});
}

void warn_if_nothing_fused(Graph& fused, const Settings& settings) {
  warn_if_none_has_groups({&fused}, settings);
}

void warn_if_nothing_fused(const torch::jit::Module& fused, const Settings& settings) {
  const auto graph_of = [](const torch::jit::Method& method) { return method.graph().get(); };
  warn_if_none_has_groups(c10::fmap(fused.get_methods(), graph_of), settings);
}

}  // namespace braid::fuser
