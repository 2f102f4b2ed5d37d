"""Records and exports a number of requests for each line of input, and prints the totals so far.

All else is left to the SDK's defaults and its usual environment variables.
"""

import os
import sys

from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import metric_exporter as over_http
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View

is_grpc = os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] == "grpc"
exporter = over_grpc.OTLPMetricExporter() if is_grpc else over_http.OTLPMetricExporter()
exponential = ExponentialBucketHistogramAggregation()
provider = MeterProvider(
    metric_readers=[PeriodicExportingMetricReader(exporter)],
    views=[View(instrument_name="db.duration", aggregation=exponential)],
)
meter = provider.get_meter("compat")
requests = meter.create_counter("http.requests", "{request}")
memory = meter.create_up_down_counter("memory.usage", "By")
utilization = meter.create_gauge("cpu.utilization", "1")
histograms = [
    meter.create_histogram(f"{name}.duration", "ms") for name in ["http", "db"]
]

count, quick, milliseconds = 0, 0, 0
for line in sys.stdin:
    for duration in range(1, int(line) + 1):
        requests.add(1, {"http.status": 200})
        memory.add(-1, {"cached": True})
        for histogram in histograms:
            histogram.record(duration)
        count += 1
        quick += duration <= 25
        milliseconds += duration
    utilization.set(count, {"cores": [0, 1]})
    provider.force_flush()
    print(count, quick, milliseconds, flush=True)
provider.shutdown()
