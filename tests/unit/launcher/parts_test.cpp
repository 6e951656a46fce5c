#include <cstdlib>
#include <filesystem>
#include <random>

#include "cache/host_cache.hpp"
#include "common/fd.hpp"
#include "common/format.hpp"
#include "launcher/check/findings.hpp"
#include "launcher/job/address_choice.hpp"
#include "launcher/job/slurm_steps.hpp"
#include "launcher/login/bootstrap.hpp"
#include "launcher/output/line_splitter.hpp"
#include "launcher/output/live_rows.hpp"
#include "launcher/process/tail.hpp"
#include "tests/unit/catch.hpp"

namespace ringrun::launcher {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;

Lines lines_of(std::string_view text, size_t piece) {
  Lines lines;
  const auto emit = [&](std::string_view line, LineEnd end) {
    if (end != LineEnd::kNewlineAfterReturn) lines.emplace_back(line);
  };
  LineSplitter splitter;
  for (size_t at = 0; at < text.size(); at += piece) splitter.feed(text.substr(at, piece), emit);
  splitter.finish(emit);
  return lines;
}

TEST_CASE("line ends") {
  CHECK(lines_of("a\nb\r\n\n\r10%\r20%\r\nend", 99) == Lines{"a", "b", "", "10%", "20%", "end"});
}

TEST_CASE("lines do not depend on how the bytes arrive") {
  std::mt19937 random(5);
  for (int trial = 0; trial < 500; ++trial) {
    std::string text;
    for (auto size = random() % 40; size > 0; --size) text += "ab\r\n"[random() % 4];
    CHECK(lines_of(text, 1 + (random() % 5)) == lines_of(text, 99));
  }
}

TEST_CASE("an endless line is broken between characters, and nothing is lost") {
  std::string text;
  while (text.size() < 3 * kMaxLineLength) text += "€";
  const Lines lines = lines_of(text, 65536);
  CHECK(lines.size() > 2);
  for (const std::string& line : lines) CHECK(line.size() % 3 == 0);
  CHECK((joined(lines, "") == text));
}

TEST_CASE("a tail keeps the last lines as a terminal would show them") {
  Tail tail;
  tail.append("first\n\n10%\r90%\r\n");
  CHECK(tail.lines() == Lines{"first", "90%"});
  for (int line = 0; line < 10000; ++line) tail.append(formatted("line {}\n", line));
  CHECK(tail.lines().size() == 12);
  CHECK(tail.lines().back() == "line 9999");
}

TEST_CASE("an announcement is found after noise with no newline") {
  AnnouncementScanner scanner;
  scanner.feed(std::string(100000, 'x') + "@@ring");
  CHECK_FALSE(scanner.next());
  scanner.feed("run agent /opt/my ringrun\n");
  CHECK(scanner.next().value_or(Announcement{}).rest == "/opt/my ringrun");
}

TEST_CASE("a terminal gets colours but no cursor movement") {
  CHECK(without_cursor_movement("\033[1;31ma\033[A\033[2Kb\033[0m\033[1") == "\033[1;31mab\033[0m");
}

TEST_CASE("a prompt stays last, and progress bars do not redraw it") {
  LiveRows rows;
  rows.set_prompt("(Pdb) ");
  rows.set(1, "10%");
  CHECK_THAT(rows.refresh(9), ContainsSubstring("10%\n(Pdb) "));
  rows.set(1, "20%");
  CHECK(rows.refresh(9).empty());
  rows.set_prompt("");
  CHECK_THAT(rows.refresh(9), ContainsSubstring("20%"));
}

TEST_CASE("each node's GPUs are read from Slurm's details") {
  CHECK(parse_job_gpus("   JOB_GRES=gpu:5\n"
                       "     Nodes=n[1-2] CPU_IDs=0-1 Mem=1 GRES=gpu:a:2(IDX:0,2),nic:1(IDX:0)\n"
                       "     Nodes=n3 CPU_IDs=0 Mem=1 GRES=\n") ==
        std::map<std::string, std::string>{{"n1", "a:2"}, {"n2", "a:2"}, {"n3", ""}});
}

TEST_CASE("addresses") {
  const auto link = [](const char* name, const char* network, uint32_t megabits, bool is_default) {
    return Interface{name, formatted("{}1", network), network, megabits, is_default};
  };
  const Interface fast = link("ib0", "fd01::", 200000, false);
  const Interface slow = link("eth0", "fd02::", 1000, true);
  const Interface elsewhere = link("eth0", "fd03::", 1000, true);
  const auto best_of_first = [](std::vector<Interfaces> machines) {
    rank_interfaces(machines);
    return machines[0][0].name;
  };
  CHECK(best_of_first({{slow, fast}, {slow, fast}}) == "ib0");
  CHECK(best_of_first({{fast, slow}, {fast, slow}, {slow}}) == "eth0");
  CHECK(best_of_first({{fast, slow}, {fast, slow}, {elsewhere}}) == "eth0");
  CHECK(candidate_addresses({fast, slow}, {fast}) == Lines{slow.address});
}

TEST_CASE("the cache keeps hints for an hour, and takes anything odd for a miss") {
  std::string directory = std::filesystem::temp_directory_path() / "ringrun-XXXXXX";
  REQUIRE(::mkdtemp(directory.data()) != nullptr);
  const cache::HostCache cache(directory);
  const cache::Hints hints{"/opt/ringrun", {true, {"fd00::1"}}};
  const auto now = std::chrono::system_clock::now();
  REQUIRE(cache.store("a", hints, now));
  CHECK(cache.load("a", now + 59min) == hints);
  CHECK_FALSE(cache.load("a", now + 60min));
  CHECK_FALSE(cache.load("a", now - 1min));
  CHECK_FALSE(cache.load("b", now));

  const std::string path = std::filesystem::directory_iterator(directory)->path();
  std::string text = read_file(path, 9999).value_or("");
  for (size_t size = 0; size + 1 < text.size(); size += 7) {
    replace_file(path, text.substr(0, size), 0600);
    CHECK_FALSE(cache.load("a", now));
  }
  replace_file(path, text.replace(text.find("\"version\": 1"), 12, "\"version\": 2"), 0600);
  CHECK_FALSE(cache.load("a", now));
  std::filesystem::remove_all(directory);
}

TEST_CASE("a check names the host whose clock or NCCL is off") {
  Plan plan;
  for (const char* name : {"a", "b", "c"}) plan.hosts.push_back({Host{name}});
  std::vector<Examination> found(3, {Facts{.nccl_version = 22809, .free_shm_bytes = 1U << 31}});
  CHECK_FALSE(has_problem(judge_hosts(plan, found)));
  found[0].clock_offset = -90s;
  found[2].facts->nccl_version = 22005;
  const std::string table = render_table(judge_hosts(plan, found));
  CHECK_THAT(table, ContainsSubstring("-90.000 s !") && ContainsSubstring("! a: its clock") &&
                        ContainsSubstring("! c: NCCL needs one version"));

  for (Examination& each : found) each.facts->nccl_version = 2804;
  found[1].facts->gpus.push_back({"A100"});
  CHECK_THAT(
      render_table(judge_hosts(plan, found)),
      ContainsSubstring("2.8.4") && ContainsSubstring("! b: ringrun's library needs NCCL 2.14.3"));
}

}  // namespace
}  // namespace ringrun::launcher
