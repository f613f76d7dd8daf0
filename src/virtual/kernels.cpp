#include "virtual/kernels.h"

#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "binary/fatbin.h"
#include "binary/loaded.h"
#include "record/launch_limits.h"
#include "record/mailbox_kernels.h"
#include "virtual/properties.h"
#include "virtual/variables.h"

namespace cuprit::virtual_gpu {
namespace {

struct Kernel {
  const char* name;
  const void* wrapper;
  std::uint32_t shared_limit = record::kDefaultSharedBytes;
  bool suits_card = false;  // known to, since an earlier launch
};

// Inherited over fork, unlike the machine: a child may start CUDA with kernels that its parent registered.
struct Kernels {
  std::mutex mutex;
  std::unordered_map<const void*, Kernel> by_identity;
};

Kernels& kernels() {
  static auto* all = new Kernels;
  return *all;
}

Kernel* find_kernel(const void* identity) {
  const std::lock_guard lock(kernels().mutex);
  const auto found = kernels().by_identity.find(identity);
  return found != kernels().by_identity.end() ? &found->second : nullptr;
}

// CUPRIT_VIRTUAL_INJECT lists NAME=CODE: a kernel whose name contains NAME ends with that error, or 0 for
// none.
std::optional<Status> injected_outcome(std::string_view kernel) {
  static const auto& entries = *new std::vector(comma_separated(variable("CUPRIT_VIRTUAL_INJECT")));
  for (const std::string_view entry : entries) {
    const auto equals = entry.find('=');
    if (equals != std::string_view::npos && kernel.find(entry.substr(0, equals)) != std::string_view::npos) {
      return static_cast<Status>(std::strtol(&entry[equals] + 1, nullptr, 10));
    }
  }
  return std::nullopt;
}

template <class Value>
Value& argument(void** arguments, int position) {
  return *static_cast<Value*>(arguments[position]);
}

}  // namespace

void register_kernel(const void* identity, const char* name, const void* wrapper) {
  const std::lock_guard lock(kernels().mutex);
  kernels().by_identity.insert_or_assign(identity, Kernel{name, wrapper});
}

void* load_kernel(const char* name) {
  char* kept = strdup(name);
  register_kernel(kept, kept, nullptr);
  return kept;
}

Status allow_shared_bytes(const void* identity, int bytes) {
  Kernel* kernel = find_kernel(identity);
  if (kernel == nullptr) return kInvalidFunction;
  if (bytes < 0 || bytes > limits_of(Machine::get().card()).shared_per_block) return kInvalidValue;
  kernel->shared_limit = std::max<std::uint32_t>(bytes, kernel->shared_limit);
  return kSuccess;
}

Status launch(const void* identity, const record::Launch& shape, void** arguments) {
  Machine& machine = Machine::get();
  bool runs = false;
  if (const Status status = machine.begin_kernel(runs)) return status;
  Kernel* kernel = find_kernel(identity);
  if (kernel == nullptr) return kInvalidFunction;
  if (!kernel->suits_card && kernel->wrapper != nullptr) {
    kernel->suits_card =
        binary::may_run_on(binary::registered_fatbin(kernel->wrapper), machine.card().capability);
    if (!kernel->suits_card) return kNoKernelImage;
  }
  if (record::judge_launch(shape) != record::LaunchShape::kValid) return kInvalidConfiguration;
  if (shape.shared_bytes > kernel->shared_limit) return kInvalidValue;
  if (machine.faulted()) return kSuccess;

  if (const auto outcome = injected_outcome(kernel->name)) {
    if (*outcome != kSuccess) machine.fault(*outcome);
    return kSuccess;
  }
  if (!runs) return kSuccess;
  if (std::strcmp(kernel->name, record::kCheckKernel) == 0) {
    record::run_check(argument<record::Check>(arguments, 0), argument<record::Mailbox*>(arguments, 1), 0, 1);
    return kSuccess;
  }
  if (std::strcmp(kernel->name, record::kMarkKernel) == 0) {
    record::run_mark(argument<record::Marker>(arguments, 0), argument<record::Marker*>(arguments, 1));
    return kSuccess;
  }
  // torch.cuda._sleep has no result.
  if (std::strstr(kernel->name, "spin_kernel") != nullptr && binary::object_at(identity).is_pytorch()) {
    return kSuccess;
  }
  return machine.compute(kernel->name);
}

}  // namespace cuprit::virtual_gpu
