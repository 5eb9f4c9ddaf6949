// Loads an ordinary TorchScript file, compiles it with Braid, and serves it from several threads.
//
//   serve [--int8] MODEL.pt SIZE...
//
// The model takes one float32 tensor of shape [batch, SIZE...] and returns one tensor.

#include <future>
#include <iostream>
#include <string>
#include <vector>

#include <ATen/ops/randn.h>
#include <braid/braid.h>
#include <torch/csrc/jit/serialization/import.h>

namespace {

constexpr int kThreads = 4;
constexpr int kRequestsPerThread = 25;
constexpr int kLargestBatch = 5;
constexpr int kCalibrationBatch = 4096;

// A real host would calibrate on real requests.
torch::jit::Module compile_in_int8(const torch::jit::Module& original, std::vector<int64_t> shape) {
  shape[0] = kCalibrationBatch;
  return braid::compile(original, {.precision = "int8"}, {{at::randn(shape)}});
}

// Returns how many answers differ from the original model's.
int serve(torch::jit::Module compiled, torch::jit::Module original, std::vector<int64_t> shape,
          double tolerance) {
  const c10::InferenceMode inference;
  const auto batch_of = [&](const std::vector<int64_t>& sizes) {
    shape[0] = sizes[0];
    return std::vector<c10::IValue>{at::zeros(shape)};
  };
  braid::prepare(compiled, batch_of, {{.least = 1, .most = kLargestBatch}});  // No request stalls.

  int wrong = 0;
  for (int request = 0; request < kRequestsPerThread; ++request) {
    shape[0] = 1 + request % kLargestBatch;
    const at::Tensor input = at::randn(shape);
    const at::Tensor answer = compiled.forward({input}).toTensor();
    wrong += answer.allclose(original.forward({input}).toTensor(), tolerance, tolerance) ? 0 : 1;
  }
  return wrong;
}

}  // namespace

int main(int argc, char** argv) try {
  const bool in_int8 = argc > 1 && std::string(argv[1]) == "--int8";
  const int model = in_int8 ? 2 : 1;
  if (argc <= model) {
    std::cerr << "usage: serve [--int8] MODEL.pt SIZE...\n";
    return 2;
  }
  std::vector<int64_t> shape{1};
  for (int i = model + 1; i < argc; ++i) shape.push_back(std::stoll(argv[i]));

  const torch::jit::Module original = torch::jit::load(argv[model]);
  const torch::jit::Module compiled =
      in_int8 ? compile_in_int8(original, shape) : braid::compile(original);

  std::vector<std::future<int>> workers;
  for (int i = 0; i < kThreads; ++i) {
    workers.push_back(
        std::async(std::launch::async, serve, compiled, original, shape, in_int8 ? 0.1 : 1e-4));
  }
  int wrong = 0;
  for (auto& worker : workers) wrong += worker.get();

  std::cout << "requests " << kThreads * kRequestsPerThread << "\nwrong " << wrong << '\n';
  for (const auto& [name, count] : braid::stats()) std::cout << name << ' ' << count << '\n';
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
