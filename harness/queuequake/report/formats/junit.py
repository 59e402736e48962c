"""JUnit XML, for CI: a case that fails is a failure, and an inconclusive one an error."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from queuequake.check.result import CaseResult, Result
from queuequake.report import messages
from queuequake.report.explain import explain_case
from queuequake.report.text import escape_to_single_line

FILE = "junit.xml"


def render(result: Result) -> str:
    root = Element("testsuites", name="queuequake")
    suites: dict[str, Element] = {}
    seen: Counter[tuple[str, str]] = Counter()

    def add_test(scenario: str, name: str, seconds: float = 0) -> Element:
        scenario, name = escape_to_single_line(scenario), escape_to_single_line(name)
        if scenario not in suites:
            suites[scenario] = SubElement(root, "testsuite", name=scenario)
        # CI systems drop all but one of the tests that share a name.
        seen[scenario, name] += 1
        if (times := seen[scenario, name]) > 1:
            name += f" ({times})"
        return SubElement(suites[scenario], "testcase", classname=scenario, name=name, time=f"{seconds:.3f}")

    for case in result.cases:
        _add_case_details(add_test(case.scenario, case.case, case.seconds), case)
    if result.reason:
        test = add_test("queuequake", result.command)
        SubElement(test, "error", type="inconclusive", message=escape_to_single_line(result.reason))
    elif not result.cases:
        SubElement(add_test("queuequake", result.command), "system-out").text = messages.build_headline(
            result
        ).text
    for scenario, requirement in result.skipped.items():
        SubElement(add_test(scenario, "all cases"), "skipped", message=escape_to_single_line(requirement))

    for element in (root, *suites.values()):
        tests = list(element.iter("testcase"))
        element.set("tests", str(len(tests)))
        element.set("time", f"{sum(float(test.attrib['time']) for test in tests):.3f}")
        element.set("failures", str(len(element.findall(".//failure"))))
        element.set("errors", str(len(element.findall(".//error"))))
    for suite in suites.values():
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case_details(test: Element, case: CaseResult) -> None:
    if case.status == "fail":
        element = SubElement(
            test, "failure", type="fail", message=escape_to_single_line("; ".join(case.unmet))
        )
    elif case.status == "inconclusive":
        element = SubElement(
            test, "error", type="inconclusive", message=escape_to_single_line(case.reason or "")
        )
    else:
        element = SubElement(test, "system-out")
    element.text = explain_case(case)
