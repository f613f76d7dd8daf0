// Twins of the flash, memory-efficient and cuDNN attention operators, which name their arguments alike.
#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <cstring>

#include "adapter/values/twins.h"

namespace cuprit::adapter {
namespace {

class Attention {
 public:
  explicit Attention(const Arguments& given)
      : query_(given.tensor("query")),
        key_(for_every_head(given.tensor("key"))),
        value_(for_every_head(given.tensor("value"))),
        bias_(given.tensor("attn_bias")),
        dropout_(given["dropout_p"].toDouble()),
        causal_(given["is_causal"].toBool()),
        scale_(given["scale"].isNone() ? 1 / std::sqrt(query_.size(3)) : given["scale"].toDouble()) {}

  // The output and each row's log-sum-exp.
  std::tuple<at::Tensor, at::Tensor> forward(std::uint64_t seed) const {
    if (fusable()) {
      return at::_scaled_dot_product_flash_attention_for_cpu(query_, key_, value_, 0, causal_, mask(),
                                                             scale_);
    }
    at::Tensor weights = probabilities();
    if (dropout_ > 0) weights.mul_(kept(weights, seed));
    return {at::matmul(weights, value_), at::Tensor()};
  }

  // The gradients of the query, key, value and bias.
  std::vector<at::Tensor> backward(const at::Tensor& gradient, const Arguments& given, std::uint64_t seed,
                                   bool of_bias) const {
    at::Tensor query;
    at::Tensor key;
    at::Tensor value;
    at::Tensor scores;
    if (fusable() && !of_bias) {
      std::tie(query, key, value) = at::_scaled_dot_product_flash_attention_for_cpu_backward(
          gradient, query_, key_, value_, given.tensor("out"), rows_of(given.tensor("logsumexp")), 0, causal_,
          mask(), scale_);
    } else {
      const at::Tensor weights = probabilities();
      at::Tensor of_weights = at::matmul(gradient, value_.mT());
      at::Tensor applied = weights;
      if (dropout_ > 0) {
        applied = kept(weights, seed);
        of_weights.mul_(applied);
        applied.mul_(weights);
      }
      value = at::matmul(applied.mT(), gradient);
      scores = at::_softmax_backward_data(of_weights, weights, -1, weights.scalar_type());
      query = at::matmul(scores, key_).mul_(scale_);
      key = at::matmul(scores.mT(), query_).mul_(scale_);
    }
    const auto for_shared_heads = [&](const at::Tensor& each) {
      return each.unflatten(1, {given.tensor("key").size(1), -1}).sum(2);
    };
    const bool shared = given.tensor("key").size(1) != query_.size(1);
    return {query, shared ? for_shared_heads(key) : key, shared ? for_shared_heads(value) : value,
            of_bias ? scores.sum_to_size(bias_.sizes()) : at::Tensor()};
  }

  // The operators pad their log-sum-exp, or give it a further dimension.
  at::Tensor rows_of(const at::Tensor& log_sum) const {
    return log_sum.flatten(2).narrow(2, 0, query_.size(2));
  }

 private:
  // Grouped-query attention shares each key and value among several heads.
  at::Tensor for_every_head(const at::Tensor& tensor) const {
    return tensor.size(1) == query_.size(1) ? tensor
                                            : tensor.repeat_interleave(query_.size(1) / tensor.size(1), 1);
  }

  bool fusable() const {
    return dropout_ == 0 && value_.size(3) == query_.size(3) && !(causal_ && bias_.defined());
  }

  std::optional<at::Tensor> mask() const { return bias_.defined() ? std::optional(bias_) : std::nullopt; }

  at::Tensor probabilities() const {
    at::Tensor scores = at::matmul(query_ * scale_, key_.mT());
    if (causal_) scores.masked_fill_(at::ones({query_.size(2), key_.size(2)}, at::kBool).triu_(1), -INFINITY);
    // A row that is masked out entirely attends to nothing.
    return bias_.defined() ? at::_safe_softmax(scores.add_(bias_), -1) : at::softmax(scores, -1);
  }

  at::Tensor kept(const at::Tensor& weights, std::uint64_t seed) const {
    return at::empty_like(weights)
        .bernoulli_(1 - dropout_, at::detail::createCPUGenerator(seed))
        .mul_(dropout_ < 1 ? 1 / (1 - dropout_) : 0);
  }

  at::Tensor query_;
  at::Tensor key_;
  at::Tensor value_;
  at::Tensor bias_;
  double dropout_;
  bool causal_;
  double scale_;
};

// As on hardware, the dropout mask is not kept: the backward pass gets the seed, through output `SeedOutput`.
template <int SeedOutput>
std::vector<at::Tensor> attend(const TwinCall& call) {
  const Attention attention(call.arguments);
  std::uint64_t seed = 0;
  if (call.arguments["dropout_p"].toDouble() > 0) {
    seed = call.generator.value().current_seed();
    std::memcpy(call.outputs[SeedOutput].data_ptr(), &seed, sizeof seed);
  }
  auto [output, log_sum] = attention.forward(seed);
  const at::Tensor& kept_log_sum = call.outputs[1];
  if (log_sum.defined() && kept_log_sum.defined() && kept_log_sum.numel() != 0) {
    attention.rows_of(kept_log_sum).copy_(log_sum);
  }
  return {output};
}

std::vector<at::Tensor> attend_backward(const TwinCall& call) {
  const Arguments& given = call.arguments;
  std::uint64_t seed = 0;
  if (given["dropout_p"].toDouble() > 0) {
    std::memcpy(&seed, given.tensor("philox_seed").const_data_ptr(), sizeof seed);
  }
  const bool of_bias = call.outputs.size() > 3 && call.outputs[3].defined();
  return Attention(given).backward(given.tensor(given.schema().arguments().front().name()), given, seed,
                                   of_bias);
}

}  // namespace

Twins attention_twins() {
  return {{"_scaled_dot_product_efficient_attention", attend<2>},
          {"_scaled_dot_product_flash_attention", attend<6>},
          {"_scaled_dot_product_cudnn_attention", attend<6>},
          {"_scaled_dot_product_efficient_attention_backward", attend_backward},
          {"_scaled_dot_product_flash_attention_backward", attend_backward},
          {"_scaled_dot_product_cudnn_attention_backward", attend_backward}};
}

}  // namespace cuprit::adapter
