"""Sends a finished span. Only a controller that has traces turned on ever imports this."""

import logging
from collections.abc import Mapping
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)  # the outbox reports a failure, once


def export(endpoint: str, span: Mapping[str, Any], seconds: float) -> bool:
    def context(span_id: str) -> SpanContext:
        return SpanContext(int(span["trace"], 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    began, ended = (round(at * 1e9) for at in span["times"])
    readable = ReadableSpan(
        span["name"],
        context(span["id"]),
        context(span["parent"]) if span["parent"] else None,
        Resource.create({"service.name": "fleethealth"}),
        span["attributes"],
        status=Status(StatusCode.ERROR if span["is_error"] else StatusCode.OK),
        start_time=began,
        end_time=ended,
        instrumentation_scope=InstrumentationScope("fleethealth"),
    )
    exporter = OTLPSpanExporter(f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/traces", timeout=seconds)
    try:
        return exporter.export([readable]) is SpanExportResult.SUCCESS
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]
