// Twins of the fused LSTM and GRU cells. Each keeps its gates in the workspace that CUDA allocates for them.
#include "adapter/values/twins.h"

namespace cuprit::adapter {
namespace {

at::Tensor biased_gates(const Arguments& given, std::string_view gates, std::string_view bias) {
  return given.tensor(bias).defined() ? given.tensor(gates) + given.tensor(bias) : given.tensor(gates);
}

at::Tensor sigmoid_slope(const at::Tensor& result) { return result * (1 - result); }

at::Tensor tanh_slope(const at::Tensor& result) { return 1 - result * result; }

std::vector<at::Tensor> lstm_cell(const TwinCall& call) {
  const Arguments& given = call.arguments;
  const auto gates =
      (biased_gates(given, "input_gates", "input_bias") + biased_gates(given, "hidden_gates", "hidden_bias"))
          .chunk(4, 1);
  const at::Tensor input = gates[0].sigmoid();
  const at::Tensor forget = gates[1].sigmoid();
  const at::Tensor candidate = gates[2].tanh();
  const at::Tensor output = gates[3].sigmoid();
  const at::Tensor cell = forget * given.tensor("cx") + input * candidate;
  return {output * cell.tanh(), cell, at::cat({input, forget, candidate, output}, 1)};
}

std::vector<at::Tensor> lstm_cell_backward(const TwinCall& call) {
  const Arguments& given = call.arguments;
  const auto gradient = [&](std::string_view name) {
    return given.tensor(name).defined() ? given.tensor(name) : at::zeros_like(given.tensor("cy"));
  };
  const auto gates = given.tensor("workspace").chunk(4, 1);
  const at::Tensor squashed = given.tensor("cy").tanh();
  const at::Tensor of_cell = gradient("grad_hy") * gates[3] * tanh_slope(squashed) + gradient("grad_cy");
  const at::Tensor of_gates = at::cat(
      {of_cell * gates[2] * sigmoid_slope(gates[0]), of_cell * given.tensor("cx") * sigmoid_slope(gates[1]),
       of_cell * gates[0] * tanh_slope(gates[2]), gradient("grad_hy") * squashed * sigmoid_slope(gates[3])},
      1);
  return {of_gates, of_cell * gates[1], of_gates.sum(0)};
}

std::vector<at::Tensor> gru_cell(const TwinCall& call) {
  const Arguments& given = call.arguments;
  const auto from_input = biased_gates(given, "input_gates", "input_bias").chunk(3, 1);
  const auto from_hidden = biased_gates(given, "hidden_gates", "hidden_bias").chunk(3, 1);
  const at::Tensor previous = given.tensor("hx");
  const at::Tensor reset = (from_input[0] + from_hidden[0]).sigmoid();
  const at::Tensor update = (from_input[1] + from_hidden[1]).sigmoid();
  const at::Tensor candidate = (from_input[2] + reset * from_hidden[2]).tanh();
  return {candidate + update * (previous - candidate),
          at::cat({reset, update, candidate, previous, from_hidden[2]}, 1)};
}

std::vector<at::Tensor> gru_cell_backward(const TwinCall& call) {
  const at::Tensor gradient = call.arguments.tensor("grad_hy");
  const auto kept = call.arguments.tensor("workspace").chunk(5, 1);
  const at::Tensor& reset = kept[0];
  const at::Tensor& update = kept[1];
  const at::Tensor of_candidate = gradient * (1 - update) * tanh_slope(kept[2]);
  const at::Tensor of_update = gradient * (kept[3] - kept[2]) * sigmoid_slope(update);
  const at::Tensor of_reset = of_candidate * kept[4] * sigmoid_slope(reset);
  const at::Tensor of_input = at::cat({of_reset, of_update, of_candidate}, 1);
  const at::Tensor of_hidden = at::cat({of_reset, of_update, of_candidate * reset}, 1);
  return {of_input, of_hidden, gradient * update, of_input.sum(0), of_hidden.sum(0)};
}

}  // namespace

Twins cell_twins() {
  return {{"_thnn_fused_lstm_cell", lstm_cell},
          {"_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward},
          {"_thnn_fused_gru_cell", gru_cell},
          {"_thnn_fused_gru_cell_backward", gru_cell_backward}};
}

}  // namespace cuprit::adapter
