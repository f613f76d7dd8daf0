// Gives a rehearsed operator its values, from the CPU.
#pragma once

#include <cstdint>
#include <span>

#include "adapter/values/recipe.h"

namespace cuprit::adapter {

// `results` are what the CUDA implementation returned. Its tensors are filled in, and anything else replaced.
void compute(const c10::OperatorHandle& op, const Recipe& recipe, const std::vector<c10::IValue>& inputs,
             std::span<c10::IValue> results, std::uint64_t seed);

// For an operator without a twin whose rehearsal gave no results.
std::vector<c10::IValue> compute_and_allocate(const c10::OperatorHandle& op, const Recipe& recipe,
                                              const std::vector<c10::IValue>& inputs, std::uint64_t seed);

std::int64_t nonzero_count(const at::Tensor& on_device);

}  // namespace cuprit::adapter
