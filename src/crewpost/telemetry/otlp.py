"""Spans and metrics over OTLP/HTTP. The usual `OTEL_*` variables say where to."""

import math
from collections.abc import Sequence

from crewpost.errors import BadInput, CrewpostError
from crewpost.model import graph, stamps
from crewpost.model.events.base import LogEntry
from crewpost.team.history import spans
from crewpost.team.history.spans import Span, Spans
from crewpost.team.team import Team
from crewpost.telemetry import records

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


class Exporter:
    def __init__(self, team: Team, *, bodies: bool) -> None:
        self._team = team
        self._bodies = bodies
        self._spans = Spans()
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
        self._depth = meter.create_gauge("crewpost.queue.depth")

    def send(self, events: Sequence[LogEntry]) -> None:
        """These events' spans, and the metrics as they stand."""
        ended = [self._convert(span) for event in events if (span := self._count(event))]
        for name, mail in self._team.mail.unread().items():
            self._depth.set(len(mail or ()), {"queue": "mail", "member": name})
        self._depth.set(len(graph.ready(self._team.tasks.by_id(max_age=1))), {"queue": "tasks"})
        self._depth.set(len(self._team.requests.open()), {"queue": "requests"})
        metrics = self._reader.get_metrics_data()
        if (ended and self._span_exporter.export(ended) != SpanExportResult.SUCCESS) or (
            metrics and self._metric_exporter.export(metrics) != MetricExportResult.SUCCESS
        ):
            raise CrewpostError("The receiver took nothing.", "Check OTEL_EXPORTER_OTLP_ENDPOINT.")

    def _count(self, event: LogEntry) -> Span | None:
        self._events.add(1, {"type": event.type})
        if event.type == "usage":
            for direction in ("input", "output"):
                labels = {"member": event.actor, "direction": direction}
                self._tokens.add(event.data[f"{direction}_tokens"], labels)
            if event.data["cost_usd"] is not None:
                self._cost.add(event.data["cost_usd"], {"member": event.actor})
        return self._spans.feed(event)

    def _convert(self, span: Span) -> ReadableSpan:
        start, end = span.start, span.end
        assert end
        labels = {"member": start.actor, "outcome": str(span.outcome)}
        self._durations[span.kind].record(max(end.at - start.at, 0), labels)
        told = (
            records.of(end, bodies=self._bodies) | records.of(start, bodies=self._bodies) | labels
        )
        # A turn or a wait belongs to the task that its member holds.
        held = (s.start for s in self._spans.open.values() if s.kind == spans.TASK)
        task = (
            None
            if span.kind == spans.TASK
            else next((s for s in held if s.actor == start.actor), None)
        )
        failed = span.outcome in _FAILURES
        return ReadableSpan(
            f"crewpost.{span.kind}",
            context=self._context(task or start, start),
            parent=task and self._context(task, task),
            resource=self._resource,
            attributes={
                f"crewpost.{k}": v for k, v in told.items() if isinstance(v, str | int | float)
            },
            status=trace.Status(trace.StatusCode.ERROR if failed else trace.StatusCode.OK),
            start_time=int(start.at * 1e9),
            end_time=int(end.at * 1e9),
        )

    def _context(self, root: LogEntry, own: LogEntry) -> trace.SpanContext:
        """The ids come from the log, so a span that is sent twice is the same span."""
        digest = stamps.derived_id(f"{self._team.name} {root.seq} {root.at}".encode())
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        return trace.SpanContext(int(digest.replace("-", ""), 16), own.seq, False, sampled)
