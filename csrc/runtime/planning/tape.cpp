#include "runtime/planning/tape.h"

#include <ranges>

#include "ir/gradients/differentiate.h"
#include "ops/gradients.h"
#include "runtime/gradients/request.h"
#include "runtime/nodes.h"
#include "runtime/planning/sequences.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using ops::require;

bool is_costly(const ir::Node& node) {
  return !node.is_constant && node.is<ir::MatMul, ir::Convolution, ir::Gather, ir::Scatter,
                                      ir::ArgSort, ir::BagSum, ir::Loop>();
}

int64_t integer_in(const IValue& number) { return pinned(number).toInt(); }

}  // namespace

void Tape::begin(std::span<const IValue> roots) {
  roots_ = roots.first(roots.size() - (subgraph_.is_backward ? Request::kParts : 0));
  request_ = roots.subspan(roots_.size());
  add_to_boundary(roots_);
  input_count_ = boundary_.size();
  is_running_ = std::ranges::any_of(boundary_, &ops::Tensor::needs_gradient);
  if (request_.empty()) return;

  const std::vector<int64_t> numbers =
      c10::fmap(elements_of(request_[Request::kSavedNames]), integer_in);
  auto next = numbers.begin();
  for (const IValue& tensor : elements_of(request_[Request::kSaved]))
    saved_.emplace(OpResult{*next++, *next++, *next++}, stand_ins_.tensor_behind(tensor));
}

ops::Argument Tape::lower(const torch::jit::Node* node, ops::Call& call) {
  const int64_t origin = subgraph_.origin_of.at(node);
  const int64_t visit = visits_[origin]++;
  const size_t first_node = call.graph.nodes().size();
  const bool may_save = is_running_ && expects_backward();
  if (may_save) {
    call.keep = [=, this, place = int64_t{0}](ir::Value value) mutable {
      return keep({origin, visit, --place}, value, ir::contiguous_strides(value->shape));
    };
  }
  ops::Argument result = overload_of(node)->lower(call);
  const std::vector<ops::Tensor> results = ops::tensors_in({&result, 1});
  is_running_ = is_running_ || std::ranges::any_of(results, &ops::Tensor::needs_gradient);
  if (node->kind() == c10::aten::grad) require_whole_path(call);

  if (!may_save ||
      std::ranges::none_of(call.graph.nodes() | std::views::drop(first_node), is_costly))
    return result;
  for (int64_t place = 0; place < std::ssize(results); ++place) {
    const ops::Tensor& x = results[place];
    if (x.source() < 0 && !x.is_empty() && !x.is_detached() &&
        ops::has_distinct_elements(x.geometry()))
      x.write(keep({origin, visit, place}, x.read(), strides_like(x)));
  }
  return result;
}

ir::Value Tape::keep(const OpResult& name, ir::Value value, ir::Strides strides) {
  if (!subgraph_.is_backward) {
    costly_.push_back({name, value->graph->track(value, {.inputs = {value}}), std::move(strides)});
    return costly_.back().value;
  }
  const auto saved = saved_.find(name);
  return saved == saved_.end()
             ? value
             : ir::with_gradient_of(ir::expand(saved->second.read(), value->shape), value);
}

/// A gradient with respect to a tensor from outside may also flow through the history of another.
void Tape::require_whole_path(const ops::Call& grad) {
  std::vector<ops::Tensor> targets = grad["inputs"].tensors();
  std::erase_if(targets, [&](const ops::Tensor& x) { return !stand_ins_.original_of(x); });
  const std::vector<ir::Value> upstream =
      ir::upstream_of(ops::memories_of(grad["outputs"].tensors()));
  for (const ops::Tensor& target : targets) {
    const at::Tensor& real = stand_ins_.original_of(target)->value.toTensor();
    require(!real.requires_grad() || !has_gradient_hooks(real), "an input has a hook");
    for (const ops::Tensor& other : std::span(boundary_).first(input_count_)) {
      if (other.is_same(target)) continue;
      const bool is_target =
          stand_ins_.are_same(stand_ins_.stand_in_for(other), stand_ins_.stand_in_for(target));
      const bool has_history = !stand_ins_.original_of(other)->value.toTensor().is_leaf() &&
                               std::ranges::count(upstream, other.memory()) > 0;
      require(!is_target && !has_history, "the gradient flows through ops outside the group");
    }
  }
}

void Tape::end(std::span<const IValue> outputs) {
  if (!is_running_) return;
  add_to_boundary(outputs);
  add_to_boundary(roots_);
}

void Tape::add_to_boundary(std::span<const IValue> values) {
  for (const IValue& value : values) {
    if (value.isTensor()) boundary_.push_back(stand_ins_.tensor_behind(value));
    if (value.isList()) spell_out(value, stand_ins_);
    if (is_container(value)) add_to_boundary(elements_of(value));
  }
}

std::vector<ops::Tensor> Tape::at_ports(const IValue& ports) const {
  return c10::fmap(elements_of(ports),
                   [&](const IValue& port) { return boundary_.at(integer_in(port)); });
}

std::vector<IValue> Tape::answer_request() {
  const std::vector<ir::Value> given =
      c10::fmap(elements_of(request_[Request::kGradients]),
                [&](const IValue& x) { return stand_ins_.tensor_behind(x).read(); });
  const std::vector<ops::Tensor> sources = at_ports(request_[Request::kSources]);
  const c10::ArrayRef<IValue> is_wanted = elements_of(request_[Request::kWanted]);
  std::vector<ops::Tensor> wanted;
  for (size_t i = 0; i < sources.size(); ++i)
    if (is_wanted[i].toBool()) wanted.push_back(sources[i]);

  const std::vector<ops::Tensor> found =
      ops::gradients(at_ports(request_[Request::kResults]), given, wanted, sources);
  std::vector<IValue> answers(sources.size());
  for (size_t i = 0, next = 0; i < sources.size(); ++i) {
    if (!is_wanted[i].toBool()) continue;
    if (const ops::Tensor& gradient = found[next++]) answers[i] = stand_ins_.stand_in_for(gradient);
  }
  return answers;
}

}  // namespace braid::runtime
