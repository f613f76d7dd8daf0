// What PyTorch's CUDA kernels assert of their inputs.
#pragma once

#include <c10/util/SmallVector.h>

#include <optional>
#include <string_view>

#include "adapter/operators.h"
#include "record/mailbox.h"

namespace cuprit::adapter {

struct Requirement {
  at::Tensor tensor;
  record::Role role;
  double low = 0;
  double high = 0;  // inclusive
  std::int64_t dimension = -1;
  std::optional<std::int64_t> ignored = std::nullopt;
};

using Requirements = c10::SmallVector<Requirement, 2>;

// May throw on arguments that the operator itself is about to refuse.
using RequirementRule = Requirements (*)(const Arguments&);

struct AssertingOperator {
  RequirementRule rule = nullptr;
  std::string_view known_as;  // the name that users call it by
};

// By base name. The rule is null for an operator that asserts nothing.
AssertingOperator asserting_operator(std::string_view name);

}  // namespace cuprit::adapter
