"""Records one instrument of each kind, and exports them to every URL given."""

import sys

from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource


def export_to(url: str) -> None:
    exporter = OTLPMetricExporter(url, compression=Compression.Gzip)
    exponential = ExponentialBucketHistogramAggregation()
    provider = MeterProvider(
        metric_readers=[PeriodicExportingMetricReader(exporter)],
        resource=Resource.create({"service.name": "cart", "service.instance.id": "1"}),
        views=[View(instrument_name="db.duration", aggregation=exponential)],
    )
    meter = provider.get_meter("compat")
    meter.create_counter("http.requests", "{request}").add(3, {"http.status": 200})
    meter.create_up_down_counter("memory.usage", "By").add(-2.5, {"cached": True})
    meter.create_gauge("cpu.utilization", "1").set(0.5, {"cores": [0, 1]})
    for name in ["http.duration", "db.duration"]:
        histogram = meter.create_histogram(name, "ms")
        for value in [0, 0.75, 1, 12, 12.5, 900]:
            histogram.record(value)
    provider.shutdown()


for argument in sys.argv[1:]:
    export_to(argument)
