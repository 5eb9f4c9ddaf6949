#include "runtime/gradients/backward.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/flat_hash_map.h>
#include <torch/csrc/autograd/functions/utils.h>

#include "runtime/gradients/request.h"
#include "runtime/launch_observer.h"
#include "support/counters.h"
#include "support/interrupt.h"

namespace braid::runtime {
namespace {

using torch::autograd::variable_list;

class FusedBackward final : public torch::autograd::Node {
 public:
  FusedBackward(std::shared_ptr<const ForwardCall> forward, const History::Node& ports,
                torch::autograd::edge_list sources)
      : Node(std::move(sources)), forward_(std::move(forward)), ports_(ports) {}

  std::string name() const override { return "BraidBackward"; }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    if (forward_ && ports_.reads_data) forward_ = nullptr;
  }

 private:
  variable_list apply(variable_list&& gradients) override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const ForwardCall> forward = forward_;
    lock.unlock();
    TORCH_CHECK(forward, torch::autograd::ERR_BACKWARD_TWICE);
    if (std::ranges::none_of(gradients, &at::Tensor::defined)) return variable_list(num_outputs());
    return forward->pull_back(ports_, *this, gradients);
  }

  std::shared_ptr<const ForwardCall> forward_;
  const History::Node& ports_;  ///< which the forward call keeps
};

int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

/// A plan depends on its inputs' strides, which `clone` keeps only if they leave no gaps.
at::Tensor copy_with_strides(const at::Tensor& tensor) {
  return tensor.as_strided({span_of(tensor)}, {1})
      .clone()
      .as_strided(tensor.sizes(), tensor.strides())
      .tensor_data();
}

/// Gives each tensor one replacement, however often it occurs, since a program may ask `a is b`.
torch::jit::Stack replace_each(std::span<const c10::IValue* const> values, const auto& replace) {
  ska::flat_hash_map<const c10::TensorImpl*, at::Tensor> replaced;
  size_t port = 0;
  torch::jit::Stack results;
  for (const c10::IValue* value : values) {
    results.push_back(with_tensors_replaced(*value, [&](const at::Tensor& tensor) {
      at::Tensor& replacement = replaced[tensor.unsafeGetTensorImpl()];
      replacement = replace(port++, tensor, replacement);
      return replacement;
    }));
  }
  return results;
}

/// Puts autocast as it was in the forward call, until the result is destroyed.
auto set_autocast(c10::ScalarType dtype) {
  using namespace at::autocast;
  auto restore = [was_on = is_autocast_enabled(at::kCPU), before = get_autocast_dtype(at::kCPU)] {
    set_autocast_enabled(at::kCPU, was_on);
    set_autocast_dtype(at::kCPU, before);
  };
  set_autocast_enabled(at::kCPU, dtype != c10::ScalarType::Undefined);
  if (dtype != c10::ScalarType::Undefined) set_autocast_dtype(at::kCPU, dtype);
  return c10::make_scope_exit(restore);
}

constexpr const char* kChanged =
    "one of the variables needed for gradient computation has been modified by an inplace "
    "operation: an input of a fused group, of shape ";

}  // namespace

Backward::Backward(const Subgraph& forward, const CompileOptions& options)
    : subgraph(backward_subgraph(forward)),
      options(options),
      plans(subgraph, options),
      replay(subgraph) {}

ForwardCall::ForwardCall(std::shared_ptr<Backward> backward, std::shared_ptr<const History> history,
                         const Signature& call)
    : backward_(std::move(backward)),
      history_(std::move(history)),
      autocast_dtype_(call.modes().autocast_dtype) {
  const at::NoGradGuard no_grad;
  roots_ = replace_each(call.roots(), [&](size_t port, const at::Tensor& tensor, at::Tensor kept) {
    if (history_->copies[port]) {
      kept = copy_with_strides(tensor);
    } else if (!kept.defined()) {
      kept = tensor.tensor_data();
    }
    inputs_.push_back({kept, tensor.requires_grad(), version_of(kept)});
    return kept;
  });
}

void ForwardCall::save(std::span<const c10::IValue> tensors) {
  for (const c10::IValue& tensor : tensors) saved_.emplace_back(tensor.toTensor(), false);
}

void ForwardCall::derive(size_t index, std::span<const c10::IValue> results,
                         std::span<const c10::IValue> sources) {
  torch::autograd::edge_list edges;
  for (const c10::IValue& source : sources)
    edges.push_back(torch::autograd::impl::gradient_edge(source.toTensor()));
  const auto node = c10::make_intrusive<FusedBackward>(shared_from_this(), history_->nodes[index],
                                                       std::move(edges));
  for (const c10::IValue& result : results) torch::autograd::set_history(result.toTensor(), node);
}

bool ForwardCall::Input::has_changed() const { return version_of(tensor) != version; }

/// Tensors and lists that one backward pass may write to and attach history to.
torch::jit::Stack ForwardCall::roots() const {
  const auto addresses = c10::fmap(roots_, [](const c10::IValue& root) { return &root; });
  return replace_each(addresses, [&](size_t port, const at::Tensor& tensor, at::Tensor own) {
    if (own.defined()) return own;
    own = history_->writes[port] ? copy_with_strides(tensor) : tensor.tensor_data();
    return inputs_[port].requires_grad ? own.set_requires_grad(true) : own;
  });
}

void ForwardCall::require_unchanged(const Signature& call, const Computation& work) const {
  size_t port = 0;
  for (size_t leaf = 0; port < inputs_.size(); ++leaf) {
    if (!call.leaves()[leaf]->isTensor()) continue;
    const Input& input = inputs_[port++];
    TORCH_CHECK(!input.has_changed() || !work.read_leaves.contains(leaf), kChanged,
                input.tensor.sizes());
  }
}

std::vector<at::Tensor> ForwardCall::pull_back(const History::Node& ports,
                                               const torch::autograd::Node& node,
                                               const std::vector<at::Tensor>& gradients) const {
  if (at::GradMode::is_enabled()) {
    fall_back("a backward pass with create_graph runs PyTorch's own ops");
  } else if (auto results = run_plan(ports, node, gradients)) {
    return *std::move(results);
  }
  for (const Input& input : inputs_)
    TORCH_CHECK(!input.has_changed(), kChanged, input.tensor.sizes());
  const Replay::Run run = [&] {
    const auto restore = set_autocast(autocast_dtype_);
    return backward_->replay.run_forward(roots());
  }();
  return Replay::pull_back(run, ports, node, gradients);
}

std::optional<std::vector<at::Tensor>> ForwardCall::run_plan(
    const History::Node& ports, const torch::autograd::Node& node,
    const std::vector<at::Tensor>& gradients) const {
  c10::List<int64_t> results;
  c10::List<at::Tensor> given;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    results.push_back(ports.results[i]);
    given.push_back(gradients[i].requires_grad() ? gradients[i].detach() : gradients[i]);
  }
  c10::List<bool> wanted;
  for (size_t i = 0; i < ports.sources.size(); ++i)
    wanted.push_back(node.task_should_compute_output(i));
  std::vector<int64_t> saved_names;
  for (const OpResult& name : history_->saved) std::ranges::copy(name, back_inserter(saved_names));
  const auto saved = c10::fmap(saved_, [](const auto& variable) { return variable.unpack(); });

  torch::jit::Stack stack = roots();
  torch::jit::push(stack, results, given, ports.sources, wanted, saved_names, saved);
  const at::AutoGradMode walks_as_forward(true);
  const auto restore = set_autocast(autocast_dtype_);
  CallState call;
  PlanCache::Match match;
  try {
    match = backward_->plans.plan_for(stack, call.signature);
  } catch (const Interrupted&) {
    return std::nullopt;
  }
  const auto& action = match.entry->plan.action;
  if (const auto* refusal = std::get_if<Refusal>(&action)) {
    fall_back(refusal->reason);
    return std::nullopt;
  }
  require_unchanged(call.signature, std::get<Computation>(action));

  std::optional<LaunchObserver> observer;
  if (at::hasCallbacks()) observer.emplace(backward_->subgraph, *match.bound, nullptr);
  count(Counter::GroupCalls);
  if (!match.bound->run(call, stack, stack.size(), observer ? &*observer : nullptr))
    return std::nullopt;
  return c10::fmap(stack,
                   [](const c10::IValue& x) { return x.isNone() ? at::Tensor() : x.toTensor(); });
}

void ForwardCall::fall_back(std::string_view reason) const {
  TORCH_CHECK(!backward_->options.strict, "Braid would fall back, and strict is set: ", reason);
  count(Counter::FallbackOps, backward_->subgraph.op_count);
}

}  // namespace braid::runtime
