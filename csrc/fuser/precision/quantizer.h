#pragma once

#include <map>

#include <braid/options.h>
#include <torch/csrc/jit/api/module.h>

#include "fuser/precision/weight_formats.h"
#include "runtime/tensor_state.h"

namespace braid::fuser {

/// What all the graphs of one model share while their precision is lowered: the weights' names,
/// what calibration saw, and the one rounded copy of each weight.
class BRAID_API Quantizer {
 public:
  /// What the graphs that are fused from now on do.
  enum class Task : uint8_t {
    Lower,
    ObserveRanges,  ///< they keep their floats, and note the range of each layer's input
    ObserveErrors,  ///< they are lowered, and compare each layer with its original
  };
  Task task = Task::Lower;

  /// A weight may have several names. It is known by the first.
  void add_name(const at::Tensor& weight, const std::string& name);
  void add_names(const torch::jit::Module& module);
  /// One that has none is given a number.
  const std::string& name_of(const at::Tensor& weight);
  /// Whether a pattern names the weight or a module around it. `*` stands for any text.
  bool is_named_by(const at::Tensor& weight, const std::vector<std::string>& patterns) const;
  /// Throws std::invalid_argument for a pattern that names nothing.
  void check_patterns(const std::vector<std::string>& patterns) const;

  /// Where braid::observe_range notes the inputs of a weight.
  at::Tensor range_record(const at::Tensor& weight, int64_t channels);
  /// That record; undefined if no example reached the layer.
  at::Tensor observed_range(const at::Tensor& weight);
  /// Ends the observing. Throws std::invalid_argument if it met a NaN or an infinity.
  void finish_calibration();

  at::Tensor error_record(const at::Tensor& weight);
  /// By name: the norm of the error over the norm of the result.
  std::map<std::string, double> take_errors();

  /// The result of `round`, which is called again only if the weight has changed.
  StoredWeight stored(const at::Tensor& weight, const std::string& variant,
                      const std::function<StoredWeight()>& round);

 private:
  struct Name {
    std::string text;
    int64_t first;  ///< of its elements in the storage
    int64_t end;
  };
  struct Rounded {
    runtime::TensorState source;
    StoredWeight stored;
  };
  using Key = std::pair<std::string, std::string>;  ///< a name, and which view of that weight

  std::vector<const Name*> names_of(const at::Tensor& weight) const;
  Key key_of(const at::Tensor& weight);

  std::multimap<const c10::StorageImpl*, Name> names_;
  std::map<Key, at::Tensor> ranges_;
  std::map<std::string, at::Tensor> errors_;
  std::map<std::pair<Key, std::string>, Rounded> rounded_;
};

}  // namespace braid::fuser
