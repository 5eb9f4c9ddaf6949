// Torch's way from Python to a script function takes about 3 us, and to a module's forward more:
// longer than eager needs for a small graph. This one serves the common call (positional plain
// tensors and numbers, nobody listening) and hands any other to the class's usual __call__.

#include "bindings/shortcut.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/record_function.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/jit/frontend/tracer.h>

#include "fuser/modules/direct_call.h"

namespace braid {
namespace {

using c10::IValue;
using c10::TypeKind;
using torch::jit::Stack;

bool append(PyObject* object, const c10::Type& type, Stack& values);

bool append_sequence(PyObject* object, const c10::Type& type, Stack& values) {
  if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return false;
  const std::span items(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object));
  const bool is_list = type.kind() == TypeKind::ListType;
  const auto types = type.containedTypes();
  if (!is_list && (items.size() != types.size() || !PyTuple_CheckExact(object))) return false;
  Stack elements;
  elements.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    if (!append(items[i], *types[is_list ? 0 : i], elements)) return false;
  }
  if (!is_list) {
    values.emplace_back(c10::ivalue::Tuple::create(std::move(elements)));
    return true;
  }
  c10::impl::GenericList list(types[0]);
  list.reserve(elements.size());
  for (IValue& element : elements) list.push_back(std::move(element));
  values.emplace_back(std::move(list));
  return true;
}

/// Converts an object that is exactly of the type. Torch's own conversion has the last word on
/// others.
bool append(PyObject* object, const c10::Type& type, Stack& values) {
  const auto accept = [&](IValue value) {
    values.push_back(std::move(value));
    return true;
  };
  switch (type.kind()) {
    case TypeKind::TensorType:
      return THPVariable_CheckExact(object) && accept(THPVariable_Unpack(object));
    case TypeKind::FloatType:
      return PyFloat_CheckExact(object) && accept(PyFloat_AS_DOUBLE(object));
    case TypeKind::BoolType: return PyBool_Check(object) && accept(object == Py_True);
    case TypeKind::IntType: {
      if (!PyLong_CheckExact(object)) return false;
      int overflow = 0;
      const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
      return overflow == 0 && accept(number);
    }
    case TypeKind::OptionalType:
      if (object == Py_None) return accept({});
      return append(object, *type.expectRef<c10::OptionalType>().getElementType(), values);
    case TypeKind::ListType:
    case TypeKind::TupleType: return append_sequence(object, type, values);
    default: return false;
  }
}

py::object checked(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

py::object to_python(const IValue& value) {
  if (value.isTensor()) return checked(THPVariable_Wrap(value.toTensor()));
  if (value.isTuple() || value.isList()) {
    const auto items =
        value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
    py::object sequence = checked((value.isList() ? PyList_New : PyTuple_New)(std::ssize(items)));
    PyObject** slots = PySequence_Fast_ITEMS(sequence.ptr());
    for (const IValue& item : items) *slots++ = to_python(item).release().ptr();
    return sequence;
  }
  if (value.isBool()) return py::bool_(value.toBool());
  if (value.isInt()) return py::int_(value.toInt());
  return value.isDouble() ? py::object(py::float_(value.toDouble())) : py::none();
}

/// Whether to_python converts every value of the type, and `append` loses nothing of one.
bool is_simple(const c10::TypePtr& type) {
  switch (type->kind()) {
    case TypeKind::TensorType:
    case TypeKind::IntType:
    case TypeKind::FloatType:
    case TypeKind::BoolType:
    case TypeKind::NoneType: return true;
    case TypeKind::TupleType:
      if (type->expectRef<c10::TupleType>().name()) return false;
      [[fallthrough]];
    case TypeKind::ListType:
    case TypeKind::OptionalType: return std::ranges::all_of(type->containedTypes(), is_simple);
    default: return false;
  }
}

class Shortcut {
 public:
  explicit Shortcut(const torch::jit::StrongFunctionPtr& function)
      : unit_(function.cu_), schema_(function.function_->getSchema()), call_(*function.function_) {}

  /// Serves only while each dict of `hooks` is empty, and `forward` is the module's.
  Shortcut(const torch::jit::Module& module, std::vector<py::dict> hooks, py::object forward)
      : Shortcut({module._ivalue()->compilation_unit(), &module.get_method("forward").function()}) {
    self_ = module._ivalue();
    hooks_ = std::move(hooks);
    forward_ = std::move(forward);
  }

  /// Null if the call must go the usual way.
  py::object operator()(PyObject* attributes, std::span<PyObject* const> arguments) const {
    Stack stack;
    if (!serves(attributes) || !convert(arguments, stack)) return {};
    HANDLE_TH_ERRORS
    IValue result;
    {
      const py::gil_scoped_release unlocked;
      result = call_(stack);
    }
    return to_python(result);
    END_HANDLE_TH_ERRORS_PYBIND
  }

 private:
  bool serves(PyObject* attributes) const {
    static PyObject* const forward = PyUnicode_InternFromString("forward");
    return simple_ && std::ranges::all_of(hooks_, &py::dict::empty) &&
           (!forward_ || PyDict_GetItem(attributes, forward) == forward_.ptr()) &&
           !torch::jit::tracer::isTracing() && !at::hasCallbacks() &&
           !at::impl::torch_function_mode_enabled();
  }

  bool convert(std::span<PyObject* const> arguments, Stack& stack) const {
    const std::vector<c10::Argument>& parameters = schema_.arguments();
    stack.reserve(parameters.size());
    if (!self_.isNone()) stack.push_back(self_);
    if (stack.size() + arguments.size() > parameters.size()) return false;
    for (PyObject* argument : arguments) {
      const c10::Argument& parameter = parameters[stack.size()];
      if (parameter.kwarg_only() || !append(argument, *parameter.type(), stack)) return false;
    }
    while (stack.size() < parameters.size() && parameters[stack.size()].default_value()) {
      stack.push_back(*parameters[stack.size()].default_value());
    }
    return stack.size() == parameters.size();
  }

  std::shared_ptr<torch::jit::CompilationUnit> unit_;  ///< owns the function
  const c10::FunctionSchema& schema_;
  fuser::DirectCall call_;
  bool simple_ = is_simple(schema_.returns().at(0).type()) &&
                 std::ranges::all_of(schema_.arguments(), [](const c10::Argument& argument) {
                   return argument.type()->is_module() || is_simple(argument.type());
                 });
  IValue self_;
  std::vector<py::dict> hooks_;
  py::object forward_;
};

template <typename... Arguments>
py::capsule make_shortcut(Arguments... arguments) {
  return py::capsule(new Shortcut(std::move(arguments)...),
                     [](void* shortcut) { delete static_cast<Shortcut*>(shortcut); });
}

py::object call_as_usual(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                         PyObject* keywords) {
  const py::object parent = py::handle(reinterpret_cast<PyObject*>(&PySuper_Type))(
      py::type::handle_of(self), py::handle(self));
  return checked(PyObject_Vectorcall(parent.attr("__call__").ptr(), arguments, count, keywords));
}

// Not a pybind11 function, whose dispatcher would cost a fifth of the whole call.
PyObject* call(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  static PyObject* const key = PyUnicode_InternFromString("_braid_shortcut");
  try {
    const py::object attributes = checked(PyObject_GenericGetDict(self, nullptr));
    const auto capsule = py::reinterpret_borrow<py::object>(PyDict_GetItem(attributes.ptr(), key));
    py::object result;
    if (capsule && keywords == nullptr && PyCapsule_IsValid(capsule.ptr(), nullptr) != 0) {
      const auto& shortcut = *static_cast<Shortcut*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
      result = shortcut(attributes.ptr(), {arguments, static_cast<size_t>(count)});
    }
    if (!result) result = call_as_usual(self, arguments, count, keywords);
    return result.release().ptr();
  } catch (...) {
    // Throws it again where torch's translators are listening.
    const py::cpp_function raise(
        [error = std::current_exception()] { std::rethrow_exception(error); });
    return PyObject_CallNoArgs(raise.ptr());
  }
}

py::object call_method_for(const py::type& type) {
  static PyMethodDef definition{"__call__",
                                reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call)),
                                METH_FASTCALL | METH_KEYWORDS, nullptr};
  return checked(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &definition));
}

}  // namespace

void bind_shortcut(py::module_& module) {
  module.def("function_shortcut", &make_shortcut<torch::jit::StrongFunctionPtr>);
  module.def("module_shortcut",
             &make_shortcut<torch::jit::Module, std::vector<py::dict>, py::object>);
  module.def("call_method_for", &call_method_for);
}

}  // namespace braid
