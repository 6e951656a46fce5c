"""ringrun-bench and the example."""

import json

import pytest

from tests.testbed import program

QUICK = ("-b", 8, "-e", "2M", "-f", 64, "-n", 5)


@pytest.mark.parametrize("memory", [(), ("--shared",)])
def test_the_bench_prints_a_checked_table_across_hosts(ssh_cluster, memory):
    bench = (program("ringrun-bench"), *QUICK, *memory)
    result = ssh_cluster.head.ringrun("-np 4 -H node1:2,node2:2", *bench)
    (lines,) = result.check().by_rank().values()
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert [row[:5] for row in rows] == [
        [str(size), str(size // 4), "float32", "sum", "-1"] for size in (8, 512, 32768, 2097152)
    ]
    assert all(row[8] == row[12] == "0" for row in rows)
    assert lines[-1] == "# Every result was checked and is correct."


@pytest.mark.parametrize(
    ("collective", "dtype", "bus_factor"),
    [
        ("allreduce", "float16", 2 * 17 / 18),
        ("allreduce", "bfloat16", 2 * 17 / 18),
        ("allreduce", "int8", 2 * 17 / 18),
        ("broadcast", "float64", 1),
        ("allgather", "uint16", 17 / 18),
        ("reducescatter", "float32", 17 / 18),
        ("alltoall", "int64", 17 / 18),
        ("adasum", "float32", 2 * 17 / 18),
    ],
)
def test_the_bench_reports_json_with_nccl_tests_formulas(local, collective, dtype, bus_factor):
    options = ("--json", "-c", collective, "-d", dtype, "-b", "256K", "-e", "256K", "-n", 5)
    report = json.loads(
        local.ringrun("-np 18", program("ringrun-bench"), *options).check().answers[0]
    )
    assert (report["collective"], report["dtype"], report["ranks"]) == (collective, dtype, 18)
    (row,) = report["results"]
    figures = row["in_place"] or row["out_of_place"]
    assert figures["wrong"] == 0
    assert figures["algbw"] == pytest.approx(row["bytes"] / figures["time_us"] / 1e3, abs=1e-3)
    assert figures["busbw"] == pytest.approx(figures["algbw"] * bus_factor, abs=1e-3)


@pytest.mark.parametrize("options", ["-b 0", "-b -1", "-b 1M -e 1K", "-e much", "-f 1", "-d text"])
def test_the_bench_refuses_bad_options(local, options):
    result = local.run(program("ringrun-bench"), *options.split()).check(2)
    assert result.stderr
    assert not result.stdout


def test_the_example_fits_its_line(local):
    answers = local.ringrun("-np 3", program("fit_line")).check().answers
    assert answers == [f"rank {rank} of 3: y = 3.00 x -2.00" for rank in range(3)]
