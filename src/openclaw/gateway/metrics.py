"""Plain counters on the hot path, turned into Prometheus text on request."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from openclaw.engine.run_requests import RunResult

_REQUEST_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)
_TURN_BOUNDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Reading(NamedTuple):
    """A counter if its name ends in `_total`, else a gauge."""

    name: str
    help: str
    labels: tuple[str, ...]
    values: Mapping[Any, float]  # by a label's value, or by a tuple of them


class _Timing:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds, self.buckets, self.seconds = bounds, [0] * (len(bounds) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self.buckets[bisect_left(self.bounds, seconds)] += 1
        self.seconds += seconds


class Metrics:
    def __init__(self) -> None:
        self.failures: Counter[tuple[str, str]] = Counter()  # by method and code
        self.turns: Counter[tuple[str, str]] = Counter()  # by agent and status
        self._requests: dict[str, _Timing] = defaultdict(partial(_Timing, _REQUEST_BOUNDS))
        self._turn_times: dict[str, _Timing] = defaultdict(partial(_Timing, _TURN_BOUNDS))
        self._readings: list[Reading] = []

    def observe(self, method: str, seconds: float) -> None:
        self._requests[method].observe(seconds)

    def count_failure(self, method: str, code: str) -> None:
        self.failures[method, code] += 1

    def count_turn(self, agent_id: str, result: RunResult) -> None:
        self.turns[agent_id, result.status] += 1
        self._turn_times[agent_id].observe(result.duration_ms / 1000)

    def text(self, readings: list[Reading]) -> bytes:
        # Importing this library would take a fifth of the gateway's start-up time.
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

        self._readings = readings
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Any]:
        from prometheus_client import core

        for name, help_text, label, timings in (
            ("request_seconds", "Until the reply", "method", self._requests),
            ("turn_seconds", "From a turn's start to its end", "agent", self._turn_times),
        ):
            histogram = core.HistogramMetricFamily(f"openclaw_{name}", help_text, labels=[label])
            for value, timing in timings.items():
                bounds = [*map(str, timing.bounds), "+Inf"]
                buckets = list(zip(bounds, accumulate(timing.buckets), strict=True))
                histogram.add_metric([value], buckets, timing.seconds)
            yield histogram
        for name, help_text, labels, values in self._readings:
            kind = core.CounterMetricFamily if name.endswith("_total") else core.GaugeMetricFamily
            family = kind(f"openclaw_{name}", help_text, labels=labels)
            for key, number in values.items():
                family.add_metric(key if isinstance(key, tuple) else [key], number)
            yield family
