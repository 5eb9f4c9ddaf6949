#include "codegen/kernels/nest_emitter.h"

#include <algorithm>
#include <map>
#include <span>

#include "codegen/kernels/accumulator.h"
#include "schedule/loops/dependence.h"
#include "schedule/target.h"

// Along rows, the vector loop is a reduced one:      Down columns, it is not:
//
//   for each outer loop:                               for each outer loop:
//     for each pass:                                     for each vector:
//       for each reduced loop, vectors innermost:          for each pass:
//         fold, or store                                     for each reduced loop:
//       fold across the lanes                                  fold, or store
//     store what is one to a row                           store what is one to a column
//
// A pointwise nest is the second kind with no reduced loops. Each expression is emitted in the
// outermost loop that allows it, with one lane unless it varies along the vector loop.

namespace braid::codegen {
namespace {

using ir::DType;
using schedule::Access;
using schedule::Expr;
using schedule::ExprId;
using schedule::kNone;
using schedule::loop_bit;
using schedule::Nest;
using schedule::Store;

/// What is known inside some of the loops.
struct Scope {
  std::vector<llvm::Value*> addresses;
  std::vector<Vec> values;
  std::vector<Vec> splats;  ///< of one-lane values that vectors use
  schedule::LoopSet entered = 0;
  Lanes lanes;
};

/// One walk over the reduced loops.
struct Pass {
  int number;
  std::vector<bool> computes;
  std::vector<ExprId> reloads;  ///< kept by an earlier pass
  std::vector<ExprId> keeps;
  std::map<ExprId, Accumulator> folds;
};

class NestEmitter {
 public:
  NestEmitter(llvm::Module& module, const std::string& name, const Nest& nest)
      : b_(module, name, 3),
        nest_(nest),
        vector_(nest.vector),
        dependence_(nest),
        faults_(b_, b_.getInt32(0)),
        access_types_(nest.accesses.size(), DType::Int64),
        feeds_vectors_(nest.exprs.size()) {
    for (int64_t l = 0; l < nest.rank(); ++l) {
      if (l != vector_.loop)
        (nest.loops[l].is_reduced() ? reduced_loops_ : outer_loops_).push_back(l);
    }
    (along_rows() ? reduced_loops_ : outer_loops_).push_back(vector_.loop);

    for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
      const Expr& expr = nest.exprs[id];
      if (expr.access != kNone) access_types_[expr.access] = expr.dtype;
      if (expr.kind != Expr::Kind::Apply || !is_vector(id)) continue;
      for (const ExprId operand : expr.operands) feeds_vectors_[operand] = true;
    }
    for (const Store& store : nest.stores)
      access_types_[store.access] = nest.exprs[store.values[0]].dtype;
  }

  void emit(const std::vector<bool>& baked) {
    const Pass outside{0, std::vector<bool>(nest_.exprs.size(), true)};
    descend(read_arguments(baked), outer_loops_, outside,
            [&](Scope& row) { emit_row(row, outside); });
    b_.CreateRet(faults_.get());
  }

 private:
  using Visit = llvm::function_ref<void(Scope&)>;

  bool along_rows() const { return nest_.loops[vector_.loop].is_reduced(); }
  bool is_vector(ExprId id) const { return dependence_.varies(id, loop_bit(vector_.loop)); }
  bool is_position(size_t access) const { return nest_.accesses[access].buffer == kNone; }

  Scope read_arguments(const std::vector<bool>& baked) {
    Scope scope{.values = std::vector<Vec>(nest_.exprs.size()),
                .splats = std::vector<Vec>(nest_.exprs.size())};
    constexpr size_t kWord = sizeof(int64_t);
    llvm::Value* box = b_.argument(0);
    size_t word = 0;
    for (size_t a = 0; a < nest_.accesses.size(); ++a, ++word) {
      scope.addresses.push_back(is_position(a) ? b_.integer_at(box, kWord * word)
                                               : b_.pointer_at(box, kWord * word));
    }
    for (int64_t l = 0; l < nest_.rank(); ++l, ++word)
      extents_.push_back(b_.integer_at(box, kWord * word));

    llvm::Value* parameters = b_.argument(1);
    const ParameterLayout layout{nest_};
    for (size_t a = 0; a < nest_.accesses.size(); ++a) {
      const Access& access = nest_.accesses[a];
      auto& strides = strides_.emplace_back();
      for (int64_t l = 0; l < nest_.rank(); ++l) {
        strides.push_back(is_stride_baked(nest_, access, l)
                              ? b_.index(*access.strides[l].constant())
                              : b_.integer_at(parameters, kWord * layout.stride(a, l)));
      }
    }
    kept_bytes_ = b_.integer_at(parameters, kWord * layout.kept_bytes());
    word = layout.first_literal();
    for (ExprId id = 0; id < std::ssize(nest_.exprs); ++id) {
      const Expr& expr = nest_.exprs[id];
      if (expr.kind != Expr::Kind::Literal) continue;
      const Stream bits{expr.dtype,
                        b_.CreateConstGEP1_64(b_.getInt8Ty(), parameters, kWord * word++)};
      define(scope, id,
             baked[id] ? Vec{b_.constant(expr.literal, expr.dtype, 1), expr.dtype}
                       : load(b_, bits, {}));
    }
    return scope;
  }

  // Loops.

  Scope enter(Scope scope, int64_t loop, llvm::Value* i) {
    scope.entered |= loop_bit(loop);
    for (size_t a = 0; a < nest_.accesses.size(); ++a) {
      if (!nest_.accesses[a].follows(loop)) continue;
      llvm::Value* elements = b_.CreateMul(i, strides_[a][loop]);
      llvm::Value*& address = scope.addresses[a];
      address = is_position(a) ? b_.CreateAdd(address, elements)
                               : b_.advance(access_types_[a], address, elements);
    }
    return scope;
  }

  void descend(Scope scope, std::span<const int64_t> loops, const Pass& pass, Visit innermost) {
    if (loops.empty()) {
      innermost(scope);
      return;
    }
    compute_ready(scope, pass);
    const int64_t loop = loops.front();
    const auto body = [&](llvm::Value* i, Lanes lanes) {
      Scope inner = enter(scope, loop, i);
      inner.lanes = lanes;
      descend(std::move(inner), loops.subspan(1), pass, innermost);
    };
    if (loop == vector_.loop) {
      vector_loop(body);
    } else {
      b_.repeat(extents_[loop], [&](llvm::Value* i) { body(i, scope.lanes); });
    }
  }

  void vector_loop(llvm::function_ref<void(llvm::Value*, Lanes)> body) {
    llvm::Value* extent = extents_[vector_.loop];
    llvm::Value* done = b_.index(0);
    if (vector_.unroll > 0) {
      done = b_.CreateAnd(extent, -vector_.step());
      b_.loop(b_.index(0), done, vector_.step(),
              [&](llvm::Value* i) { body(i, {static_cast<unsigned>(vector_.step())}); });
    }

    b_.loop(done, extent, vector_.lanes, [&](llvm::Value* i) {
      body(i, {static_cast<unsigned>(vector_.lanes),
               b_.min(b_.CreateSub(extent, i), b_.index(vector_.lanes))});
    });
  }

  // Passes.

  bool is_in_reduced_loops(const Store& store) const {
    return (schedule::loops_of(nest_.accesses[store.access]) & dependence_.reduced) != 0;
  }

  void emit_row(Scope& row, Pass between) {
    std::vector<ExprId> kept;
    for (int number = 0; number <= dependence_.folding_passes; ++number) {
      between.number = number;
      compute_ready(row, between);
      const bool last = number == dependence_.folding_passes;
      if (last && std::ranges::none_of(nest_.stores,
                                       [&](const Store& s) { return is_in_reduced_loops(s); }))
        break;
      emit_pass(row, plan_pass(row, number, kept), last);
    }
    for (const Store& store : nest_.stores) {
      if (!is_in_reduced_loops(store)) emit_store(row, store);
    }
  }

  Pass plan_pass(const Scope& row, int number, std::vector<ExprId>& kept) {
    Pass pass{number, std::vector<bool>(nest_.exprs.size())};
    for (const ExprId root : roots_of_pass(nest_, dependence_, number)) pass.computes[root] = true;
    for (auto id = static_cast<ExprId>(nest_.exprs.size()) - 1; id >= 0; --id) {
      const Expr& expr = nest_.exprs[id];
      if (expr.is_fold() &&
          dependence_.ready[id] == (expr.kind == Expr::Kind::Scan ? number : number + 1)) {
        const auto lanes = along_rows() ? static_cast<unsigned>(vector_.lanes) : row.lanes.count;
        pass.folds.try_emplace(id, b_, expr.op, expr.dtype, lanes, vector_.wide_folds);
      }
      if (!pass.computes[id] || row.values[id].value != nullptr) continue;
      if (std::ranges::count(kept, id) > 0) {
        pass.computes[id] = false;
        pass.reloads.push_back(id);
        continue;
      }
      if (std::ranges::count(vector_.kept, id) > 0) pass.keeps.push_back(id);
      for (const ExprId operand : expr.operands) pass.computes[operand] = true;
    }
    kept.insert(kept.end(), pass.keeps.begin(), pass.keeps.end());
    return pass;
  }

  void emit_pass(Scope& row, const Pass& pass, bool stores) {
    const Variable slot(b_, b_.index(0));
    descend(row, reduced_loops_, pass, [&](Scope& scope) {
      const Lanes whole{scope.lanes.count};
      const auto kept_row = [&](ExprId id) {
        const int64_t number = std::ranges::find(vector_.kept, id) - vector_.kept.begin();
        llvm::Value* start =
            b_.advance(DType::UInt8, b_.argument(2), b_.CreateMul(kept_bytes_, b_.index(number)));
        return Stream{nest_.exprs[id].dtype, b_.advance(nest_.exprs[id].dtype, start, slot.get())};
      };
      for (const ExprId id : pass.reloads) scope.values[id] = load(b_, kept_row(id), whole);
      if (pass.number == 1) prefetch_next_row(scope);
      compute_ready(scope, pass);
      for (const ExprId id : pass.keeps) store(b_, kept_row(id), scope.values[id], whole);
      slot.set(b_.CreateAdd(slot.get(), b_.index(whole.count)));

      for (const auto& [id, accumulator] : pass.folds) {
        if (nest_.exprs[id].kind == Expr::Kind::Scan) continue;
        accumulator.fold(operand(scope, nest_.exprs[id].operands[0], whole.count),
                         along_rows() ? scope.lanes : whole);
      }
      for (const Store& store : nest_.stores) {
        if (stores && is_in_reduced_loops(store)) emit_store(scope, store);
      }
    });
    for (const auto& [id, accumulator] : pass.folds) {
      define(row, id, along_rows() ? accumulator.across_lanes() : accumulator.by_lane());
    }
  }

  /// The second pass finds its row in cache, so memory would stand idle.
  void prefetch_next_row(const Scope& scope) {
    if (!along_rows() || outer_loops_.empty() || scope.lanes.active != nullptr) return;
    for (size_t a = 0; a < nest_.accesses.size(); ++a) {
      const ir::Strides& strides = nest_.accesses[a].strides;
      if (is_position(a) || !same(strides[vector_.loop], 1) ||
          same(strides[outer_loops_.back()], 0))
        continue;
      const DType dtype = access_types_[a];
      llvm::Value* below = b_.advance(dtype, scope.addresses[a], strides_[a][outer_loops_.back()]);
      for (int64_t lane = 0; lane < scope.lanes.count;
           lane += schedule::kCacheLine / ir::size_of(dtype)) {
        b_.prefetch(b_.advance(dtype, below, lane), Builder::Cache::L1);
      }
    }
  }

  // Expressions.

  void define(Scope& scope, ExprId id, Vec value) {
    scope.values[id] = value;
    if (feeds_vectors_[id] && !is_vector(id)) scope.splats[id] = b_.widen(value, vector_.lanes);
  }

  Vec operand(const Scope& scope, ExprId id, unsigned lanes) {
    const bool use_splat = lanes > 1 && scope.splats[id].value != nullptr;
    return b_.widen(use_splat ? scope.splats[id] : scope.values[id], lanes);
  }

  void compute_ready(Scope& scope, const Pass& pass) {
    for (ExprId id = 0; id < std::ssize(nest_.exprs); ++id) {
      const Expr& expr = nest_.exprs[id];
      if (!pass.computes[id] || scope.values[id].value != nullptr ||
          dependence_.ready[id] > pass.number || dependence_.varies(id, ~scope.entered)) {
        continue;
      }
      define(scope, id, compute(scope, pass, id, expr, is_vector(id) ? scope.lanes : Lanes{}));
    }
  }

  Vec compute(const Scope& scope, const Pass& pass, ExprId id, const Expr& expr, Lanes lanes) {
    if (expr.kind == Expr::Kind::Position) {
      llvm::Value* first = b_.CreateVectorSplat(lanes.count, scope.addresses[expr.access]);
      llvm::Value* stride = b_.CreateVectorSplat(lanes.count, strides_[expr.access][vector_.loop]);
      return {
          b_.CreateAdd(first, b_.CreateMul(b_.lane_numbers(b_.getInt64Ty(), lanes.count), stride)),
          expr.dtype};
    }
    if (expr.kind == Expr::Kind::Load) {
      const Stream from =
          stream(scope, expr.access, expr.is_indirect() ? expr.operands[0] : kNone, lanes);
      const int64_t group = nest_.accesses[expr.access].group;
      return group > 1 ? load_member(b_, from, group, expr.member, lanes) : load(b_, from, lanes);
    }
    std::vector<Vec> operands;
    operands.reserve(expr.operands.size());
    for (const ExprId input : expr.operands) operands.push_back(operand(scope, input, lanes.count));
    if (expr.kind == Expr::Kind::Scan) {
      pass.folds.at(id).fold(operands[0], {lanes.count});
      return pass.folds.at(id).by_lane();
    }
    const Computed computed = emit_elementwise(b_, expr.op, expr.dtype, operands);
    if (computed.faulty_lanes != nullptr) note_fault(computed, lanes);
    return computed.result;
  }

  void note_fault(const Computed& computed, Lanes lanes) {
    llvm::Value* faulty = computed.faulty_lanes;
    if (lanes.active != nullptr) faulty = b_.CreateLogicalAnd(lane_mask(b_, lanes), faulty);
    llvm::Value* bit = b_.getInt32(static_cast<uint32_t>(computed.fault));
    faults_.set(b_.CreateOr(faults_.get(),
                            b_.CreateSelect(b_.CreateOrReduce(faulty), bit, b_.getInt32(0))));
  }

  Stream stream(const Scope& scope, int32_t access, ExprId shift, Lanes lanes) {
    const Access& a = nest_.accesses[access];
    Stream result{access_types_[access], scope.addresses[access]};
    if (lanes.count > 1 && !same(a.strides[vector_.loop], a.group))
      result.stride = strides_[access][vector_.loop];
    if (shift == kNone) return result;
    llvm::Value* shifts = scope.values[shift].value;
    if (is_vector(shift)) {
      result.shifts = shifts;
    } else {
      result.address =
          b_.advance(result.dtype, result.address, b_.CreateExtractElement(shifts, uint64_t{0}));
    }
    return result;
  }

  void emit_store(const Scope& scope, const Store& what) {
    std::vector<Vec> values;
    values.reserve(what.values.size());
    for (const ExprId id : what.values) values.push_back(operand(scope, id, scope.lanes.count));
    const Stream to = stream(scope, what.access, what.shift, scope.lanes);
    if (values.size() > 1) {
      store_groups(b_, to, values, scope.lanes);
    } else {
      store(b_, to, values[0], scope.lanes, what.fold);
    }
  }

  Builder b_;
  const Nest& nest_;
  const schedule::Vectorization& vector_;
  schedule::Dependence dependence_;
  Variable faults_;
  std::vector<DType> access_types_;
  std::vector<bool> feeds_vectors_;
  std::vector<int64_t> outer_loops_;
  std::vector<int64_t> reduced_loops_;
  std::vector<llvm::Value*> extents_;
  std::vector<std::vector<llvm::Value*>> strides_;
  llvm::Value* kept_bytes_ = nullptr;
};

}  // namespace

bool is_stride_baked(const Nest& nest, const Access& access, int64_t loop) {
  const ir::Size& stride = access.strides[loop];
  return same(stride, 0) ||
         (loop == nest.vector.loop && (same(stride, access.group) || same(stride, -1)));
}

void emit_nest(llvm::Module& module, const std::string& name, const Nest& nest,
               const std::vector<bool>& baked) {
  NestEmitter(module, name, nest).emit(baked);
}

}  // namespace braid::codegen
