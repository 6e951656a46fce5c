#include "runtime/mismatch.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "common/format.hpp"
#include "runtime/reduce/types.hpp"

namespace ringrun::runtime {
namespace {

constexpr size_t kMostCallsDescribed = 8;

std::string describe(const Signature& call) {
  if (call.collective == Collective::kRefused) return "a call that was refused there";
  std::string text(name_of(call.collective));
  if (call.collective == Collective::kBarrier || call.collective == Collective::kSynchronize)
    return text;
  text += call.collective == Collective::kAlltoall ? " of" : formatted(" of {}", call.count);
  text += formatted(" {}", kTypes.at(call.dtype).name);
  if (call.collective == Collective::kAllreduce || call.collective == Collective::kReducescatter) {
    text += formatted(" ({})", kOpNames.at(call.op));
  }
  if (call.collective == Collective::kBroadcast) text += formatted(" from rank {}", call.root);
  if (call.memory == Memory::kDevice) text += " on the GPU";
  return text;
}

// What differs between two calls that are described alike.
std::string_view digested_part(Collective collective) {
  if (collective == Collective::kAllreduce) return "scale factors";
  return collective == Collective::kAllgather ? "counts" : "counts or scale factors";
}

}  // namespace

std::string describe_calls(std::span<const std::string> calls, std::span<const uint32_t> ranks) {
  std::vector<std::string> parts;
  for (auto call = calls.begin(); call != calls.end(); ++call) {
    if (std::find(calls.begin(), call, *call) != call) continue;
    if (parts.size() == kMostCallsDescribed) return joined(parts, "; ") + "; and more";
    std::vector<uint32_t> callers;
    for (size_t index = 0; index < calls.size(); ++index) {
      if (calls[index] == *call) callers.push_back(ranks[index]);
    }
    parts.push_back(describe_ranks(callers) + ": " + *call);
  }
  return joined(parts, "; ");
}

std::string describe_mismatch(std::span<const Signature> calls, std::span<const uint32_t> ranks) {
  std::vector<std::string> texts;
  std::map<std::string, uint64_t> first_digests;
  for (Signature call : calls) {
    if (call.collective == Collective::kAlltoall) call.digest = 0;
    if (call.collective == Collective::kBroadcast) call.root = ranks[call.root];
    std::string& text = texts.emplace_back(describe(call));
    if (first_digests.try_emplace(text, call.digest).first->second != call.digest) {
      text += formatted(" with other {}", digested_part(call.collective));
    }
  }
  if (first_digests.size() == 1 && calls.front().collective == Collective::kAlltoall) {
    return "alltoall: what the ranks send is not what their peers expect";
  }
  return "the ranks made different calls: " + describe_calls(texts, ranks);
}

}  // namespace ringrun::runtime
