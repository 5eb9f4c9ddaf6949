// Loads an ordinary TorchScript file, compiles it with Braid, and serves it from several threads.
//
//   serve [--int8] MODEL.pt SIZE...
//
// The model takes one float32 tensor of shape [batch, SIZE...] and returns one tensor.

#include <future>
#include <iostream>
#include <string>
#include <vector>

#include <ATen/Context.h>
#include <ATen/ops/randn.h>
#include <braid/braid.h>
#include <torch/csrc/jit/serialization/import.h>

namespace {

constexpr int kThreads = 4;
constexpr int kRequestsPerThread = 25;
constexpr int kLargestBatch = 5;

using Request = std::vector<c10::IValue>;

// A real host would get them from its clients.
std::vector<Request> make_requests(std::vector<int64_t> shape) {
  const c10::InferenceMode inference;
  at::manual_seed(0);
  std::vector<Request> requests;
  for (int i = 0; i < kRequestsPerThread; ++i) {
    shape[0] = 1 + i % kLargestBatch;
    requests.push_back({at::randn(shape)});
  }
  return requests;
}

// Returns how many answers differ from the original model's.
int serve(torch::jit::Module compiled, torch::jit::Module original, std::vector<int64_t> shape,
          const std::vector<Request>& requests, double tolerance) {
  const c10::InferenceMode inference;
  const auto batch_of = [&](const std::vector<int64_t>& sizes) {
    shape[0] = sizes[0];
    return std::vector<c10::IValue>{at::zeros(shape)};
  };
  braid::prepare(compiled, batch_of, {{.least = 1, .most = kLargestBatch}});  // No request stalls.

  int wrong = 0;
  for (const Request& request : requests) {
    const at::Tensor answer = compiled.forward(request).toTensor();
    wrong += answer.allclose(original.forward(request).toTensor(), tolerance, tolerance) ? 0 : 1;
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
  const std::vector<Request> requests = make_requests(shape);
  // Calibration fixes the ranges of the activations, so it should see typical requests.
  const torch::jit::Module compiled =
      in_int8 ? braid::compile(original, {.precision = "int8"}, requests)
              : braid::compile(original);

  std::vector<std::future<int>> workers;
  for (int i = 0; i < kThreads; ++i) {
    workers.push_back(std::async(std::launch::async, serve, compiled, original, shape, requests,
                                 in_int8 ? 0.1 : 1e-4));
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
