#include "runtime/engine/operation.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/errors.hpp"
#include "runtime/reduce/types.hpp"
#include "runtime/signature.hpp"

namespace ringrun::engine {
namespace {

using runtime::InvalidArgument;

constexpr size_t kMostDimensions = 64;
constexpr std::array<std::string_view, 6> kCollectiveNames{
    "allreduce", "broadcast", "allgather", "reducescatter", "alltoall", "barrier"};

Recipe recipe_of(const ringrun_request& request, const runtime::Team& members) {
  Recipe recipe{.collective = request.collective};
  if (recipe.collective == RINGRUN_BARRIER) return recipe;
  recipe.memory = request.memory;
  if (recipe.memory != RINGRUN_HOST && recipe.memory != RINGRUN_CUDA) {
    throw InvalidArgument("{} is not a ringrun_memory", static_cast<int>(recipe.memory));
  }
  if (recipe.collective == RINGRUN_BROADCAST) recipe.root = root_among(members, request.root);
  if (!recipe.reduces()) return recipe;
  recipe.op = request.op;
  if (request.factors != nullptr) {
    recipe.pre = std::bit_cast<uint64_t>(request.factors->pre);
    recipe.post = std::bit_cast<uint64_t>(request.factors->post);
  }
  return recipe;
}

void take_shape(Tensor& tensor, const ringrun_tensor& given) {
  if (static_cast<size_t>(given.dtype) >= runtime::kTypes.size()) {
    throw InvalidArgument("{} is not a ringrun_dtype", static_cast<int>(given.dtype));
  }
  if (given.dimensions > kMostDimensions) {
    throw InvalidArgument("a tensor has {} dimensions, but the limit is {}", given.dimensions,
                          kMostDimensions);
  }
  if (given.dimensions > 0 && given.shape == nullptr) throw InvalidArgument("the shape is null");
  tensor.dtype = given.dtype;
  auto bytes = static_cast<ptrdiff_t>(runtime::size_of(given.dtype));
  for (const size_t extent : std::span(given.shape, given.dimensions)) {
    if (__builtin_mul_overflow(bytes, std::max<size_t>(extent, 1), &bytes)) {
      throw InvalidArgument("a tensor cannot fit in memory; is a dimension negative?");
    }
    if (!tensor.shape.empty()) tensor.row_size *= extent;
    tensor.shape.push_back(extent);
  }
}

std::vector<size_t> splits_of(const ringrun_tensor& given, size_t rows, size_t members) {
  if (given.splits == nullptr) {
    if (rows % members != 0) {
      throw InvalidArgument("{} rows do not divide among {} ranks; give splits", rows, members);
    }
    std::vector<size_t> even(members, rows / members);
    return even;
  }
  size_t left = rows;
  for (const size_t split : std::span(given.splits, members)) {
    if (__builtin_sub_overflow(left, split, &left)) {
      throw InvalidArgument("the splits add up to more than the {} rows, or one is negative", rows);
    }
  }
  return {given.splits, given.splits + members};
}

// For ragged collectives, this assumes that all ranks' shapes and splits are like this one's.
void divide(Tensor& tensor, const ringrun_tensor& given, const Recipe& recipe,
            const runtime::Team& members) {
  if (tensor.shape.empty()) throw InvalidArgument("a scalar has no rows; give it a dimension");
  if (recipe.ragged() && given.out != nullptr) {
    throw InvalidArgument("the output must be null, since its size depends on the other ranks");
  }
  tensor.division = std::make_unique<Division>();
  Division& division = *tensor.division;
  const size_t rows = tensor.rows();
  const size_t size = members.size();
  if (recipe.collective == RINGRUN_ALLGATHER) {
    division.received_rows.assign(size, rows);
  } else if (recipe.collective == RINGRUN_ALLTOALL) {
    division.sent_rows = splits_of(given, rows, size);
    division.received_rows.assign(size, division.sent_rows[members.me]);
  } else {
    for (size_t member = 0; member < size; ++member) {
      division.sent_rows.push_back(rows / size + (member < rows % size ? 1 : 0));
    }
    tensor.out_rows = division.sent_rows[members.me];
  }
}

void take_buffers(Tensor& tensor, const ringrun_tensor& given, const Recipe& recipe, bool is_read) {
  tensor.in = static_cast<const std::byte*>(given.in);
  tensor.out = static_cast<std::byte*>(given.out);
  if (!is_read) tensor.in = nullptr;
  if (!is_read || tensor.count() == 0) return;
  if (tensor.in == nullptr) throw InvalidArgument("the input is null, but its shape is not empty");
  if (tensor.out == nullptr) return;
  if (tensor.in == tensor.out && recipe.collective != RINGRUN_REDUCESCATTER) return;
  const size_t row_bytes = tensor.row_size * runtime::size_of(tensor.dtype);
  const auto in = reinterpret_cast<uintptr_t>(tensor.in);
  const auto out = reinterpret_cast<uintptr_t>(tensor.out);
  if (in < out + tensor.out_rows * row_bytes && out < in + tensor.rows() * row_bytes) {
    throw InvalidArgument("the input and output overlap");
  }
}

// Here rather than in the collective, where it would fail a whole batch.
void check_arithmetic(const Recipe& recipe, ringrun_dtype dtype) {
  const bool adasum = recipe.op == RINGRUN_ADASUM && recipe.collective == RINGRUN_ALLREDUCE;
  if (!adasum && static_cast<size_t>(recipe.op) >= runtime::kOpNames.size()) {
    throw InvalidArgument("{} is not a ringrun_op that it supports", static_cast<int>(recipe.op));
  }
  if (adasum && !runtime::is_floating_point(dtype)) {
    throw InvalidArgument("Adasum needs a floating-point type");
  }
  if (const auto [pre, post] = recipe.factors(); !std::isfinite(pre) || !std::isfinite(post)) {
    throw InvalidArgument("the factors are {} and {}, but must be finite", pre, post);
  }
}

uint64_t form_of(const Operation& operation) {
  const Recipe& recipe = operation.recipe;
  uint64_t form =
      mixed(uint64_t{recipe.root} << 32, recipe.collective << 16 | recipe.op << 8 | recipe.memory);
  form = mixed(mixed(form, recipe.pre), recipe.post);
  for (const Tensor& tensor : operation.tensors) {
    form = mixed(form, tensor.shape.size() << 8 | tensor.dtype);
    for (const size_t extent : tensor.shape) form = mixed(form, extent);
    if (!tensor.division) continue;
    for (const size_t rows : tensor.division->sent_rows) form = mixed(form, rows);
  }
  return form;
}

std::span<const ringrun_tensor> tensors_of(const ringrun_request& request) {
  if (request.collective == RINGRUN_BARRIER) return {};
  if (request.tensors == nullptr || request.tensor_count == 0) {
    throw InvalidArgument("it has no tensors");
  }
  return {request.tensors, request.tensor_count};
}

}  // namespace

void Operation::adopt(const ringrun_request& request, const runtime::Team& members) {
  if (static_cast<size_t>(request.collective) >= kCollectiveNames.size()) {
    throw InvalidArgument("{} is not a ringrun_collective", static_cast<int>(request.collective));
  }
  recipe.collective = request.collective;
  allocate = request.allocate;
  context = request.context;
  try {
    recipe = recipe_of(request, members);
    const bool keeps_shape =
        recipe.collective == RINGRUN_ALLREDUCE || recipe.collective == RINGRUN_BROADCAST;
    const bool is_read = recipe.collective != RINGRUN_BROADCAST || recipe.root == members.me;
    for (const ringrun_tensor& given : tensors_of(request)) {
      Tensor& tensor = tensors.emplace_back();
      take_shape(tensor, given);
      tensor.out_rows = tensor.rows();
      if (!keeps_shape) divide(tensor, given, recipe, members);
      take_buffers(tensor, given, recipe, is_read);
      if (kind == Kind::kCall && given.out == nullptr && tensor.count() > 0) {
        throw InvalidArgument("the output is null, but the count is {}", tensor.count());
      }
      if (recipe.reduces()) check_arithmetic(recipe, tensor.dtype);
      if (recipe.memory == RINGRUN_CUDA && given.out == nullptr && allocate == nullptr &&
          (recipe.ragged() || tensor.out_rows * tensor.row_size > 0)) {
        throw InvalidArgument("an output in GPU memory needs a buffer or an allocator");
      }
    }
  } catch (const InvalidArgument& error) {
    throw InvalidArgument("{}: {}", label(), error.what());
  }
  form = form_of(*this);
  has_recipe = true;
}

void Operation::fail(const runtime::Failure& why) {
  if (!failure) failure = std::make_unique<runtime::Failure>(why.status(), why.what());
}

std::string Operation::label() const {
  const std::string_view text(name.data(), name.size());
  if (kind == Kind::kNamed) return formatted("{} {}", name_of(recipe.collective), in_quotes(text));
  if (kind == Kind::kUnnamed) return formatted("unnamed {} #{}", name_of(recipe.collective), text);
  return std::string(text);
}

std::string_view name_of(ringrun_collective collective) { return kCollectiveNames.at(collective); }

uint32_t root_among(const runtime::Team& members, int root) {
  const auto& ranks = members.ranks;
  const auto found = std::lower_bound(ranks.begin(), ranks.end(), static_cast<uint32_t>(root));
  if (found == ranks.end() || *found != static_cast<uint32_t>(root)) {
    throw InvalidArgument("the root is {}, which is not among {}", root, describe_ranks(ranks));
  }
  return static_cast<uint32_t>(found - ranks.begin());
}

}  // namespace ringrun::engine
