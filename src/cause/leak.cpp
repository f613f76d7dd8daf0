#include "cause/leak.h"

#include <algorithm>
#include <functional>

namespace cuprit::cause {
namespace {

// Keeping the previous step's result beside the current one is ordinary.
constexpr std::uint32_t kMinSteps = 3;
// A shared encoder runs a few times in one forward pass.
constexpr std::uint32_t kMinRepeats = 6;
constexpr std::int64_t kMinShareDivisor = 5;

bool can_leak(const Holder& holder) { return holder.kind >= record::Kind::kActivation; }

bool spans_steps(const Holder& holder) { return can_leak(holder) && holder.counts.steps >= kMinSteps; }

Leak total(const MemoryFailure& failure, const std::function<bool(const Holder&)>& piles_up, bool in_steps) {
  Leak leak{.counted_in_steps = in_steps};
  for (const Holder& holder : failure.holders) {
    if (!piles_up(holder)) continue;
    const std::uint32_t rounds = in_steps ? holder.counts.steps : holder.counts.repeats;
    const std::int64_t bytes =
        in_steps ? holder.counts.earlier_bytes : holder.counts.bytes - holder.counts.bytes / rounds;
    if (leak.largest == nullptr) leak.largest = &holder;
    leak.bytes += bytes;
    // One call can leave several blocks.
    leak.rounds = std::max(leak.rounds, !in_steps && holder.counts.calls >= kMinRepeats
                                            ? std::min(rounds, holder.counts.calls)
                                            : rounds);
    if (holder.kind == record::Kind::kActivation) leak.with_graph += bytes;
  }
  return leak;
}

// Without optimizer steps, a loop over batches has to be told from one forward pass that loops over layers or
// time. In the first, blocks outlive backward passes; or the same layer ran many times and so did every
// other; or a line's results are kept in Python, with no graph to need them, while other allocations come and
// go.
Leak pile_of_repeats(const MemoryFailure& failure) {
  const auto repeated = [](const Holder& holder) {
    return can_leak(holder) && holder.counts.repeats >= kMinRepeats;
  };
  const auto layer_activation = [&](const Holder& holder) {
    return holder.kind == record::Kind::kActivation && holder.counts.in_module != 0 &&
           holder.shape.sizes.size() > 1 && holder.place.step == failure.place.step;
  };
  const bool whole_model_repeats = std::ranges::any_of(failure.holders, layer_activation) &&
                                   std::ranges::all_of(failure.holders, [&](const Holder& holder) {
                                     return !layer_activation(holder) || holder.counts.repeats > 1;
                                   });
  return total(
      failure,
      [&](const Holder& holder) {
        if (!repeated(holder)) return false;
        if (holder.counts.passes >= kMinRepeats) return true;
        if (holder.kind == record::Kind::kActivation) {
          return whole_model_repeats && (holder.counts.calls >= kMinRepeats || !holder.place.in_forward);
        }
        return holder.counts.held_by_python >= kMinRepeats &&
               (holder.counts.in_module != 0 || holder.counts.interleaved != 0);
      },
      false);
}

}  // namespace

std::optional<Leak> find_leak(const MemoryFailure& failure) {
  if (!failure.detailed) return std::nullopt;
  const std::int64_t allocated = failure.allocated.value_or(0);
  for (const Leak& leak : {total(failure, spans_steps, true), pile_of_repeats(failure)}) {
    const bool would_have_fitted =
        leak.bytes + failure.free + (failure.reserved - allocated) >= failure.request;
    if (leak.bytes > 0 && leak.bytes >= failure.reserved / kMinShareDivisor && would_have_fitted) return leak;
  }
  return std::nullopt;
}

}  // namespace cuprit::cause
