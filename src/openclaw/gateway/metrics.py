"""Plain counters on the hot path, turned into Prometheus text on request."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)

# Each metric has a help text and its values by agent. A gateway-wide value has the key "".
Readings = Mapping[str, tuple[str, Mapping[str, float]]]


class _Timing:
    def __init__(self) -> None:
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.seconds = 0.0


class Metrics:
    def __init__(self) -> None:
        self._timings: defaultdict[str, _Timing] = defaultdict(_Timing)
        self._failures: Counter[tuple[str, str]] = Counter()
        self._readings: Readings = {}

    def observe(self, method: str, seconds: float) -> None:
        timing = self._timings[method]
        timing.buckets[bisect_left(_BOUNDS, seconds)] += 1
        timing.seconds += seconds

    def count_failure(self, method: str, code: str) -> None:
        self._failures[method, code] += 1

    def text(self, readings: Readings) -> bytes:
        # Importing this library would take a fifth of the gateway's start-up time.
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

        self._readings = readings
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Any]:
        from prometheus_client import core

        seconds = core.HistogramMetricFamily(
            "openclaw_request_seconds", "Until the reply", labels=["method"]
        )
        for method, timing in self._timings.items():
            buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(timing.buckets), strict=True)
            seconds.add_metric([method], list(buckets), timing.seconds)
        failures = core.CounterMetricFamily(
            "openclaw_request_failures", "By code", labels=["method", "code"]
        )
        for labels, count in self._failures.items():
            failures.add_metric(labels, count)
        yield from (seconds, failures)
        for name, (help_text, values) in self._readings.items():
            kind = core.CounterMetricFamily if name.endswith("_total") else core.GaugeMetricFamily
            family = kind(f"openclaw_{name}", help_text, labels=[] if "" in values else ["agent"])
            for agent, value in values.items():
                family.add_metric([agent] if agent else [], value)
            yield family
