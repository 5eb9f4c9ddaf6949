#include "fuser/precision/quantizer.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include "fuser/suggestion.h"
#include "runtime/tensors.h"

namespace braid::fuser {
namespace {

const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.storage().unsafeGetStorageImpl();
}

bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

/// A record is written under any mode, so it must not be an inference tensor.
at::Tensor new_record(at::IntArrayRef sizes, at::ScalarType type) {
  const c10::InferenceMode ordinary(false);
  return at::zeros(sizes, type);
}

}  // namespace

void Quantizer::add_name(const at::Tensor& weight, const std::string& name) {
  if (!weight.defined() || !weight.has_storage() || weight.layout() != at::kStrided) return;
  const int64_t first = weight.storage_offset();
  const Name entry{name, first, first + runtime::span_of(weight)};
  std::erase_if(names_, [&](const auto& known) { return known.second.text == name; });
  names_.emplace(storage_of(weight), entry);
}

void Quantizer::add_names(const torch::jit::Module& module) {
  for (const auto& [name, value] : module.named_attributes())
    if (value.isTensor()) add_name(value.toTensor(), name);
}

std::vector<const Quantizer::Name*> Quantizer::names_of(const at::Tensor& weight) const {
  std::vector<const Name*> found;
  for (auto [it, end] = names_.equal_range(storage_of(weight)); it != end; ++it) {
    const Name& name = it->second;
    if (weight.storage_offset() >= name.first && weight.storage_offset() < name.end)
      found.push_back(&name);
  }
  return found;
}

const std::string& Quantizer::name_of(const at::Tensor& weight) {
  if (names_of(weight).empty()) add_name(weight, fmt::format("weight_{}", names_.size()));
  return names_of(weight).front()->text;
}

bool Quantizer::is_named_by(const at::Tensor& weight,
                            const std::vector<std::string>& patterns) const {
  return std::ranges::any_of(names_of(weight), [&](const Name* name) {
    return std::ranges::any_of(patterns, [&](const auto& p) { return matches(p, name->text); });
  });
}

void Quantizer::check_patterns(const std::vector<std::string>& patterns) const {
  std::vector<std::string> layers;
  for (const auto& [storage, name] : names_)
    layers.push_back(name.text.substr(0, name.text.rfind('.')));
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(names_,
                             [&](auto& name) { return matches(pattern, name.second.text); })) {
      throw std::invalid_argument(fmt::format("keep_float32: the model has no layer '{}'{}",
                                              pattern, suggestion(pattern, layers)));
    }
  }
}

Quantizer::Key Quantizer::key_of(const at::Tensor& weight) {
  return {name_of(weight),
          fmt::format("{} {} {}", weight.storage_offset(), weight.sizes(), weight.strides())};
}

at::Tensor Quantizer::range_record(const at::Tensor& weight, int64_t channels) {
  at::Tensor& record = ranges_[key_of(weight)];
  if (!record.defined()) record = new_record({4, channels}, at::kFloat);
  return record;
}

at::Tensor Quantizer::observed_range(const at::Tensor& weight) {
  const auto found = ranges_.find(key_of(weight));
  return found != ranges_.end() && found->second.any().item<bool>() ? found->second : at::Tensor();
}

void Quantizer::finish_calibration() {
  task = Task::Lower;
  for (const auto& [key, record] : ranges_) {
    if (record.narrow(0, 0, 2).isfinite().all().item<bool>()) continue;
    throw std::invalid_argument(
        fmt::format("calibration: a NaN or an infinity reaches the layer of {}", key.first));
  }
}

at::Tensor Quantizer::error_record(const at::Tensor& weight) {
  at::Tensor& record = errors_[name_of(weight)];
  if (!record.defined()) record = new_record({2}, at::kDouble);
  return record;
}

std::map<std::string, double> Quantizer::take_errors() {
  std::map<std::string, double> relative;
  for (const auto& [name, record] : std::exchange(errors_, {}))
    if (record[1].item<double>() != 0)
      relative[name] = (record[0] / record[1]).sqrt().item<double>();
  return relative;
}

StoredWeight Quantizer::stored(const at::Tensor& weight, const std::string& variant,
                               const std::function<StoredWeight()>& round) {
  const std::pair key(key_of(weight), variant);
  const auto known = rounded_.find(key);
  if (known != rounded_.end() && known->second.source.is_current() &&
      known->second.source.storage() == storage_of(weight)) {
    return known->second.stored;
  }
  return rounded_.insert_or_assign(key, Rounded{runtime::TensorState(weight), round()})
      .first->second.stored;
}

}  // namespace braid::fuser
