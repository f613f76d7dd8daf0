// cuDNN's recurrent networks. PyTorch makes its parameters views into the weight space, so that has a real
// layout.
#include <utility>

#include "virtual/cudnn.h"

using namespace cuprit;
using namespace cuprit::virtual_gpu;
using cudnn::Descriptor;
using cudnn::kOk;

namespace {

constexpr int kLstm = 2;
constexpr int kGru = 3;
constexpr int kDoubleBias = 2;
constexpr int kFloat = 0;
constexpr int kDouble = 1;

// The weight space holds every layer's matrices, and then every layer's biases.
struct Network {
  int gates;
  int directions;
  int type;
  int input;
  int hidden;
  int output;  // less than `hidden` with a projection
  int layers;

  std::size_t element_bytes() const { return type == kFloat ? 4 : type == kDouble ? 8 : 2; }
  int matrices_per_layer() const { return 2 * gates + (output != hidden ? 1 : 0); }

  // Matrices are numbered: each gate's for the input, each gate's for the state, and the projection.
  std::pair<int, int> shape(int pseudo_layer, int matrix) const {
    if (matrix >= 2 * gates) return {output, hidden};
    if (matrix >= gates) return {hidden, output};
    return {hidden, pseudo_layer < directions ? input : output * directions};
  }

  std::size_t matrix_offset(int pseudo_layer, int matrix) const {
    std::size_t elements = 0;
    for (int index = 0; index < pseudo_layer * matrices_per_layer() + matrix; ++index) {
      const auto [rows, columns] = shape(index / matrices_per_layer(), index % matrices_per_layer());
      elements += static_cast<std::size_t>(rows) * columns;
    }
    return elements * element_bytes();
  }

  std::size_t bias_offset(int pseudo_layer, int matrix) const {
    const std::size_t earlier = static_cast<std::size_t>(pseudo_layer) * 2 * gates + matrix;
    return matrix_offset(layers * directions, 0) + earlier * hidden * element_bytes();
  }
};

using _ = void*;  // an argument that is not looked at

}  // namespace

CUPRIT_EXPORT int cudnnCreateRNNDescriptor(Network** network) {
  *network = new Network{};
  return kOk;
}

CUPRIT_EXPORT int cudnnDestroyRNNDescriptor(Network* network) {
  delete network;
  return kOk;
}

CUPRIT_EXPORT int cudnnSetRNNDescriptor_v8(Network* network, int, int cell, int bias, int bidirectional,
                                           int skips_input, int type, int, int, int input, int hidden,
                                           int projection, int layers) {
  if (bias != kDoubleBias || skips_input != 0) {
    Machine::get().unsupported("cudnnSetRNNDescriptor_v8 in modes that PyTorch does not use");
    return cudnn::status_of(cudnn::Failure::kUnsupported);
  }
  const int gates = cell == kLstm ? 4 : cell == kGru ? 3 : 1;
  *network = {gates, bidirectional + 1, type, input, hidden, projection != 0 ? projection : hidden, layers};
  return kOk;
}

CUPRIT_EXPORT int cudnnSetRNNDataDescriptor(Descriptor* data, int type, int, int length, int batch,
                                            int width) {
  *data = {type, {length, batch, width}};
  return kOk;
}

CUPRIT_EXPORT int cudnnGetRNNWeightSpaceSize(_, const Network* network, std::size_t* bytes) {
  *bytes = network->bias_offset(network->layers * network->directions, 0);
  return kOk;
}

CUPRIT_EXPORT int cudnnGetRNNWeightParams(_, const Network* network, int pseudo_layer, std::size_t,
                                          char* space, int matrix, Descriptor* weights,
                                          void** weights_address, Descriptor* bias, void** bias_address) {
  const auto [rows, columns] = network->shape(pseudo_layer, matrix);
  if (weights != nullptr) *weights = {network->type, {1, rows, columns}};
  if (weights_address != nullptr) *weights_address = space + network->matrix_offset(pseudo_layer, matrix);
  const bool has_bias = matrix < 2 * network->gates;
  if (bias != nullptr) *bias = {network->type, {1, has_bias ? rows : 0, 1}};
  if (bias_address != nullptr) {
    *bias_address = has_bias ? space + network->bias_offset(pseudo_layer, matrix) : nullptr;
  }
  return kOk;
}

// cuDNN's own sizes are not documented. This is what a backward pass has to have: each step's gates and
// state.
CUPRIT_EXPORT int cudnnGetRNNTempSpaceSizes(_, const Network* network, int training, const Descriptor* data,
                                            std::size_t* workspace, std::size_t* reserve) {
  cuprit_process()->virtual_notes.approximated = record::text("cuDNN's recurrent layers");
  const std::size_t cells =
      static_cast<std::size_t>(data->sizes[0]) * data->sizes[1] * network->layers * network->directions;
  if (workspace != nullptr) *workspace = 0;
  if (reserve != nullptr) {
    *reserve = training != 0 ? cells * (network->gates + 1) * network->hidden * network->element_bytes() : 0;
  }
  return kOk;
}

// Enough for a generator's state.
CUPRIT_EXPORT int cudnnDropoutGetStatesSize(_, std::size_t* bytes) {
  *bytes = 512;
  return kOk;
}
