// What a virtual card answers about itself.
#pragma once

#include <cstddef>

#include "record/cards.h"
#include "virtual/machine.h"

namespace cuprit::virtual_gpu {

// The figures that NVIDIA's programming guide gives per compute capability.
struct Limits {
  int shared_per_block;  // with the opt-in
  int shared_per_multiprocessor;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
};

constexpr Limits limits_of(const record::Card& card) {
  switch (card.capability) {
    case 61: return {48 << 10, 96 << 10, 2048, 32};
    case 70: return {96 << 10, 96 << 10, 2048, 32};
    case 75: return {64 << 10, 64 << 10, 1024, 16};
    case 80: return {163 << 10, 164 << 10, 2048, 32};
    case 86: return {99 << 10, 100 << 10, 1536, 16};
    case 90: return {227 << 10, 228 << 10, 2048, 32};
    default: return {99 << 10, 100 << 10, 1536, 24};
  }
}

// cudaDeviceProp changed between major versions, so device_properties.cpp is compiled against both headers.
// CUDA 11's layout is the start of CUDA 12's. At most `size` bytes are written.
void fill_properties_12(void* out, std::size_t size, int device);
void fill_properties_13(void* out, std::size_t size, int device);

// `attribute` is a cudaDeviceAttr or a CUdevice_attribute, which are numbered alike.
Status get_attribute(int* value, int attribute, int device);

int resident_blocks(int block_threads, std::size_t shared_bytes);

}  // namespace cuprit::virtual_gpu
