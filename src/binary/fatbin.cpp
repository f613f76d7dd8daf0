#include "binary/fatbin.h"

#include <cstdint>
#include <cstring>

namespace cuprit::binary {
namespace {

constexpr std::uint32_t kWrapperMagic = 0x466243b1;
constexpr std::uint32_t kContainerMagic = 0xba55ed50;
constexpr std::uint16_t kPtx = 1;
constexpr std::uint16_t kMachineCode = 2;

struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const std::byte* container;
};

struct Container {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t payload_size;
};

struct Image {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t payload_size;
  std::uint32_t unused[3];
  std::uint32_t capability;
};

template <class Header>
Header read(const void* bytes) {
  Header header;
  std::memcpy(&header, bytes, sizeof header);
  return header;
}

}  // namespace

std::span<const std::byte> registered_fatbin(const void* wrapper) {
  const auto outer = read<Wrapper>(wrapper);
  if (outer.magic != kWrapperMagic) return {};
  const auto container = read<Container>(outer.container);
  if (container.magic != kContainerMagic) return {};
  return {outer.container, container.header_size + container.payload_size};
}

bool may_run_on(std::span<const std::byte> fatbin, unsigned capability) {
  if (fatbin.size() < sizeof(Container)) return true;
  const auto container = read<Container>(fatbin.data());
  if (container.magic != kContainerMagic || container.header_size >= fatbin.size()) return true;
  for (auto rest = fatbin.subspan(container.header_size); !rest.empty();) {
    if (rest.size() < sizeof(Image)) return true;
    const auto image = read<Image>(rest.data());
    if (image.header_size < sizeof(Image) || image.header_size > rest.size() ||
        image.payload_size > rest.size() - image.header_size) {
      return true;
    }
    if (image.kind != kPtx && image.kind != kMachineCode) return true;
    // PTX is compiled for any later card; machine code runs only within its own generation.
    const bool same_generation = image.capability / 10 == capability / 10;
    if (image.capability <= capability && (image.kind == kPtx || same_generation)) return true;
    rest = rest.subspan(image.header_size + image.payload_size);
  }
  return false;
}

}  // namespace cuprit::binary
