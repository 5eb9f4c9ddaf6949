#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/planning/variables.h"

namespace braid::runtime {

/// Planning works on IValues, so that torch's own operators can run on them, but never on the real
/// ones. A tensor's stand-in has its dtype and no sizes or data, a container's is a copy that holds
/// stand-ins, and any other object's is an empty capsule. This class knows what each stands for.
class StandIns {
 public:
  /// A value that exists outside the group.
  struct Original {
    c10::IValue value;
    std::optional<size_t> leaf;  ///< none for a constant of the graph
  };

  /// A tensor from outside. Its index is the `source` of its planned tensor and all views of that.
  struct ImportedTensor {
    Original original;
    ops::Tensor tensor;
    ir::Geometry geometry;             ///< as it arrived
    std::optional<ir::Scalar> number;  ///< its only element, if the signature holds that
  };

  /// A list, tuple or opaque object from outside.
  struct ImportedObject {
    Original original;
    c10::IValue stand_in;
    bool is_written = false;
  };

  explicit StandIns(Guards& guards) : guards_(guards) {}

  c10::IValue add_imported_tensor(ImportedTensor source);
  c10::IValue add_imported_object(ImportedObject import);

  /// The same stand-in each time.
  c10::IValue stand_in_for(const ops::Tensor& tensor);
  const ops::Tensor& tensor_behind(const c10::IValue& stand_in) const;
  ImportedObject* import_behind(const c10::IValue& stand_in);

  const std::vector<ImportedTensor>& imported_tensors() const { return imported_tensors_; }
  const std::deque<ImportedObject>& imported_objects() const { return imported_objects_; }

  /// Null unless the tensor is itself one from outside.
  const Original* original_of(const ops::Tensor& tensor) const;
  bool requires_grad(const ops::Tensor& tensor) const;

  /// Python's `is`. If it depends on which tensors the caller passed, so does the plan.
  bool are_same(const c10::IValue& a, const c10::IValue& b);

  ops::Argument to_argument(const c10::IValue& value);
  c10::IValue from_argument(const ops::Argument& argument, const c10::TypePtr& type);

  /// What a 0-dim tensor equals on every call, if the host can tell without a kernel: a real
  /// tensor, or a variable that is one.
  std::optional<c10::IValue> on_host(const c10::IValue& stand_in) const;
  void set_on_host(const ops::Tensor& tensor, c10::IValue variable);

 private:
  Guards& guards_;
  std::vector<ImportedTensor> imported_tensors_;
  std::deque<ImportedObject> imported_objects_;
  std::unordered_map<const void*, ImportedObject*> import_by_address_;
  std::unordered_map<const void*, at::Tensor> stand_in_by_identity_;
  std::unordered_map<const c10::TensorImpl*, ops::Tensor> tensor_by_stand_in_;
  std::unordered_map<int32_t, c10::IValue> variable_by_node_;
};

/// Whether the value stands for an object that no plan looks into.
inline bool is_opaque(const c10::IValue& value) {
  return value.isCapsule() && variable_in(value) == nullptr;
}

}  // namespace braid::runtime
