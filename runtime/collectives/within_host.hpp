#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runtime/collectives/extent.hpp"
#include "runtime/reduce/reduction.hpp"
#include "runtime/transport/arena.hpp"
#include "runtime/transport/shared_buffers.hpp"

namespace ringrun::runtime {

// Steps among the members of one host, which all must take together. Data moves in rounds: each
// member fills a slot of its own, and then uses the others'. Buffers on offer are used directly.
class HostSteps {
 public:
  // One extent for each member of the host.
  using Parts = std::span<const Extent>;
  // A step that is a whole call is given the call's opening. It fills the first round before that,
  // so that the letters announce the data, and returns false if the calls differ.
  using Open = std::function<bool()>;

  HostSteps(Job& job, const Group& group, Arena& arena);

  SharedBuffers& shared_buffers() { return shared_; }

  // Member k reduces `parts[k]` of all inputs, and every member gets the results.
  //
  // Results are written back into the cells that the inputs came in, so each cache line changes
  // hands once per direction. Lines that a peer only read would have to be invalidated before their
  // reuse, which costs as much again.
  bool allreduce(Segments segments, Parts parts, const Reduction& reduction, const Open& open);

  // Member k reduces `parts[k]` of all inputs, to `own_result`.
  bool reduce(const std::byte* in, Parts parts, std::byte* own_result, const Reduction& reduction,
              Reduction::Stage stage, const Open& open = {});

  // Member k has `parts[k]` at `own_part`. Every member gets all parts in `out`.
  bool share(const std::byte* own_part, Parts parts, std::byte* out, const Open& open = {});

  // Sends `sent[k]` of `in` to member k, and gets `received[k]` of `out` from it. `largest` is read
  // after the opening: a size that no part for another member exceeds, the same on all members.
  bool exchange(const std::byte* in, Parts sent, std::byte* out, Parts received,
                const size_t& largest, const Open& open = {});

 private:
  template <class Fill, class Use, class Collect>
  bool run_rounds(const Open& open, const size_t& largest, size_t chunk_size, Fill fill, Use use,
                  Collect collect);
  void fill_cells(const std::byte* in, Parts parts, uint64_t round);
  void find_inputs(const std::byte* own, uint64_t round, Extent chunk, size_t offset);

  Arena& arena_;
  SharedBuffers shared_;
  // Starting after this member, so that not all pick the same first.
  std::vector<uint32_t> others_;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
};

}  // namespace ringrun::runtime
