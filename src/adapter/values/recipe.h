// How each operator gets its values on the virtual GPU.
#pragma once

#include <optional>

#include "adapter/values/twins.h"

namespace cuprit::adapter {

struct Recipe {
  Twin twin = nullptr;                      // otherwise the operator's own CPU kernel
  std::optional<c10::OperatorHandle> into;  // its out= form, which writes the outputs with no copy
  bool available = true;                    // there is a twin or a CPU kernel
  bool random = false;
  bool widens_half = false;  // computed in single precision, as CUDA does inside the kernel
  bool widens_bfloat16 = false;
  bool counts_nonzero = false;  // its CUDA implementation reads that count back, to size the output
  bool reads_back = false;      // its CUDA implementation reads the results of the operators that it calls
  bool is_copy = false;
};

// Nothing for an operator that computes nothing, or does so only through other operators.
std::optional<Recipe> recipe_for(const c10::OperatorHandle& op);

}  // namespace cuprit::adapter
