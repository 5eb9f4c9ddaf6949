#include "fuser/saving/saved_form.h"

#include <random>

#include <ATen/ScalarOps.h>
#include <ATen/ops/ones.h>
#include <gmock/gmock.h>
#include <torch/library.h>

#include "fuser/fused_graphs.h"

namespace braid::fuser {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

GraphPtr sample() {
  GraphPtr graph = parse(R"(
graph(%x : Tensor, %mask : Tensor?, %pair : (int, float)):
  %none : NoneType = prim::Constant()
  %tiny : float = prim::Constant[value=-0.1]()
  %dims : int[] = prim::Constant[value=[-1, 0]]()
  %mode : str = prim::Constant[value="tanh"]()
  %absent : bool = aten::__is__(%mask, %none)
  %y : Tensor = prim::If(%absent)
    block0():
      %g : Tensor = aten::gelu(%x, %mode)
      -> (%g)
    block1():
      %m : Tensor = aten::mul(%x, %tiny)
      -> (%m)
  %p : Tensor = aten::permute(%y, %dims)
  %a : Tensor, %b : Tensor = prim::ConstantChunk[chunks=2, dim=1](%p)
  return (%a, %b))");
  graph->registerOutput(graph->insertConstant(at::ones({3, 4}).t())->setDebugName("weight"));
  graph->registerOutput(
      graph->insertConstant(at::native::wrapped_scalar_tensor(2.5))->setDebugName("number"));
  for (Value* output : graph->outputs()) output->setType(c10::TensorType::get());
  return graph;
}

uint8_t& byte_of(const SavedForm& saved, int64_t index) {
  return saved.program.data_ptr<uint8_t>()[index];
}

constexpr const char* kCallsTestOp = R"(
graph(%x : Tensor, %n : int):
  %y : Tensor = saving::scale(%x, %n)
  return (%y))";

/// The operators of one version of torch, for as long as the result lives.
torch::Library library_of(std::initializer_list<const char*> schemas) {
  torch::Library library(torch::Library::FRAGMENT, "saving", std::nullopt, __FILE__, __LINE__);
  for (const char* schema : schemas) library.def(schema);
  return library;
}

SavedForm saved_by_earlier_torch() {
  const auto earlier = library_of({"scale.Scalar(Tensor x, Scalar by) -> Tensor"});
  return encode(*parse(kCallsTestOp), {});
}

const Node* last_node(const Decoded& decoded) { return decoded.subgraph->outputs()[0]->node(); }

TEST(SavedForm, KeepsItsOverloadWhenAnotherFitsFirst) {
  const SavedForm saved = saved_by_earlier_torch();
  const auto later = library_of(
      {"scale.int(Tensor x, int by) -> Tensor", "scale.Scalar(Tensor x, Scalar by) -> Tensor"});
  ASSERT_EQ(parse(kCallsTestOp)->outputs()[0]->node()->schema().overload_name(), "int");
  const Decoded decoded = decode(saved);
  EXPECT_EQ(last_node(decoded)->schema().overload_name(), "Scalar");
  EXPECT_EQ(last_node({decoded.subgraph->copy()})->schema().overload_name(), "Scalar");
}

TEST(SavedForm, GivesANewArgumentItsDefault) {
  const SavedForm saved = saved_by_earlier_torch();
  const auto later = library_of({"scale.Scalar(Tensor x, Scalar by, int dim=-3) -> Tensor"});
  const Decoded decoded = decode(saved);
  EXPECT_EQ(last_node(decoded)->input(2)->node()->i(attr::value), -3);
}

TEST(SavedForm, NamesAnOverloadThatIsGone) {
  const SavedForm saved = saved_by_earlier_torch();
  const auto later = library_of({"scale.int(Tensor x, int by) -> Tensor"});
  EXPECT_THAT([&] { decode(saved); }, ThrowsMessage<c10::Error>(HasSubstr("saving::scale.Scalar")));
}

TEST(SavedForm, NamesAnOptionThatItDoesNotKnow) {
  const SavedForm saved = encode(*sample(), {.strict = true});
  format::Body body = format::unseal(saved.program);
  body.bytes.replace(body.bytes.find("strict"), 6, "sparse");
  const SavedForm newer{format::seal(body), saved.weights};
  EXPECT_THAT([&] { decode(newer); }, ThrowsMessage<c10::Error>(HasSubstr("option 'sparse'")));
}

TEST(SavedForm, ReadsTheFlagsOfFormat1) {
  const std::string empty_block(3, '\0');
  const CompileOptions options = decode({format::seal({'\x0D' + empty_block, 1})}).options;
  EXPECT_TRUE(options.strict);
  EXPECT_FALSE(options.winograd);
  EXPECT_EQ(options.rounding, Rounding::SaturatedFloat16);
}

TEST(SavedForm, KeepsTheGraphAndTheOptions) {
  const GraphPtr graph = sample();
  const Decoded decoded =
      decode(encode(*graph, {.strict = true, .winograd = false, .rounding = Rounding::Float16}));
  decoded.subgraph->lint();
  EXPECT_EQ(decoded.subgraph->toString(false), graph->toString(false));
  EXPECT_TRUE(decoded.options.strict);
  EXPECT_FALSE(decoded.options.winograd);
  EXPECT_EQ(decoded.options.rounding, Rounding::Float16);
}

TEST(SavedForm, KeepsWrappedNumbersAndTheStridesOfWeights) {
  SavedForm saved = encode(*sample(), {});
  ASSERT_EQ(saved.weights.size(), 1);
  saved.weights[0] = saved.weights[0].contiguous();
  const GraphPtr graph = decode(saved).subgraph;
  EXPECT_EQ(graph->outputs()[2]->node()->t(attr::value).strides(), at::IntArrayRef({1, 4}));
  EXPECT_TRUE(
      graph->outputs()[3]->node()->t(attr::value).unsafeGetTensorImpl()->is_wrapped_number());
}

TEST(SavedForm, NamesANewerFormat) {
  const SavedForm saved = encode(*sample(), {});
  byte_of(saved, std::string_view("BRAID").size()) = format::kVersion + 1;
  EXPECT_THAT([&] { decode(saved); }, ThrowsMessage<c10::Error>(HasSubstr("newer Braid")));
}

TEST(SavedForm, NoticesEveryChangedByteAndEveryCut) {
  const SavedForm saved = encode(*sample(), {});
  for (int64_t i = 0; i < saved.program.numel(); ++i) {
    byte_of(saved, i) ^= 0x10;
    EXPECT_THROW(decode(saved), c10::Error) << i;
    byte_of(saved, i) ^= 0x10;
    EXPECT_THROW(decode({saved.program.narrow(0, 0, i), saved.weights}), c10::Error) << i;
  }
  EXPECT_THROW(decode({saved.program, {}}), c10::Error);
}

TEST(SavedForm, SurvivesRandomDamageBehindAValidChecksum) {
  const SavedForm saved = encode(*sample(), {});
  const std::string body = format::unseal(saved.program).bytes;
  std::mt19937 random(1);
  int rejected = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string damaged = body;
    for (int i = 0; i <= trial % 3; ++i) {
      damaged[random() % damaged.size()] = static_cast<char>(random() % (trial % 2 ? 256 : 12));
    }
    try {
      decode({format::seal({damaged}), saved.weights});
    } catch (const c10::Error&) {
      ++rejected;
    }
  }
  EXPECT_GT(rejected, 1000);
}

}  // namespace
}  // namespace braid::fuser
