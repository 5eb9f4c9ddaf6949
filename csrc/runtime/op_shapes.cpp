#include "runtime/op_shapes.h"

#include "ops/call.h"

namespace braid::runtime {
namespace {

ir::Shape first_shape_in(const ops::Argument& argument) {
  if (argument.is_tensor()) return argument.tensor().sizes();
  const bool has_elements = argument.is_list() && !argument.list().empty();
  return has_elements ? first_shape_in(argument.list().front()) : ir::Shape();
}

}  // namespace

OpShapes<ir::Shape> shapes_of(const ops::Call& call, const ops::Argument& result) {
  OpShapes<ir::Shape> shapes{.result = first_shape_in(result)};
  for (const ops::Argument& operand : call.arguments) {
    ir::Shape shape = first_shape_in(operand);
    if (shape.size() > shapes.input.size()) shapes.input = std::move(shape);
  }
  return shapes;
}

}  // namespace braid::runtime
