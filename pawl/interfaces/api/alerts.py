"""The routes that receive and list alerts."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field, model_validator
from starlette.concurrency import run_in_threadpool

from pawl.domain.alerts import Alert
from pawl.interfaces.api.dependencies import Controller, RequestLedger, Sender, Viewer
from pawl.interfaces.api.metrics import ALERTS
from pawl.interfaces.api.schemas import AlertCounts, InNamespace, Limit, Text, page_of
from pawl.service.controller.alerts import store_alerts
from pawl.service.views import AlertView, Paginated

MAX_ALERTS = 30_000
MAX_LABELS = 1_000
EPOCH = datetime.fromtimestamp(0, UTC)
LAST_YEAR = datetime(9999, 1, 1, tzinfo=UTC)

router = APIRouter(tags=["alerts"])


def _not_too_many(labels: Any) -> Any:
    """Limits the number of labels before validation, where each wrong value would cost a kilobyte of error."""
    if isinstance(labels, dict) and len(labels) > MAX_LABELS:
        raise ValueError(f"holds more than the limit of {MAX_LABELS:,} entries")
    return labels


Labels = Annotated[dict[Text, Text], BeforeValidator(_not_too_many)]


class SentAlert(BaseModel):
    status: Literal["firing", "resolved"] = "firing"
    labels: Labels
    annotations: Labels | None = None
    starts_at: AwareDatetime | None = Field(default=None, alias="startsAt")

    def as_alert(self) -> Alert:
        # Senders put the year 1 where they have no time. Without one, a repeat cannot be told from a new alert.
        known = self.starts_at if self.starts_at and EPOCH < self.starts_at < LAST_YEAR else datetime.now(UTC)
        return Alert(
            status=self.status, labels=self.labels, annotations=self.annotations or {}, starts_at=known.astimezone(UTC)
        )


class Delivery(BaseModel):
    """Alertmanager's webhook, version 4, or Grafana's. Other fields are ignored."""

    alerts: Annotated[list[SentAlert], Field(max_length=MAX_ALERTS, fail_fast=True)]

    @model_validator(mode="before")
    @classmethod
    def _is_plausible(cls, body: Any) -> Any:
        """Refuses a number as a time, and too many alerts.

        pydantic would guess the number's unit, and would build the whole list before it counts.
        """
        alerts = body.get("alerts") if isinstance(body, dict) else None
        if isinstance(alerts, list) and len(alerts) > MAX_ALERTS:
            raise ValueError(f"alerts holds more than the limit of {MAX_ALERTS:,}")
        for number, alert in enumerate(alerts if isinstance(alerts, list) else []):
            start = alert.get("startsAt") if isinstance(alert, dict) else None
            if start is not None and not (isinstance(start, str) and ":" in start):
                raise ValueError(f"alerts.{number}.startsAt is not an RFC 3339 time")
        return body


@router.post("/alerts")
async def send_alerts(controller: Controller, sender: Sender, delivery: Delivery) -> AlertCounts:
    """Answers 200 once every alert is stored, and 503 if the sender should try again. Needs `sender`."""
    new = await run_in_threadpool(store_alerts, controller, [alert.as_alert() for alert in delivery.alerts], sender)
    ALERTS.labels("new").inc(new)
    ALERTS.labels("repeat").inc(len(delivery.alerts) - new)
    return AlertCounts(received=len(delivery.alerts), new=new)


@router.get("/alerts")
def list_alerts(
    ledger: RequestLedger,
    _: Viewer,
    limit: Limit = 100,
    before: Annotated[int | None, Query(ge=0, le=2**53)] = None,
    namespace: InNamespace = None,
) -> Paginated[AlertView]:
    """Newest first, each with what became of it."""
    return page_of(list(map(AlertView.of, ledger.alerts.recent(limit, before, namespace))), limit)
