#include "cause/leak.h"

#include <algorithm>
#include <functional>

namespace cuprit::cause {
namespace {

// Keeping the previous step's result beside the current one is ordinary.
constexpr std::uint32_t kMinSteps = 3;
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
    leak.outlives_updates |= in_steps || holder.counts.passes >= kMinRepeats;
    // One call can leave several blocks.
    leak.rounds = std::max(leak.rounds, !in_steps && holder.counts.calls >= kMinRepeats
                                            ? std::min(rounds, holder.counts.calls)
                                            : rounds);
    if (holder.kind == record::Kind::kActivation) leak.with_graph += bytes;
  }
  return leak;
}

// A decoder that is unrolled over time follows layers that ran once, in the same step.
bool follows_layers_that_ran_once(const Holder& pile, const MemoryFailure& failure) {
  return std::ranges::any_of(failure.holders, [&](const Holder& other) {
    return other.kind == record::Kind::kActivation && other.counts.in_module != 0 &&
           other.counts.repeats == 1 && other.place.step == failure.place.step &&
           other.counts.older < pile.counts.older;
  });
}

// Without optimizer steps, a loop over batches has to be told from one forward pass that loops over layers or
// time, whose blocks are all still needed.
bool repeats_needlessly(const Holder& holder, const MemoryFailure& failure) {
  const record::Holder& counts = holder.counts;
  if (!can_leak(holder) || counts.repeats < kMinRepeats) return false;
  if (counts.passes >= kMinRepeats) return true;
  // No graph needs these. They are kept in Python while the loop's other allocations come and go.
  if (holder.kind != record::Kind::kActivation) {
    return counts.held_by_python >= kMinRepeats && (counts.in_module != 0 || counts.interleaved != 0);
  }
  // The model was called again and again, each time from outside it.
  const bool called_again =
      counts.calls >= kMinRepeats || (counts.in_module != 0 && !holder.place.in_forward);
  return called_again && !follows_layers_that_ran_once(holder, failure);
}

}  // namespace

std::optional<Leak> find_leak(const MemoryFailure& failure) {
  if (!failure.detailed) return std::nullopt;
  const std::int64_t allocated = failure.allocated.value_or(0);
  const auto repeats = [&](const Holder& holder) { return repeats_needlessly(holder, failure); };
  for (const Leak& leak : {total(failure, spans_steps, true), total(failure, repeats, false)}) {
    const bool would_have_fitted =
        leak.bytes + failure.free + (failure.reserved - allocated) >= failure.request;
    if (leak.bytes > 0 && leak.bytes >= failure.reserved / kMinShareDivisor && would_have_fitted) return leak;
  }
  return std::nullopt;
}

}  // namespace cuprit::cause
