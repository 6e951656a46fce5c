#include "report/output/json.hpp"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <cmath>
#include <concepts>

#include "report/printable.hpp"

namespace ringrun::report {
namespace {

constexpr int kVersion = 1;

// Writes as it goes, since a tree of 250,000 tensors would take more memory than reading the trace.
class Json {
 public:
  template <class Value>
  void field(std::string_view key, const Value& value) {
    write(key);
    write(value);
  }
  // Null for an empty name.
  void name(std::string_view key, std::string_view value) {
    value.empty() ? field(key, nullptr) : field(key, value);
  }
  template <class Row, class Fields>
  void objects(std::string_view key, const std::vector<Row>& rows, Fields fields) {
    write(key);
    writer_.StartArray();
    for (const Row& row : rows) write([&] { fields(row); });
    writer_.EndArray();
  }
  template <class Row, class Fields>
  void object_or_null(std::string_view key, const std::optional<Row>& row, Fields fields) {
    row ? field(key, [&] { fields(*row); }) : field(key, nullptr);
  }

  template <class Fields>
  static std::string document(Fields fields) {
    Json json;
    json.write([&] {
      json.field("version", kVersion);
      fields(json);
    });
    return std::string(json.buffer_.GetString(), json.buffer_.GetSize()) + '\n';
  }

 private:
  void write(std::nullptr_t) { writer_.Null(); }
  void write(std::string_view text) {
    const std::string valid = valid_utf8(text);
    writer_.String(valid.data(), valid.size());
  }
  void write(std::same_as<bool> auto truth) { writer_.Bool(truth); }
  template <class Value>
    requires(std::is_arithmetic_v<Value> && !std::same_as<Value, bool>)
  void write(Value value) {
    const auto number = static_cast<double>(value);
    const bool is_whole = std::abs(number) < 0x1p63 && number == std::trunc(number);
    is_whole ? writer_.Int64(static_cast<int64_t>(number)) : writer_.Double(number);
  }
  void write(const std::vector<std::string>& texts) {
    writer_.StartArray();
    for (const std::string& text : texts) write(text);
    writer_.EndArray();
  }
  void write(std::invocable auto fields) {
    writer_.StartObject();
    fields();
    writer_.EndObject();
  }

  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>> writer_{
      buffer_};
};

void write_times(Json& json, const Distribution& times, double total) {
  json.field("count", times.count());
  json.field("total_us", total);
  json.field("p50_us", times.percentile(50));
  json.field("p90_us", times.percentile(90));
  json.field("p99_us", times.percentile(99));
  json.field("max_us", times.largest());
}

void write_parts(Json& json, const Parts& parts) {
  json.field("parts_us", [&] {
    for (size_t k = 0; k < parts.times.size(); ++k) json.field(kKindNames[k], parts.times[k]);
  });
}

void write_account(Json& json, const Account& account) {
  write_times(json, account.times, account.parts.total());
  write_parts(json, account.parts);
  json.field("bytes", account.bytes);
}

void write_lateness(Json& json, const Rank& rank) {
  json.field("rank", rank.number);
  json.name("host", rank.host);
  json.field("times_last", rank.times_last);
  json.field("cost_us", rank.cost);
}

void write_findings(Json& json, const Summary& summary) {
  json.field("meetings", summary.meetings);
  json.field("unknown_meetings", summary.unknown_meetings);
  json.field("cost_us", summary.cost);
  json.object_or_null("straggler", summary.straggler, [&](const Straggler& straggler) {
    write_lateness(json, summary.ranks[straggler.index]);
    json.field("stands_out", straggler.stands_out);
  });
  json.object_or_null("slow_host", summary.slow_host, [&](const SlowHost& host) {
    json.field("host", host.name);
    json.field("cost_us", host.cost);
  });
  json.field("steps", [&] {
    write_times(json, summary.steps.times(), summary.steps.times().total());
    json.name("inferred_from", summary.step_tensor);
  });
  json.field("notes", summary.notes);
}

void write_tables(Json& json, const Summary& summary) {
  json.objects("phases", summary.phases, [&](const Phase& phase) {
    json.field("name", phase.name);
    json.field("kind", kKindNames[static_cast<size_t>(phase.kind)]);
    write_times(json, phase.times, phase.times.total());
  });
  json.objects("tensors", summary.tensors, [&](const Tensor& tensor) {
    json.name("name", tensor.name);
    json.field("operation", tensor.collective);
    write_account(json, tensor.account);
  });
  json.objects("ranks", summary.ranks, [&](const Rank& rank) {
    write_lateness(json, rank);
    write_account(json, rank.account);
    json.field("gpu_us", rank.gpu_time);
  });
  json.objects("messages", summary.messages, [&](const Messages& messages) {
    json.field("phase", messages.phase);
    json.field("count", std::round(messages.count));
    json.field("bytes", std::round(messages.bytes));
    json.field("total_us", std::round(messages.time * 1000) / 1000);
    json.field("bytes_per_second", std::round(messages.bytes_per_second()));
  });
  json.objects("traffic", summary.links, [&](const Link& link) {
    json.field("from", link.from);
    json.field("to", link.to);
    json.field("via", link.via);
    json.field("payload", link.payload);
    json.field("protocol", link.protocol);
    json.field("computed", link.computed());
  });
}

void write_load(Json& json, const LinkLoad& load) {
  json.field("payload", load.payload);
  json.field("framing", load.framing);
  json.field("headers", load.headers);
  json.field("acknowledgements", load.acknowledgements);
  json.field("total", load.total());
}

}  // namespace

std::string as_json(const Summary& summary) {
  return Json::document([&](Json& json) {
    json.field("writer", summary.writer == Writer::kRingrun ? "ringrun" : "horovod");
    json.field("complete", summary.complete);
    json.field("duration_us", summary.duration);
    json.field("operations", summary.operations);
    write_parts(json, summary.parts);
    write_findings(json, summary);
    write_tables(json, summary);
  });
}

std::string as_json(const Estimate& estimate) {
  const Workload& workload = estimate.workload;
  return Json::document([&](Json& json) {
    json.field("parameters", workload.parameters);
    json.field("dtype", workload.dtype);
    json.field("bytes", workload.bytes());
    json.field("calls", workload.calls);
    json.field("mtu", workload.mtu);
    json.field("minimum", estimate.minimum);
    json.objects("hosts", workload.hosts, [&](const Workload::Host& host) {
      json.field("host", host.name);
      json.field("slots", host.slots);
      write_load(json, estimate.hosts[&host - workload.hosts.data()]);
    });
    json.field("nccl", [&] {
      json.field("computed", true);
      write_load(json, estimate.nccl);
    });
  });
}

}  // namespace ringrun::report
