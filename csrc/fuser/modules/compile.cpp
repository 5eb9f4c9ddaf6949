#include "fuser/modules/compile.h"

#include "fuser/explain/idle_warning.h"
#include "fuser/modules/freeze.h"
#include "fuser/modules/panels.h"
#include "fuser/modules/private_copy.h"
#include "fuser/precision/quantizer.h"

namespace braid::fuser {
namespace {

bool leaves_no_op_out(const Settings& settings) {
  return !settings.picks_kinds() && !settings.max_group_size && settings.min_group_size <= 1;
}

/// A lower precision starts from the weights themselves.
Module without_panels(const Module& module) {
  if (!holds_panels(module)) return module;
  Settings unfused;
  unfused.only.emplace();
  unfused.hooks.rewrite = [](Graph& graph, const Settings&) { unpack_all_panels(graph); };
  return freeze_and_fuse(module, unfused);
}

Module final_form(const Module& module, const Settings& settings) {
  Module compiled = freeze_and_fuse(module, settings);
  warn_if_nothing_fused(compiled, settings);
  return compiled;
}

}  // namespace

Module compile_module(const Module& module, Settings settings, const Calibrate& calibrate) {
  if (calibrate && settings.precision.value_or("bfloat16") == "bfloat16")
    throw std::invalid_argument("calibration needs a precision of 'int8' or 'int4'");
  if (!settings.precision) {
    PanelPacker packer(module);
    // If the options left a layer outside the groups, it would unpack its weight on each call.
    if (leaves_no_op_out(settings) && !settings.hooks.rewrite)
      settings.hooks.rewrite = [&](Graph& graph, const Settings&) { packer.pack(graph); };
    return final_form(module, settings);
  }

  if (!settings.quantizer) settings.quantizer = std::make_shared<Quantizer>();
  Quantizer& quantizer = *settings.quantizer;
  quantizer.add_names(module);
  quantizer.check_patterns(settings.keep_float32);
  const Module source = without_panels(module);
  if (calibrate) {
    // Compiling the few calls would take longer than running them as they are.
    Settings observing = settings;
    observing.only.emplace();
    const Quantizer::Task task = std::exchange(quantizer.task, Quantizer::Task::ObserveRanges);
    calibrate(private_copy(freeze_and_fuse(source, observing)));
    quantizer.finish_calibration();
    quantizer.task = task;
  }
  return final_form(source, settings);
}

}  // namespace braid::fuser
