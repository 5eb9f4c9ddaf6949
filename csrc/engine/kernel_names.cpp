#include "engine/kernel_names.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace braid::engine {
namespace {

using schedule::Expr;
using schedule::Nest;
using schedule::ProductPlan;
using schedule::Step;

constexpr size_t kMostWords = 6;
// A loop that was unrolled runs one kernel many times. So many of them are listed apart.
constexpr size_t kMostRepeats = 8;

/// Two sums and a root: what a norm looks like when it is only a part of its source op.
bool is_layer_norm(const Nest& nest) {
  const auto count = [&](Expr::Kind kind, ir::Op op) {
    return std::ranges::count_if(nest.exprs,
                                 [&](const Expr& e) { return e.kind == kind && e.op == op; });
  };
  return count(Expr::Kind::Reduce, ir::Op::Add) == 2 && count(Expr::Kind::Apply, ir::Op::Sqrt) == 1;
}

/// The source ops' names, each once. A long list keeps its ends, which say most.
std::string join_names(const ir::Origins& origins, const std::vector<std::string>& origin_names) {
  std::vector<std::string_view> words;
  for (const int32_t origin : origins) {
    if (std::ranges::count(words, origin_names.at(origin)) == 0)
      words.push_back(origin_names[origin]);
  }
  if (words.size() > kMostWords) {
    words.erase(words.begin() + kMostWords / 2 + 1, words.end() - kMostWords / 2);
    words[kMostWords / 2] = "etc";
  }
  return words.empty() ? "copy" : fmt::format("{}", fmt::join(words, "_"));
}

class Namer {
 public:
  Namer(const schedule::Schedule& schedule, const std::vector<std::string>& origin_names)
      : origin_names_(origin_names) {
    for (const Step& step : schedule.steps) {
      if (std::holds_alternative<ProductPlan>(step.work))
        ir::merge_origins(of_products_, step.origins);
    }
  }

  /// Pointwise work for a product, such as a cast or a mask, does not stand for it.
  ir::Origins own_origins(const Step& step) const {
    const auto* nest = std::get_if<Nest>(&step.work);
    return nest == nullptr || nest->reduces() ? step.origins : apart_from_products(step.origins);
  }

  KernelInfo describe(const Step& step) const {
    ir::Origins origins = own_origins(step);
    if (origins.empty()) origins = step.origins;
    std::string name = join_names(origins, origin_names_);
    const auto* plan = std::get_if<ProductPlan>(&step.work);
    const auto* nest = std::get_if<Nest>(&step.work);
    if (plan != nullptr && std::holds_alternative<schedule::ProductChain>(*plan))
      name = "attention";
    if (nest != nullptr && is_layer_norm(*nest) && apart_from_products(origins).empty())
      name = "layer_norm";
    return {name, origins, step.launch};
  }

 private:
  ir::Origins apart_from_products(ir::Origins origins) const {
    std::erase_if(origins,
                  [&](int32_t origin) { return std::ranges::binary_search(of_products_, origin); });
    return origins;
  }

  const std::vector<std::string>& origin_names_;
  ir::Origins of_products_;
};

/// For each step, the step whose kernel it is part of.
std::vector<size_t> find_masters(const schedule::Schedule& schedule, const Namer& namer) {
  const auto before = dependencies(schedule);
  std::vector<size_t> masters(schedule.steps.size(), schedule.steps.size());
  for (size_t step = masters.size(); step-- > 0;) {
    if (masters[step] == masters.size() || !namer.own_origins(schedule.steps[step]).empty())
      masters[step] = step;
    for (const int32_t earlier : before[step]) masters[earlier] = masters[step];
  }
  return masters;
}

}  // namespace

KernelList list_kernels(const schedule::Schedule& schedule,
                        const std::vector<std::string>& origin_names) {
  const std::vector<Step>& steps = schedule.steps;
  const Namer namer(schedule, origin_names);
  const std::vector<size_t> masters = find_masters(schedule, namer);

  KernelList list;
  std::map<std::pair<ir::Origins, std::string>, std::vector<size_t>> alike;
  std::vector<size_t> kernel_of(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (masters[i] != i) continue;
    KernelInfo kernel = namer.describe(steps[i]);
    std::vector<size_t>& earlier = alike[{kernel.origins, kernel.name}];
    if (earlier.empty() ||
        (list.kernels[earlier.back()].launch != kernel.launch && earlier.size() < kMostRepeats)) {
      earlier.push_back(list.kernels.size());
      list.kernels.push_back(std::move(kernel));
    }
    kernel_of[i] = earlier.back();
  }

  for (size_t i = 0; i < steps.size(); ++i) {
    list.by_launch.resize(steps[i].launch + 1);
    list.by_step.push_back(kernel_of[masters[i]]);
    list.by_launch.back().push_back(list.by_step.back());
  }
  for (std::vector<size_t>& kernels : list.by_launch) {
    std::ranges::sort(kernels);
    kernels.erase(std::unique(kernels.begin(), kernels.end()), kernels.end());
  }
  return list;
}

}  // namespace braid::engine
