"""Tries each of the broker's servers, and the credentials. Nothing is stored there."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from stallscope.common.errors import StallscopeError
from stallscope.schemas.columns import Tier
from stallscope.transport.broker import REJECTED_STREAM, BrokerSettings
from stallscope.transport.broker_config import HOST_USER
from stallscope.transport.connection import (
    Connection,
    Denied,
    NoStream,
    NotFound,
    Refused,
    WrongCredentials,
    connected,
)
from stallscope.transport.subjects import subject
from stallscope.workflows.doctor.checks import Check, failed, passed, unchecked

_BROKER, _CREDENTIALS = ("broker", "takes batches"), ("credentials", "are accepted")
# JetStream refuses a message that names another stream, but only once it has got past the permissions.
_NOT_TO_BE_STORED = {"Nats-Expected-Stream": "NONE"}
_WRONG_STREAM = 10060


def checks(settings: BrokerSettings | StallscopeError | None, host: str) -> list[Check]:
    if settings is None:
        cause = "No broker is named"
        return [unchecked(*_BROKER, cause, "Give --nats"), unchecked(*_CREDENTIALS, cause)]
    if isinstance(settings, StallscopeError):
        return [failed(*_BROKER, settings.cause, settings.fix), _not_reached()]
    tried = [asyncio.run(_try(replace(settings, urls=(url,)), host)) for url in settings.urls]
    # Each server has its own copy of the users, so the worst answer counts.
    credentials = min(
        (each for _, each in tried), key=lambda each: (False, True, None).index(each["available"])
    )
    return [*(server for server, _ in tried), credentials]


async def _try(settings: BrokerSettings, host: str) -> tuple[Check, Check]:
    (url,) = settings.urls
    accepted = passed(*_CREDENTIALS, f"as {settings.user}" if settings.user else "it asks for none")
    answers = passed("broker", "answers", url)
    try:
        async with connected(settings, settings.tls_context(), "stallscope doctor") as connection:
            await _reach_streams(connection, settings.user or "", host)
            if unsound := connection.unsound_cluster():
                return failed("broker", "keeps what it takes", unsound.cause, unsound.fix), accepted
    except WrongCredentials:
        cause = f"{url} refused the user {settings.user}" if settings.user else f"{url} asks for a user"
        fix = "Use a .env file from `stallscope nats-config`, and give the broker the users.conf beside it"
        return answers, failed(*_CREDENTIALS, cause, fix)
    except Denied:
        fix = "Use this host's own .env file, or set `host` under [collect] to the name that it is for"
        return answers, failed(*_CREDENTIALS, f"{settings.user} may not publish as {host}", fix)
    except NoStream as error:
        return failed(*_BROKER, f"{url}: {error.cause}", error.fix), accepted
    except StallscopeError as error:
        return failed(*_BROKER, error.cause, error.fix), _not_reached()
    return passed(*_BROKER, url), accepted


async def _reach_streams(connection: Connection, user: str, host: str) -> None:
    try:
        await connection.request(subject(Tier.SUMMARY, host), headers=_NOT_TO_BE_STORED)
    except Refused as refusal:
        if refusal.code != _WRONG_STREAM:
            raise
    except Denied:
        if user.startswith(HOST_USER):
            raise
        # An aggregator publishes no batches.
        if not await connection.find(f"STREAM.INFO.{REJECTED_STREAM}", NotFound.STREAM):
            raise NoStream from None


def _not_reached() -> Check:
    return unchecked(*_CREDENTIALS, "The broker was not reached")
