#include "runtime/collectives/within_host.hpp"

#include <algorithm>
#include <type_traits>

namespace ringrun::runtime {
namespace {

using Counter = Arena::Counter;

constexpr size_t kLargestSharedChunk = 128 * kKiB;

}  // namespace

HostSteps::HostSteps(Job& job, const Group& group, Arena& arena)
    : arena_(arena), shared_(job, group, arena), inputs_(arena.size()), outputs_(arena.size()) {
  for (uint32_t distance = 1; distance < arena.size(); ++distance) {
    others_.push_back((arena.me() + distance) % arena.size());
  }
}

// `collect`, unless it is null, reads back a round's slot once all members have used it.
template <class Fill, class Use, class Collect>
bool HostSteps::run_rounds(const Open& open, const size_t& largest, size_t chunk_size, Fill fill,
                           Use use, Collect collect) {
  constexpr bool kCollects = !std::is_null_pointer_v<Collect>;
  const uint64_t announced = open ? 1 : 0;
  if (open) {
    arena_.claim_slot(0);
    fill(0);
    if (!open()) return false;
  }
  shared_.look();
  const uint64_t rounds = std::max(announced, divide_up(largest, chunk_size));
  if (rounds == 0) return true;

  const auto fill_ahead = [&](uint64_t round) {
    if (round >= rounds) return;
    arena_.claim_slot(round);
    fill(round);
    arena_.publish(Counter::kFilled, round);
  };
  const auto collect_behind = [&]([[maybe_unused]] uint64_t round) {
    if constexpr (kCollects) {
      arena_.await(Counter::kFinished, round);
      collect(round);
    }
  };
  // Filling runs ahead and collecting behind, so that a member seldom waits for another.
  for (uint64_t round = announced; round < Arena::kSlots - 1; ++round) fill_ahead(round);
  for (uint64_t round = 0; round < rounds; ++round) {
    if (round >= announced) arena_.await(Counter::kFilled, round);
    use(round);
    arena_.publish(Counter::kFinished, round);
    if (round > 0) collect_behind(round - 1);
    fill_ahead(round + Arena::kSlots - 1);
  }
  collect_behind(rounds - 1);
  // The others must be done with this member's buffers before it goes on.
  const auto& [in, out] = shared_.of(arena_.me());
  if (in != nullptr || out != nullptr) arena_.await(Counter::kFinished, rounds - 1);
  arena_.end_rounds(rounds, kCollects);
  return true;
}

void HostSteps::fill_cells(const std::byte* in, Parts parts, uint64_t round) {
  if (shared_.of(arena_.me()).in != nullptr) return;
  for (const uint32_t other : others_) {
    copy(parts[other].chunk(round, arena_.cell_size()).of(in),
         arena_.cell(arena_.me(), round, other));
  }
}

// Points `inputs_` at each member's data for this member's chunk, and returns the chunk.
Extent HostSteps::find_inputs(const std::byte* in, Parts parts, uint64_t round) {
  const Extent chunk = parts[arena_.me()].chunk(round, arena_.cell_size());
  for (const uint32_t other : others_) {
    const std::byte* direct = shared_.of(other).in;
    inputs_[other] = direct ? direct + chunk.offset : arena_.cell(other, round, arena_.me());
  }
  inputs_[arena_.me()] = in + chunk.offset;
  return chunk;
}

bool HostSteps::allreduce(const std::byte* in, Parts parts, std::byte* out,
                          const Reduction& reduction, const Open& open) {
  const uint32_t me = arena_.me();
  const auto fill = [&](uint64_t round) { fill_cells(in, parts, round); };
  const auto use = [&](uint64_t round) {
    const Extent chunk = find_inputs(in, parts, round);
    for (const uint32_t other : others_) {
      std::byte* direct = shared_.of(other).out;
      outputs_[other] = direct ? direct + chunk.offset : arena_.cell(other, round, me);
    }
    outputs_[me] = out + chunk.offset;
    reduction.apply(Reduction::Stage::kWhole, inputs_, outputs_, chunk.size);
  };
  const auto collect = [&](uint64_t round) {
    if (shared_.of(me).out != nullptr) return;
    for (const uint32_t other : others_) {
      const Extent chunk = parts[other].chunk(round, arena_.cell_size());
      copy({arena_.cell(me, round, other), chunk.size}, out + chunk.offset);
    }
  };
  if (!run_rounds(open, largest_of(parts), arena_.cell_size(), fill, use, collect)) return false;
  arena_.sent().add_for_others([&](uint32_t other) { return parts[other].size + parts[me].size; });
  return true;
}

bool HostSteps::reduce(const std::byte* in, Parts parts, std::byte* own_result,
                       const Reduction& reduction, Reduction::Stage stage, const Open& open) {
  const auto fill = [&](uint64_t round) { fill_cells(in, parts, round); };
  const auto use = [&](uint64_t round) {
    const Extent chunk = find_inputs(in, parts, round);
    std::byte* result = own_result + (chunk.offset - parts[arena_.me()].offset);
    reduction.apply(stage, inputs_, {&result, 1}, chunk.size);
  };
  if (!run_rounds(open, largest_of(parts), arena_.cell_size(), fill, use, nullptr)) return false;
  arena_.sent().add_for_others([&](uint32_t other) { return parts[other].size; });
  return true;
}

bool HostSteps::share(const std::byte* own_part, Parts parts, std::byte* out, const Open& open) {
  const uint32_t me = arena_.me();
  // A chunk lies across the cells of its member's slot.
  const size_t chunk_size = std::min(kLargestSharedChunk, arena_.size() * arena_.cell_size());
  const auto own_chunk = [&](uint64_t round) {
    return Extent{0, parts[me].size}.chunk(round, chunk_size).of(own_part);
  };
  const auto fill = [&](uint64_t round) {
    if (shared_.of(me).out == nullptr) copy(own_chunk(round), arena_.cell(me, round, 0));
  };
  const auto use = [&](uint64_t round) {
    copy(own_chunk(round), out + parts[me].chunk(round, chunk_size).offset);
    for (const uint32_t other : others_) {
      const Extent chunk = parts[other].chunk(round, chunk_size);
      const std::byte* direct = shared_.of(other).out;
      copy({direct ? direct + chunk.offset : arena_.cell(other, round, 0), chunk.size},
           out + chunk.offset);
    }
  };
  if (!run_rounds(open, largest_of(parts), chunk_size, fill, use, nullptr)) return false;
  arena_.sent().add_for_others([&](uint32_t /*other*/) { return parts[me].size; });
  return true;
}

bool HostSteps::exchange(const std::byte* in, Parts sent, std::byte* out, Parts received,
                         const size_t& largest, const Open& open) {
  const uint32_t me = arena_.me();
  const auto fill = [&](uint64_t round) { fill_cells(in, sent, round); };
  const auto use = [&](uint64_t round) {
    for (const uint32_t other : others_) {
      const Extent chunk = received[other].chunk(round, arena_.cell_size());
      copy({arena_.cell(other, round, me), chunk.size}, out + chunk.offset);
    }
  };
  if (!run_rounds(open, largest, arena_.cell_size(), fill, use, nullptr)) return false;
  arena_.sent().add_for_others([&](uint32_t other) { return sent[other].size; });
  return true;
}

}  // namespace ringrun::runtime
