#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <tuple>
#include <variant>

#include "ops/layout.h"
#include "ops/tensor.h"

namespace braid::ops {

/// The source of a number that may differ on the next call, such as a learning rate.
class Variable {
 public:
  virtual ~Variable() = default;

  /// Ties the plan to the present number.
  virtual void pin() = 0;

  /// Each call's own number, as a 0-dim int64 or float64. The plan serves only the calls in which
  /// it is not finite or lies within `limit` of zero.
  virtual Value load(double limit) = 0;

  /// Each call's own number as a size. An integer always gives one. A float may, if it is whole in
  /// every call.
  virtual std::optional<Size> size() = 0;
};

struct Device {
  bool is_cpu;
};

/// What an op takes or returns. An accessor throws Unsupported if the argument holds something
/// else.
class Argument {
 public:
  using List = std::vector<Argument>;

  Argument() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(Tensor tensor);
  Argument(const std::vector<Tensor>& tensors) : content_(List(tensors.begin(), tensors.end())) {}
  Argument(List list) : content_(std::move(list)) {}
  Argument(std::string text) : content_(std::move(text)) {}
  Argument(Device device) : content_(device) {}
  /// An integer that may differ from call to call.
  Argument(const Size& size);
  template <typename T>
    requires std::same_as<T, bool> || std::same_as<T, int64_t> || std::same_as<T, double>
  Argument(T number, Variable* variable = nullptr) : content_(number), variable_(variable) {}
  // NOLINTEND(google-explicit-constructor)

  bool is_none() const { return holds<std::monostate>(); }
  bool is_tensor() const { return holds<Tensor>(); }
  bool is_list() const { return holds<List>(); }
  bool is_string() const { return holds<std::string>(); }
  bool is_device() const { return holds<Device>(); }
  bool is_bool() const { return holds<bool>(); }
  bool is_integer() const { return holds<int64_t>() || holds<Size>(); }
  bool is_real() const { return holds<double>(); }
  bool is_number() const { return is_bool() || is_integer() || is_real(); }
  bool is_variable() const { return variable_ != nullptr || holds<Size>(); }

  /// Whether it is this very number on every call. Never ties the plan.
  bool is_always(double number) const;

  const Tensor& tensor() const;
  /// None gives a Tensor that is false.
  Tensor optional_tensor() const { return is_none() ? Tensor() : tensor(); }
  /// Of a `Tensor[]` or a `Tensor?[]`.
  std::vector<Tensor> tensors() const;
  const List& list() const;
  const std::string& string() const;
  Device device() const;

  // These leave an integer free to differ from call to call.
  Size size() const;
  Size size_or(const Size& otherwise) const { return is_none() ? otherwise : size(); }
  /// None gives an empty list, and a single integer a list of one.
  Shape sizes() const;
  /// Of any number. A float gives a size only if it is whole in every call.
  std::optional<Size> size_if_whole() const;

  // These tie the plan to the number, so they are for what belongs to the model, such as a dim.
  // Where it only feeds arithmetic, use `value` or `operand`.
  bool boolean() const;
  int64_t integer() const;
  int64_t integer_or(int64_t otherwise) const { return is_none() ? otherwise : integer(); }
  double real() const;  ///< of any number
  ir::Scalar scalar() const;
  /// Lists the numbers as `sizes` does.
  std::vector<int64_t> integers() const;
  std::vector<double> reals() const;
  DType dtype() const;
  DType dtype_or(DType otherwise) const { return is_none() ? otherwise : dtype(); }
  MemoryFormat memory_format_or(MemoryFormat otherwise) const;

  /// A number or a 0-dim tensor as a 0-dim value. Like eager's Scalar conversions, refuses one that
  /// `type` cannot hold.
  [[nodiscard]] Value value(ir::Graph& graph, DType type) const;
  /// That check alone, on this call and on all that the plan serves.
  void require_within(ir::Graph& graph, DType type) const { std::ignore = value(graph, type); }
  Value like(Value x) const { return value(*x->graph, x->dtype); }
  /// A tensor, or a number as a wrapped one.
  Tensor operand(ir::Graph& graph) const;

 private:
  template <typename T>
  bool holds() const {
    return std::holds_alternative<T>(content_);
  }
  template <typename T>
  const T& get(std::string_view expected) const;
  ir::Scalar present_number() const;

  /// A Size here is never a constant.
  std::variant<std::monostate, bool, int64_t, Size, double, std::string, Device, Tensor, List>
      content_;
  Variable* variable_ = nullptr;
};

/// Every tensor among the arguments, those in lists included.
std::vector<Tensor> tensors_in(std::span<const Argument> arguments);

}  // namespace braid::ops
