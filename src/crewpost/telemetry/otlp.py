"""Spans and metrics over OTLP/HTTP. The usual `OTEL_*` variables say where to."""

import math
from collections.abc import Sequence

from crewpost.errors import BadInput, CrewpostError
from crewpost.model import graph, stamps
from crewpost.model.events.base import LogEntry
from crewpost.model.events.members import ModelCalled, TurnUsage
from crewpost.team.history import spans
from crewpost.team.history.spans import Span, Spans
from crewpost.team.team import Team
from crewpost.telemetry import gen_ai, records
from crewpost.telemetry.gen_ai import Operation, Operations

try:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader, MetricExportResult
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExportResult
except ImportError:
    raise BadInput("OpenTelemetry is not installed.", "Install crewpost[otel].") from None

_FAILURES = ("failed", "attempt_failed", "timed out")
_SECONDS = [round(math.sqrt(10) ** power, 2) for power in range(-2, 9)]
_TOKENS = [4**power for power in range(14)]
_DIRECTIONS = ("input", "output")


class Exporter:
    """Sends a team's log to an OTLP receiver."""

    def __init__(self, team: Team, *, bodies: bool) -> None:
        self._team = team
        self._bodies = bodies
        self._spans = Spans()
        self._operations = Operations(bodies=bodies)
        self._resource = Resource.create({"service.name": "crewpost", "crewpost.team": team.name})
        self._span_exporter, self._metric_exporter = OTLPSpanExporter(), OTLPMetricExporter()
        self._reader = InMemoryMetricReader()
        meter = MeterProvider([self._reader], self._resource).get_meter("crewpost")
        self._durations = {
            kind: meter.create_histogram(
                f"crewpost.{kind}.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
            )
            for kind in (spans.TASK, spans.TURN, spans.REQUEST)
        }
        self._events = meter.create_counter("crewpost.events")
        self._tokens = meter.create_counter("crewpost.tokens", "{token}")
        self._cost = meter.create_counter("crewpost.cost", "{USD}")
        self._call_tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKENS
        )
        self._depth = meter.create_gauge("crewpost.queue.depth")

    def send(self, events: Sequence[LogEntry]) -> None:
        """These events' spans, and the metrics as they stand."""
        ended = []
        for event in events:
            self._count(event)
            if operation := self._operations.feed(event):
                ended.append(self._operation_span(operation))
            if span := self._spans.feed(event):
                ended.append(self._convert(span))
        for name, mail in self._team.mail.unread().items():
            self._depth.set(len(mail or ()), {"queue": "mail", "member": name})
        self._depth.set(len(graph.ready(self._team.tasks.by_id(max_age=1))), {"queue": "tasks"})
        self._depth.set(len(self._team.requests.open()), {"queue": "requests"})
        metrics = self._reader.get_metrics_data()
        if ended and self._span_exporter.export(ended) != SpanExportResult.SUCCESS:
            raise _not_received("spans")
        if metrics and self._metric_exporter.export(metrics) != MetricExportResult.SUCCESS:
            raise _not_received("metrics")

    def _count(self, event: LogEntry) -> None:
        self._events.add(1, {"type": event.type})
        if event.is_a(ModelCalled):
            for direction in _DIRECTIONS:
                labels = gen_ai.model_attributes("chat", event) | {"gen_ai.token.type": direction}
                self._call_tokens.record(event.data[f"{direction}_tokens"], labels)
        elif event.is_a(TurnUsage):
            for direction in _DIRECTIONS:
                labels = {"member": event.actor, "direction": direction}
                self._tokens.add(event.data[f"{direction}_tokens"], labels)
            if event.data["cost_usd"] is not None:
                self._cost.add(event.data["cost_usd"], {"member": event.actor})

    def _convert(self, span: Span) -> ReadableSpan:
        start, end = span.start, span.end
        assert end
        labels = {"member": start.actor, "outcome": str(span.outcome)}
        self._durations[span.kind].record(max(end.at - start.at, 0), labels)
        told = records.of(end, bodies=self._bodies) | records.of(start, bodies=self._bodies)
        attributes = {
            f"crewpost.{name}": value
            for name, value in (told | labels).items()
            if isinstance(value, str | int | float)
        }
        if span.kind == spans.TURN:
            attributes |= gen_ai.usage_attributes("invoke_agent", end)
        # A turn or a wait belongs to the task that its member holds.
        task = None if span.kind == spans.TASK else self._open_start(spans.TASK, start.actor)
        return ReadableSpan(
            f"crewpost.{span.kind}",
            context=self._context(task or start, start),
            parent=self._context(task, task) if task else None,
            resource=self._resource,
            attributes=attributes,
            status=_status(failed=span.outcome in _FAILURES),
            start_time=int(start.at * 1e9),
            end_time=int(end.at * 1e9),
        )

    def _operation_span(self, operation: Operation) -> ReadableSpan:
        end = operation.end
        turn = self._open_start(spans.TURN, end.actor)
        root = self._open_start(spans.TASK, end.actor) or turn or end
        return ReadableSpan(
            operation.name,
            context=self._context(root, end),
            parent=self._context(root, turn) if turn else None,
            resource=self._resource,
            attributes=operation.attributes,
            kind=trace.SpanKind.CLIENT if end.is_a(ModelCalled) else trace.SpanKind.INTERNAL,
            status=_status(failed="error.type" in operation.attributes),
            start_time=int(operation.began * 1e9),
            end_time=int(end.at * 1e9),
        )

    def _open_start(self, kind: str, member: str) -> LogEntry | None:
        starts = (span.start for span in self._spans.open.values() if span.kind == kind)
        return next((start for start in starts if start.actor == member), None)

    def _context(self, root: LogEntry, own: LogEntry) -> trace.SpanContext:
        """The ids come from the log, so a span that is sent twice is the same span."""
        digest = stamps.derived_id(f"{self._team.name} {root.seq} {root.at}".encode())
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        return trace.SpanContext(int(digest.replace("-", ""), 16), own.seq, False, sampled)


def _status(*, failed: bool) -> trace.Status:
    return trace.Status(trace.StatusCode.ERROR if failed else trace.StatusCode.OK)


def _not_received(what: str) -> CrewpostError:
    return CrewpostError(
        f"The OTLP receiver did not take the {what}.", "Check OTEL_EXPORTER_OTLP_ENDPOINT."
    )
