#include "bindings/state_guard.h"

#include <algorithm>
#include <span>

#include <c10/util/hash.h>

namespace braid {
namespace {

namespace py = pybind11;

// Up to Python 3.11, a dict has a number that changes with every write.
#if PY_VERSION_HEX < 0x030C0000
constexpr bool kDictsHaveVersions = true;
uint64_t version_of(PyObject* dict) {
  return reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
}
#else
constexpr bool kDictsHaveVersions = false;
uint64_t version_of(PyObject*) { return 0; }
#endif

/// Assigning an equal number or string again is no change. Null stands for no value.
bool is_same(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (a == nullptr || b == nullptr || Py_TYPE(a) != Py_TYPE(b)) return false;
  return (PyFloat_CheckExact(a) || PyLong_CheckExact(a) || PyUnicode_CheckExact(a)) &&
         PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

}  // namespace

void StateGuard::add_dict(py::handle dict) {
  PyObject* object = dict.ptr();
  if (PyType_Check(object)) object = reinterpret_cast<PyTypeObject*>(object)->tp_dict;
  if (object == nullptr || !PyDict_Check(object)) throw py::type_error("not a dict or a class");
  const auto first = static_cast<uint32_t>(contents_.size());
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(object, &place, &key, &value) != 0;) {
    contents_.insert(contents_.end(), {key, value});
  }
  dicts_.push_back(
      {object, version_of(object), first, static_cast<uint32_t>(contents_.size() - first)});
}

void StateGuard::add_entry(py::handle dict, py::handle key) {
  entries_.push_back({dict.ptr(), key.ptr(), PyDict_GetItem(dict.ptr(), key.ptr())});
}

void StateGuard::add_collection(py::handle collection) {
  PyObject* object = collection.ptr();
  const auto first = static_cast<uint32_t>(contents_.size());
  if (PyCell_Check(object)) {
    contents_.push_back(PyCell_GET(object));
  } else if (PyList_Check(object)) {
    PyObject** items = PySequence_Fast_ITEMS(object);
    contents_.insert(contents_.end(), items, items + PyList_GET_SIZE(object));
  } else if (PySet_Check(object)) {
    const py::handle set_type(reinterpret_cast<PyObject*>(&PySet_Type));
    for (const py::handle member : set_type.attr("__iter__")(collection)) {
      contents_.push_back(member.ptr());
    }
  } else {
    throw py::type_error("not a list, a set or a cell");
  }
  collections_.push_back({object, 0, first, static_cast<uint32_t>(contents_.size() - first)});
}

void StateGuard::add_tensor(const at::Tensor& tensor) {
  tensors_.emplace_back(tensor, facts_of(tensor));
}

void StateGuard::add_contents(const at::Tensor& tensor) {
  contents_of_tensors_.emplace_back(tensor);
}

bool StateGuard::holds() {
  const auto entry_holds = [](const Entry& entry) {
    return is_same(PyDict_GetItem(entry.dict, entry.key), entry.value);
  };
  return std::ranges::all_of(dicts_, [&](Container& dict) { return dict_holds(dict); }) &&
         std::ranges::all_of(collections_, [&](const auto& c) { return collection_holds(c); }) &&
         std::ranges::all_of(entries_, entry_holds) && tensors_hold();
}

bool StateGuard::tensors_hold() const {
  return std::ranges::all_of(
             tensors_, [](const auto& pair) { return facts_of(pair.first) == pair.second; }) &&
         std::ranges::all_of(contents_of_tensors_, &runtime::TensorState::is_current);
}

StateGuard::TensorFacts StateGuard::facts_of(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  TensorFacts facts{.layout = static_cast<size_t>(tensor.scalar_type()),
                    .requires_grad = impl.requires_grad()};
  for (const c10::IntArrayRef numbers : {impl.sizes(), impl.strides()}) {
    for (const int64_t number : numbers) facts.layout = c10::hash_combine(facts.layout, number);
  }
  if (impl.has_storage() && impl.storage_initialized()) facts.data = impl.data();
  return facts;
}

bool StateGuard::dict_holds(Container& dict) const {
  if (kDictsHaveVersions && version_of(dict.object) == dict.version) return true;
  if (2 * PyDict_GET_SIZE(dict.object) != dict.count) return false;
  PyObject* const* expected = contents_.data() + dict.first;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(dict.object, &place, &key, &value) != 0; expected += 2) {
    if (!is_same(key, expected[0]) || !is_same(value, expected[1])) return false;
  }
  dict.version = version_of(dict.object);
  return true;
}

bool StateGuard::collection_holds(const Container& collection) const {
  PyObject* object = collection.object;
  const std::span expected(contents_.data() + collection.first, collection.count);
  if (PyCell_Check(object)) return is_same(PyCell_GET(object), expected[0]);
  if (PyList_Check(object)) {
    const std::span items(PySequence_Fast_ITEMS(object), PyList_GET_SIZE(object));
    return std::ranges::equal(items, expected, is_same);
  }
  return PySet_GET_SIZE(object) == collection.count &&
         std::ranges::all_of(expected, [&](PyObject* x) { return PySet_Contains(object, x) == 1; });
}

}  // namespace braid
