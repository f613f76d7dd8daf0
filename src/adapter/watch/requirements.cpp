#include "adapter/watch/requirements.h"

#include <c10/util/accumulate.h>

#include <limits>
#include <map>

namespace cuprit::adapter {
namespace {

using record::Role;

Requirement below(at::Tensor tensor, Role role, std::int64_t size, std::int64_t dimension = -1) {
  return {std::move(tensor), role, 0, static_cast<double>(size - 1), dimension};
}

// Python's convention, where -1 is the last.
Requirement wrapping(at::Tensor tensor, std::int64_t size, std::int64_t dimension = -1) {
  return {std::move(tensor), Role::kIndex, static_cast<double>(-size), static_cast<double>(size - 1),
          dimension};
}

Requirements class_targets(const Arguments& arguments) {
  const at::Tensor scores = arguments.tensor("self");
  Requirement targets =
      below(arguments.tensor("target"), Role::kClassTarget, scores.size(scores.dim() > 1 ? 1 : 0));
  if (arguments["ignore_index"].isInt()) targets.ignored = arguments["ignore_index"].toInt();
  return {targets};
}

Requirements binary_pairs(const Arguments& arguments) {
  return {{arguments.tensor("self"), Role::kBinaryInput, 0, 1},
          {arguments.tensor("target"), Role::kBinaryTarget, 0, 1}};
}

Requirements table_rows(const Arguments& arguments) {
  return {below(arguments.tensor("indices"), Role::kEmbeddingIndex, arguments.tensor("weight").size(0))};
}

Requirements renormed_rows(const Arguments& arguments) {
  Requirement rows = wrapping(arguments.tensor("indices"), arguments.tensor("self").size(0));
  rows.role = Role::kEmbeddingIndex;
  return {rows};
}

template <bool Wraps>
Requirements along_dimension(const Arguments& arguments) {
  const at::Tensor self = arguments.tensor("self");
  const std::int64_t dimension = c10::maybe_wrap_dim(arguments["dim"].toInt(), self.dim());
  const std::int64_t size = self.dim() == 0 ? 1 : self.size(dimension);
  if (self.numel() == 0 && size != 0) return {};  // no kernel runs
  const at::Tensor index = arguments.tensor("index");
  return {Wraps ? wrapping(index, size, dimension) : below(index, Role::kIndex, size, dimension)};
}

Requirements flat_positions(const Arguments& arguments) {
  return {wrapping(arguments.tensor("index"), arguments.tensor("self").numel())};
}

Requirements subscripts(const Arguments& arguments) {
  const at::Tensor self = arguments.tensor("self");
  if (self.numel() == 0) return {};
  Requirements requirements;
  std::int64_t dimension = 0;
  for (const c10::IValue& entry : arguments["indices"].toListRef()) {
    const at::Tensor index = entry.isTensor() ? entry.toTensor() : at::Tensor();
    if (!index.defined()) {
      ++dimension;
    } else if (index.numel() == 0) {
      return {};
    } else if (index.scalar_type() == at::kBool || index.scalar_type() == at::kByte) {
      dimension += index.dim();
    } else {
      requirements.push_back(wrapping(index, self.size(dimension), dimension));
      ++dimension;
    }
  }
  return requirements;
}

Requirements unpooled_positions(const Arguments& arguments) {
  return {below(arguments.tensor("indices"), Role::kIndex,
                c10::multiply_integers(arguments["output_size"].toIntVector()))};
}

Requirements sampling_weights(const Arguments& arguments) {
  const at::Tensor weights = arguments.tensor("self");
  return {{weights, Role::kWeight, 0, std::numeric_limits<double>::max()}, {weights, Role::kWeightRow}};
}

Requirements rates(const Arguments& arguments) {
  return {{arguments.tensor("self"), Role::kWeight, 0, std::numeric_limits<double>::infinity()}};
}

Requirements chances(const Arguments& arguments) {
  return {{arguments.tensor("p"), Role::kProbability, 0, 1}};
}

Requirements condition(const Arguments& arguments) { return {{arguments.tensor("self"), Role::kAssertion}}; }

}  // namespace

AssertingOperator asserting_operator(std::string_view name) {
  static const std::map<std::string_view, AssertingOperator> operators = {
      {"nll_loss_forward", {class_targets, "nll_loss"}},
      {"nll_loss2d_forward", {class_targets, "nll_loss"}},
      {"multi_margin_loss", {class_targets, "multi_margin_loss"}},
      {"binary_cross_entropy", {binary_pairs, "binary_cross_entropy"}},
      {"embedding", {table_rows, "embedding"}},
      {"embedding_renorm", {renormed_rows, "embedding"}},
      {"_embedding_bag", {table_rows, "embedding_bag"}},
      {"_embedding_bag_forward_only", {table_rows, "embedding_bag"}},
      {"gather", {along_dimension<false>, "gather"}},
      {"scatter", {along_dimension<false>, "scatter"}},
      {"scatter_add", {along_dimension<false>, "scatter_add"}},
      {"scatter_reduce", {along_dimension<false>, "scatter_reduce"}},
      {"index_select", {along_dimension<false>, "index_select"}},
      {"index_add", {along_dimension<false>, "index_add"}},
      {"index_copy", {along_dimension<false>, "index_copy"}},
      {"index_reduce", {along_dimension<false>, "index_reduce"}},
      {"index_fill", {along_dimension<true>, "index_fill"}},
      {"take", {flat_positions, "take"}},
      {"put", {flat_positions, "put"}},
      {"index", {subscripts, "indexing"}},
      {"_index_put_impl", {subscripts, "indexed assignment"}},
      {"max_unpool2d", {unpooled_positions, "max_unpool2d"}},
      {"max_unpool3d", {unpooled_positions, "max_unpool3d"}},
      {"multinomial", {sampling_weights, "multinomial"}},
      {"poisson", {rates, "poisson"}},
      {"bernoulli", {chances, "bernoulli"}},
      {"_assert_async", {condition, "_assert_async"}},
  };
  if (name.ends_with('_')) name.remove_suffix(1);  // the in-place form
  const auto found = operators.find(name);
  return found != operators.end() ? found->second : AssertingOperator{};
}

}  // namespace cuprit::adapter
