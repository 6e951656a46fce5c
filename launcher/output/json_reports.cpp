#include "launcher/output/json_reports.hpp"

#include <nlohmann/json.hpp>

namespace ringrun::launcher {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSummaryVersion = 1;

// A program's output, and so an error message, need not be UTF-8.
std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

const char* name_of(Cause::Kind kind) {
  switch (kind) {
    case Cause::Kind::kRank:
      return "rank_failed";
    case Cause::Kind::kStart:
      return "start_failed";
    case Cause::Kind::kLostHost:
      return "host_lost";
    case Cause::Kind::kSignal:
      return "terminated";
    case Cause::Kind::kTimeout:
      return "timeout";
    case Cause::Kind::kOutput:
      break;
  }
  return "output_failed";
}

Json cause_json(const Plan& plan, const Cause& cause) {
  return {{"kind", name_of(cause.kind)},
          {"message", cause.message},
          {"host", cause.host ? Json(plan.hosts[*cause.host].name) : Json()},
          {"rank", cause.rank ? Json(*cause.rank) : Json()},
          {"last_stderr", cause.evidence}};
}

Json rank_json(const Plan& plan, const Outcome& outcome, uint32_t rank) {
  const RankRecord& record = outcome.ranks[rank];
  const Exited exit = record.exit.value_or(Exited{});
  const auto if_known = [&](const Json& value) { return record.exit ? value : Json(); };
  return {{"rank", rank},
          {"host", plan.hosts[record.host].name},
          {"status", if_known(exit.termination.shell_status())},
          {"signal",
           exit.termination.signal != 0 ? Json(signal_name(exit.termination.signal)) : Json()},
          {"seconds", if_known(seconds(exit.run_time))},
          {"peak_memory_bytes", if_known(exit.peak_memory)},
          {"out_of_memory", exit.out_of_memory},
          {"consequence", outcome.is_consequence(rank)}};
}

Json ranks_json(const Plan& plan, const Outcome& outcome) {
  Json ranks = Json::array();
  for (uint32_t rank = 0; rank < outcome.ranks.size(); ++rank) {
    ranks.push_back(rank_json(plan, outcome, rank));
  }
  return ranks;
}

Json earlier_json(const Plan& plan, const Outcome& outcome) {
  Json generations = Json::array();
  for (const PastGeneration& past : outcome.earlier) {
    // An elastic job's other ranks go on, so none of them is a consequence.
    const Outcome ending{plan.options.is_elastic() ? std::nullopt : past.cause, past.ranks};
    generations.push_back({{"root_cause", past.cause ? cause_json(plan, *past.cause) : Json()},
                           {"ranks", ranks_json(plan, ending)}});
  }
  return generations;
}

Json transports_json(const collector::TrafficAccount::ByVia& sent) {
  Json json;
  for (size_t via = 0; via < sent.size(); ++via) {
    Json& entry =
        json[std::string(collector::kViaNames.at(via))] = {{"payload", sent[via].payload}};
    if (static_cast<collector::Via>(via) == collector::Via::kNccl) {
      entry["computed"] = true;
    } else {
      entry["protocol"] = sent[via].protocol;
    }
  }
  return json;
}

Json traffic_json(const collector::TrafficAccount& account) {
  Json json = transports_json(account.total());
  for (size_t via = 0; via < account.minimum().size(); ++via) {
    json[std::string(collector::kViaNames.at(via))]["minimum"] = account.minimum().at(via);
  }
  json["complete"] = account.is_complete();
  json["hosts"] = Json::array();
  for (const auto& [name, sent] : account.hosts()) {
    json["hosts"].emplace_back(Json{{"host", name}}).update(transports_json(sent));
  }
  json["routes"] = Json::array();
  for (const auto& [route, bytes] : account.routes()) {
    const auto& [from, to, via] = route;
    json["routes"].push_back({{"from", from},
                              {"to", to},
                              {"via", collector::kViaNames.at(static_cast<size_t>(via))},
                              {"payload", bytes.payload},
                              {"protocol", bytes.protocol}});
  }
  return json;
}

}  // namespace

std::string summary_json(const Plan& plan, const Outcome& outcome,
                         const collector::TrafficAccount* traffic) {
  const Json summary{{"version", kSummaryVersion},
                     {"status", outcome.status()},
                     {"seconds", seconds(outcome.run_time)},
                     {"root_cause", outcome.cause ? cause_json(plan, *outcome.cause) : Json()},
                     {"ranks", ranks_json(plan, outcome)},
                     {"earlier_generations", earlier_json(plan, outcome)},
                     {"traffic", traffic != nullptr ? traffic_json(*traffic) : Json()}};
  return to_text(summary, 2) + "\n";
}

std::string placement_json(const std::vector<Host>& hosts,
                           const std::vector<HostIndex>& host_of_rank,
                           const std::vector<rendezvous::Position>& positions) {
  // Rank by rank, since a document of a million ranks would take a gigabyte.
  std::string text = "{\"ranks\": [\n";
  for (uint32_t rank = 0; rank < positions.size(); ++rank) {
    const rendezvous::Position& position = positions[rank];
    text += to_text({{"rank", rank},
                     {"host", hosts[host_of_rank[rank]].name},
                     {"local_rank", position.local_rank},
                     {"local_size", position.local_size},
                     {"cross_rank", position.cross_rank},
                     {"cross_size", position.cross_size}},
                    -1);
    text += rank + 1 < positions.size() ? ",\n" : "\n";
  }
  return text + "]}\n";
}

}  // namespace ringrun::launcher
