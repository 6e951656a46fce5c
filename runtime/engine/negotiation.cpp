#include "runtime/engine/negotiation.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "common/wire.hpp"
#include "runtime/mismatch.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::engine {
namespace {

struct Layout {
  ringrun_dtype dtype = RINGRUN_FLOAT32;
  std::vector<size_t> shape;
};

struct Description {
  std::string label;
  std::optional<Recipe> recipe;
  std::vector<Layout> tensors;
};

// Nothing from a rank that has joined.
using Opinion = std::optional<Description>;

// What the members that have not joined say of one operation.
struct Opinions {
  std::vector<Description> descriptions;
  std::vector<uint32_t> ranks;
  std::vector<uint32_t> joined;
};

Opinion opinion_of(const Operation& operation) {
  if (operation.kind == Operation::Kind::kStandIn) return std::nullopt;
  Description description{.label = operation.label()};
  if (!operation.has_recipe) {
    if (operation.refusal) description.label += " that was refused there";
    return description;
  }
  description.recipe = operation.recipe;
  for (const Tensor& tensor : operation.tensors) {
    description.tensors.push_back({tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}});
  }
  return description;
}

std::vector<Opinions> exchange(runtime::Communicator& peers,
                               std::span<Operation* const> operations) {
  std::string own;
  for (const Operation* operation : operations) wire::Writer(own).put(opinion_of(*operation));
  const std::vector<size_t> ones(peers.size(), 1);
  const size_t own_size = own.size();
  std::vector<size_t> sizes(peers.size());
  peers.allgather(&own_size, sizes.data(), ones, RINGRUN_UINT64);
  std::string all(std::accumulate(sizes.begin(), sizes.end(), size_t{0}), '\0');
  peers.allgather(own.data(), all.data(), sizes, RINGRUN_UINT8);

  std::vector<Opinions> by_operation(operations.size());
  wire::Reader reader(all);
  for (const uint32_t rank : peers.group().all.ranks) {
    for (Opinions& opinions : by_operation) {
      auto opinion = reader.next<Opinion>();
      (opinion ? opinions.ranks : opinions.joined).push_back(rank);
      if (opinion) opinions.descriptions.push_back(std::move(*opinion));
    }
  }
  return by_operation;
}

bool fit(const Layout& a, const Layout& b, bool ragged) {
  const ptrdiff_t skipped = ragged ? 1 : 0;
  return a.dtype == b.dtype && std::equal(a.shape.begin() + skipped, a.shape.end(),
                                          b.shape.begin() + skipped, b.shape.end());
}

// The index of the first tensor on which the ranks disagree. It is 0 if they do so on the whole.
std::optional<size_t> first_difference(std::span<const Description> descriptions) {
  const Description& first = descriptions.front();
  for (const Description& other : descriptions) {
    if (other.recipe != first.recipe || other.tensors.size() != first.tensors.size()) return 0;
  }
  for (size_t index = 0; index < first.tensors.size(); ++index) {
    for (const Description& other : descriptions) {
      if (!fit(first.tensors[index], other.tensors[index], first.recipe->ragged())) return index;
    }
  }
  return std::nullopt;
}

// Such as "allreduce of float32[8, 3] (sum)".
std::string describe(const Description& description, size_t index, const runtime::Team& members) {
  if (description.tensors.empty()) return description.label;
  const Recipe& recipe = *description.recipe;
  const Layout& tensor = description.tensors[index];
  std::vector<std::string> extents;
  extents.reserve(tensor.shape.size());
  for (const size_t extent : tensor.shape) extents.push_back(std::to_string(extent));
  std::string text = formatted("{} of {}[{}]", name_of(recipe.collective),
                               runtime::kTypes.at(tensor.dtype).name, joined(extents, ", "));
  if (description.tensors.size() > 1) {
    text += formatted(" as tensor {} in a group of {}", index, description.tensors.size());
  }
  if (recipe.reduces()) {
    text += formatted(" ({})",
                      recipe.op == RINGRUN_ADASUM ? "adasum" : runtime::kOpNames.at(recipe.op));
  }
  if (const auto [pre, post] = recipe.factors(); pre != 1 || post != 1) {
    text += formatted(" with factors {} and {}", pre, post);
  }
  if (recipe.collective == RINGRUN_BROADCAST) {
    text += formatted(" from rank {}", members.ranks.at(recipe.root));
  }
  return recipe.memory == RINGRUN_CUDA ? text + " on the GPU" : text;
}

// Why the operation cannot run, in the same words on every rank.
std::optional<std::string> objection(const Opinions& opinions, const runtime::Team& members) {
  const Description& first = opinions.descriptions.front();
  if (const auto index = first_difference(opinions.descriptions)) {
    std::vector<std::string> calls;
    calls.reserve(opinions.descriptions.size());
    for (const auto& each : opinions.descriptions) calls.push_back(describe(each, *index, members));
    return formatted("the ranks disagree on {}: {}", first.label,
                     runtime::describe_calls(calls, opinions.ranks));
  }
  const bool takes_zeros = first.recipe && (first.recipe->collective == RINGRUN_ALLREDUCE ||
                                            first.recipe->collective == RINGRUN_BARRIER);
  if (opinions.joined.empty() || takes_zeros) return std::nullopt;
  return formatted("{} cannot run, since {} called join; only allreduce and barrier can",
                   first.label, describe_ranks(opinions.joined));
}

void stand_in(Operation& operation, const Description& description) {
  operation.set_name(description.label);
  operation.recipe = *description.recipe;
  for (const Layout& layout : description.tensors) {
    Tensor& tensor = operation.tensors.emplace_back();
    tensor.dtype = layout.dtype;
    for (const size_t extent : layout.shape) tensor.row_size *= extent;
  }
}

void learn_rows(Operation& allgather, std::span<const Description> by_member) {
  for (size_t index = 0; index < allgather.tensors.size(); ++index) {
    std::ranges::transform(by_member, allgather.tensors[index].division->received_rows.begin(),
                           [&](const Description& each) { return each.tensors[index].shape[0]; });
  }
}

// Not in the descriptions, or every rank would hold every rank's splits.
void trade_splits(runtime::Communicator& peers, Operation& alltoall) {
  const runtime::Communicator::Purpose untagged(peers, 0, [&] { return alltoall.label(); });
  const std::vector<size_t> ones(peers.size(), 1);
  for (Tensor& tensor : alltoall.tensors) {
    peers.alltoall(tensor.division->sent_rows.data(), ones, tensor.division->received_rows.data(),
                   ones, RINGRUN_UINT64);
  }
}

}  // namespace

void negotiate(runtime::Communicator& peers, std::span<Operation* const> operations) {
  const std::vector<Opinions> by_operation = exchange(peers, operations);
  for (size_t index = 0; index < operations.size(); ++index) {
    Operation& operation = *operations[index];
    const Opinions& opinions = by_operation[index];
    // A blocking call gets here only if a rank has joined, and so cannot make that call itself.
    operation.call = nullptr;
    operation.beside_joined = !opinions.joined.empty();
    if (const auto reason = objection(opinions, peers.group().all)) {
      operation.fail({RINGRUN_MISMATCH, *reason});
    } else if (operation.kind == Operation::Kind::kStandIn) {
      stand_in(operation, opinions.descriptions.front());
    } else if (operation.recipe.collective == RINGRUN_ALLGATHER) {
      learn_rows(operation, opinions.descriptions);
    } else if (operation.recipe.collective == RINGRUN_ALLTOALL) {
      trade_splits(peers, operation);
    }
  }
}

}  // namespace ringrun::engine
