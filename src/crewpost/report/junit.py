"""The report as JUnit XML, with one test case for each task, for a CI system to show."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from crewpost.model.task import COMPLETED, State
from crewpost.report import outline, terminal
from crewpost.report.model import Need, Report, TaskReport
from crewpost.report.outline import Quoted, visible


def render(report: Report) -> str:
    team = Quoted(report.team).one_line()
    suite = Element("testsuite", name=team, timestamp=report.time[:19])
    for task in report.tasks:
        suite.append(_case(task, team))
    for attention in report.needs_you:
        # Unfinished tasks count as skipped, so a run that stopped would look like a success.
        if attention.kind in (Need.STOPPED, Need.QUEUE_PAUSED):
            case = SubElement(suite, "testcase", classname=team, name="The run", time="0")
            SubElement(case, "error", message=attention.summary).text = visible(attention.detail)
    totals = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(suite.findall("*/error"))),
        "time": f"{sum(task.seconds for task in report.tasks):.3f}",
    }
    suite.attrib |= totals | {"skipped": str(len(suite.findall("*/skipped")))}
    suites = Element("testsuites", totals)
    suites.append(suite)
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'


def _case(task: TaskReport, team: str) -> Element:
    name = outline.as_text([Quoted(task.key or task.id), ": ", Quoted(task.subject)])
    case = Element("testcase", classname=team, name=name, time=f"{task.seconds:.3f}")
    if task.state is State.FAILED:
        failure = SubElement(case, "failure", message=Quoted(task.reason).one_line())
        failure.text = visible(task.reason)
    elif task.state is State.UNREADABLE:
        SubElement(case, "error", message="The task's file cannot be read.")
    elif task.state not in COMPLETED:
        SubElement(case, "skipped", message=f"The task is {task.standing}.")
    lines = [line for fact in outline.facts(task) for line in terminal.fact_lines(fact)]
    SubElement(case, "system-out").text = "\n".join(lines)
    return case
