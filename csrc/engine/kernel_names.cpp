#include "engine/kernel_names.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

namespace braid::engine {
namespace {

constexpr size_t kMostWords = 6;

bool is_attention(const schedule::Step& step) {
  const auto* pipeline = std::get_if<schedule::Pipeline>(&step.work);
  return pipeline != nullptr && pipeline->products.size() > 1;
}

/// The source ops' names, each once. A long list keeps its ends, which say most.
std::string name_of(const schedule::Step& step, const std::vector<std::string>& origin_names) {
  if (is_attention(step)) return "attention";
  std::vector<std::string_view> words;
  for (const int32_t origin : step.origins) {
    if (std::ranges::count(words, origin_names.at(origin)) == 0)
      words.push_back(origin_names[origin]);
  }
  if (words.size() > kMostWords) {
    words.erase(words.begin() + kMostWords / 2 + 1, words.end() - kMostWords / 2);
    words[kMostWords / 2] = "etc";
  }
  return words.empty() ? "copy" : fmt::format("{}", fmt::join(words, "_"));
}

/// For each step, the step whose kernel it is part of.
std::vector<size_t> find_masters(const schedule::Schedule& schedule) {
  const auto before = dependencies(schedule);
  std::vector<size_t> masters(schedule.steps.size(), schedule.steps.size());
  for (size_t step = masters.size(); step-- > 0;) {
    if (masters[step] == masters.size() || !schedule.steps[step].origins.empty())
      masters[step] = step;
    for (const int32_t earlier : before[step]) masters[earlier] = masters[step];
  }
  return masters;
}

}  // namespace

KernelList list_kernels(const schedule::Schedule& schedule,
                        const std::vector<std::string>& origin_names) {
  const std::vector<schedule::Step>& steps = schedule.steps;
  const std::vector<size_t> masters = find_masters(schedule);
  KernelList list;
  std::map<std::pair<ir::Origins, std::string>, size_t> numbers;
  std::vector<size_t> kernel_of(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (masters[i] != i) continue;
    const std::string name = name_of(steps[i], origin_names);
    const auto [entry, is_new] = numbers.try_emplace({steps[i].origins, name}, list.kernels.size());
    if (is_new) list.kernels.push_back({name, steps[i].origins, steps[i].launch});
    kernel_of[i] = entry->second;
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    list.by_launch.resize(steps[i].launch + 1);
    list.by_launch.back().push_back(kernel_of[masters[i]]);
  }
  for (std::vector<size_t>& kernels : list.by_launch) {
    std::ranges::sort(kernels);
    kernels.erase(std::unique(kernels.begin(), kernels.end()), kernels.end());
  }
  return list;
}

}  // namespace braid::engine
