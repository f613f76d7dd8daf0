#include "adapter/values/aliases.h"

namespace cuprit::adapter {

at::Tensor Aliases::of(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda()) return tensor;
  at::Tensor& alias = tensors_[tensor.unsafeGetTensorImpl()];
  if (alias.defined()) return alias;
  const c10::Storage& device_storage = tensor.storage();
  c10::Storage& storage = storages_[device_storage.unsafeGetStorageImpl()];
  if (!storage) {
    // Not resizable: a kernel that moved the data elsewhere would leave the device's tensor unwritten.
    storage = c10::Storage(c10::Storage::use_byte_size_t(), device_storage.nbytes(),
                           c10::DataPtr(const_cast<void*>(device_storage.data()), at::kCPU));
  }
  alias = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                     tensor.storage_offset());
  if (tensor.is_conj()) alias._set_conj(true);
  if (tensor.is_neg()) alias._set_neg(true);
  if (tensor._is_zerotensor()) alias._set_zero(true);
  return alias;
}

c10::IValue Aliases::of(const c10::IValue& value) {
  if (value.isDevice() && value.toDevice().is_cuda()) return c10::Device(at::kCPU);
  return map_tensors(value, [this](const at::Tensor& tensor) { return of(tensor); });
}

}  // namespace cuprit::adapter
