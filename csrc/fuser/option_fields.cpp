#include "fuser/option_fields.h"

namespace braid::fuser {
namespace {

using Kinds = std::set<std::string>;
using Names = std::vector<std::string>;

/// How an option of type T looks to TorchScript. Where `Script` is T, torch converts it.
template <typename T>
struct Form;

template <typename T>
struct NativeForm {
  using Script = T;
  static IValue box(const T& value) { return value; }
  static T unbox(const IValue& value) { return value.to<T>(); }
};

template <>
struct Form<bool> : NativeForm<bool> {
  static constexpr auto kName = "flag";
};

template <>
struct Form<int64_t> : NativeForm<int64_t> {
  static constexpr auto kName = "integer";
};

template <>
struct Form<std::string> : NativeForm<std::string> {
  static constexpr auto kName = "text";
};

template <>
struct Form<Names> : NativeForm<Names> {
  static constexpr auto kName = "names";
};

template <>
struct Form<Kinds> {
  static constexpr auto kName = "kinds";
  using Script = Names;
  static IValue box(const Kinds& kinds) { return Names(kinds.begin(), kinds.end()); }
  static Kinds unbox(const IValue& value) {
    const auto names = value.to<Names>();
    return {names.begin(), names.end()};
  }
};

template <>
struct Form<Rounding> {
  static constexpr auto kName = "integer";
  using Script = int64_t;
  static IValue box(Rounding rounding) { return static_cast<int64_t>(rounding); }
  static Rounding unbox(const IValue& value) {
    const int64_t number = value.toInt();
    TORCH_CHECK(number >= 0 && number <= static_cast<int64_t>(Rounding::SaturatedFloat16),
                "This version of Braid has no rounding numbered ", number);
    return static_cast<Rounding>(number);
  }
};

template <typename T>
struct Form<std::optional<T>> : Form<T> {
  using Script = std::optional<typename Form<T>::Script>;
  static IValue box(const std::optional<T>& value) {
    return value ? Form<T>::box(*value) : IValue();
  }
};

template <typename Struct, typename T, T Struct::* member>
OptionField<Struct> field(const char* name, const char* meaning) {
  return {name,
          meaning,
          Form<T>::kName,
          c10::getTypePtrCopy<typename Form<T>::Script>(),
          [](const Struct& options) { return Form<T>::box(options.*member); },
          [](Struct& options, const IValue& value) {
            if (!value.isNone()) options.*member = Form<T>::unbox(value);
          }};
}

}  // namespace

#define FIELD(type, name, initial, meaning) field<Struct, type, &Struct::name>(#name, meaning),

const std::vector<OptionField<Options>>& option_fields() {
  using Struct = Options;
  static const std::vector fields{BRAID_OPTIONS(FIELD)};
  return fields;
}

const std::vector<OptionField<CompileOptions>>& compile_option_fields() {
  using Struct = CompileOptions;
  static const std::vector fields{BRAID_COMPILE_OPTIONS(FIELD)
                                      FIELD(Rounding, rounding, {}, "round what each op computes")};
  return fields;
}

#undef FIELD

}  // namespace braid::fuser
