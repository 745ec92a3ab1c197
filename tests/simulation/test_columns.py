"""Files with their own names and units."""

import json
import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from kubectl_vpa.main import main
from vpa.runtime.errors import FatalError

START = 1_770_076_800  # 2026-02-03
UNIX = [START, START + 300, START + 600]
CORES, BYTES = [0.25, 1.5, 0.5], [2**29, 2**30, 2**31]
MILLIS, MEBIBYTES = [250, 1500, 500], [512, 1024, 2048]
CPU_OF_2, MEMORY_OF_4GI = [12.5, 75, 25], [12.5, 25, 50]


def table(header, *columns, between=","):
    """A column that is no list has the same cell in each of three rows."""
    cells = [each if isinstance(each, list) else [each] * 3 for each in columns]
    rows = [between.join(map(str, row)) + "\n" for row in zip(*cells, strict=True)]
    return (header and header + "\n") + "".join(rows)


def timed(times):
    return table("time,cpu_cores,memory_bytes", times, CORES, BYTES)


def minutes(form):
    return [form.format(minute) for minute in (0, 5, 10)]


OWN = table("at,load,resident", UNIX, MILLIS, MEBIBYTES)
PERCENT = table("time,workload,CPU %,Memory %", UNIX, "web", CPU_OF_2, MEMORY_OF_4GI)
MICROS = [0, 300_000_000, 600_000_000]
SERIAL = [46056, 46056.003472, 46056.006944]
VM = table(
    "Timestamp [ms];\tCPU cores;\tCPU usage [%];\tMemory usage [KB];\tDisk [KB/s]",
    *(UNIX, [2, 2, 4], [12.5, 75.0, 12.5], [size / 1024 for size in BYTES], 0.0),
    between=";\t",
)
READINGS = table("", [0, 300, 600], "x+Y/z=", 1.5, 99.5, CPU_OF_2)

SAME = {
    "names and units": (OWN, "timestamp=at,cpu=load:m,memory=resident:Mi"),
    "case and spaces": (OWN, "timestamp = AT, cpu=Load : m, memory=resident:MiB"),
    "places under a header": ("Usage\n" + OWN, "timestamp=#1,cpu=#2:m,memory=#3:Mi"),
    "no header": (OWN.partition("\n")[2], "timestamp=#1,cpu=#2:m,memory=#3:Mi"),
    "no header, decimal commas": (
        table("", UNIX, ["0,25", "1,5", "0,5"], ["0,5", 1, 2], between=";"),
        "timestamp=#1,cpu=#2,memory=#3:Gi",
    ),
    "no header, dates in words": (
        table("Usage, 2026, all", minutes("Feb 3 2026 0:{:02}"), ["0.25", 1.5, 0.5], BYTES, "x"),
        "timestamp=#1:%b %d %Y %H:%M,cpu=#2,memory=#3",
    ),
    "colons and commas in names": (
        table('time,rate,rate:5m,"rss{a=""b"",cpu=""c""}:max"', UNIX, 9, CORES, MEBIBYTES),
        'cpu=rate:5m,memory=rss{a="b",cpu="c"}:max:Mi',
    ),
    "units in names": (
        table("time,usageNanoCores,rss (MiB)", UNIX, [n * 10**6 for n in MILLIS], MEBIBYTES),
        "cpu=usageNanoCores,memory=rss (MiB)",
    ),
    "a cell's own unit": (
        table("time,cpu,memory", UNIX, [250, "1500m", 500], [512, "1 GiB", 2048]),
        "cpu=cpu:m,memory=memory:Mi",
    ),
    "percentages": (PERCENT, "cpu=CPU %:% of 2,memory=Memory %:%4Gi"),
    "percent signs": (
        table("time,cpu,memory", UNIX, ["12.5%", "75 %", "25%"], BYTES),
        "cpu=cpu:% of 2000m",
    ),
    "percentages of columns": (
        table("time,cpu,memory,cores,size", UNIX, CPU_OF_2, 50, 2, [1, 2, 4]),
        "workload=,cpu=cpu:% of cores,memory=memory:% of size:Gi",
    ),
    "a VM's file": (
        VM,
        "timestamp=Timestamp [ms]:s,workload=,cpu=CPU usage [%]:% of CPU cores,"
        "memory=Memory usage [KB]:Ki",
    ),
    "fractions": (
        table("time,cpu,memory", UNIX, [0.0625, 0.375, 0.125], ["6.25e-2", 0.125, 0.25]),
        "cpu=cpu:4,memory=memory:8Gi",
    ),
    "Unix microseconds": (timed([at * 10**6 for at in UNIX]), ""),
    "Unix nanoseconds": (timed([at * 10**9 for at in UNIX]), ""),
    "spaced thousands": (timed([f"{at:_}".replace("_", "\xa0") for at in UNIX]), ""),
    "fractions beside hundreds": (
        table("time;cpu;memory_mib", UNIX, ["250m", "1,500", "500m"], MEBIBYTES, between=";"),
        "",
    ),
    "slashes": (timed(minutes("2026/02/03 00:{:02}:00")), ""),
    "serial dates": (timed(SERIAL), "timestamp=time:serial"),
    "packed dates": (timed(minutes("2026020300{:02}00")), "timestamp=time:%Y%m%d%H%M%S"),
    "day first": (timed(minutes("03/02/2026 00:{:02}")), "timestamp=time:%d/%m/%Y %H:%M"),
}


@pytest.mark.parametrize("text, columns", SAME.values(), ids=SAME)
def test_every_form_gives_the_same_usage(read, text, columns):
    trace = read(text, columns=columns)
    assert trace.stamps[:, 0].tolist() == UNIX
    assert trace.usage[:, :, 0].tolist() == [MILLIS, BYTES]


@pytest.mark.parametrize("unit, step", [("min", 5), ("ms", 300_000), ("ns", 300 * 10**9)])
def test_time_since_the_trace_began(read, unit, step):
    trace = read(timed([0, step, 2 * step]), columns=f"timestamp=time:{unit}")
    assert trace.stamps[:, 0].tolist() == [0, 300, 600]


def test_several_columns_name_a_workload(read):
    rows = "".join(table("", MICROS, job, task, CORES) for job, task in [(7, 0), (7, 1), (8, 0)])
    trace = read(rows, columns="timestamp=#1:us,workload=#2+#3,cpu=#4")
    assert (trace.names, trace.step_seconds) == (["7/0", "7/1", "8/0"], 300)


def test_without_workload_and_memory_it_is_one_workloads_cpu(read, capsys):
    trace = read(table("time,cpu", UNIX, CORES), "shop.web.csv")
    assert (trace.names, trace.usage[0, :, 0].tolist()) == (["shop.web"], MILLIS)
    assert np.isnan(trace.usage[1]).all()
    assert capsys.readouterr().err == ""


WIDE = {
    "a panel": ('sep=,\n"Time","web","db","gone"', "cpu=*:% of 2"),
    "a graph": ("Id,m1,m2,m3\nMessages,,,\nLabel,web,db,gone", "timestamp=Label,cpu=*:% of 2"),
}


@pytest.mark.parametrize("header, columns", WIDE.values(), ids=WIDE)
def test_a_column_for_each_workload(read, header, columns):
    text = table(header, minutes("2026-02-03 00:{:02}:00"), CPU_OF_2, ["undefined", 50, 5], "")
    trace = read(text, columns=columns)
    assert (trace.names, trace.stamps[0].tolist()) == (["db", "web"], [START + 300, START])
    np.testing.assert_array_equal(trace.usage[0].T, [[1000, 100, np.nan], MILLIS])


# Each with its cause. The option that the message suggests must then read it rightly.
SETTLED = {
    "millicores": (table("time,cpu,memory", UNIX, MILLIS, BYTES), "3: cpu '1500' is more like"),
    "MiB": (table("time,cpu,memory", UNIX, CORES, MEBIBYTES), "2: memory '512' is too little"),
    "microseconds": (timed(MICROS), "4: time '600000000' would as Unix time give"),
    "late microseconds": (timed([2 * 10**12 + at for at in MICROS]), "4: .* would as Unix time"),
    "milliseconds": (timed([0, 300_000, 600_000]), "4: .* would as Unix time give .* 3d steps"),
    "serial dates": (timed(SERIAL), "2: time '46056' is a spreadsheet's serial date"),
    "packed dates": (timed(minutes("2026020300{:02}00")), "2: .* a date without separators"),
    "without seconds": (timed(minutes("2026020300{:02}")), "2: .* a date without separators"),
    "day first": (timed(minutes("03/02/2026 00:{:02}")), "2: .* needs a format"),
    "dots and seconds": (timed(minutes("3.2.2026 0:{:02}:00")), "2: .* needs a format"),
    "month first": (timed(minutes("2/13/2026 0:{:02}")), "2: .* needs a format"),
}


@pytest.mark.parametrize("text, cause", SETTLED.values(), ids=SETTLED)
def test_a_refusal_suggests_the_option_that_settles_it(read, text, cause):
    with pytest.raises(FatalError, match=f"line {cause}") as refusal:
        read(text)
    suggested = re.search(r"--columns=('.*?'|[^ .]+)", str(refusal.value))[1]
    trace = read(text, columns=shlex.split(suggested)[0])
    assert (trace.step_seconds, trace.usage[:, :, 0].tolist()) == (300, [MILLIS, BYTES])


REFUSED = {
    "unknown names": (
        OWN,
        "",
        "line 1: .* timestamp. Its columns are 'at', 'load', 'resident'.*--col",
    ),
    "a wrong name": (OWN, "timestamp=at,cpu=lode:m", "no column for cpu=lode:m. Its columns"),
    "no header": (READINGS, "", "line 1: it has no header, and 5 columns: '0,x.*timestamp=#1"),
    "past the last": (READINGS, "timestamp=#1,cpu=#6", "no column for cpu=#6"),
    "a poor first row": ("0,lots\n300,1\n600,1\n", "timestamp=#1,cpu=#2", "line 1: #2 'lots'"),
    "CPU %": (PERCENT, "", "line 2: CPU % '12.5' is a percentage.*'cpu=CPU %:% of 4'"),
    "Memory %": (PERCENT, "cpu=CPU %:%2", "line 2: Memory % '12.5' is a percentage"),
    "percent sign": (table("time,cpu", UNIX, "5%"), "", "line 2: cpu '5%' is a percentage"),
    "utilization": (table("time,CPUUtilization", UNIX, 5), "cpu=#2", "is a percentage"),
    "of nothing": (PERCENT, "cpu=CPU %:%", "does not say of what"),
    "of eight bytes": (PERCENT, "cpu=CPU %:%2,memory=Memory %:%8", "does not say of what"),
    "no percentage": (table("time,cpu", UNIX, "5m"), "cpu=cpu:%2", "'5m' is not a percentage"),
    "KB": (VM, "timestamp=#1,cpu=#3:%2,memory=#4", "line 2: .* the 'kb' in its column's name"),
    "a machine's size": (VM, "timestamp=#1", "'CPU cores' or 'CPU usage .*' could be the cpu"),
    "seconds called ms": (VM, "timestamp=#1:ms,cpu=#3:%2", "line 2: .* more like Unix seconds"),
    "a stray time": (timed([0, *UNIX[1:]]), "", "would as Unix time give a history of 20487d"),
    "lost digits": (timed("1.77008E+09"), "", "line 2: .* lost digits"),
    "another format": (timed(UNIX), "timestamp=time:%d.%m.%Y", "line 2: .* does not fit"),
    "a thousand": (
        table("time;cpu", UNIX, [950, "1.250", 9], between=";"),
        "cpu=cpu:m",
        "3: .*thous",
    ),
    "pods": (table("time,pod,cpu", UNIX, list("aba"), 1), "", "line 3: pod 'b' follows 'a'.*=pod"),
    "rivals": (
        table("time,x,cpu", START, list("abc"), CORES),
        "",
        "line 3: line 2 .*workload=NAME",
    ),
    "namesakes": (table("time,a,a", UNIX, 1, 2), "cpu=*", "2 workloads would have the name 'a'"),
    "not side by side": (timed(UNIX), "cpu=*", "not all of these are"),
    "one column twice": (OWN, "timestamp=at,cpu=load:m,memory=load:Mi", "taken for two things"),
    "a unit of memory": (OWN, "timestamp=at,cpu=load:Mi", "'Mi' is no unit of cpu; use cores"),
    "a unit of CPU": (OWN, "timestamp=at,cpu=load:m,memory=resident:m", "no unit of memory"),
    "no unit of time": (OWN, "timestamp=at:m,cpu=load:m", "'m' is no unit of time"),
    "no role": (OWN, "cpu=load,mem=resident", "'mem=resident' is not like"),
    "a role twice": (OWN, "cpu=load,cpu=resident", "names cpu twice"),
}


@pytest.mark.parametrize("text, columns, message", REFUSED.values(), ids=REFUSED)
def test_what_is_unclear_is_refused(read, text, columns, message):
    with pytest.raises(FatalError, match=message):
        read(text, columns=columns)


NOTED = {
    "many cores": (table("time,cpu", UNIX, [9.5, 30.1, 4]), "line 3: cpu '30.1' is taken as cores"),
    "few bytes": (table("time,cpu,memory", UNIX, 1, 2**21), "memory '2097152' is taken as bytes"),
    "seconds": (timed([0, 300, 600]), "is taken as seconds since the trace began"),
    "memory": (table("time,cpu,rss", UNIX, 1, 5), "CPU only. If one of 'rss' is memory"),
    "workload": (table("time,cpu,x", UNIX, 1, "a"), "one workload. If one of 'x' tells"),
}


@pytest.mark.parametrize("text, note", NOTED.values(), ids=NOTED)
def test_what_is_assumed_is_said(read, capsys, text, note):
    assert read(text).step_seconds == 300
    assert note in capsys.readouterr().err


def test_a_unit_that_gives_odd_steps_is_followed_with_a_word(read, capsys):
    assert read(timed(MICROS), columns="timestamp=time:ms").step_seconds == 300_000
    assert "gives a history of 7d at 3d steps" in capsys.readouterr().err


def test_histories_that_are_years_apart_or_daily_are_believed(read):
    days = [START + n * 86400 for n in range(3)]
    text = table("time,workload,cpu", days, "new", 1) + table("", [0, 86400, 172800], "old", 1)
    assert read(text).step_seconds == 86400


def test_the_command_takes_columns_for_a_file_alone(tmp_path):
    rows = [f"{hour},500,1024\n" for hour in range(48)]
    (tmp_path / "web.csv").write_text("at,load,resident\n" + "".join(rows))
    words = ["simulate", "--columns=timestamp=at:h,cpu=load:m,memory=resident:Mi", "-o", "json"]
    result = CliRunner().invoke(main, [*words, "--strategy=classic", str(tmp_path / "web.csv")])
    scores = json.loads(result.stdout)["strategies"]["classic"]["workloads"]["web"]
    assert scores["cpuReservedOverUsed"] == pytest.approx(587 / 500)
    assert "--columns is for a CSV file" in CliRunner().invoke(main, words).stderr


def test_a_file_without_memory_gets_no_figure_for_it(tmp_path):
    path, page = tmp_path / "web.csv", tmp_path / "page.html"
    path.write_text("time,cpu\n" + "".join(f"{START + hour * 3600},0.5\n" for hour in range(48)))
    table = CliRunner().invoke(main, ["simulate", str(path), "--html", str(page)]).stdout
    assert "0 of 2" in table
    assert not re.search("(?m)^Memory.*[0-9]", table)
    assert not re.search("<b>Memory|Memory overruns [0-9N]", page.read_text())
    printed = CliRunner().invoke(main, ["simulate", str(path), "-o", "json"]).stdout
    assert set(re.findall(r'"(?:memory|overrun)\w*": (\w+)', printed)) == {"null"}
