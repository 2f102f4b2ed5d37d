"""Calls each gRPC method of the server that `compat grpc` has filled, and prints its path.

The field numbers below are those of Thanos 0.42 and of the gRPC and OTLP specifications.
They share nothing with the server's own definitions.
"""

import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Fields = dict[str, Any]

# Each field is `name:number:type`, and a `*` repeats it.
MESSAGES = {
    "Empty": "",
    "Label": "name:1:string value:2:string",
    "Labels": "labels:1:*Label",
    "Matcher": "type:1:int32 name:2:string value:3:string",
    "HealthRequest": "service:1:string",
    "Health": "status:1:int32",
    "Info": "label_sets:1:*Labels component:2:string store:3:StoreInfo rules:4:Empty "
    "metadata:5:Empty exemplars:7:Times query:8:Empty",
    "StoreInfo": "min:1:int64 max:2:int64 sharding:3:bool without_replica:5:bool "
    "tsdbs:6:*TsdbInfo",
    "TsdbInfo": "labels:1:Labels min:2:int64 max:3:int64",
    "Times": "min:1:int64 max:2:int64",
    "QueryRequest": "query:1:string time:2:int64 timeout:3:int64 replica:5:*string "
    "dedup:7:bool lookback:12:int64 plan:14:Plan batch:15:int64",
    "RangeRequest": "query:1:string start:2:int64 end:3:int64 step:4:int64 timeout:5:int64 "
    "replica:7:*string dedup:9:bool lookback:14:int64 plan:16:Plan batch:17:int64",
    "Plan": "json:1:bytes",
    "QueryReply": "warning:1:string series:2:TimeSeries stats:3:Stats batch:4:TimeSeriesBatch",
    "TimeSeriesBatch": "series:1:*TimeSeries",
    "TimeSeries": "labels:1:*Label samples:2:*Sample histograms:4:*Histogram",
    "Sample": "value:1:double time:2:int64",
    "Histogram": "count:2:double sum:3:double zero_count:7:double time:15:int64",
    "Stats": "samples:1:int64",
    "SeriesRequest": "start:1:int64 end:2:int64 matchers:3:*Matcher skip_chunks:8:bool "
    "hints:12:Hints shard:13:Shard replica:14:*string limit:15:int64 batch:16:int64",
    "Hints": "step:1:int64 function:2:Function",
    "Function": "name:1:string",
    "Shard": "index:1:int64 total:2:int64 by:3:bool labels:4:*string",
    "SeriesReply": "series:1:Series batch:4:SeriesBatch",
    "SeriesBatch": "series:1:*Series",
    "Series": "labels:1:*Label chunks:2:*AggrChunk",
    "AggrChunk": "first:1:int64 last:2:int64 raw:3:Chunk",
    "Chunk": "type:1:int32 data:2:bytes",
    "NamesRequest": "start:3:int64 end:4:int64 matchers:6:*Matcher replica:7:*string "
    "limit:8:int64",
    "ValuesRequest": "label:1:string start:4:int64 end:5:int64 matchers:7:*Matcher "
    "replica:8:*string limit:9:int64",
    "Texts": "texts:1:*string",
    "ExemplarsRequest": "query:1:string start:2:int64 end:3:int64",
    "ExemplarsReply": "data:1:ExemplarData",
    "ExemplarData": "series:1:Labels exemplars:2:*Exemplar",
    "Exemplar": "labels:1:Labels value:2:double time:3:int64",
    "MetadataRequest": "metric:1:string limit:2:int32",
    "MetadataReply": "metadata:1:Families",
    "Families": "entries:1:*Family",
    "Family": "name:1:string entry:2:Metas",
    "Metas": "metas:2:*Meta",
    "Meta": "type:1:string help:2:string unit:3:string",
    "RulesRequest": "type:1:int32",
    "RulesReply": "group:1:Group",
    "Group": "name:1:string file:2:string rules:3:*Rule interval:4:double took:5:double "
    "last:6:Timestamp limit:9:int64",
    "Rule": "recording:1:Recording alerting:2:Alerting",
    "Recording": "name:1:string query:2:string labels:3:Labels health:4:string last:7:Timestamp",
    "Alerting": "state:1:int32 name:2:string query:3:string hold:4:double labels:5:Labels "
    "annotations:6:Labels alerts:7:*Alert health:8:string last:11:Timestamp keep:12:double",
    "Alert": "labels:1:Labels annotations:2:Labels state:3:int32 since:4:Timestamp value:5:string",
    "Timestamp": "seconds:1:int64",
    "ExportRequest": "resources:1:*Resource",
    "Resource": "scopes:2:*Scope",
    "Scope": "metrics:2:*Metric",
    "Metric": "name:1:string gauge:5:Gauge",
    "Gauge": "points:1:*Point",
    "Point": "time:3:fixed64 value:4:double",
}
EQUAL, NOT_EQUAL, REGEX = range(3)
XOR, HISTOGRAM = range(2)
PENDING, FIRING = 2, 3
END = 1_800_000


def define_messages() -> Callable[[str], Any]:
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="check.proto", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for own, number, kind in (field.split(":") for field in fields.split()):
            label = Field.LABEL_REPEATED if "*" in kind else Field.LABEL_OPTIONAL
            field = message.field.add(name=own, number=int(number), label=label)
            kind = kind.lstrip("*")
            if kind in MESSAGES:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return lambda name: message_factory.GetMessageClass(
        pool.FindMessageTypeByName(name)
    )


message_type = define_messages()


def connect(certified: bool) -> grpc.Channel:
    files = ["server.crt", "client.key", "client.crt"][: 3 if certified else 1]
    credentials = grpc.ssl_channel_credentials(
        *(Path(own).read_bytes() for own in files)
    )
    options = [("grpc.enable_http_proxy", 0)]
    return grpc.secure_channel(sys.argv[1], credentials, options, grpc.Compression.Gzip)


def method(
    path: str, request: str, reply: str, certified: bool = True
) -> Callable[..., list[Any]]:
    """A function from the request's fields to all messages of the reply."""
    stub: Any = connect(certified).unary_stream(path)

    def call(**fields: object) -> list[Any]:
        sent = message_type(request)(**fields).SerializeToString()
        replies = [
            message_type(reply).FromString(own) for own in stub(sent, timeout=30)
        ]
        print(path)
        return replies

    return call


def expect(found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"got {found}, not {expected}")


def failure(call: Callable[[], object]) -> grpc.StatusCode:
    try:
        call()
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def text(labelled: Any) -> str:
    return ",".join(f"{label.name}={label.value}" for label in labelled.labels)


def matcher(name: str, kind: int, value: str) -> Fields:
    return {"type": kind, "name": name, "value": value}


def check_info() -> None:
    path = "/grpc.health.v1.Health/Check"
    health = method(path, "HealthRequest", "Health")
    expect([health(service=name)[0].status for name in ("", "thanos.Store")], [1, 1])
    expect(failure(lambda: health(service="other")), grpc.StatusCode.NOT_FOUND)
    stranger = method(path, "HealthRequest", "Health", certified=False)
    expect(failure(stranger), grpc.StatusCode.UNAVAILABLE)

    [info] = method("/thanos.info.Info/Info", "Empty", "Info")()
    [tsdb] = info.store.tsdbs
    expect(
        [text(own) for own in (*info.label_sets, tsdb.labels)],
        ["replica=a,shard=0"] * 2,
    )
    for times in (info.store, tsdb, info.exemplars):
        expect((times.min, times.max), (-(2**63), 2**63 - 1))
    expect((info.store.sharding, info.store.without_replica), (True, True))
    expect([info.HasField(api) for api in ("query", "metadata", "rules")], [True] * 3)


def check_queries() -> None:
    instant = method("/thanos.Query/Query", "QueryRequest", "QueryReply")
    usual: Fields = {
        "replica": ["replica"],
        "dedup": True,
        "timeout": 30,
        "plan": {"json": b"{}"},
    }
    query = 'sum by (job, replica, shard) (rate(work_total{shard="0"}[1m]))'
    *series, stats = instant(query=query, time=600, **usual)
    found = [(text(own.series), own.series.samples[0].value) for own in series]
    expect(found, [("job=api,shard=0", 3.0), ("job=db,shard=0", 3.0)])
    expect(stats.stats.samples, 18)
    batch = instant(query="work_total", time=605, batch=2, **usual)[0].batch
    expect([own.samples[0].value for own in batch.series], [600.0, 1200.0])
    expect(len(instant(query="work_total", time=605, lookback=1, **usual)), 1)
    expect(
        "between 0 and 1" in instant(query="quantile(2, vector(1))")[0].warning, True
    )
    expect(failure(lambda: instant(query="sum(")), grpc.StatusCode.INVALID_ARGUMENT)

    over_time = method("/thanos.Query/QueryRange", "RangeRequest", "QueryReply")
    steps = {"start": 600, "end": 700, "step": 60}
    [own] = over_time(
        query="sum by (replica) (work_total)", batch=64, **steps, **usual
    )[0].batch.series
    expect(text(own), "")
    expect(
        [(at.time, at.value) for at in own.samples], [(600_000, 3600), (660_000, 3960)]
    )
    own = over_time(query="latency", lookback=30, **steps)[0].series
    expect(text(own), "__name__=latency,replica=a,shard=0")
    expect(
        [(at.time, at.count, at.zero_count) for at in own.histograms], [(600_000, 3, 3)]
    )


def check_series() -> None:
    series = method("/thanos.Store/Series", "SeriesRequest", "SeriesReply")
    work = [matcher("__name__", EQUAL, "work_total"), matcher("shard", REGEX, "0|1")]
    usual: Fields = {
        "start": 20_000,
        "end": END,
        "matchers": work,
        "replica": ["replica"],
    }
    found = [own.series for own in series(**usual)]
    expect(text(found[2]), "__name__=work_total,job=db,pod=3,shard=0")
    spans = [(own.first, own.last, own.raw.type) for own in found[2].chunks]
    expect(spans, [(20_000, 1_210_000, XOR), (1_220_000, END, XOR)])
    # The count, then the first time as a varint of three bytes, then the first value.
    expect(struct.unpack_from(">H3xd", found[2].chunks[0].raw.data), (120, 60.0))
    expect(
        [list(own.batch.series) for own in series(batch=2, **usual)],
        [found[:2], found[2:]],
    )
    expect([own.series for own in series(limit=1, **usual)], found[:1])
    for lookup in ({"skip_chunks": True}, {"hints": {"function": {"name": "series"}}}):
        expect([len(own.series.chunks) for own in series(**lookup, **usual)], [0, 0, 0])

    by_job = {"total": 5, "by": True, "labels": ["job"]}
    shards = [series(shard={"index": index, **by_job}, **usual) for index in range(5)]
    expect([n for n in sorted(map(len, shards)) if n] in ([1, 2], [3]), True)
    [own] = series(end=END, matchers=[matcher("__name__", EQUAL, "latency")])
    expect([chunk.raw.type for chunk in own.series.chunks], [HISTOGRAM])
    expect(series(end=END, matchers=[*work, matcher("replica", NOT_EQUAL, "a")]), [])


def check_lookups() -> None:
    names = method("/thanos.Store/LabelNames", "NamesRequest", "Texts")
    api: Fields = {"start": 1, "end": END, "matchers": [matcher("job", EQUAL, "api")]}
    expect(
        names(replica=["replica"], **api)[0].texts, ["__name__", "job", "pod", "shard"]
    )
    expect(names(limit=4, **api)[0].texts, ["__name__", "job", "pod", "replica"])
    expect(names(start=END + 1, end=END + 2)[0].texts, [])

    values = method("/thanos.Store/LabelValues", "ValuesRequest", "Texts")
    expect(values(label="pod", **api)[0].texts, ["1", "2"])
    expect(values(label="pod", limit=1, **api)[0].texts, ["1"])
    expect(values(label="replica", **api)[0].texts, ["a"])
    expect(values(label="replica", replica=["replica"], **api)[0].texts, [])

    exemplars = method(
        "/thanos.Exemplars/Exemplars", "ExemplarsRequest", "ExemplarsReply"
    )
    [own] = exemplars(
        query='rate(work_total{job="db", shard="0"}[5m])', start=1, end=END
    )
    expect(text(own.data.series), "__name__=work_total,job=db,pod=3,replica=a,shard=0")
    found = [(text(at.labels), at.value, at.time) for at in own.data.exemplars]
    expect(found, [("trace=3", 0.5, 15_000)])
    expect(exemplars(query='work_total{shard="1"}', end=END), [])
    expect(exemplars(query="work_total", start=20_000, end=END), [])

    metadata = method(
        "/thanos.Metadata/MetricMetadata", "MetadataRequest", "MetadataReply"
    )
    [family] = metadata(limit=-1)[0].metadata.entries
    [meta] = family.entry.metas
    expect(
        (family.name, meta.type, meta.help, meta.unit),
        ("work_total", "counter", "Work.", "s"),
    )
    expect(metadata(metric="other", limit=-1), [])


def check_rules() -> None:
    rules = method("/thanos.Rules/Rules", "RulesRequest", "RulesReply")
    deadline = time.monotonic() + 30
    while (
        not (group := rules()[0].group).HasField("last") and time.monotonic() < deadline
    ):
        time.sleep(0.1)
    expect((group.name, Path(group.file).name), ("work", "rules.yml"))
    expect((group.interval, group.limit, group.took > 0), (1, 9, True))
    sum_, idle, slow = (
        group.rules[0].recording,
        *(own.alerting for own in group.rules[1:]),
    )
    expect((sum_.name, sum_.query, sum_.health), ("work:sum", "sum(work_total)", "ok"))
    expect(text(sum_.labels), "replica=a,shard=0,team=a")
    expect((idle.name, idle.query, idle.health), ("Idle", "vector(2)", "ok"))
    expect((idle.state, idle.keep, slow.state, slow.hold), (FIRING, 60, PENDING, 3600))
    expect(
        (text(idle.labels), text(idle.annotations)),
        ("replica=a,shard=0", "level={{ $value }}"),
    )
    [alert] = idle.alerts
    expect((text(alert.labels), text(alert.annotations)), ("alertname=Idle", "level=2"))
    expect((alert.state, alert.value), (FIRING, "2e+00"))
    for own in (group.last, sum_.last, idle.last, alert.since):
        expect(abs(own.seconds - time.time()) < 600, True)
    expect([len(rules(type=kind)[0].group.rules) for kind in range(3)], [3, 2, 1])


def check_export() -> None:
    path = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"
    metric = {
        "name": "sent",
        "gauge": {"points": [{"time": time.time_ns(), "value": 7.0}]},
    }
    method(path, "ExportRequest", "Empty")(
        resources=[{"scopes": [{"metrics": [metric]}]}]
    )
    stored = method("/thanos.Query/Query", "QueryRequest", "QueryReply")(query="sent")
    expect(stored[0].series.samples[0].value, 7.0)


check_info()
check_queries()
check_series()
check_lookups()
check_export()
check_rules()
