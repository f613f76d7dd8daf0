// CPU tensors over the virtual GPU's memory.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/flat_hash_map.h>

namespace cuprit::adapter {

// For one operator call. Tensors that are the same, or share a storage, stay so: kernels test for both.
class Aliases {
 public:
  // A tensor that is not on the device is returned as it is.
  at::Tensor of(const at::Tensor& tensor);

  // Also looks inside lists, and turns a CUDA device into the CPU.
  c10::IValue of(const c10::IValue& value);

 private:
  ska::flat_hash_map<const c10::TensorImpl*, at::Tensor> tensors_;
  ska::flat_hash_map<const c10::StorageImpl*, c10::Storage> storages_;
};

template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) for_each_tensor(item, visit);
  }
}

template <class Change>
c10::IValue map_tensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) return value.toTensor().defined() ? c10::IValue(change(value.toTensor())) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList changed(value.toList().elementType());
  changed.reserve(value.toListRef().size());
  for (const c10::IValue& item : value.toListRef()) changed.push_back(map_tensors(item, change));
  return changed;
}

}  // namespace cuprit::adapter
