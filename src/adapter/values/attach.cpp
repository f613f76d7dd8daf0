// The half of the adapter that gives the virtual GPU its values. It is loaded only under `--virtual`.
//
// Each operator runs twice. Its CUDA implementation is rehearsed, with kernels that do nothing, so that
// allocations and errors are the real ones. Then the CPU computes into the same memory.
#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>

#include <algorithm>

#include "adapter/values/aliases.h"
#include "adapter/values/compute.h"
#include "virtual/control.h"

namespace cuprit::adapter {
namespace {

// The operator that this thread is rehearsing.
thread_local const Recipe* rehearsed = nullptr;

// Where CUDA has a device-side assertion, the CPU raises one of these.
bool is_assertion(std::string_view message) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{
          "out of bounds", "out of range", "out of DATA bounds", "between 0 and 1", "probability tensor",
          "invalid multinomial distribution", "p_in >= 0", "invalid Poisson rate", "invalid max index",
          "valid range", "Expected idx >= 0", "Number of elements of source"},
      [&](std::string_view part) { return message.find(part) != std::string_view::npos; });
}

// The CPU's numbers follow from the CUDA generator's state, which the rehearsal then advances as usual. So
// seeding and restoring that generator work, and the CPU's own generator is untouched.
std::uint64_t seed_for(const std::vector<c10::IValue>& inputs) {
  std::optional<at::Generator> generator;
  std::optional<c10::Device> device;
  for (const c10::IValue& input : inputs) {
    if (input.isGenerator() && input.toGenerator().defined()) generator = input.toGenerator();
    for_each_tensor(input, [&](const at::Tensor& tensor) {
      if (tensor.is_cuda()) device = tensor.device();
    });
  }
  if (!generator) generator = at::globalContext().defaultGenerator(device.value_or(at::kCUDA));
  if (!generator->device().is_cuda()) return 0;  // the rehearsal refuses it
  return c10::twang_mix64(c10::twang_mix64(generator->current_seed()) ^ generator->get_offset());
}

class ComputingKernel final : public c10::OperatorKernel {
 public:
  ComputingKernel(c10::KernelFunction cuda, Recipe recipe)
      : cuda_(std::move(cuda)), recipe_(std::move(recipe)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    const bool nested = rehearsed != nullptr;
    if ((nested && !recipe_.counts_nonzero && !rehearsed->reads_back) || cuprit_virtual_faulted()) {
      cuda_.callBoxed(op, keys, stack);
      return;
    }
    if (!recipe_.available) refuse(op, "it has no CPU kernel");

    const auto given = torch::jit::last(*stack, op.schema().arguments().size());
    const std::vector<c10::IValue> inputs(given.begin(), given.end());
    const std::size_t stack_base = stack->size() - inputs.size();
    const std::uint64_t seed = recipe_.random ? seed_for(inputs) : 0;
    const bool rehearsed_whole = rehearse(op, keys, stack, inputs);
    if (rehearsed_whole && cuprit_virtual_faulted()) return;
    try {
      if (rehearsed_whole) {
        compute(op, recipe_, inputs, std::span(*stack).last(op.schema().returns().size()), seed);
      } else {
        stack->resize(stack_base);
        std::ranges::move(compute_and_allocate(op, recipe_, inputs, seed), std::back_inserter(*stack));
        cuprit_process()->virtual_notes.approximated = record::text(op.operator_name().name);
      }
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::NotImplementedError& error) {
      refuse(op, error.what_without_backtrace());
    } catch (const c10::Error& error) {
      const std::string_view name = base_name(op.operator_name());
      const bool asserts = is_assertion(error.what_without_backtrace()) || name == "_assert_async";
      if (!asserts || !rehearsed_whole) throw;
      if (!nested) {
        cuprit_virtual_assert(std::string(name).c_str(),
                              error.msg().substr(0, error.msg().find('\n')).c_str());
      }
    }
  }

 private:
  // False when the CUDA implementation could not get through: it branched on values that no kernel wrote, or
  // needed a library that the virtual GPU lacks. The CPU alone then decides on the results, and on errors.
  bool rehearse(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack,
                const std::vector<c10::IValue>& inputs) const {
    virtual_gpu::Rehearsal rehearsal{.answers_reads = !recipe_.is_copy};
    if (recipe_.counts_nonzero) rehearsal.answer = nonzero_count(inputs.front().toTensor());
    try {
      const auto restore = c10::make_scope_exit(
          [outer = cuprit_virtual_rehearse(&rehearsal), outer_recipe = std::exchange(rehearsed, &recipe_)] {
            cuprit_virtual_rehearse(outer);
            rehearsed = outer_recipe;
          });
      cuda_.callBoxed(op, keys, stack);
      return true;
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const std::exception&) {
      const bool lacking = rehearsal.missing[0] != '\0';
      if (cuprit_virtual_faulted() || !(lacking || rehearsal.was_read)) throw;
      if (recipe_.twin == nullptr) return false;
      if (lacking) cuprit_virtual_unsupported(rehearsal.missing);
      throw;
    }
  }

  [[noreturn]] static void refuse(const c10::OperatorHandle& op, const char* reason) {
    const std::string name = c10::toString(op.operator_name());
    cuprit_virtual_unsupported(name.c_str());
    TORCH_CHECK_NOT_IMPLEMENTED(false, "cuprit's virtual GPU cannot compute ", name, ": ", reason);
  }

  c10::KernelFunction cuda_;
  Recipe recipe_;
};

// Replacing a kernel is the purpose here, and PyTorch warns of it.
struct IgnoreWarnings final : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

void replace_cuda_kernels() {
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
  const auto built_in = [](const auto& name) {
    return name.name.starts_with("aten::") || name.name.starts_with("torchvision::");
  };
  for (const auto& op : find_operators(built_in)) {
    auto recipe = recipe_for(op);
    if (!recipe) continue;
    // The dispatcher has no public way to the kernel being replaced in every version, hence
    // -fno-access-control.
    const c10::KernelFunction cuda = op.operatorDef_->op.lookup(c10::DispatchKeySet(c10::DispatchKey::CUDA));
    register_kernel(op, c10::DispatchKey::CUDA, std::make_unique<ComputingKernel>(cuda, std::move(*recipe)));
  }
  cuprit_virtual_expect_values();
}

}  // namespace
}  // namespace cuprit::adapter

CUPRIT_EXPORT const char* cuprit_values_attach() {
  return cuprit::adapter::failure_of(cuprit::adapter::replace_cuda_kernels);
}
