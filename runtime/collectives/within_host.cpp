#include "runtime/collectives/within_host.hpp"

#include <algorithm>
#include <type_traits>

namespace ringrun::runtime {
namespace {

using Counter = Arena::Counter;

}  // namespace

HostSteps::HostSteps(Job& job, const Group& group, Arena& arena)
    : arena_(arena), shared_(job, group, arena), inputs_(arena.size()) {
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
  const uint64_t rounds = divide_up(largest, chunk_size);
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

// Points `inputs_` at each member's data for a stretch of this member's chunk.
void HostSteps::find_inputs(const std::byte* own, uint64_t round, Extent chunk, size_t offset) {
  for (const uint32_t other : others_) {
    const std::byte* direct = shared_.of(other).in;
    inputs_[other] =
        direct ? direct + offset : arena_.cell(other, round, arena_.me()) + (offset - chunk.offset);
  }
  inputs_[arena_.me()] = own;
}

bool HostSteps::allreduce(Segments segments, Parts parts, const Reduction& reduction,
                          const Open& open) {
  const uint32_t me = arena_.me();
  // Visits the segments' shares of the other members' chunks, with their places in the cells.
  const auto for_each_place = [&](uint64_t round, auto visit) {
    for (const uint32_t other : others_) {
      const Extent chunk = parts[other].chunk(round, arena_.cell_size());
      std::byte* cell = arena_.cell(me, round, other);
      for_each_share(segments, chunk, [&](const std::byte* in, std::byte* out, Extent share) {
        visit(in, out, MutableBytes(cell + (share.offset - chunk.offset), share.size));
      });
    }
  };
  const auto fill = [&](uint64_t round) {
    if (shared_.of(me).in != nullptr) return;
    for_each_place(round, [](const std::byte* in, std::byte* /*out*/, MutableBytes place) {
      copy({in, place.size()}, place.data());
    });
  };
  const auto use = [&](uint64_t round) {
    const Extent chunk = parts[me].chunk(round, arena_.cell_size());
    for_each_share(segments, chunk, [&](const std::byte* in, std::byte* out, Extent share) {
      find_inputs(in, round, chunk, share.offset);
      outputs_.clear();
      for (const uint32_t other : others_) {
        std::byte* direct = shared_.of(other).out;
        outputs_.push_back(direct ? direct + share.offset
                                  : arena_.cell(other, round, me) + (share.offset - chunk.offset));
      }
      // A copy fills an output that is not in the cache without reading it first.
      if (in == out) outputs_.push_back(out);
      reduction.apply(Reduction::Stage::kWhole, inputs_, outputs_, share.size);
      if (in != out) copy({outputs_.front(), share.size}, out);
    });
  };
  const auto collect = [&](uint64_t round) {
    if (shared_.of(me).out != nullptr) return;
    for_each_place(round, [](const std::byte* /*in*/, std::byte* out, MutableBytes place) {
      copy(place, out);
    });
  };
  if (!run_rounds(open, largest_of(parts), arena_.cell_size(), fill, use, collect)) return false;
  arena_.sent().add_for_others([&](uint32_t other) { return parts[other].size + parts[me].size; });
  return true;
}

bool HostSteps::reduce(const std::byte* in, Parts parts, std::byte* own_result,
                       const Reduction& reduction, Reduction::Stage stage, const Open& open) {
  const auto fill = [&](uint64_t round) { fill_cells(in, parts, round); };
  const auto use = [&](uint64_t round) {
    const Extent chunk = parts[arena_.me()].chunk(round, arena_.cell_size());
    find_inputs(in + chunk.offset, round, chunk, chunk.offset);
    std::byte* result = own_result + (chunk.offset - parts[arena_.me()].offset);
    reduction.apply(stage, inputs_, {&result, 1}, chunk.size);
    arena_.swap_cells(round);
  };
  if (!run_rounds(open, largest_of(parts), arena_.cell_size(), fill, use, nullptr)) return false;
  arena_.sent().add_for_others([&](uint32_t other) { return parts[other].size; });
  return true;
}

bool HostSteps::share(const std::byte* own_part, Parts parts, std::byte* out, const Open& open) {
  const uint32_t me = arena_.me();
  // Two members that both have data can trade cells, which is faster.
  const bool trades = arena_.size() == 2 && parts[0].size > 0 && parts[1].size > 0;
  const size_t chunk_size = trades ? arena_.cell_size() : Arena::kBoardSize;
  const auto place_of = [&](uint32_t member, uint64_t round) {
    return trades ? arena_.cell(member, round, 1 - member) : arena_.board(member, round);
  };
  const auto own_chunk = [&](uint64_t round) {
    return Extent{0, parts[me].size}.chunk(round, chunk_size).of(own_part);
  };
  const auto fill = [&](uint64_t round) {
    if (shared_.of(me).out == nullptr) copy(own_chunk(round), place_of(me, round));
  };
  const auto use = [&](uint64_t round) {
    copy(own_chunk(round), out + parts[me].chunk(round, chunk_size).offset);
    for (const uint32_t other : others_) {
      const Extent chunk = parts[other].chunk(round, chunk_size);
      const std::byte* direct = shared_.of(other).out;
      copy({direct ? direct + chunk.offset : place_of(other, round), chunk.size},
           out + chunk.offset);
    }
    if (trades) arena_.swap_cells(round);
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
    arena_.swap_cells(round);
  };
  if (!run_rounds(open, largest, arena_.cell_size(), fill, use, nullptr)) return false;
  arena_.sent().add_for_others([&](uint32_t other) { return sent[other].size; });
  return true;
}

}  // namespace ringrun::runtime
