// Loads a scripted potential and runs molecular dynamics with it, in TorchScript and then in Braid.
//
//   simulate MODEL.pt ATOMS STEPS
//
// The model takes atomic numbers, float64 positions and a [2, pairs] list of neighbours, and
// returns the energy and the forces. Its attribute `cutoff` says how near a neighbour is.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <string>

#include <ATen/ATen.h>
#include <braid/braid.h>
#include <torch/csrc/jit/serialization/import.h>

namespace {

constexpr double kSpacing = 2.5;
constexpr double kTimeStep = 0.02;

struct Atoms {
  at::Tensor numbers;
  at::Tensor positions;
  at::Tensor velocities;  // All masses are 1.
};

Atoms warm_crystal(int64_t count) {
  at::manual_seed(0);
  const at::Tensor side = at::arange(std::ceil(std::cbrt(count)), at::kDouble) * kSpacing;
  const at::Tensor positions = at::cartesian_prod({side, side, side}).narrow(0, 0, count);
  return {at::randint(1, 9, {count}, at::kLong), positions, at::randn_like(positions) * 0.3};
}

at::Tensor neighbours(const at::Tensor& positions, double cutoff) {
  return (at::cdist(positions, positions) < cutoff)
      .fill_diagonal_(false)
      .nonzero()
      .t()
      .contiguous();
}

// Integrates by velocity Verlet, and prints how far the total energy strays from its start.
void simulate(const std::string& name, torch::jit::Module potential, double cutoff, Atoms atoms,
              int steps) {
  auto& [numbers, positions, velocities] = atoms;
  double start_energy = 0;
  double drift = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) {
    const auto results =
        potential.forward({numbers, positions, neighbours(positions, cutoff)}).toTuple();
    const at::Tensor kick = results->elements()[1].toTensor() * (kTimeStep / 2);
    if (step > 0) velocities = velocities + kick;
    const double energy = results->elements()[0].toTensor().item<double>() +
                          velocities.square().sum().item<double>() / 2;
    if (step == 0) start_energy = energy;
    drift = std::max(drift, std::abs(energy - start_energy));
    velocities = velocities + kick;
    positions = positions + velocities * kTimeStep;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::cout << name << "_drift " << drift << '\n' << name << "_seconds " << time.count() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: simulate MODEL.pt ATOMS STEPS\n";
    return 2;
  }
  const torch::jit::Module potential = torch::jit::load(argv[1]);
  const double cutoff = potential.attr("cutoff").toDouble();
  const Atoms atoms = warm_crystal(std::stoll(argv[2]));
  const int steps = std::stoi(argv[3]);

  simulate("torchscript", potential, cutoff, atoms, steps);
  simulate("braid", braid::compile(potential), cutoff, atoms, steps);
  for (const auto& [name, count] : braid::stats()) std::cout << name << ' ' << count << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
