// NVML, which sees every card whatever CUDA_VISIBLE_DEVICES says.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#pragma GCC visibility push(default)
#include <nvml.h>
#pragma GCC visibility pop
#include <strings.h>

#include <cstdio>

#include "virtual/machine.h"

using namespace cuprit;
using namespace cuprit::virtual_gpu;

struct nvmlDevice_st {
  char unused;
};

namespace {

nvmlDevice_st cards[record::kMaxDevices];

int card_of(nvmlDevice_t device) { return static_cast<int>(device - cards); }

nvmlReturn_t write_text(char* out, unsigned size, const std::string& text) {
  return std::snprintf(out, size, "%s", text.c_str()) < static_cast<int>(size) ? NVML_SUCCESS
                                                                               : NVML_ERROR_INSUFFICIENT_SIZE;
}

template <class Info>
nvmlReturn_t list_processes(nvmlDevice_t device, unsigned* count, Info* out) {
  const auto shares = Machine::get().ledger().shares(card_of(device));
  const bool fits = shares.size() <= *count;
  *count = shares.size();
  if (!fits) return NVML_ERROR_INSUFFICIENT_SIZE;
  for (const auto& share : shares) {
    *out = {};
    out->pid = share.pid;
    (out++)->usedGpuMemory = share.bytes;
  }
  return NVML_SUCCESS;
}

template <class Memory>
nvmlReturn_t describe_memory(nvmlDevice_t device, Memory* memory) {
  memory->total = Machine::get().card().capacity;
  memory->used = Machine::get().ledger().used(card_of(device));
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

}  // namespace

nvmlReturn_t nvmlInit() { return NVML_SUCCESS; }
nvmlReturn_t nvmlInit_v2() { return NVML_SUCCESS; }
nvmlReturn_t nvmlInitWithFlags(unsigned) { return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

const char* nvmlErrorString(nvmlReturn_t status) {
  if (status == NVML_SUCCESS) return "Success";
  return status == NVML_ERROR_NOT_SUPPORTED ? "Not Supported" : "Invalid Argument";
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = kDriverVersion;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = Machine::get().card_count();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (index >= static_cast<unsigned>(Machine::get().card_count())) return NVML_ERROR_INVALID_ARGUMENT;
  *device = &cards[index];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* id, nvmlDevice_t* device) {
  // Callers write the domain with four digits or eight.
  const std::string wanted = id;
  const std::string bus = wanted.substr(wanted.find(':') + 1);
  for (int card = 0; card < Machine::get().card_count(); ++card) {
    const std::string own = bus_id(card);
    if (strcasecmp(bus.c_str(), &own[own.find(':') + 1]) == 0) {
      return nvmlDeviceGetHandleByIndex_v2(card, device);
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  *index = card_of(device);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t, char* name, unsigned size) {
  return write_text(name, size, Machine::get().card().product);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* text, unsigned size) {
  return write_text(text, size, uuid(card_of(device)));
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t, nvmlGpuFabricInfoV_t* fabric) {
  // The fields up to this one are in every version of the structure.
  fabric->state = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return describe_memory(device, memory);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  memory->reserved = 0;
  return describe_memory(device, memory);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count,
                                                  nvmlProcessInfo_v1_t* out) {
  return list_processes(device, count, out);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* out) {
  return list_processes(device, count, out);
}
