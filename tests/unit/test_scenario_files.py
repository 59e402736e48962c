import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake import limits
from queuequake.errors import BadInput
from queuequake.plan.cases import group_dependent_cases, plan_scenario, select_cases
from queuequake.plan.shards import select_shard
from queuequake.scenario import catalog
from queuequake.scenario.load import load_scenario_file, load_scenario_mapping, parse_cases, parse_override

VALID_SCENARIO = """\
name: cut
queue: {name: redis-stream, lease: 300ms}
redis:
  appendonly: yes
  appendfsync: no
faults:
  - {do: kill, target: worker, time: 1.5s, idle: true}
"""


@pytest.fixture
def plan_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan_text(text, *overrides):
        path = tmp_path.joinpath("s.yaml")
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return plan_scenario(
            load_scenario_file(path.relative_to(tmp_path)),
            [parse_override(override) for override in overrides],
        )

    return plan_text


def test_yes_and_no_stay_strings(plan_text):
    assert plan_text(VALID_SCENARIO)[0].setup.case.redis == {"appendonly": "yes", "appendfsync": "no"}


@pytest.mark.parametrize(
    "content",
    [
        VALID_SCENARIO.replace("\n", "\r\n"),
        b"\xef\xbb\xbf" + VALID_SCENARIO.encode(),
        VALID_SCENARIO.encode("utf-16"),
        VALID_SCENARIO.replace("\n", "  \n\n"),
        VALID_SCENARIO.replace("1.5s", "1500 ms").replace("idle: true", "idle: Yes"),
        VALID_SCENARIO.replace("faults", "Faults")
        .replace("do: kill", "DO: Kill")
        .replace("worker", "Worker"),
        VALID_SCENARIO.replace("name: cut", "name:\tcut"),
        "x-kill: &kill {do: kill, time: 9s}\n" + VALID_SCENARIO.replace("do: kill", "<<: *kill"),
        f"---\n{VALID_SCENARIO}...\n",
    ],
)
def test_encoding_and_formatting_do_not_change_the_case(plan_text, content):
    assert plan_text(content)[0].setup.case == plan_text(VALID_SCENARIO)[0].setup.case


QUEUE_LINE = "queue: redis-stream\n"
KILL = "faults:\n- do: kill\n  target: worker\n"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", None, "the file is empty"),
        ("- a", 1, "a mapping"),
        (QUEUE_LINE + "wokers: 2", 2, "did you mean 'workers'"),
        (QUEUE_LINE + "case: {}", 2, "did you mean 'cases'"),
        (QUEUE_LINE + "jobs: 1\njobs: 2", 3, "given twice"),
        (QUEUE_LINE + "jobs: 1\nJobs: 2", 3, "given twice"),
        (QUEUE_LINE + "redis:\n\tsave: 1", 3, "a tab"),
        ("name:\xa0a\n" + QUEUE_LINE, 1, "no-break space"),
        (f"```yaml\n{QUEUE_LINE}```", 1, "Markdown fence"),
        (QUEUE_LINE + "work: 5", 2, "no unit"),
        (QUEUE_LINE + "jobs: many", 2, "an integer"),
        (QUEUE_LINE + "rate: .inf", 2, "a number"),
        (QUEUE_LINE + "---\n" + QUEUE_LINE, 3, "a second document"),
        ("queue: redis-steam", 1, "did you mean 'redis-stream'"),
        ("queue:\n  name: postgres\n  leese: 1s", 3, "did you mean 'lease'"),
        ("jobs: 5", 1, "needs `queue:` or `app:`"),
        (QUEUE_LINE + "faults:\n- do: kil\n  target: worker", 3, "did you mean 'kill'"),
        (QUEUE_LINE + "faults:\n- do: kill\n  target: wroker", 4, "did you mean 'worker'"),
        (QUEUE_LINE + "faults:\n- do: kill\n  target: postgres", 4, "starts no postgres"),
        (QUEUE_LINE + "faults:\n- do: power-loss\n  target: worker", 4, "takes the target redis"),
        (QUEUE_LINE + "faults:\n- do: kill\n  traget: worker", 4, "did you mean 'target'"),
        (QUEUE_LINE + KILL, 3, "needs a trigger"),
        (QUEUE_LINE + KILL + "  tmie: 1s", 5, "did you mean 'time'"),
        (QUEUE_LINE + KILL + "  at: after-efect", 5, "did you mean 'after-effect'"),
        (QUEUE_LINE + KILL + "  at: after-effect\n  job: 21", 3, "there is no job 21"),
        (QUEUE_LINE + KILL + "  when: job-21.done", 5, "there is no job 21"),
        (QUEUE_LINE + KILL + "  when: a.fired", 5, "unknown event"),
        (QUEUE_LINE + KILL + "  id: a\n  when: a.healed", 3, "wait for each other"),
        (QUEUE_LINE + "faults: [{do: failover, target: redis, time: 1s}]", 2, "topology: replica"),
        (QUEUE_LINE + "faults: [{do: exec, target: redis, sql: x, time: 1s}]", 2, "`command:`"),
        (QUEUE_LINE + "expect:\n  lots: 0", 3, "did you mean 'lost'"),
        (QUEUE_LINE + "expect:\n  lost: few", 3, "not an expectation"),
        (
            QUEUE_LINE + "cases:\n  base:\n  b:\n    expect: {recovery: '> 2 * bsae'}",
            5,
            "did you mean 'base'",
        ),
        (QUEUE_LINE + "redis:\n  save: ''\n  hz: \"'save\"", 4, "redis.hz"),
        (QUEUE_LINE + 'server: {redis: 8}\nredis:\n  some-version: "\'"', 4, "quotation"),
        (QUEUE_LINE + "redis: {save: ''}\nserver: {redis: 2}", 3, "not a version"),
        (QUEUE_LINE + "sink: plian", 2, "did you mean 'plain'"),
        (QUEUE_LINE + "topology: pooler", 2, "unknown topology"),
        ("redis: {}\napp: {worker: w, producer: p,\n  inspect: celary}", 3, "did you mean 'celery'"),
        ("app: {worker: w, producer: p, inspect: ./i}", 1, "name the app's store"),
        (QUEUE_LINE + f"jobs: {limits.JOBS + 1}", 2, "over the limit"),
        (QUEUE_LINE + f"workers: {limits.ACTORS + 1}", 2, "over the limit"),
        ("a: " + "[" * 40 + "]" * 40, 1, "nested deeper"),
        ("a: " + "[" * 100_000, 1, "nest"),
        (QUEUE_LINE + "#" * limits.FILE_BYTES, None, "over the limit"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            15,
            "aliases",
        ),
        (
            "x-0: &a0 x\n" + "".join(f"x-{n + 1}: &a{n + 1} {'[' * 30}*a{n}{']' * 30}\n" for n in range(44)),
            3,
            "nested deeper",
        ),
        (QUEUE_LINE + "cases:\n  a:\n  'a ':", 4, "given twice"),
        ("redis: {}\napp: {worker: w, producer: p, inspect: ./i,\n  env: {'': x}}", 3, "name of a variable"),
        ("a: &a [*a]", 1, "no anchor"),
        (b"name: a\nabout: caf\xe9 au lait", 2, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_gives_its_line(plan_text, text, line, message):
    with pytest.raises(BadInput) as error:
        plan_text(text)
    assert str(error.value).startswith(f"s.yaml:{line}:" if line else "s.yaml:")
    assert message in str(error.value)


def test_cases_merge_maps_and_replace_lists_and_set_wins(plan_text):
    cases = "cases:\n  a: {redis: {appendfsync: always}, faults: []}\n  b: {queue: {lease: 1s}}\n"
    a, b = (case.setup.case for case in plan_text(VALID_SCENARIO + cases, "redis.appendonly=no"))
    assert (a.redis, a.faults) == ({"appendonly": "no", "appendfsync": "always"}, [])
    assert (b.queue.name, b.queue.options, len(b.faults)) == ("redis-stream", {"lease": "1s"}, 1)


def test_null_clears_a_key(plan_text):
    (case,) = plan_text(
        VALID_SCENARIO + "workers: 3\ncases: {a: {workers: null, redis: {appendfsync: null}}}"
    )
    assert (case.setup.case.workers, case.setup.case.redis) == (1, {"appendonly": "yes"})


def test_set_indexes_a_list_and_is_the_error_location(plan_text):
    fault = plan_text(VALID_SCENARIO, "faults.0.time=1s..2s")[0].setup.case.faults[0]
    assert (fault.do, fault.time) == ("kill", (1, 2))
    with pytest.raises(BadInput, match=r"--set wokers.*'workers'"):
        plan_text(VALID_SCENARIO, "wokers=2")


def test_a_directory_excludes_hidden_and_installed_scenarios(tmp_path):
    for directory in ("chaos", ".git", "web/node_modules/queue", "env/lib"):
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "s.quake.yaml").write_text(QUEUE_LINE)
    (tmp_path / "env/pyvenv.cfg").touch()
    assert [scenario.directory.name for scenario in catalog.find_scenarios([str(tmp_path)])] == ["chaos"]
    (hidden_scenario,) = catalog.find_scenarios([str(tmp_path / ".git")])
    assert hidden_scenario.directory.name == ".git"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("redis" + ".a" * 2000 + "=1", "nested deeper"),
        ("about=caf\udce9", "not UTF-8"),
        (f"faults.{'9' * 5000}=1", "not a zero-based index"),
    ],
    ids=["deep", "bytes", "index"],
)
def test_an_invalid_override_is_refused(plan_text, text, message):
    with pytest.raises(BadInput, match=message):
        plan_text(VALID_SCENARIO, text)


def test_a_file_whose_name_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "caf\udce9.quake.yaml").write_text(QUEUE_LINE)
    with pytest.raises(BadInput, match="not UTF-8; rename it"):
        catalog.find_scenarios([str(tmp_path)])


@pytest.mark.parametrize(
    "keys",
    [
        {"app": {"cwd": None}},
        {"App": {"CWD": "."}},
        {"app": {"cwd": {"a": "b"}}, "cases": {"a": {"app": {"cwd": "."}}}},
        {"app": {"cwd": "elsewhere"}, "Cases": {"a": {"app": {"cwd": None}}}},
    ],
    ids=str,
)
def test_a_serialized_mapping_keeps_the_app_directory(tmp_path, keys):
    document = load_scenario_mapping(keys, directory=tmp_path).document
    overrides = [parse_override(f"app.{key}=./it") for key in ("worker", "inspect")]
    assert [parsed.case.app.cwd for parsed in parse_cases(load_scenario_mapping(document), overrides)] == [
        str(tmp_path)
    ]


@pytest.mark.parametrize(
    ("before", "entry", "after"),
    [
        (
            "redis: {",
            "a{n}: 1, ",
            "}\ncases: {a: {redis: {" + "".join(f"b{n}: 1, " for n in range(5000)) + "}}}",
        ),
        ("", "x-{n}: 1\n", ""),
        ("redis: {<<: [", "{{a{n}: 1}}, ", "]}"),
    ],
    ids=["case", "anchors", "merge keys"],
)
def test_a_wide_mapping_loads_in_linear_time(tmp_path, before, entry, after):
    (tmp_path / "s.yaml").write_text(before + "".join(entry.format(n=n) for n in range(30_000)) + after)
    start_time = time.process_time()
    parse_cases(load_scenario_file(tmp_path / "s.yaml"))
    assert time.process_time() - start_time < 3


def test_a_case_is_grouped_with_its_required_siblings(plan_text):
    cases = plan_text(
        QUEUE_LINE + "cases: {a: , b: , c: {expect: {recovery: '> 2 * a'}}, d: {remedies: b}, e: }"
    )
    assert sorted(sorted(case.name for case in group) for group in group_dependent_cases(cases)) == [
        ["a", "c"],
        ["b", "d"],
        ["e"],
    ]
    assert [case.name for case in select_cases(cases, ["c"])] == ["a", "c"]
    assert [case.name for case in cases if case.is_exclusive] == ["a", "c"]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=12), st.integers(1, 5))
def test_shards_are_disjoint_complete_and_balanced(trials, count):
    document = {"queue": "redis-list", "cases": {f"c{n}": {"trials": each} for n, each in enumerate(trials)}}
    cases = plan_scenario(load_scenario_mapping(document))
    shards = [select_shard(cases, index + 1, count) for index in range(count)]
    assert sorted(case.name for shard in shards for case in shard) == sorted(document["cases"])
    loads = [sum(case.setup.case.trials for case in shard) for shard in shards]
    assert max(loads) - min(loads) <= max(trials)


_VOCABULARY = """queue app redis jobs count faults do target at time when id for until wire match cases expect
    lost topology replica redis-stream kill worker after-effect 1 0 1s forever name a.fired a yes"""
_TOKENS = st.sampled_from(_VOCABULARY.split())
_VALUES = st.recursive(
    _TOKENS | st.none() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TOKENS, inner, max_size=4),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(_TOKENS, _VALUES, max_size=3))
def test_any_mapping_is_planned_or_refused(document):
    try:
        scenario = load_scenario_mapping({"queue": "redis-stream"} | document)
        assert [case.name for case in plan_scenario(scenario)] == [
            parsed.name for parsed in parse_cases(scenario)
        ]
    except BadInput as error:
        assert str(error).startswith("scenario: ")


_YAML_FRAGMENTS = st.sampled_from(
    [b"&a ", b"*a", b"<<: ", b"!!x ", b"? ", b"[", b"{", b"\t", b"\n", b"---\n", b'"\\0"']
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(VALID_SCENARIO)), st.integers(0, 5), _YAML_FRAGMENTS | st.binary(max_size=2)
        ),
        max_size=3,
    )
)
def test_a_damaged_file_is_planned_or_refused(tmp_path_factory, edits):
    data, path = bytearray(VALID_SCENARIO.encode()), tmp_path_factory.getbasetemp() / "damaged.yaml"
    for start, length, fragment in edits:
        data[start : start + length] = fragment
    path.write_bytes(data)
    try:
        assert [case.name for case in plan_scenario(load_scenario_file(path))] == ["default"]
    except BadInput as error:
        assert str(error).startswith(f"{path}:")
