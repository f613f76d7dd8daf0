// Access to PyTorch's dispatcher, for both halves of the adapter.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>
#include <string_view>
#include <vector>

namespace cuprit::adapter {

// "add" for aten::add.Tensor; operators outside aten keep their namespace.
inline std::string_view base_name(const c10::OperatorName& name) {
  constexpr std::string_view kAten = "aten::";
  const std::string_view full = name.name;
  return full.starts_with(kAten) ? full.substr(kAten.size()) : full;
}

// Every operator, with each of its overloads, whose name `wanted` accepts.
template <class Predicate>
std::vector<c10::OperatorHandle> find_operators(const Predicate& wanted) {
  auto& dispatcher = c10::Dispatcher::singleton();
  std::vector<c10::OperatorHandle> found;
  for (const auto& name : dispatcher.getAllOpNames()) {
    if (!wanted(name)) continue;
    if (auto handle = dispatcher.findSchema(name)) found.push_back(*handle);
  }
  return found;
}

// For the life of the process: unregistering at exit would race with threads that still run.
template <class Kernel>
void register_kernel(const c10::OperatorHandle& op, c10::DispatchKey key, std::unique_ptr<Kernel> kernel) {
  new c10::RegistrationHandleRAII(c10::Dispatcher::singleton().registerImpl(
      op.operator_name(), key, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)), std::nullopt,
      nullptr, "cuprit"));
}

// An operator's arguments, by the names in its schema.
class Arguments {
 public:
  Arguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> values)
      : schema_(schema), values_(values) {}

  // None where this overload, or this PyTorch, has no such argument.
  const c10::IValue& operator[](std::string_view name) const {
    static const c10::IValue none;
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (schema_.arguments()[index].name() == name) return values_[index];
    }
    return none;
  }

  // Undefined where the argument is not a tensor.
  at::Tensor tensor(std::string_view name) const {
    const c10::IValue& value = (*this)[name];
    return value.isTensor() ? value.toTensor() : at::Tensor();
  }

  const c10::FunctionSchema& schema() const { return schema_; }

 private:
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<c10::IValue> values_;
};

// The result of an `attach` entry point: null, or why it failed.
template <class Attach>
const char* failure_of(const Attach& attach) noexcept {
  try {
    attach();
    return nullptr;
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    return (new std::string(message.substr(0, message.find('\n'))))->c_str();
  }
}

}  // namespace cuprit::adapter
