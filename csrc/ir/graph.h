#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "ir/dtype.h"
#include "ir/geometry.h"
#include "ir/op.h"
#include "ir/product_layout.h"
#include "support/fingerprint.h"

namespace braid::ir {

// A value is a tensor with a shape and no layout: "position" below always means its row-major flat
// index. Each kind of node lists its operands in parentheses.

/// Flat memory that the caller passes to each run.
struct Input {
  int64_t slot;
};

/// Flat memory that never changes and outlives the plan, so work on it is done once.
struct Weight {
  const void* data;
};

/// One number everywhere. A half-precision literal is the Cast of a float32 one.
struct Literal {
  Scalar value;
};

/// A size that differs from call to call, as a 0-dim int64.
struct Number {
  Size value;
};

/// Each element is its own position, as int64.
struct Iota {};

/// (operands of the result's shape)
struct Elementwise {
  Op op;
};

/// (source) A window on the source's positions.
struct View {
  Geometry geometry;
};

/// (source) Folds the sorted `axes` with Add, Mul, Min or Max, and keeps them with size 1.
struct Reduce {
  Op op;
  Axes axes;
};

/// (source) The running fold along an axis, each element included in its own result.
struct Scan {
  Op op;
  int64_t axis;
};

/// (pieces...)
struct Concat {
  int64_t axis;
};

/// How a Gather or Scatter addresses its table. Axis `indexed[k]` of the table takes its coordinate
/// from the k-th index tensor, which is int64, in range, and has the shape being walked. Axis `d`
/// of that shape also steps along the table's axis `walks[d]`, unless that is -1.
struct Indexing {
  Axes indexed;
  std::vector<int64_t> walks;
};

/// (table, indices...)
struct Gather {
  Indexing indexing;
};

/// (source) Contiguous memory of its own. Copies with a nonzero `owner` are never merged, so that
/// they can be written to.
struct Copy {
  int64_t owner = 0;
};

/// (base, value) The base, after writing the value in place to a window on its positions. A base is
/// an Input, an owned Copy or an earlier write, and is written once; it can still be read
/// afterwards.
struct Update {
  Geometry window;
};

/// How a written element joins the one that is there: by Add, Mul, Min or Max. Without an op, it
/// takes its place.
using Fold = std::optional<Op>;

/// (base, value, indices...) Like Update, with the window as the table. Elements are written one
/// after another, in row-major order.
struct Scatter {
  Geometry window;
  Indexing indexing;
  Fold fold;
};

/// Eager's topk is not stable. Only the same selection steps leave ties in the same order.
enum class SortMethod : uint8_t { Stable, TopK, UnsortedTopK };

/// (source) The int64 indices of the first elements of a sort along the last axis, as many as the
/// result's last size. NaN is the greatest number.
struct ArgSort {
  bool descending;
  SortMethod method;
};

/// (table[rows, n], indices[k], starts[bags], ends[bags], optional factors[k]) Row b is the sum, in
/// order, of factors[i] * table[indices[i]] for starts[b] <= i < ends[b]. All are in range, and n
/// is a constant. A half table gives float32.
struct BagSum {};

/// How a Dequantize's values lie. "ir/quantization.h" has the layout of the packed ones.
enum class Packing : uint8_t { None, Bytes, Nibbles };

/// (values, scales, optional zero_points) Gives (values - zero_points) * scales in float32. The
/// values are bytes or bfloat16. Each extent of the other two divides the result's, and one of
/// their elements serves a whole block. Unless they are packed, the values have the result's shape.
struct Dequantize {
  Packing packing = Packing::None;
  /// Along axis 1, no two values at 2i and 2i + 1 add up to more than 128 either way.
  bool has_small_pairs = false;
  bool lowers_products = false;  ///< a product may round its other factor to as few bits
};

/// (a[batch..., m, k], b[batch..., k, n], optional bias[n]) In float32 or float64; with float32, b
/// may be half. Two matrices of bytes, of which b has constant sizes, give int32.
struct MatMul {};

/// Geometry of a convolution, with one entry for each spatial axis.
struct Window {
  std::vector<int64_t> stride;
  std::vector<int64_t>
      padding;  ///< zeros before the first element; the result's shape gives the end
  std::vector<int64_t> dilation;
  int64_t groups = 1;
  bool transposed = false;
};

/// (x[n, c, spatial...], w[out, c / groups, taps...], optional bias[out]) In float32 or float64.
/// Output position `o` and tap `t` meet input position `i` where i = o * stride + t * dilation -
/// padding; when transposed, `i` and `o` trade places, while `w` keeps this shape.
struct Convolution {
  Window window;
};

/// (one operand for each role) What the scheduler makes of MatMul and Convolution: operands laid
/// out as a micro-kernel reads them. The result is [batch..., rows..., groups * n].
struct Product {
  enum class Role : uint8_t {
    A,
    B,
    Bias,       ///< [groups, panels * width]
    WinogradB,  ///< b after Winograd's transform of filters
    // The factors of a layout's `stretch`.
    AScales,  ///< [rows..., stretches]
    ATerms,   ///< likewise
    BScales,  ///< [slivers, stretches, sliver], or absent if all are 1
    BTerms,   ///< likewise
  };

  ProductLayout layout;
  std::vector<Role> roles;
};

// A loop's body lies in the graph itself: it is whatever depends on the loop's States and Elements.
// So work that no step changes is outside the loop from the start. Loops do not nest.

/// Tells the loops of one graph apart.
using LoopId = int32_t;
constexpr LoopId kNoLoop = 0;

/// (initial) A value that each step hands to the next, as this step finds it.
struct State {
  LoopId loop;
  int64_t index;
};

/// (sequence[steps, ...]) This step's slice of the sequence.
struct Element {
  LoopId loop;
};

/// (states..., yields...) Computes the yields `steps` times. The first of them are the next values
/// of the states. Only a Yielded can read it.
struct Loop {
  LoopId id;
  Size steps;  ///< at least 1
  int64_t states;
};

/// (loop) One of its yields: stacked over all steps, or else as the last step left it.
struct Yielded {
  int64_t index;
  bool stacked;
};

/// (source) The source itself, with one of the graph's GradientRules. It is a value of its own to
/// `differentiate`, as a tensor is to autograd even if another holds the same numbers.
struct Tracked {
  int64_t rule;
};

using Kind = std::variant<Input, Weight, Literal, Number, Iota, Elementwise, View, Reduce, Scan,
                          Concat, Gather, Copy, Update, Scatter, ArgSort, BagSum, Dequantize,
                          MatMul, Convolution, Product, State, Element, Loop, Yielded, Tracked>;

class Graph;
struct Node;

/// A handle on a node: cheap to copy, and the type that formulas are written in.
class Value {
 public:
  Value() = default;
  explicit Value(const Node* node) : node_(node) {}

  const Node* operator->() const { return node_; }
  const Node& operator*() const { return *node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value&) const = default;

 private:
  const Node* node_ = nullptr;
};

/// The front end's numbers for the source ops that a node stands for, sorted.
using Origins = std::vector<int32_t>;

void merge_origins(Origins& into, const Origins& more);

struct Node {
  Graph* graph;
  int32_t id;  ///< the place in program order; operands come earlier
  Kind kind;
  DType dtype;
  Shape shape;
  std::vector<Value> operands;
  Origins origins;          ///< empty for views and leaves, which compute nothing
  Fingerprint fingerprint;  ///< equal for nodes that compute the same, in any graph
  bool is_constant;         ///< depends on no Input, no write and no symbol
  bool needs_gradient;      ///< a gradient could flow from it to a variable
  LoopId loop;              ///< the loop whose body it is part of
  Size count;               ///< of elements

  int64_t rank() const { return std::ssize(shape); }
  const Size& numel() const { return count; }

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&kind);
  }
  template <typename... T>
  bool is() const {
    return (std::holds_alternative<T>(kind) || ...);
  }
  bool is(Op op) const { return is<Elementwise>() && as<Elementwise>()->op == op; }
};

/// From the gradient of a result, and the result, those of its inputs. A null one is zero.
using Pullback = std::function<std::vector<Value>(Value gradient, Value result)>;

/// Where the gradient of a Tracked node goes.
struct GradientRule {
  std::vector<Value> inputs;
  Pullback pullback;  ///< without one, the first input gets the whole gradient and the others zero
  bool is_variable = false;
};

/// The values that a node's gradient flows to, if they need one.
const std::vector<Value>& differentiated_inputs(const Node& node);

/// Whether the value is a Copy that may be written to.
bool is_owned_copy(Value value);

/// Whether a view meets every element of its source exactly once.
bool is_bijective_view(Value value);

/// The operand that has this role in a Product; null if none has.
Value operand_of(Value product, Product::Role role);

/// A straight-line tensor program. Equal nodes are one node. Build it with "ir/build.h".
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Verifies and appends a node, or finds its equal.
  Value add(Kind kind, DType dtype, Shape shape, std::vector<Value> operands);

  /// The run stores `value`, contiguously, in the caller's next output buffer.
  void add_output(Value value) { outputs_.push_back(value); }
  void set_outputs(std::vector<Value> values) { outputs_ = std::move(values); }
  /// Keeps alive the last write to an Input.
  void add_effect(Value write) { effects_.push_back(write); }
  void clear_effects() { effects_.clear(); }

  LoopId new_loop() { return ++loops_; }

  /// A new Tracked node.
  Value track(Value source, GradientRule rule);
  const GradientRule& rule_of(const Tracked& kind) const { return rules_[kind.rule]; }

  /// Nodes added from now on stand for these source ops.
  void set_origins(Origins origins) { origins_ = std::move(origins); }

  const Origins& origins() const { return origins_; }
  const std::deque<Node>& nodes() const { return nodes_; }
  const std::vector<Value>& outputs() const { return outputs_; }
  const std::vector<Value>& effects() const { return effects_; }

 private:
  std::deque<Node> nodes_;
  std::unordered_map<Fingerprint, Node*, Fingerprint::Hash> known_;
  std::deque<GradientRule> rules_;
  std::vector<Value> outputs_;
  std::vector<Value> effects_;
  Origins origins_;
  LoopId loops_ = kNoLoop;
};

}  // namespace braid::ir
