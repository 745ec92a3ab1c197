"""Traces as people save them."""

import gzip

import numpy as np
import pytest

from vpa.runtime.errors import FatalError

HEADER = "timestamp,workload,cpu_cores,memory_bytes\n"
ROWS = [
    "1767225600,web,0.25,1610612736\n",
    "1767225900,web,1.125,1073741824\n",
    "1767226200,web,0.007,1073741824\n",
    "1767225900,db,2,536870912\n",
]
CLEAN = HEADER + "".join(ROWS)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Usage by workload, January\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "unsorted": HEADER + "".join(reversed(ROWS)),
    "joined twice": CLEAN + CLEAN,
    "thousands": CLEAN.replace("536870912", '"536,870,912"'),
    "dotted thousands": SEMICOLONS.replace("536870912", "536.870.912"),
    "milliseconds": CLEAN.replace("00,", "00000,"),
    "other columns, times and units": (
        "Memory (bytes),Team,CPU Cores,WORKLOAD,Timestamp\n"
        "1.5Gi,a,250m,web,2026-01-01T00:00:00Z\n"
        "1024Mi,a,1125m,web,2026-01-01 00:05\n"
        "1 GiB,a,7e-3,web,2026-01-01T01:10:00+01:00\n"
        "512Mi,a,2,db,2026-01-01 00:05:00 UTC"
    ),
}
REFUSED = {
    "empty": ("", "no header timestamp,workload"),
    "no samples": (HEADER, "no samples"),
    "no column": ("\ntimestamp,workload,memory\n", "line 2: the header has no column for cpu"),
    "two columns": ("time,workload,cpu,cpu_cores,memory\n", "more than one column for cpu, #3"),
    "short row": (CLEAN + "\n1767226500,web,1\n", "line 7: 3 cells under a header of 4"),
    "bare decimal comma": (CLEAN.replace("0.25", "0,25"), "line 2: 5 cells.*quote"),
    "word": (CLEAN.replace("1.125", "lots"), "line 3: cpu_cores 'lots' is not like"),
    "negative": (CLEAN.replace("1.125", "-1"), "line 3: cpu_cores '-1' is negative"),
    "comma or thousand": (CLEAN.replace("1.125", '"1,125"'), "line 3: .* a thousand times off"),
    "point or thousand": (SEMICOLONS.replace("1,125", "1.125"), "line 3: .* a thousand times off"),
    "millibytes": (CLEAN.replace("536870912", "512m"), "line 5: .* write M or Mi"),
    "swapped": (CLEAN.replace("cpu_cores,memory_bytes", "memory,cpu"), "line 2: .* too many cores"),
    "day or month": (CLEAN.replace("1767226200", "01/02/2026"), "line 4: timestamp '01/02/2026'"),
    "no name": (CLEAN.replace("db", ""), "line 5: workload '' is empty"),
    "letter case": (CLEAN.replace("db", "Web"), "line 5: workload 'Web' differs from 'web' only"),
    "wide letters": (CLEAN.replace("db", "\uff57eb."), "line 5: .* differs from 'web' only"),
    "rivals": (CLEAN + "1767225600,web,1,1\n", "line 6: line 2 has other usage"),
    "after a line break": (CLEAN.replace("web,0.25", '"a\r\nb",0.25') + "0,x,-1,1", "line 7: cpu"),
    "open quote": (CLEAN.replace("1.125", '"1.125'), "line 3: its quotes do not match"),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_trace(read, form):
    trace = read(SAME[form])
    assert (trace.names, trace.step_seconds) == (["db", "web"], 300)
    assert trace.stamps[0].tolist() == [1767225900, 1767225600]
    np.testing.assert_array_equal(trace.usage[0], [[2000, 250], [np.nan, 1125], [np.nan, 7]])
    np.testing.assert_array_equal(trace.usage[1] / 2**30, [[0.5, 1.5], [np.nan, 1], [np.nan, 1]])


@pytest.mark.parametrize("text, message", REFUSED.values(), ids=REFUSED)
def test_what_is_unclear_is_refused_with_its_line(read, text, message):
    with pytest.raises(FatalError, match=message):
        read(text)


def test_gzip_and_bytes_that_are_no_text(read):
    packed = gzip.compress(CLEAN.encode())
    assert read(packed, "usage.csv.gz").names == ["db", "web"]
    with pytest.raises(FatalError, match=r"Cannot read .* ended before"):
        read(packed[:-20], "usage.csv.gz")
    with pytest.raises(FatalError, match="save it as CSV UTF-8"):
        read(CLEAN.encode("utf-16"))


def test_gaps_and_jitter_leave_the_samples_in_their_steps(read):
    rows = [
        f"{at},web,1,{size}\n" for at, size in [(0, 1), (301, 2), (600, ""), (899, 4), (1199, 5)]
    ]
    trace = read(HEADER + "".join(rows) + "3000,web,1,6\n")
    assert trace.elapsed.tolist() == [0, 300, 600, 900, 1200, 3000]
    np.testing.assert_array_equal(trace.usage[1, :, 0], [1, 2, np.nan, 4, 5, 6])


def test_samples_finer_than_a_minute_give_the_mean_cpu_and_the_peak_memory(read):
    trace = read(HEADER + "".join(f"{15 * n},web,{n},{n}\n" for n in range(8)))
    assert trace.usage[:, :, 0].tolist() == [[1500, 5500], [3, 7]]
