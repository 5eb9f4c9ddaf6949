#pragma once

#include <vector>

#include <ATen/core/Tensor.h>
#include <pybind11/pybind11.h>

#include "runtime/tensor_state.h"

namespace braid {

/// Tells in microseconds whether some Python containers and tensors still hold what they held when
/// they were added. It owns no Python object, so that the garbage collector can see through it:
/// whoever adds a container must keep it, and its present contents, alive.
class StateGuard {
 public:
  /// A dict, or the attributes of a class.
  void add_dict(pybind11::handle dict);
  /// One key of a dict, which may lack it.
  void add_entry(pybind11::handle dict, pybind11::handle key);
  /// A list, a set, or a cell of a closure.
  void add_collection(pybind11::handle collection);
  /// Its place and layout. Each group watches the contents of its own weights.
  void add_tensor(const at::Tensor& tensor);
  /// The contents too, of a weight that a graph holds a rounded copy of.
  void add_contents(const at::Tensor& tensor);

  bool holds();

  /// Whether every tensor is where it was, whatever has happened to the containers.
  bool tensors_hold() const;

 private:
  /// A container's contents are `contents_[first, first + count)`; for a dict, keys and values.
  struct Container {
    PyObject* object;
    uint64_t version;
    uint32_t first;
    uint32_t count;
  };

  struct Entry {
    PyObject* dict;
    PyObject* key;
    PyObject* value;
  };

  struct TensorFacts {
    const void* data = nullptr;
    size_t layout = 0;  ///< a hash of the dtype, sizes and strides
    bool requires_grad = false;
    bool operator==(const TensorFacts&) const = default;
  };

  static TensorFacts facts_of(const at::Tensor& tensor);
  bool dict_holds(Container& dict) const;
  bool collection_holds(const Container& collection) const;

  std::vector<Container> dicts_;
  std::vector<Container> collections_;
  std::vector<PyObject*> contents_;
  std::vector<Entry> entries_;
  std::vector<std::pair<at::Tensor, TensorFacts>> tensors_;
  std::vector<runtime::TensorState> contents_of_tensors_;
};

}  // namespace braid
